package talos

import (
	"errors"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/embedded"
)

// An invalidPatch is one that Talos can read, and that leaves a config which it refuses.
type invalidPatch struct {
	index int
	error
}

// renderKeyless checks as much of the patches as can be read. Talos refuses a mask where it takes a key or an address,
// so those entries are left out then, and failing that their patch. The plan checks the real config.
func (r *Renderer) renderKeyless(t template, patches []api.Patch) (rendering, error) {
	masked, err := rewritten(patches, func(text string) (string, error) { return embedded.Masked(text, Redacted) })
	if err != nil {
		return rendering{}, err
	}
	if result, err := r.renderWith(t, masked); err == nil {
		return result, nil
	}
	pruned, err := rewritten(patches, embedded.Without)
	if err != nil {
		return rendering{}, err
	}
	for {
		result, err := r.renderWith(t, pruned)
		invalid, is := errors.AsType[invalidPatch](err)
		if !is || !embedded.HasSecrets(patches[invalid.index].Text) || pruned[invalid.index].Text == "" {
			return result, err
		}
		pruned[invalid.index].Text = ""
	}
}

// rewritten leaves the patches with no secret as they are, and so their line numbers.
func rewritten(patches []api.Patch, rewrite func(string) (string, error)) ([]api.Patch, error) {
	patches = slices.Clone(patches)
	var faults []error
	for i, patch := range patches {
		if !embedded.HasSecrets(patch.Text) {
			continue
		}
		var err error
		if patches[i].Text, err = rewrite(patch.Text); err != nil {
			faults = append(faults, badPatch(patch, oneLine(err)))
		}
	}
	return patches, errors.Join(faults...)
}
