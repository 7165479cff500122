// Package image keeps a cluster's Talos images in Glance, one for each schematic and version.
package image

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
)

// Nova and Cinder copy an image's properties but not its tags, so a snapshot of a server does not bear the tag.
const (
	tagPrefix = "kubectl-pools-image="
	// wholeTag is added after the upload. Behind some web servers Glance takes an upload that broke off for complete.
	wholeTag = "kubectl-pools-whole"

	clusterProperty   = "kubectl_pools_cluster"
	schematicProperty = "kubectl_pools_schematic"
	versionProperty   = "os_version"
)

// A Store holds the images of one cluster.
type Store struct {
	cloud *cloud.Cloud
	owner cluster.Owner
}

// New makes no request.
func New(c *cloud.Cloud, owner cluster.Owner) *Store { return &Store{cloud: c, owner: owner} }

// An Image is one of the cluster's in Glance.
type Image struct {
	ID, Name  string
	Version   api.Version
	Schematic string
	// Active is false for one that is half made.
	Active bool
}

func (i Image) String() string { return "image " + i.Name }

func (i Image) is(source cluster.Image) bool {
	return i.Version == source.Version && i.Schematic == source.Schematic
}

// Images are in the order of their making.
type Images []Image

// Find returns the image that servers can boot from.
func (all Images) Find(source cluster.Image) (Image, bool) {
	for _, i := range all {
		if i.Active && i.is(source) {
			return i, true
		}
	}
	return Image{}, false
}

// Unneeded returns those that are half made, or neither the image of one in keep nor among the IDs in use.
func (all Images) Unneeded(keep []cluster.Image, inUse []string) Images {
	needed := slices.Clone(inUse)
	for _, source := range keep {
		if i, ok := all.Find(source); ok {
			needed = append(needed, i.ID)
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(i Image) bool { return slices.Contains(needed, i.ID) })
}

// List returns the cluster's images with one request.
func (s *Store) List(ctx context.Context) (Images, error) {
	glance, err := s.cloud.Image(ctx)
	if err != nil {
		return nil, err
	}
	project, err := s.cloud.Project(ctx)
	if err != nil {
		return nil, err
	}
	filter := images.ListOpts{Tags: []string{s.tag()}, Owner: project, Sort: "created_at:asc,id:asc"}
	listed, err := cloud.List(ctx, images.List(glance, filter), images.ExtractImages)
	if err != nil {
		return nil, fmt.Errorf("list images: %w", err)
	}
	var ours Images
	for _, i := range listed {
		// Anyone can share an image with this tag, and it must never be booted.
		if i.Owner != project || !slices.Contains(i.Tags, s.tag()) {
			continue
		}
		version, _ := i.Properties[versionProperty].(string)
		schematic, _ := i.Properties[schematicProperty].(string)
		active := i.Status == images.ImageStatusActive && slices.Contains(i.Tags, wholeTag)
		ours = append(ours, Image{i.ID, i.Name, api.Version(version), schematic, active})
	}
	return ours, nil
}

// Prune deletes what [Images.Unneeded] returns. An image that volumes still depend on stays, and is no failure.
func (s *Store) Prune(ctx context.Context, keep []cluster.Image, inUse []string) error {
	all, err := s.List(ctx)
	if err != nil {
		return err
	}
	for _, i := range all.Unneeded(keep, inUse) {
		if err := s.delete(ctx, i.ID); err != nil {
			return fmt.Errorf("delete %s: %w", i, err)
		}
	}
	return nil
}

func (s *Store) delete(ctx context.Context, id string) error {
	glance, err := s.cloud.Image(ctx)
	if err != nil {
		return err
	}
	if err = images.Delete(ctx, glance, id).ExtractErr(); cloud.Status(err) == http.StatusConflict {
		return nil // on Ceph, volumes are clones of it
	}
	return cloud.IgnoreNotFound(err)
}

func (s *Store) tag() string { return tagPrefix + s.owner.Identity }
