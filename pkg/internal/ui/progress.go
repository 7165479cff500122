package ui

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"
)

const redrawInterval = 200 * time.Millisecond

// A board is the block of lines, one for each busy node, at the bottom of a terminal.
type board struct {
	// terminal is nil where progress goes out as plain lines.
	terminal *os.File
	busy     map[string]activity
	drawn    int
	ticking  bool
}

type activity struct {
	text  string
	since time.Time
}

// Progress says what is being done to a node.
func (c *Console) Progress(node, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.board.busy == nil {
		c.board.busy = map[string]activity{}
	}
	before, known := c.board.busy[node]
	if !known {
		before.since = time.Now()
	}
	c.board.busy[node] = activity{text, before.since}
	switch {
	case c.board.terminal == nil && text != before.text:
		fmt.Fprintf(c.Err, "%s: %s\n", node, text)
	case c.board.terminal != nil && !c.board.ticking:
		c.board.ticking = true
		go c.tick()
	}
}

// Idle takes a node off the board.
func (c *Console) Idle(node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.board.busy, node)
	c.board.erase()
	c.board.draw(&c.Masker)
}

// EndProgress clears the board, which a run that was cut short may leave nodes on.
func (c *Console) EndProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.board.busy)
	c.board.erase()
}

func (c *Console) tick() {
	for ticking := true; ticking; time.Sleep(redrawInterval) {
		c.mu.Lock()
		c.board.erase()
		c.board.draw(&c.Masker)
		ticking = len(c.board.busy) > 0
		c.board.ticking = ticking
		c.mu.Unlock()
	}
}

func (b *board) erase() {
	if b.drawn > 0 {
		fmt.Fprintf(b.terminal, "\r\x1b[%dA\x1b[J", b.drawn)
		b.drawn = 0
	}
}

func (b *board) draw(masker *Masker) {
	if b.terminal == nil || len(b.busy) == 0 {
		return
	}
	width, height, err := term.GetSize(int(b.terminal.Fd()))
	if err != nil || width == 0 {
		width, height = 80, 24
	}
	lines := boardLines(b.busy, time.Now(), width, height, masker)
	fmt.Fprint(b.terminal, strings.Join(lines, "\n")+"\n")
	b.drawn = len(lines)
}

// boardLines stays within the width and half the height, since the board could not be erased otherwise.
func boardLines(busy map[string]activity, now time.Time, width, height int, masker *Masker) []string {
	nodes := slices.Sorted(maps.Keys(busy))
	column := len(slices.MaxFunc(nodes, func(a, b string) int { return len(a) - len(b) }))
	room := max(1, height/2)
	text := func(node string) string { return strings.Join(strings.Fields(masker.Mask(busy[node].text)), " ") }
	var lines, rest []string
	if len(nodes) > room {
		// The node that does something else than the crowd is the one to see.
		doing := func(node string) string { return strings.TrimSuffix(address.ReplaceAllString(text(node), ""), " at ") }
		groups := groupBy(nodes, doing)
		slices.SortStableFunc(groups, func(a, b []string) int { return len(a) - len(b) })
		nodes = slices.Concat(groups...)
		hidden := groupBy(nodes[room-1:], doing)
		slices.Reverse(hidden)
		counts := each(hidden, func(group []string) string { return fmt.Sprintf("%d %s", len(group), doing(group[0])) })
		nodes, rest = nodes[:room-1], []string{fmt.Sprintf("  and %d more: %s", len(nodes)-room+1, strings.Join(counts, ", "))}
	}
	spare := room - len(nodes) - len(rest)
	for _, node := range nodes {
		line := fmt.Sprintf("  %-*s %6s  %s", column, node, now.Sub(busy[node].since).Round(time.Second), text(node))
		if wrapped := wrap(line, width-1, min(column+11, width/2)); len(wrapped)-1 <= spare {
			lines, spare = append(lines, wrapped...), spare-len(wrapped)+1
		} else {
			lines = append(lines, line)
		}
	}
	return each(append(lines, rest...), func(line string) string { return fmt.Sprintf("%.*s", width-1, line) })
}
