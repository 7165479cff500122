package labtest_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

// post sends a form to the lab's Proxmox, and returns the status line or the error.
func post(ctx context.Context, lab *labtest.Lab, path, form string) string {
	ca, err := os.ReadFile(lab.CAFile)
	if err != nil {
		return err.Error()
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, lab.ProxmoxURL+"/api2/json"+path, strings.NewReader(form))
	if err != nil {
		return err.Error()
	}
	request.Header.Set("Authorization", "PVEAPIToken="+lab.TokenID+"="+lab.TokenSecret)
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err.Error()
	}
	_ = response.Body.Close()
	return response.Status
}

func TestHold(t *testing.T) {
	labtest.SkipIfShort(t)
	for _, tc := range []struct {
		when             string
		leave            bool
		whileHeld, atEnd int
	}{
		{"before", false, 1, 2},
		{"before", true, 1, 1},
		{"after", false, 2, 2},
		{"after", true, 2, 2},
	} {
		t.Run(fmt.Sprint(tc), func(t *testing.T) {
			lab := labtest.Start(t, "--repo=false")
			lab.Fault("hold", "2", tc.when)
			post(t.Context(), lab, "/nodes/pve1/qemu", "vmid=100")
			client, leave := context.WithCancel(t.Context())
			defer leave()
			answer := make(chan string, 1)
			go func() { answer <- post(client, lab, "/nodes/pve2/qemu", "vmid=101") }()

			seen := lab.Inspect()
			for deadline := time.Now().Add(time.Minute); seen.Held == "" && time.Now().Before(deadline); {
				seen = lab.Inspect()
			}
			if seen.Held != "POST /nodes/pve2/qemu" || len(seen.Machines) != tc.whileHeld || len(answer) > 0 {
				t.Fatalf("while held: %+v, %d answers", seen, len(answer))
			}
			if tc.leave {
				leave()
				<-answer
			}
			lab.Fault("clear")
			if !tc.leave {
				if got := <-answer; got != "200 OK" {
					t.Errorf("answer: %s", got)
				}
			}
			if seen := lab.Inspect(); seen.Held != "" || len(seen.Machines) != tc.atEnd || seen.Requests.Writes != tc.atEnd {
				t.Errorf("after clear: %+v", seen)
			}
		})
	}
}

// A witness keeps a test's errors to itself.
type witness struct {
	*testing.T
	errors []string
}

func (w *witness) Errorf(format string, args ...any) {
	w.errors = append(w.errors, fmt.Sprintf(format, args...))
}

func TestViolationsFailTheTest(t *testing.T) {
	labtest.SkipIfShort(t)
	var w witness
	t.Run("lab", func(t *testing.T) {
		w.T = t
		lab := labtest.Start(&w, "--repo=false")
		lab.Fault("foreign-vm", "theirs")
		post(t.Context(), lab, "/nodes/pve1/qemu/100/status/stop", "")
		post(t.Context(), lab, "/nodes/pve1/qemu", "colour=red")
		lab.ExpectViolation("colour")
		lab.ExpectViolation("quorum")
	})
	if len(w.errors) != 2 || !strings.Contains(w.errors[0], "foreign VM 100 (theirs)") || !strings.Contains(w.errors[1], `"quorum"`) {
		t.Errorf("errors: %q", w.errors)
	}
}

func TestLabsRunSideBySideAndGoDown(t *testing.T) {
	labtest.SkipIfShort(t)
	var a, b *labtest.Lab
	t.Run("labs", func(t *testing.T) { a, b = labtest.Start(t, "--repo=false"), labtest.Start(t, "--repo=false") })
	if a.CIDR == b.CIDR {
		t.Errorf("both labs have %s", a.CIDR)
	}
	if conn, err := net.Dial("tcp", strings.TrimPrefix(a.FactoryURL, "http://")); err == nil {
		_ = conn.Close()
		t.Error("the lab still listens")
	}
}

