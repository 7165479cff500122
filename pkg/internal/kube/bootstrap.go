package kube

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

const (
	talosManager = constants.KubernetesFieldManagerName
	// talosctlManager is the name under which talosctl upgrade-k8s updates the objects of Talos 1.12.
	talosctlManager = "talosctl"
	// inventoryAnnotation is how Talos 1.13 and its talosctl know their objects. It is not in the manifests.
	inventoryAnnotation = "config.k8s.io/owning-inventory"
	// contentAnnotation goes from a ConfigMap that has changed to the pods that mount it, which read it only at their start.
	contentAnnotation = "kubectl-pools/config-hash"
)

// ApplyManifests brings Talos's own objects up to date, and returns the workloads among them. Fields that Talos
// has dropped go, and those that others have added stay. An object in which others have changed Talos's own fields is
// left as it is, and kept says so.
func (c *Client) ApplyManifests(ctx context.Context, objects []map[string]any) (workloads []Workload, kept []string, err error) {
	// A workload comes after what its pods use.
	var first, last []map[string]any
	for _, object := range objects {
		if ref := refOf(object); ref.Kind == daemonSet || ref.Kind == deployment {
			last, workloads = append(last, object), append(workloads, Workload{ref.Kind, ref.Namespace, ref.Name})
		} else {
			first = append(first, object)
		}
	}
	hashes := map[string]string{}
	err = c.eachObject(ctx, slices.Concat(first, last), func(resource dynamic.ResourceInterface, rendered *unstructured.Unstructured) error {
		object, err := copyOf(rendered)
		if err != nil {
			return err
		}
		live, err := resource.Get(ctx, object.GetName(), metav1.GetOptions{})
		if err == nil {
			err = handToTalos(ctx, resource, live)
			carryOver(live, object)
		}
		if ignoreNotFound(err) != nil {
			return err
		}
		if object.GetKind() == "ConfigMap" {
			hashes[object.GetName()] = object.GetAnnotations()[contentAnnotation]
		}
		if err := stampPods(object, hashes); err != nil {
			return err
		}
		err = applyBesideOthers(ctx, resource, object)
		if !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) {
			return err
		}
		kept = append(kept, fmt.Sprintf("%s %s was not updated, since it has been changed in the cluster: %s", object.GetKind(), object.GetName(), conflictsIn(err)))
		workloads = slices.DeleteFunc(workloads, func(w Workload) bool { return w.Kind == object.GetKind() && w.Name == object.GetName() })
		if object.GetKind() == "ConfigMap" {
			hashes[object.GetName()] = live.GetAnnotations()[contentAnnotation]
		}
		return nil
	})
	return workloads, kept, err
}

// applyBesideOthers leaves the number of replicas to whoever has scaled the object.
func applyBesideOthers(ctx context.Context, resource dynamic.ResourceInterface, object *unstructured.Unstructured) error {
	options := metav1.ApplyOptions{FieldManager: talosManager}
	_, err := resource.Apply(ctx, object.GetName(), object, options)
	if strings.Contains(conflictsIn(err), ".spec.replicas") {
		unstructured.RemoveNestedField(object.Object, "spec", "replicas")
		_, err = resource.Apply(ctx, object.GetName(), object, options)
	}
	return err
}

// conflictsIn names the fields that an apply would have taken from others.
func conflictsIn(err error) string {
	var fields []string
	if status, is := errors.AsType[*apierrors.StatusError](err); is && status.ErrStatus.Details != nil {
		for _, cause := range status.ErrStatus.Details.Causes {
			if cause.Type == metav1.CauseTypeFieldManagerConflict {
				fields = append(fields, cause.Field)
			}
		}
	}
	return strings.Join(fields, ", ")
}

// copyOf goes through JSON, since what YAML decodes to has types that DeepCopy panics on.
func copyOf(object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	text, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	copied := &unstructured.Unstructured{}
	return copied, copied.UnmarshalJSON(text)
}

// carryOver gives a rendered object the annotations that an apply would otherwise remove.
func carryOver(live, object *unstructured.Unstructured) {
	kept := labels.Set{}
	for _, key := range []string{inventoryAnnotation, contentAnnotation} {
		if value := live.GetAnnotations()[key]; value != "" {
			kept[key] = value
		}
	}
	if data := object.Object["data"]; object.GetKind() == "ConfigMap" && !reflect.DeepEqual(live.Object["data"], data) {
		kept[contentAnnotation] = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, data)))
	}
	if len(kept) > 0 {
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), kept))
	}
}

