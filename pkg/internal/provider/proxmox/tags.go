package proxmox

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

// Beside the mark, these tags record what we did to a VM. Losing one only makes us more careful.
const (
	// homeTag names the host that the VM was meant for, which tells a changed node from a migration.
	homeTag = tagPrefix + "home."
	// diskTag names a data disk that we attached, and etcdTag says that the etcd slot is ours.
	diskTag = tagPrefix + "disk."
	etcdTag = tagPrefix + "etcd"
	// setTag names a key that has set one of its options. Without the key, that goes back to the default and is not left as it is.
	setTag = tagPrefix + "set."
	// ledgerTag lists digests of the cloud tags that we set, so that nobody else's are removed.
	ledgerTag = tagPrefix + "tags."
)

var validTag = regexp.MustCompile(`^[a-z0-9_][a-z0-9_+.-]*$`)

// A tagList is a VM's tags as they are spelt there. They are compared without regard to case.
type tagList []string

func parseTags(text string) tagList {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ';' || r == ',' || r == ' ' })
}

func (t tagList) String() string { return strings.Join(t, ";") }

func (t tagList) has(tag string) bool {
	return slices.ContainsFunc(t, func(other string) bool { return strings.EqualFold(tag, other) })
}

func (t tagList) add(tag string) tagList {
	if t.has(tag) {
		return t
	}
	return append(slices.Clone(t), tag)
}

// value returns, in lower case, the rest of the first tag with that prefix.
func (t tagList) value(prefix string) string {
	for _, tag := range t {
		if rest, found := strings.CutPrefix(strings.ToLower(tag), prefix); found {
			return rest
		}
	}
	return ""
}

// with replaces the tags with that prefix by one with the value, or by none if that is empty.
func (t tagList) with(prefix, value string) tagList {
	t = slices.DeleteFunc(slices.Clone(t), func(tag string) bool { return strings.HasPrefix(strings.ToLower(tag), prefix) })
	if value == "" {
		return t
	}
	return append(t, prefix+strings.ToLower(value))
}

func (v *vm) allTags() tagList { return parseTags(v.current["tags"]) }

func shortDigest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:4])
}

// cloudTagsOf spells the cluster's and the pool's cloud_tags as VM tags.
func (p *Provider) cloudTagsOf(pool *api.Pool) tagList {
	var tags tagList
	for key, value := range tagset.Merge(p.cloudTags, pool.CloudTags) {
		if value != "" {
			key += "." + value
		}
		tags = append(tags, strings.ToLower(key))
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

// withCloudTags returns the tags with just the wanted ones of ours, and what that adds (+) and removes (-).
func (t tagList) withCloudTags(want tagList) (tags tagList, difference []string) {
	recorded := strings.Split(t.value(ledgerTag), ".")
	var ledger []string
	for _, tag := range t {
		switch digest := shortDigest(strings.ToLower(tag)); {
		case !slices.Contains(recorded, digest):
			tags = append(tags, tag)
		case want.has(tag):
			tags, ledger = append(tags, tag), append(ledger, digest)
		default:
			difference = append(difference, "-"+tag)
		}
	}
	for _, tag := range want {
		if !t.has(tag) {
			tags, ledger, difference = append(tags, tag), append(ledger, shortDigest(tag)), append(difference, "+"+tag)
		}
	}
	slices.Sort(ledger)
	return tags.with(ledgerTag, strings.Join(ledger, ".")), difference
}

// retag returns the tags that the VM should have, and the changes that lead there.
func (p *Provider) retag(v *vm, pool *api.Pool) (tagList, []cluster.Change) {
	var changes []cluster.Change
	tags, difference := v.allTags().withCloudTags(p.cloudTagsOf(pool))
	if len(difference) > 0 {
		changes = append(changes, cluster.Change{Text: "cloud_tags " + strings.Join(difference, " ")})
	}
	if home := tags.value(homeTag); home != "" && pool.Node == v.host && !strings.EqualFold(home, v.host) {
		tags = tags.with(homeTag, v.host)
		changes = append(changes, cluster.Change{Text: fmt.Sprintf("node %s -> %s, where it is already", home, v.host)})
	}
	if strings.EqualFold(tags.value(fromTag), v.host) && !p.inMaintenance(v.host) {
		tags = tags.with(fromTag, "")
		changes = append(changes, cluster.Change{Text: "its tag for the way back to " + v.host + ", where it is already"})
	}
	if vip := tags.vip(); vip.IsValid() && vip != p.network.KubeAPIVIP {
		tags = tags.with(vipTag, p.vipTagValue())
		changes = append(changes, cluster.Change{Text: "its tag for network.kubeapi_vip"})
	}
	return tags, changes
}

func (p *Provider) setTags(ctx context.Context, v *vm, pool *api.Pool) error {
	tags, changes := p.retag(v, pool)
	if len(changes) == 0 {
		return nil
	}
	return p.edit(ctx, v, "/config", params{"tags": tags.String()})
}

// checkCloudTags returns why the pool's cloud_tags cannot be VM tags.
func (p *Provider) checkCloudTags(pool *api.Pool) (reasons []string) {
	for _, tag := range p.cloudTagsOf(pool) {
		if !validTag.MatchString(tag) || strings.HasPrefix(tag, tagPrefix) {
			reasons = append(reasons, fmt.Sprintf("cloud_tags: %q cannot be a VM tag\nhint: use letters, digits and _+.- only, and do not begin with %q", tag, tagPrefix))
		}
	}
	return reasons
}
