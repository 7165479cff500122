package config

import (
	"regexp"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// badBranch matches what git check-ref-format --branch refuses, and a full ref given for a branch.
var badBranch = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-/]|[./]$|^(@|HEAD)$|^refs/`)

func checkGit(r *report, g *api.Git, at *place) {
	for key, name := range map[string]string{"branch": g.Branch, "state_branch": g.StateBranch} {
		if badBranch.MatchString(name) {
			r.fail(at.at(key), "%s is not the name of a branch; use one such as main or pools-state", quote(name))
		}
	}
	if g.StateBranch != "" && g.StateBranch == g.Branch {
		r.fail(at.at("state_branch"), "it is the same as git.branch; choose another, or leave it out to commit to that branch")
	}
}
