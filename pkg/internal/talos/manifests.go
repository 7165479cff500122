package talos

import (
	"context"
	"strings"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
)

// feedsManifests reports whether Talos renders its bootstrap manifests from a place in the config.
func feedsManifests(path string) bool {
	return strings.HasPrefix(path, "cluster.proxy.")
}

// Manifests returns the objects that Talos itself puts into a cluster. The user's, which other tools take over
// after the bootstrap, are left out.
func (n Node) Manifests(ctx context.Context) (objects []map[string]any, err error) {
	err = n.call(ctx, readTimeout, func(ctx context.Context, c *client.Client) error {
		manifests, err := safe.StateListAll[*k8s.Manifest](ctx, c.COSI)
		for manifest := range manifests.All() {
			if id := manifest.Metadata().ID(); strings.HasPrefix(id, "99-") || strings.Contains(id, "://") {
				continue
			}
			for _, item := range manifest.TypedSpec().Items {
				objects = append(objects, item.Object)
			}
		}
		return err
	})
	return objects, err
}
