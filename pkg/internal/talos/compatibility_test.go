package talos

import (
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

func TestContract(t *testing.T) {
	for _, tt := range []struct {
		pinned  string
		version api.Version
		want    string
	}{
		{"", "v1.12.6", "v1.12"},
		{"", "v1.13.0-beta.1", "v1.13"},
		{"", "v1.14.1", "v1.13"},
		{"", "v1.100.0", NewestContract},
		{"v1.12", "v1.13.2", "v1.12"},
		{"v1.13", "v1.12.6", "v1.12"},
	} {
		if got := Contract(tt.pinned, tt.version); got != tt.want {
			t.Errorf("Contract(%q, %s) = %s, want %s", tt.pinned, tt.version, got, tt.want)
		}
	}
}

func TestSupports(t *testing.T) {
	check(t, Supports("v1.12.6", "v1.34.3"))
	check(t, Supports("v1.14.0-rc.1", "v1.32.0"))
	check(t, Supports("v1.14.1", "v1.37.4"))
	expectError(t, Supports("v1.14.1", "v1.31.9"), "too old")
	expectError(t, Supports("v1.14.1", "v1.38.0"), "too new")
	check(t, Supports("v1.100.0", "v1.99.0"))
	expectError(t, Supports("v1.12.6", "v1.20.0"), "too old")
	expectError(t, Supports("v1.12.6", "v1.99.0"), "too new")
}

func TestUpgradable(t *testing.T) {
	check(t, Upgradable("v1.12.6", "v1.13.2"))
	check(t, Upgradable("v1.13.2", "v1.12.6"))
	expectError(t, Upgradable("v1.14.0", "v1.12.6"), "too new")
	check(t, Upgradable("v1.12.0", "v1.14.1"))
	check(t, Upgradable("v1.15.3", "v1.14.1"))
	expectError(t, Upgradable("v1.11.6", "v1.14.1"), "too old")
	expectError(t, Upgradable("v1.16.0", "v1.14.1"), "too new")
	check(t, Upgradable("v1.13.2", "v1.100.0"))
	expectError(t, Upgradable("v1.8.0", "v1.13.2"), "too old")
}

func TestReads(t *testing.T) {
	const kubelet = "machine: {kubelet: {image: 'kubelet:v1.34.3'}}"
	for text, want := range map[string]bool{
		"":      true,
		kubelet: true,
		kubelet + "\n---\nkind: RoutingRuleConfig\nname: '90'": false,
		"machine: {kubelet: {extraArgs: {v: [a, b]}}}":         false,
		"machine: {kubelet: {image: 'kubelet:v1.36.0'}}":       false,
	} {
		older, err := Reads("v1.12.6", []byte(text))
		check(t, err)
		if newer, _ := Reads("v1.13.9", []byte(text)); older != want || !newer {
			t.Errorf("%q: Talos 1.12 reads it: %t, and 1.13: %t", text, older, newer)
		}
	}
}
