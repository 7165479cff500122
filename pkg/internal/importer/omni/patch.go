package omni

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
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
		content, err := patchFile(f, item.Get("file"))
		if err != nil {
			return nil, hint.With(fmt.Errorf("read the patch: %w", err), "it must lie in the template's folder, the working directory or below; run import where you run omnictl")
		}
		return config.ReadYAML(file, content)
	case inline.Kind == yaml.ScalarNode:
		return config.ReadYAML("inline", []byte(inline.Value))
	case len(items(inline)) > 0 && convert.Child(inline.Content[0], "op") == nil:
		return inline.Content, nil
	}
	return []*yaml.Node{inline}, nil
}

// patchFile looks from the working directory, as Omni documents it, and then from the template's folder.
func patchFile(f *convert.File, file convert.Value) ([]byte, error) {
	here, err := os.Getwd()
	if err != nil {
		return f.TextBeside(file.Text())
	}
	// Only the two folders are read, so that a stranger's template cannot have any file printed.
	belowHere := func(path string) ([]byte, error) {
		if relative, err := filepath.Rel(here, path); err == nil {
			path = relative
		}
		return f.TextIn(here, path)
	}
	beside, besideErr := f.TextBeside(file.Text())
	if besideErr != nil {
		if content, err := belowHere(filepath.Join(filepath.Dir(f.Name), file.Text())); err == nil {
			beside, besideErr = content, nil
		}
	}
	content, err := belowHere(file.Text())
	if err != nil {
		return beside, besideErr
	}
	if besideErr == nil && !bytes.Equal(content, beside) {
		file.Note("read from the working directory; the template's folder has another file of that name")
	}
	return content, nil
}

// items returns the patches as config_patches takes them.
func (list patches) items() (all []any) {
	for _, p := range list {
		switch {
		case len(p.body.Content) == 0:
		case convert.HoldsSecret(p.body):
			p.source.Drop("it seems to hold a secret, which is never printed; copy it yourself, with ${secret:KEY} for each secret")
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