// stampPods puts the hashes of the ConfigMaps that a workload mounts into its pod template.
func stampPods(object *unstructured.Unstructured, hashes map[string]string) error {
	var stamp string
	volumes, _, _ := unstructured.NestedSlice(object.Object, "spec", "template", "spec", "volumes")
	for _, volume := range volumes {
		fields, _ := volume.(map[string]any)
		name, _, _ := unstructured.NestedString(fields, "configMap", "name")
		stamp += hashes[name]
	}
	if stamp == "" {
		return nil
	}
	return unstructured.SetNestedField(object.Object, stamp, "spec", "template", "metadata", "annotations", contentAnnotation)
}

// actsForTalos reports whether an entry stands for Talos's manifests. Earlier versions of the plugin applied them
// under its own name, while its updates are the objects of kubernetes.manifests.
func actsForTalos(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == talosManager || entry.Manager == talosctlManager ||
		entry.Manager == fieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
}

// handToTalos makes one applier the owner of all that came from Talos's manifests. Talos 1.12 creates its objects
// without apply, and a field goes only once no owner states it.
func handToTalos(ctx context.Context, resource dynamic.ResourceInterface, live *unstructured.Unstructured) error {
	object := live.DeepCopy()
	entries, earlier := object.GetManagedFields(), sets.New[string]()
	for i, entry := range entries {
		isApplier := entry.Manager == talosManager && entry.Operation == metav1.ManagedFieldsOperationApply
		if actsForTalos(entry) && entry.Subresource == "" && !isApplier {
			// The library merges updates only.
			entries[i].Operation = metav1.ManagedFieldsOperationUpdate
			earlier.Insert(entry.Manager)
		}
	}
	if len(earlier) == 0 {
		return nil
	}
	object.SetManagedFields(entries)
	if err := csaupgrade.UpgradeManagedFields(object, earlier, talosManager); err != nil {
		return err
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
		"managedFields": object.GetManagedFields(), "resourceVersion": live.GetResourceVersion(),
	}})
	if err == nil {
		_, err = resource.Patch(ctx, live.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: talosManager})
	}
	return err
}

// coreDNS has the objects of Talos's CoreDNS, in the order to delete them.
var coreDNS = []objectRef{
	{"apps/v1", deployment, metav1.NamespaceSystem, "coredns"},
	{"v1", "Service", metav1.NamespaceSystem, "kube-dns"},
	{"v1", "ConfigMap", metav1.NamespaceSystem, "coredns"},
	{"rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", "system:coredns"},
	{"rbac.authorization.k8s.io/v1", "ClusterRole", "", "system:coredns"},
	{"v1", "ServiceAccount", metav1.NamespaceSystem, "coredns"},
}

// RemoveCoreDNS deletes the CoreDNS that Talos made and no longer has among its manifests. If any part is somebody
// else's, who may rely on the rest, it deletes nothing and says why.
func (c *Client) RemoveCoreDNS(ctx context.Context, manifests cluster.Manifests) (kept string, err error) {
	var objects []map[string]any
	for _, ref := range coreDNS {
		for _, object := range slices.Concat(manifests.Talos, manifests.User) {
			if stated := refOf(object); stated.Kind == ref.Kind && stated.Name == ref.Name && (ref.Namespace == "" || stated.Namespace == ref.Namespace) {
				return fmt.Sprintf("the machine config has a manifest of %s %s", ref.Kind, ref.Name), nil
			}
		}
		objects = append(objects, ref.stub())
	}
	// The second pass looks again, just before each deletion.
	for _, deleting := range []bool{false, true} {
		err := c.eachObject(ctx, objects, func(resource dynamic.ResourceInterface, object *unstructured.Unstructured) error {
			if kept != "" {
				return nil
			}
			live, err := resource.Get(ctx, object.GetName(), metav1.GetOptions{})
			if err != nil {
				return ignoreNotFound(err)
			}
			kept = notTalosAlone(live)
			if kept != "" || !deleting {
				return nil
			}
			unchanged := &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())}
			return ignoreNotFound(resource.Delete(ctx, live.GetName(), metav1.DeleteOptions{Preconditions: unchanged}))
		})
		if err != nil {
			return "", err
		}
	}
	return kept, nil
}

// notTalosAlone says who else has a hand in an object, or returns "". Scaling and restarting do not count.
func notTalosAlone(live *unstructured.Unstructured) string {
	made := false
	for _, entry := range live.GetManagedFields() {
		switch {
		case entry.Subresource != "", entry.Manager == "kube-controller-manager", entry.Manager == "kubectl-rollout":
		case actsForTalos(entry):
			made = true
		default:
			return fmt.Sprintf("%s has changed %s %s", entry.Manager, live.GetKind(), live.GetName())
		}
	}
	// An object that has only a name, as a ServiceAccount may, has no managed fields.
	if !made && live.GetKind() != "ServiceAccount" {
		return fmt.Sprintf("nothing shows that Talos made %s %s", live.GetKind(), live.GetName())
	}
	return ""
}
