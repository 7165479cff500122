package ui

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestPlainProgressPrintsEachChangeOnce(t *testing.T) {
	c, stdout, stderr := newTestConsole()
	c.Progress("a", "creating")
	c.Progress("b", "creating")
	c.Progress("a", "creating")
	c.Progress("a", "booting")
	c.Idle("a")
	c.Progress("a", "booting")
	expectText(t, stderr.String(), "a: creating\nb: creating\na: booting\na: booting\n")
	expectText(t, stdout.String(), "")
}

func TestBoard(t *testing.T) {
	now := time.Now()
	var masker Masker
	masker.Hide("hunter2hunter2")
	busy := map[string]activity{
		"prod-worker-01": {"draining:\n\tblocked", now.Add(-90 * time.Second)},
		// Cutting the line before masking it would leave the start of the secret.
		"prod-gpu-01": {"token hunter2hunter2 is refused", now},
		"prod-x-01":   {"creating", now},
		"prod-x-02":   {"creating", now},
	}
	expectText(t, strings.Join(boardLines(busy, now, 43, 6, &masker), "\n"), ""+
		"  prod-gpu-01        0s  token ****** is r\n"+
		"  prod-worker-01  1m30s  draining: blocked\n"+
		"  and 2 more: 2 creating")
}

func TestBoardShowsTheOddOneAndItsWholeReason(t *testing.T) {
	now := time.Now()
	busy := map[string]activity{"z-01": {"draining: disruption budget shop/cart blocks eviction of shop/cart-0", now}}
	expectText(t, strings.Join(boardLines(busy, now, 60, 24, &Masker{}), "\n"), ""+
		"  z-01     0s  draining: disruption budget shop/cart blocks\n"+
		"               eviction of shop/cart-0")
	for i := range 60 {
		busy[fmt.Sprintf("a-%02d", i)] = activity{either(i < 20, "creating", fmt.Sprintf("waiting for Talos at 192.0.2.%d", i)), now}
	}
	expectText(t, strings.Join(boardLines(busy, now, 60, 6, &Masker{}), "\n"), ""+
		"  z-01     0s  draining: disruption budget shop/cart blocks\n"+
		"  a-00     0s  creating\n"+
		"  and 59 more: 40 waiting for Talos, 19 creating")
}

func TestBoardFitsTheTerminal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		now, busy := time.Now(), map[string]activity{}
		for i, text := range rapid.SliceOfN(rapid.String(), 1, 120).Draw(t, "texts") {
			busy[fmt.Sprintf("prod-gpu-%02d", i)] = activity{text, now}
		}
		width, height := rapid.IntRange(20, 200).Draw(t, "width"), rapid.IntRange(2, 60).Draw(t, "height")
		lines := boardLines(busy, now, width, height, &Masker{})
		if len(lines) < min(len(busy), height/2) || len(lines) > height/2 {
			t.Fatalf("%d lines for %d nodes in %d rows", len(lines), len(busy), height)
		}
		for _, line := range lines {
			if utf8.RuneCountInString(line) >= width || strings.ContainsAny(line, "\n\r\t") {
				t.Fatalf("%q does not fit one row of %d columns", line, width)
			}
		}
	})
}
