package secrets

import (
	"fmt"
	"slices"
	"strings"

	"github.com/getsops/sops/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// An Edit is what was changed in a [Scratch].
type Edit struct{ base, edited sops.TreeBranch }

// ApplyEdit returns the content of [CredentialsFile] with the edit made to it as it is now, which
// may not be as it was when the edit began. It returns nil if that changes nothing.
func (s Store) ApplyEdit(edit *Edit) ([]byte, error) {
	doc, err := s.openCredentials()
	if err != nil {
		return nil, err
	}
	merged, err := merge(nil, edit.base, edit.edited, doc.tree.Branches[0])
	if err != nil || same(merged, doc.tree.Branches[0]) {
		return nil, err
	}
	before := doc.values()
	doc.tree.Branches[0] = merged.(sops.TreeBranch)
	format, err := s.format()
	if err != nil {
		return nil, err
	}
	content, reopened, err := doc.seal(format)
	if err != nil {
		return nil, err
	}
	sealed := doc.values()
	for key, value := range reopened.values() {
		if value != "" && value != before[key] && value == sealed[key] {
			return nil, leftInClear(key)
		}
	}
	return content, nil
}

// absent is the value of a key that a mapping lacks.
type absent struct{}

// merge joins two changes to base, key by key. To SOPS a comment is a key, so comments are merged too.
func merge(path []string, base, ours, theirs any) (any, error) {
	if same(base, theirs) || same(ours, theirs) {
		return ours, nil
	}
	if same(base, ours) {
		return theirs, nil
	}
	baseItems, _ := base.(sops.TreeBranch)
	ourItems, ok := ours.(sops.TreeBranch)
	theirItems, theirsOK := theirs.(sops.TreeBranch)
	if !ok || !theirsOK {
		return nil, hint.With(fmt.Errorf("someone else changed %s while you were editing it", strings.Join(path, ".")), "edit again, and leave that key as it was or start from their value")
	}
	merged := sops.TreeBranch{}
	for i, item := range slices.Concat(ourItems, theirItems) {
		if i >= len(ourItems) && !same(valueOf(ourItems, item.Key), absent{}) {
			continue
		}
		value, err := merge(append(path, fmt.Sprint(item.Key)), valueOf(baseItems, item.Key), valueOf(ourItems, item.Key), valueOf(theirItems, item.Key))
		if err != nil {
			return nil, err
		}
		if !same(value, absent{}) {
			merged = append(merged, sops.TreeItem{Key: item.Key, Value: value})
		}
	}
	return merged, nil
}

// same compares values and comments.
func same(a, b any) bool {
	return outline(a) == outline(b) && fmt.Sprint(a) == fmt.Sprint(b)
}

func valueOf(branch sops.TreeBranch, key any) any {
	if i := slices.IndexFunc(branch, func(item sops.TreeItem) bool { return item.Key == key }); i >= 0 {
		return branch[i].Value
	}
	return absent{}
}
