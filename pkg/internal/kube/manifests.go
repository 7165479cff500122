package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
)

func (c *Client) mapper() meta.RESTMapperWithContext {
	return restmapper.NewDeferredDiscoveryRESTMapperWithContext(memory.NewMemCacheClientWithContext(c.api.Discovery()))
}

// CreateManifests creates the objects that do not exist, in order.
func (c *Client) CreateManifests(ctx context.Context, objects []map[string]any) error {
	return c.eachObject(ctx, objects, func(resource dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		if _, err := resource.Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	})
}

func (c *Client) eachObject(ctx context.Context, objects []map[string]any, send func(dynamic.ResourceInterface, *unstructured.Unstructured) error) error {
	client, err := dynamic.NewForConfig(c.config)
	if err != nil {
		return err
	}
	mapper := c.mapper()
	for _, content := range objects {
		object := &unstructured.Unstructured{Object: content}
		kind := object.GroupVersionKind()
		err := retry(ctx, func() error {
			mapping, err := mapper.RESTMappingWithContext(ctx, kind.GroupKind(), kind.Version)
			if meta.IsNoMatchError(err) {
				// An earlier object may have just defined the kind.
				mapper = c.mapper()
				return errors.New(err.Error())
			} else if err != nil {
				return err
			}
			if mapping.Scope.Name() == meta.RESTScopeNameRoot {
				return send(client.Resource(mapping.Resource), object)
			}
			return send(client.Resource(mapping.Resource).Namespace(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)), object)
		})
		if err != nil {
			return fmt.Errorf("%s %s: %w", kind.Kind, object.GetName(), err)
		}
	}
	return nil
}
