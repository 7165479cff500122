package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const (
	// addonLabel marks an object as ours, with the name of its add-on.
	addonLabel = "kubectl-pools/addon"
	// recordLabel is on the ConfigMap that says what is applied of the add-on that it names.
	recordLabel = "kubectl-pools/addon-record"
)

// An objectRef names one of an add-on's objects in its record.
type objectRef struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

func refOf(content map[string]any) objectRef {
	object := unstructured.Unstructured{Object: content}
	return objectRef{object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName()}
}

func (r objectRef) stub() map[string]any {
	return map[string]any{"apiVersion": r.APIVersion, "kind": r.Kind, "metadata": map[string]any{"namespace": r.Namespace, "name": r.Name}}
}

func recordName(addon string) string {
	return "kubectl-pools-addon-" + strings.ReplaceAll(addon, "_", "-")
}

// Addons reads the records of the add-ons in one call.
func (c *Client) Addons(ctx context.Context) cluster.Addons {
	list, err := c.api.CoreV1().ConfigMaps(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: recordLabel})
	if err != nil {
		return cluster.Addons{Problem: err.Error()}
	}
	addons := cluster.Addons{Known: true, Applied: map[string]cluster.AppliedAddon{}}
	for _, record := range list.Items {
		if name := record.Labels[recordLabel]; record.Name == recordName(name) {
			addons.Applied[name] = cluster.AppliedAddon{Summary: record.Data["summary"], Hash: record.Data["hash"]}
		}
	}
	return addons
}

// CheckAddon fails if somebody else's objects have the names of the add-on's.
func (c *Client) CheckAddon(ctx context.Context, addon cluster.Addon) error {
	var foreign []string
	err := c.eachObject(ctx, addon.Objects, func(resource dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		live, err := resource.Get(ctx, object.GetName(), metav1.GetOptions{})
		if err == nil && live.GetLabels()[addonLabel] != addon.Name {
			foreign = append(foreign, object.GetKind()+"/"+object.GetName())
		}
		return ignoreNotFound(err)
	})
	if err != nil {
		// It may become a refusal, which is one line.
		remedy := remedy(err, "changing an add-on takes the rights of a cluster administrator")
		if remedy != "" {
			remedy = "; " + remedy
		}
		return fmt.Errorf("look at the objects of %s: %w%s", addon.Name, err, remedy)
	}
	if len(foreign) > 0 {
		return fmt.Errorf("%s would overwrite %s, which kubectl pools did not make; uninstall that first, or take %[1]s out of cluster.yaml", addon.Name, strings.Join(foreign, ", "))
	}
	return nil
}

// ApplyAddon brings an add-on's objects up to date, and deletes those that it no longer has.
func (c *Client) ApplyAddon(ctx context.Context, addon cluster.Addon) error {
	if err := c.CheckAddon(ctx, addon); err != nil {
		return err
	}
	recorded, err := recordedObjects(ctx, c.api, addon.Name)
	if err != nil {
		return err
	}
	var wanted []objectRef
	for _, object := range addon.Objects {
		wanted = append(wanted, refOf(object))
	}
	dropped := slices.DeleteFunc(recorded, func(old objectRef) bool {
		// An object that moves to another API version is still the same one.
		return slices.ContainsFunc(wanted, func(ref objectRef) bool { ref.APIVersion = old.APIVersion; return ref == old })
	})
	// On record before they exist, so that a killed run loses none.
	if err := writeRecord(ctx, c.api, addon.Name, addon.Summary, "", slices.Concat(wanted, dropped)); err != nil {
		return err
	}
	err = c.eachObject(ctx, addon.Objects, func(resource dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		return applyOurs(ctx, resource, object.DeepCopy(), addon.Name)
	})
	if err != nil {
		return err
	}
	if err := c.deleteObjects(ctx, addon.Name, dropped); err != nil {
		return err
	}
	return writeRecord(ctx, c.api, addon.Name, addon.Summary, addon.Hash, wanted)
}

// RemoveAddon deletes an add-on's objects, and then its record.
func (c *Client) RemoveAddon(ctx context.Context, name string) error {
	recorded, err := recordedObjects(ctx, c.api, name)
	if err != nil {
		return err
	}
	// Should it be wanted again after a kill, it must not pass for whole.
	if err := writeRecord(ctx, c.api, name, "", "", recorded); err != nil {
		return err
	}
	if err := c.deleteObjects(ctx, name, recorded); err != nil {
		return err
	}
	return ignoreNotFound(retry(ctx, func() error {
		return c.api.CoreV1().ConfigMaps(metav1.NamespaceSystem).Delete(ctx, recordName(name), metav1.DeleteOptions{})
	}))
}

func applyOurs(ctx context.Context, resource dynamic.ResourceInterface, object *unstructured.Unstructured, addon string) error {
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{addonLabel: addon}))
	options := metav1.ApplyOptions{FieldManager: fieldManager, Force: true}
	_, err := resource.Apply(ctx, object.GetName(), object, options)
	// A class cannot be changed, and its volumes outlive it.
	if apierrors.IsInvalid(err) && object.GetKind() == "StorageClass" {
		if err = deleteOurs(ctx, resource, object.GetName(), addon); err == nil {
			_, err = resource.Apply(ctx, object.GetName(), object, options)
		}
	}
	return err
}

func (c *Client) deleteObjects(ctx context.Context, addon string, refs []objectRef) error {
	var objects []map[string]any
	for _, ref := range slices.Backward(refs) {
		objects = append(objects, ref.stub())
	}
	return c.eachObject(ctx, objects, func(resource dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		return deleteOurs(ctx, resource, object.GetName(), addon)
	})
}

func deleteOurs(ctx context.Context, resource dynamic.ResourceInterface, name, addon string) error {
	live, err := resource.Get(ctx, name, metav1.GetOptions{})
	if err == nil && live.GetLabels()[addonLabel] == addon {
		err = resource.Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(live.GetUID())))
	}
	return ignoreNotFound(err)
}

func recordedObjects(ctx context.Context, client kubernetes.Interface, addon string) (refs []objectRef, err error) {
	var record *corev1.ConfigMap
	err = retry(ctx, func() (err error) {
		record, err = client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, recordName(addon), metav1.GetOptions{})
		return err
	})
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	if err := json.Unmarshal([]byte(record.Data["objects"]), &refs); err != nil {
		return nil, hint.With(fmt.Errorf("read ConfigMap %s: %w", record.Name, err), "delete it from kube-system, and run the same command")
	}
	return refs, nil
}

func writeRecord(ctx context.Context, client kubernetes.Interface, addon, summary, hash string, refs []objectRef) error {
	objects, err := json.Marshal(refs)
	if err != nil {
		return err
	}
	record := applycorev1.ConfigMap(recordName(addon), metav1.NamespaceSystem).
		WithLabels(map[string]string{recordLabel: addon}).
		WithData(map[string]string{"summary": summary, "hash": hash, "objects": string(objects)})
	return retry(ctx, func() error {
		_, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Apply(ctx, record, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
		return err
	})
}
