package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

func TestHome(t *testing.T) {
	for _, tt := range []struct {
		source, mistake string
		want            api.Git
	}{
		{source: "name: prod\nworkers: unfinished\n"},
		{source: "name: prod\ngit:\n"},
		{source: "name: prod\r\ngit: {branch: release/1.0, state_branch: 2026}\r\n", want: api.Git{Branch: "release/1.0", StateBranch: "2026"}},
		{source: "<<: {name: prod, git: {state_branch: state}}\n", want: api.Git{StateBranch: "state"}},
		{source: "name: ../heads/main\n", mistake: "cannot start a hostname"},
		{source: "name: prod\ngit: {statebranch: x}\n", mistake: "state_branch"},
		{source: "name: prod\ngit: {state_branch: --force}\n", mistake: "not the name of a branch"},
		{source: "name: prod\ngit: {state_branch: 'a:main'}\n", mistake: "not the name of a branch"},
		{source: "name: prod\ngit: {branch: refs/heads/main}\n", mistake: "not the name of a branch"},
		{source: "name: prod\ngit: {branch: main, state_branch: main}\n", mistake: "the same as git.branch"},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, FileName), []byte(tt.source), 0o644); err != nil {
			t.Fatal(err)
		}
		name, git, err := Home(dir)
		if tt.mistake == "" && (err != nil || name != "prod" || git != tt.want) || tt.mistake != "" && (err == nil || !strings.Contains(err.Error(), tt.mistake)) {
			t.Errorf("Home(%q) = %q, %v, %v", tt.source, name, git, err)
		}
	}
}
