// Package consent tells from a cluster's git history whether its user has given up a machine's data.
// It goes by the manual, and shares no code with the plugin.
package consent

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Missing reports whether a run is at work in one of the repositories, and none was told that the machine's data may go.
// With no run at work the client is some other program, which the lab does not judge.
func Missing(repositories []string, machine, node string) (missing bool, _ error) {
	for _, dir := range repositories {
		commits, err := unfinished(dir)
		if err != nil {
			return false, err
		}
		for _, c := range commits {
			if c.asks(machine) || c.asks(node) || c.discards(dir, machine) || c.discards(dir, node) {
				return false, nil
			}
			missing = true
		}
	}
	return missing, nil
}

type commit struct{ hash, message string }

func git(dir string, args ...string) (string, error) {
	out, err := exec.Command("git", append([]string{"-C", dir}, args...)...).Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		return "", fmt.Errorf("git %s: %s", args[0], exit.Stderr)
	}
	return string(out), err
}

// unfinished returns the commits of all runs, newest first, if the last run has not ended.
func unfinished(dir string) (commits []commit, _ error) {
	out, err := git(dir, "log", "--all", "--date-order", "-z", "--format=%H%n%B", "--grep=^Pools-Intent:", "--grep=^Pools-Result:")
	for record := range strings.SplitSeq(out, "\x00") {
		if hash, message, found := strings.Cut(record, "\n"); found {
			commits = append(commits, commit{hash, message})
		}
	}
	// The runs of watch overlap, so the result of one may follow the intent of another.
	if len(commits) == 0 || !commits[0].has("Pools-Intent: true") && !commits[0].leavesOperation(dir) {
		return nil, err
	}
	// A command that fails leaves its consent on record for the one that finishes the job.
	if end := slices.IndexFunc(commits, func(c commit) bool { return c.has("Pools-Result: converged") && !c.leavesOperation(dir) }); end >= 0 {
		commits = append(commits[:end:end], slices.DeleteFunc(commits[end:], func(c commit) bool { return !strings.Contains(c.message, "--fenced") })...)
	}
	return commits, nil
}

func (c commit) has(line string) bool { return slices.Contains(strings.Split(c.message, "\n"), line) }

func (c commit) leavesOperation(dir string) bool {
	_, err := git(dir, "cat-file", "-e", c.hash+":state/operation.yaml")
	return err == nil
}

// asks reports whether the commit's command gave data up, and its plan says so of that node.
func (c commit) asks(name string) bool {
	return c.has("Pools-Command: destroy") || c.has("Pools-Delete-Local-Data: true") && slices.ContainsFunc(strings.Split(c.message, "\n"), func(line string) bool {
		return strings.Contains(line, " "+name+": ") && (strings.Contains(line, "giving up") || strings.Contains(line, "deleting the data"))
	})
}

type pool struct {
	LocalData string `yaml:"local_data"`
	Machines  []struct{ Name, Hostname string }
}

// discards reports whether the node's pool has local_data: discard, in the newest cluster.yaml that has the node's pool.
func (c commit) discards(dir, name string) bool {
	versions, _ := git(dir, "rev-list", c.hash, "--", "cluster.yaml")
	for _, version := range strings.Fields(versions) {
		text, _ := git(dir, "show", version+":cluster.yaml")
		var file struct {
			Name         string
			ControlPlane pool
			Workers      map[string]pool
		}
		if yaml.Unmarshal([]byte(text), &file) != nil {
			continue
		}
		if file.ControlPlane.holds(file.Name+"-controlplane-", name) {
			return file.ControlPlane.LocalData == "discard"
		}
		for key, p := range file.Workers {
			if p.holds(file.Name+"-"+key+"-", name) {
				return p.LocalData == "discard"
			}
		}
	}
	return false
}

func (p pool) holds(prefix, name string) bool {
	number, counted := strings.CutPrefix(name, prefix)
	return counted && strings.Trim(number, "0123456789") == "" ||
		slices.ContainsFunc(p.Machines, func(m struct{ Name, Hostname string }) bool { return m.Name == name || m.Hostname == name })
}
