package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/imagedata"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
)

const (
	cleanupTimeout = 30 * time.Second
	storeTimeout   = 10 * time.Minute
)

// Ensure returns the ID of the active image, which it first copies from the Image Factory if there is none.
// Callers who want the same image must take turns, since one's upload looks half made to another.
func (s *Store) Ensure(ctx context.Context, source cluster.Image) (id string, err error) {
	err = cloud.Retry(ctx, func() (err error) {
		id, err = s.ensure(ctx, source)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("copy the image of Talos %s into Glance: %w", source.Version, err)
	}
	return id, nil
}

func (s *Store) ensure(ctx context.Context, source cluster.Image) (string, error) {
	all, err := s.List(ctx)
	if err != nil {
		return "", err
	}
	if i, ok := all.Find(source); ok {
		return i.ID, nil
	}
	for _, halfMade := range all {
		if halfMade.is(source) {
			if err := s.delete(ctx, halfMade.ID); err != nil {
				return "", err
			}
		}
	}
	return s.upload(ctx, source)
}

func (s *Store) upload(ctx context.Context, source cluster.Image) (string, error) {
	glance, err := s.cloud.Image(ctx)
	if err != nil {
		return "", err
	}
	content, err := startDownload(ctx, source.URL(asset))
	if err != nil {
		return "", err
	}
	defer content.stop()
	made, err := images.Create(ctx, glance, s.createOptions(source)).Extract()
	if err != nil {
		return "", err
	}
	err = imagedata.Upload(ctx, glance, made.ID, content).ExtractErr()
	if err = cmp.Or(ctx.Err(), content.failure(), err); err == nil {
		err = confirm(ctx, glance, made.ID, content.size.Load())
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		_ = s.delete(ctx, made.ID) // if it stays, the next run deletes it
		return "", err
	}
	return made.ID, nil
}

// confirm tags the image as whole once Glance has stored all that was downloaded.
func confirm(ctx context.Context, glance *gophercloud.ServiceClient, id string, size int64) error {
	var stored *images.Image
	err := cloud.Poll(ctx, storeTimeout, errors.New("the image is still being saved"), func() (done bool, err error) {
		stored, err = images.Get(ctx, glance, id).Extract()
		return err == nil && stored.Status != images.ImageStatusSaving, err
	})
	if err != nil {
		return err
	}
	if stored.Status != images.ImageStatusActive || stored.SizeBytes != size || size == 0 {
		return hint.With(fmt.Errorf("the image is %s with %d of %d bytes after its upload", stored.Status, stored.SizeBytes, size), "run the command again; if it lasts, ask the cloud's operator whether Glance takes qcow2 images")
	}
	_, err = glance.Put(ctx, glance.ServiceURL("images", id, "tags", wholeTag), nil, nil, &gophercloud.RequestOpts{OkCodes: []int{http.StatusNoContent}})
	return err
}

func (s *Store) createOptions(source cluster.Image) images.CreateOpts {
	return images.CreateOpts{
		Name:            fmt.Sprintf("%s-talos-%s-%.12s", s.owner.Cluster, source.Version, source.Schematic),
		Tags:            []string{s.tag()},
		Visibility:      new(images.ImageVisibilityPrivate),
		ContainerFormat: "bare",
		DiskFormat:      "qcow2",
		Properties: map[string]string{
			clusterProperty:       s.owner.Cluster,
			schematicProperty:     source.Schematic,
			versionProperty:       string(source.Version),
			"os_distro":           "talos",
			"os_type":             "linux",
			"hw_qemu_guest_agent": "yes",
			// The machine config names the disks /dev/vda and so on.
			"hw_disk_bus":  "virtio",
			"hw_vif_model": "virtio",
		},
	}
}
