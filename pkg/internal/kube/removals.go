package kube

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// InUse returns those of the resources, each given as RESOURCE.VERSION.GROUP, that have objects and are served in
// no version but those given. The metric of requests to deprecated APIs would be worse evidence: the garbage
// collector's own requests count, and only a restart of the API server clears it.
func (c *Client) InUse(ctx context.Context, resources []string) (used []string, _ error) {
	var groups *metav1.APIGroupList
	if err := retry(ctx, func() (err error) {
		groups, err = c.api.Discovery().ServerGroupsWithContext(ctx)
		return err
	}); err != nil {
		return nil, err
	}
	for _, name := range resources {
		resource, _ := schema.ParseResourceArg(name)
		var versions []string
		for _, group := range groups.Groups {
			for _, version := range group.Versions {
				if group.Name == resource.Group {
					versions = append(versions, version.Version)
				}
			}
		}
		if !slices.Contains(versions, resource.Version) {
			continue
		}
		lasting := slices.DeleteFunc(versions, func(version string) bool {
			return slices.Contains(resources, resource.Resource+"."+version+"."+resource.Group)
		})
		var stranded bool
		if err := retry(ctx, func() (err error) {
			stranded, err = c.isStranded(ctx, *resource, lasting)
			return err
		}); err != nil {
			return nil, err
		}
		if stranded {
			used = append(used, name)
		}
	}
	return used, nil
}

// isStranded reports whether a resource has objects that none of the lasting versions of its group serves.
func (c *Client) isStranded(ctx context.Context, resource schema.GroupVersionResource, lasting []string) (bool, error) {
	for _, version := range lasting {
		served, err := c.api.Discovery().ServerResourcesForGroupVersionWithContext(ctx, resource.Group+"/"+version)
		if err != nil || slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource }) {
			return false, err
		}
	}
	client, err := dynamic.NewForConfig(c.config)
	if err != nil {
		return false, err
	}
	objects, err := client.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
	return err == nil && len(objects.Items) > 0, ignoreNotFound(err)
}
