package config

import (
	"fmt"
	"reflect"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/yamledit"
)

// Name returns the cluster's name, whatever is wrong with the rest of the cluster.yaml in dir.
func Name(dir string) (string, error) {
	document, err := readDocument(dir)
	if err != nil {
		return "", err
	}
	return nameIn(document)
}

// Home returns what a run must know before it can lock and sync: the cluster's name, and its branches.
// Both are checked, and the rest of the cluster.yaml in dir is not.
func Home(dir string) (name string, git api.Git, err error) {
	document, err := readDocument(dir)
	if err != nil {
		return "", git, err
	}
	if name, err = nameIn(document); err != nil {
		return "", git, err
	}
	if !isDNSLabel(name) {
		return "", git, fmt.Errorf("%s: name: %s cannot start a hostname; %s", FileName, quote(name), nameRemedy)
	}
	if section := yamledit.ValueOf(document, "git"); section != nil && !yamledit.IsNull(section) {
		r, top := &report{}, &place{position: positionOf(document), present: true}
		at := top.add("git", section)
		(&decoder{report: r}).decode(section, reflect.ValueOf(&git).Elem(), at)
		checkGit(r, &git, at)
		if len(r.errors) > 0 {
			return "", api.Git{}, r.err()
		}
	}
	return name, git, nil
}

func readDocument(dir string) (*yaml.Node, error) {
	source, err := readClusterFile(dir)
	if err != nil {
		return nil, err
	}
	return parseDocument(source)
}

func nameIn(document *yaml.Node) (string, error) {
	if value := yamledit.ValueOf(document, "name"); value != nil && value.Kind == yaml.ScalarNode {
		return value.Value, nil
	}
	return "", fmt.Errorf("%s: name: it is missing; add the cluster's name", FileName)
}
