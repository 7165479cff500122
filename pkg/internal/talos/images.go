package talos

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/client"
)

// pullTimeout allows for a slow registry, since Talos pulls inside the call.
const pullTimeout = 15 * time.Minute

// An Image is a container image that a machine config names.
type Image struct {
	Reference string
	// System means that Talos runs it itself, and not the kubelet.
	System bool
}

// NewImages returns the images that a node needs for the wanted config and not for the one that it has.
func NewImages(have, want []byte) ([]Image, error) {
	before, err := flatten(have)
	if err != nil {
		return nil, err
	}
	after, err := flatten(want)
	if err != nil {
		return nil, err
	}
	var images []Image
	add := func(part, disabled string, system bool) {
		if reference, _ := after[part+".image"].(string); reference != "" && reference != before[part+".image"] && after[disabled] != true {
			images = append(images, Image{Reference: reference, System: system})
		}
	}
	if after["machine.type"] != "worker" {
		add("cluster.apiServer", "", false)
		add("cluster.controllerManager", "machine.controlPlane.controllerManager.disabled", false)
		add("cluster.scheduler", "machine.controlPlane.scheduler.disabled", false)
		add("cluster.proxy", "cluster.proxy.disabled", false)
		add("cluster.etcd", "", true)
	}
	add("machine.kubelet", "", true)
	return images, nil
}

// ChangesRegistries reports whether the node pulls one of the images in another way afterwards.
func (d Difference) ChangesRegistries(images []Image) bool {
	return slices.ContainsFunc(d.Paths, func(path string) bool {
		if host, isMirror := strings.CutPrefix(path, "RegistryMirrorConfig/"); isMirror && host != "*" {
			return slices.ContainsFunc(images, func(image Image) bool {
				from, _ := splitRegistry(image.Reference)
				return from == host
			})
		}
		return path == "machine.registries" || path == "machine.env" || path == "EnvironmentConfig" || strings.HasPrefix(path, "Registry")
	})
}

// Pull has the node fetch the images that it lacks.
func (n Node) Pull(ctx context.Context, images []Image) error {
	for _, image := range images {
		namespace := common.ContainerdNamespace_NS_CRI
		if image.System {
			namespace = common.ContainerdNamespace_NS_SYSTEM
		}
		err := n.call(ctx, pullTimeout, func(ctx context.Context, c *client.Client) error {
			return c.ImagePull(ctx, namespace, image.Reference) //nolint:staticcheck // the only pull that Talos 1.12 has
		})
		if err != nil {
			return fmt.Errorf("pull %s: %w", image.Reference, err)
		}
	}
	return nil
}
