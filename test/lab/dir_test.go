package main

import (
	"os"
	"os/exec"
	"testing"
)

func TestEnvLeadsAwayFromTheUsersCluster(t *testing.T) {
	script := string(shellScript(labDir("/lab").env("/bin"))) + `printf %s "$KUBECONFIG,$TALOSCONFIG,$KUBECTL_POOLS_DIR"`
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Env = append(os.Environ(), "KUBECONFIG=mine", "TALOSCONFIG=mine", "KUBECTL_POOLS_DIR=mine")
	const want = "/lab/kubeconfig,/lab/talosconfig,"
	if got, err := cmd.CombinedOutput(); err != nil || string(got) != want {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
}
