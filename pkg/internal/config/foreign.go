package config

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/yamledit"
)

// Placeholder starts a value that import could not know, and that the user must fill in.
const Placeholder = "CHANGE-ME"

// ReadYAML reads another tool's YAML or JSON with the limits and the explanations that cluster.yaml gets.
// The documents hold no aliases, merge keys or comments.
func ReadYAML(name string, source []byte) ([]*yaml.Node, error) {
	documents, problem := parseYAML(source)
	if problem != nil {
		return nil, fmt.Errorf("%s:%d:%d: %s", name, problem.position.line, problem.position.column, problem.text)
	}
	var faults []error
	for i, document := range documents {
		expanded, flaws := yamledit.Expand(document, func(*yaml.Node) yaml.Style { return 0 })
		for _, f := range flaws {
			faults = append(faults, fmt.Errorf("%s:%d:%d: %s", name, f.Key.Line, f.Key.Column, f.Text))
		}
		documents[i] = expanded
	}
	const shown = 10
	return documents, errors.Join(faults[:min(len(faults), shown)]...)
}

// taloscluster's files are much like ours, but for these keys.
var telltaleKeys = []string{
	"include", "tailscale", "metal", "network.cluster", "network.external", "talos.kubespan",
	"proxmox.tls_verify", "proxmox.placement_strategy", "proxmox.network.cluster",
}

// foreignFile returns the one thing worth saying about another tool's file, or nil.
func foreignFile(document *yaml.Node) *problem {
	const remedy = "convert it with `kubectl pools import FILE`"
	if yamledit.Lookup(document, "kind") != nil && yamledit.Lookup(document, "controlplane") == nil {
		return &problem{position: positionOf(document), text: "this is another tool's file, since it has a `kind`; " + remedy}
	}
	for _, key := range telltaleKeys {
		path := strings.Split(key, ".")
		if found := yamledit.Lookup(document, path[0], path[1:]...); found != nil {
			return &problem{positionOf(found.Key), key, "unknown key, which taloscluster has; remove it or, if the file is taloscluster's, " + remedy}
		}
	}
	return nil
}

// checkPlaceholder reports whether n has yet to be filled in, and records that with the comment beside it.
func checkPlaceholder(r *report, n *yaml.Node, at *place) bool {
	if n.Kind != yaml.ScalarNode || !strings.HasPrefix(n.Value, Placeholder) {
		return false
	}
	remedy := "fill it in"
	if what := strings.Fields(strings.TrimLeft(n.LineComment, "#")); len(what) > 0 {
		remedy += ": " + strings.Join(what, " ")
	}
	r.fail(at, "%s is a placeholder; %s", Placeholder, remedy)
	return true
}
