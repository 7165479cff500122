package config

import (
	"strings"
	"testing"
)

// An earlier release took these files, so they open, and only applying them is refused.
func TestRefusedFilesStillOpen(t *testing.T) {
	const disks, heal, scales = "data_disks: [{name: osd, size: 10}]", "health: {auto_heal: true}", "autoscaling: {min: 1, max: 3}"
	oidc := func(keys string) string {
		return with("kubernetes: {", "kubernetes: {oidc: {issuer_url: https://a.example, client_id: a"+keys+"}, ")
	}
	for _, tt := range []struct{ name, source, refusal string }{
		{"healing data disks", withGPU(disks, heal), "auto_heal: healing deletes a machine, and the pool keeps its data_disks"},
		{"healing user disks", withGPU("system_disk_size: 40G", "user_disks: [{name: data, size: 0}]", heal), "keeps its user_disks"},
		{"autoscaling data disks", withGPU(disks, scales), "autoscaling: scaling down deletes a machine"},
		{"healing a protected pool", withGPU("protect: true", "local_data: discard", heal), "the pool is protected"},
		{"disks that may go", withGPU(disks, heal, scales, "local_data: discard"), ""},
		{"no disks", withGPU(heal, scales), ""},
		{"no prefix for names", oidc(""), "username_prefix: is required"},
		{"no prefix for groups", oidc(`, username_prefix: "a:", groups_claim: groups`), "groups_prefix: is required"},
		{"a prefix that leads to system:", oidc(`, username_prefix: sys`), "lets the issuer give names that start with system:"},
		{"none in so many words", oidc(`, username_prefix: "", groups_claim: groups, groups_prefix: ""`), ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			got := strings.Join(mustParse(t, tt.source).Refusals, "\n")
			if !strings.Contains(got, tt.refusal) || (got == "") != (tt.refusal == "") {
				t.Errorf("got refusals %q, want %q", got, tt.refusal)
			}
		})
	}
}

func TestEmptyPatchesAreSkipped(t *testing.T) {
	file := mustParse(t, withGPU(`config_patches: ["@empty.yaml", "", "# later", "---\n# later\n---", {}, null, {machine: {}}]`))
	if got := file.Cluster.Pool("gpu").ConfigPatches; len(got) != 1 {
		t.Errorf("got patches %q, want only the last", got)
	}
}
