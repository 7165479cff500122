package omni

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
)

// Omni applies the patches of one level in the order of their ids, which start with a weight plus the index.
const (
	clusterWeight = 200
	setWeight     = 400
)

// A patch is one document of an Omni patch.
type patch struct {
	id     string
	body   *yaml.Node
	source convert.Value
}

type patches []patch

func readPatches(f *convert.File, list convert.Value, weight int) (all patches) {
	for i, item := range list.Items() {
		item.DropKeys("patches have no names or labels here", "name", "annotationName", "labels", "annotations")
		id := cmp.Or(item.Get("idOverride").Text(), strconv.Itoa(weight+i)+"-")
		item.Get("idOverride").Drop("patches have no ids here; it has decided the patch's place in the list")
		bodies, err := patchDocuments(f, item)
		if err != nil {
			item.Fail("%v", err)
			continue
		}
		for _, body := range bodies {
			if body.Kind == yaml.ScalarNode || convert.Child(body, "fn::readFile") != nil {
				item.Fail("expected the patch itself, with keys such as machine")
			}
			all = append(all, patch{id, body, item})
		}
	}
	slices.SortStableFunc(all, func(a, b patch) int { return cmp.Compare(a.id, b.id) })
	return all
}

func patchDocuments(f *convert.File, item convert.Value) ([]*yaml.Node, error) {
	inline, file := item.Get("inline").Node(), item.Get("file").Text()
	if encoded := convert.Child(inline, "fn::toJSON"); encoded != nil {
		inline = encoded
	}
	switch {
	case (inline == nil) == (file == ""):
		return nil, errors.New("expected either file or inline")
	case inline == nil:
		content, err := f.TextBeside(file)
		if err != nil {
			return nil, hint.With(fmt.Errorf("read the patch: %w", err), "it must lie in the template's folder or below")
		}
		return config.ReadYAML(file, content)
	case inline.Kind == yaml.ScalarNode:
		return config.ReadYAML("inline", []byte(inline.Value))
	case len(items(inline)) > 0 && convert.Child(inline.Content[0], "op") == nil:
		return inline.Content, nil
	}
	return []*yaml.Node{inline}, nil
}

// items returns the patches as config_patches takes them.
func (list patches) items() (all []any) {
	for _, p := range list {
		switch {
		case len(p.body.Content) == 0:
		case convert.HoldsSecret(p.body):
			p.source.Drop("it seems to hold a secret, which is never printed; copy it yourself, and mind that patches are committed in clear")
			all = append(all, convert.Unknown("a patch that seems to hold a secret"))
		case p.body.Kind == yaml.SequenceNode:
			operations, err := yaml.Marshal(p.body)
			if err != nil {
				p.source.Fail("it cannot be written as YAML")
			}
			all = append(all, string(operations))
		default:
			all = append(all, p.body)
		}
	}
	return all
}

func items(n *yaml.Node) []*yaml.Node {
	if n == nil || n.Kind != yaml.SequenceNode {
		return nil
	}
	return n.Content
}