func TestCommandLine(t *testing.T) {
	labtest.SkipIfShort(t)
	program, err := filepath.Abs("../../../bin/pools-lab")
	if err != nil {
		t.Fatal(err)
	}
	cwd, dir := t.TempDir(), "it's a "+strings.Repeat("long ", 30)+"$name"
	run := func(want string, succeeds bool, args ...string) {
		t.Helper()
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = cwd
		if output, err := cmd.CombinedOutput(); (err == nil) != succeeds || !strings.Contains(string(output), want) {
			t.Errorf("%q: %v\n got: %s\nwant: %s", args[1:], err, output, want)
		}
	}
	run("there is no lab", false, program, "inspect", dir)
	run(`no provider "vsphere"`, false, program, "up", dir, "--provider", "vsphere")
	run("from 0 to 100", false, program, "up", dir, "--metal", "101")
	run("not a version", false, program, "up", dir, "--kubernetes", "new")
	run("use --proxmox-version 8 or 9", false, program, "up", dir, "--proxmox-version", "7")
	run(`no network "wifi"`, false, program, "up", dir, "--network", "wifi")
	run("names no usable schema", false, "env", "POOLS_LAB_PVE_SCHEMA=nowhere", program, "up", dir, "--repo=false")
	run("POOLS_LAB_PVE_SCHEMA is not set.\nThe lab is up", true, "env", "POOLS_LAB_PVE_SCHEMA=", program, "up", dir, "--repo=false")
	run(`"schema": false`, true, program, "inspect", dir)
	run("│ full-tokenid │ pools@pve!two ", true, "sh", "-c", `. "./$0/env" && pveum user token add pools@pve two --privsep 0`, dir)
	run("already running", false, program, "up", dir)
	run(filepath.Join(cwd, dir, "kubeconfig")+" "+program, true, "sh", "-c", `. "./$0/env" && echo "$KUBECONFIG" "$(command -v pools-lab)"`, dir)
	run("\"machines\": [],\n  \"volumes\": [],\n  \"violations\": [],", true, program, "inspect", dir)
	for fault, want := range map[string]string{
		"explode":           "unknown fault",
		"migrate node":      "hint: pools-lab fault DIR migrate NODE HOST",
		"hang nobody":       `no machine is named "nobody"`,
		"power-on nobody":   `no bare machine is named "nobody"`,
		"host-offline pve9": `no host is named "pve9"`,
		"fail-requests -5":  "from 0 to 100",
		"hold 0 before":     "from 1 up",
		"revoke Everything": "not a Proxmox privilege",
	} {
		run(want, false, slices.Concat([]string{program, "fault", dir}, strings.Fields(fault))...)
	}
	run("", true, program, "down", dir)
	run("", true, program, "down", dir)
	run("is not running", false, program, "inspect", dir)
}

func TestFailedUpLeavesNothing(t *testing.T) {
	labtest.SkipIfShort(t)
	dir := t.TempDir()
	cmd := exec.Command("../../../bin/pools-lab", "up", dir)
	cmd.Env = []string{"PATH=" + t.TempDir()} // without git
	if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), "cannot make the repository") {
		t.Fatalf("%v: %s", err, output)
	}
	if left, _ := filepath.Glob(filepath.Join(dir, "*")); len(left) != 1 || filepath.Base(left[0]) != "lab.log" {
		t.Errorf("left behind: %q", left)
	}
	processes, _ := filepath.Glob("/proc/*/cwd")
	for _, link := range processes {
		if cwd, _ := os.Readlink(link); cwd == dir {
			t.Errorf("%s still runs in the lab's directory", filepath.Dir(link))
		}
	}
}

func TestInspection(t *testing.T) {
	labtest.SkipIfShort(t)
	schema, err := filepath.Abs("../pve/testdata")
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("POOLS_LAB_PVE_SCHEMA", schema)
	lab := labtest.Start(t, "--repo=false", "--proxmox-version", "8")
	lab.Fault("foreign-vm", "theirs")
	lab.Fault("attach-volume", "theirs", "owned")
	lab.Fault("stage-sdn")
	post(t.Context(), lab, "/nodes/pve1/qemu", "vmid=101&onboot=1")
	lab.ExpectViolation("onboot")
	seen := lab.Inspect()
	got := fmt.Sprint(seen.Schema, seen.Disks, seen.SDN.Applied.VNets, seen.SDN.Staged.VNets, seen.Requests.ByToken, seen.Machines[0].Config["scsi1"])
	want := "true [local-lvm:vm-100-disk-0 local-lvm:vm-100-disk-1] [office0] [office0 office1] map[pools@pve!lab:1]local-lvm:vm-100-disk-1,size=10G"
	if got != want {
		t.Errorf(" got: %s\nwant: %s", got, want)
	}
}
