package openstack

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

// Beside the mark, these keys say what OpenStack does not. They are permanent: servers outlive releases.
const (
	// Nova reports only the name of a server's flavor. The id holds for as long as that is the name beside it.
	keyFlavorID   = tagset.Prefix + "flavor_id"
	keyFlavorName = tagset.Prefix + "flavor_name"
	keyPolicy     = tagset.Prefix + "policy"
	// keyVolume, followed by a number, names a volume that the server was made or adopted with.
	keyVolume = tagset.Prefix + "volume."
	// keyRole tells a machine's volumes apart.
	keyRole = tagset.Prefix + "role"
	// keyAdopted is on a server or a volume that another tool made. It holds the thing's own id, which a copy does not have.
	keyAdopted = tagset.Prefix + "adopted"
)

type metadata = tagset.Set

const metadataLimit = 255

var metadataKey = regexp.MustCompile(`^[a-zA-Z0-9_:. -]+$`)

func (p *Provider) cloudTags(pool *api.Pool) metadata {
	return tagset.OfCloudTags(p.cluster.CloudTags, pool.CloudTags)
}

func (p *Provider) checkCloudTags(pool *api.Pool) (reasons []string) {
	for _, tags := range []map[string]string{p.cluster.CloudTags, pool.CloudTags} {
		for _, key := range slices.Sorted(maps.Keys(tags)) {
			switch {
			case strings.HasPrefix(strings.ToLower(key), tagset.Prefix):
				reasons = append(reasons, fmt.Sprintf("cloud_tags: keys that begin with %q hold the ownership mark; rename %q", tagset.Prefix, key))
			case !metadataKey.MatchString(key) || len(key) > 255 || strings.Trim(key, ". ") == "":
				reasons = append(reasons, fmt.Sprintf("cloud_tags: Nova does not take the key %q; use only letters, digits, spaces and -_:.", key))
			case len([]rune(tags[key])) > metadataLimit:
				reasons = append(reasons, fmt.Sprintf("cloud_tags: the value of %q has more than %d characters; shorten it", key, metadataLimit))
			}
		}
	}
	if len(p.cloudTags(pool)[tagset.Managed]) > metadataLimit {
		reasons = append(reasons, fmt.Sprintf("cloud_tags: the keys of pool %s, joined by commas, have more than %d characters; use fewer or shorter ones", pool.Name, metadataLimit))
	}
	return reasons
}

// setTags serves servers and volumes, whose metadata calls are the same.
func setTags(ctx context.Context, client *gophercloud.ServiceClient, kind, id string, have, tags metadata) error {
	set, remove := have.Retag(tags)
	for _, key := range remove {
		if err := deleteMetadata(ctx, client, kind, id, key); err != nil {
			return err
		}
	}
	if len(set) == 0 {
		return nil
	}
	return addMetadata(ctx, client, kind, id, set)
}

// addMetadata leaves the other keys as they are.
func addMetadata(ctx context.Context, client *gophercloud.ServiceClient, kind, id string, set metadata) error {
	return cloud.Retry(ctx, func() error {
		_, err := client.Post(ctx, client.ServiceURL(kind, id, "metadata"), map[string]any{"metadata": set}, nil,
			&gophercloud.RequestOpts{OkCodes: []int{http.StatusOK}})
		return err
	})
}

func deleteMetadata(ctx context.Context, client *gophercloud.ServiceClient, kind, id, key string) error {
	_, err := client.Delete(ctx, client.ServiceURL(kind, id, "metadata", url.PathEscape(key)),
		&gophercloud.RequestOpts{OkCodes: []int{http.StatusOK, http.StatusNoContent}})
	return cloud.IgnoreNotFound(err)
}
