package config

import (
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/yamledit"
)

// AddPools returns source with the entries of the mapping pools after its last worker pool. All else stays
// byte for byte. Neither need pass the checks, so both may have placeholders.
func AddPools(source []byte, pools *yaml.Node) ([]byte, error) {
	document, err := parseDocument(source)
	if err != nil {
		return nil, err
	}
	if document.Kind != yaml.MappingNode || len(document.Content) == 0 {
		return nil, hint.With(errors.New("it does not describe a cluster"), "import without --into to start one")
	}
	for i := 0; i < len(pools.Content); i += 2 {
		if name := pools.Content[i].Value; yamledit.Lookup(document, "workers", name) != nil {
			return nil, hint.With(fmt.Errorf("it already has a pool named %s", name), "rename that pool in the input")
		}
	}
	wanted, err := ReadYAML(FileName, source)
	if err != nil {
		return nil, err
	}
	if found := yamledit.Lookup(wanted[0], "workers"); found == nil {
		wanted[0] = &yaml.Node{Kind: yaml.MappingNode, Content: slices.Concat(wanted[0].Content, yamledit.Under("workers", pools).Content)}
	} else {
		*found.Value = yaml.Node{Kind: yaml.MappingNode, Content: slices.Concat(found.Value.Content, pools.Content)}
	}
	for edited := range yamledit.New(source, document).WithEntries("workers", pools) {
		if got, err := ReadYAML(FileName, edited); err == nil && len(got) == 1 && sameContent(got[0], wanted[0]) {
			return edited, nil
		}
	}
	return nil, hint.With(errors.New("its workers are laid out in a way that cannot be edited safely"), "import without --into, and copy the pools by hand")
}

func sameContent(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && (a.Value == b.Value || yamledit.IsNull(a) && yamledit.IsNull(b)) && slices.EqualFunc(a.Content, b.Content, sameContent)
}
