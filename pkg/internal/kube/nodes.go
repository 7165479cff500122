package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

const (
	// cordonAnnotation tells our cordon from anyone else's.
	cordonAnnotation = "kubectl-pools/cordoned"
	// ownedAnnotation lists the labels, annotations and taints that we put on a Node.
	ownedAnnotation = "kubectl-pools/owned"
)

// Observe lists the Nodes. With an error the state is unknown.
func (c *Client) Observe(ctx context.Context) (cluster.Kubernetes, error) {
	list, err := c.api.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return cluster.Kubernetes{Problem: err.Error()}, err
	}
	state := cluster.Kubernetes{Known: true, Nodes: make(map[string]cluster.Node, len(list.Items))}
	for i := range list.Items {
		state.Nodes[list.Items[i].Name] = describe(&list.Items[i])
	}
	return state, nil
}

func describe(n *corev1.Node) cluster.Node {
	node := cluster.Node{
		Name: n.Name, UUID: uuidOf(n), Ready: readiness(n) == corev1.ConditionTrue, BootID: n.Status.NodeInfo.BootID,
		ProviderID: n.Spec.ProviderID, Reporting: readiness(n) != corev1.ConditionUnknown,
		Cordoned: n.Spec.Unschedulable, OurCordon: metav1.HasAnnotation(n.ObjectMeta, cordonAnnotation) || slices.ContainsFunc(n.Spec.Taints, isOurRelease),
		Kubelet: api.Version(n.Status.NodeInfo.KubeletVersion), Created: n.CreationTimestamp.Time,
		Metadata: cluster.Metadata{Labels: n.Labels, Annotations: n.Annotations}, Owned: ownedKeys(n),
	}
	if n.DeletionTimestamp != nil {
		node.Finalizers = n.Finalizers
	}
	for _, condition := range n.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			node.Since = condition.LastTransitionTime.Time
		}
	}
	for _, t := range n.Spec.Taints {
		node.Metadata.Taints = append(node.Metadata.Taints, api.Taint{Key: t.Key, Value: t.Value, Effect: string(t.Effect)})
	}
	for _, address := range n.Status.Addresses {
		if address.Type == corev1.NodeInternalIP && !node.Address.IsValid() {
			node.Address, _ = netip.ParseAddr(address.Address)
		}
	}
	return node
}

func uuidOf(n *corev1.Node) string { return strings.ToLower(n.Status.NodeInfo.SystemUUID) }

func readiness(n *corev1.Node) corev1.ConditionStatus {
	for _, condition := range n.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status
		}
	}
	return corev1.ConditionUnknown
}

// ownedKeys takes a mangled annotation for an empty one, which only means that nothing is removed.
func ownedKeys(n *corev1.Node) (keys cluster.Keys) {
	_ = json.Unmarshal([]byte(n.Annotations[ownedAnnotation]), &keys)
	return keys
}

// Node returns the named Node, or nil if the API says that there is none.
func (c *Client) Node(ctx context.Context, name string) (node *cluster.Node, err error) {
	err = retry(ctx, func() error {
		n, err := c.api.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			node = new(describe(n))
		}
		return err
	})
	return node, ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func watchNode(c *Client, name string) func(context.Context) (watch.Interface, error) {
	return func(ctx context.Context) (watch.Interface, error) {
		return c.api.CoreV1().Nodes().Watch(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()})
	}
}

// AwaitNode waits until unmet, which says what a machine's Node still lacks, returns "". The API may be away meanwhile.
func (c *Client) AwaitNode(ctx context.Context, m cluster.Ref, unmet func(cluster.Node) string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed := changes(ctx, watchNode(c, m.Name))
	lacking := "Kubernetes does not answer"
	for {
		n, err := c.api.CoreV1().Nodes().Get(ctx, m.Name, metav1.GetOptions{})
		switch {
		case ctx.Err() != nil:
		case apierrors.IsNotFound(err), err == nil && uuidOf(n) != m.UUID:
			lacking = "its Node has not registered"
		case err != nil:
			lacking = err.Error()
		default:
			lacking = unmet(describe(n))
			if lacking == "" {
				return nil
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("%w: %s", context.Cause(ctx), lacking)
		}
	}
}

// change edits a machine's Node, and writes nothing if the edit changes nothing.
func (c *Client) change(ctx context.Context, m cluster.Ref, edit func(*corev1.Node)) error {
	return retry(ctx, func() error {
		before, err := c.api.CoreV1().Nodes().Get(ctx, m.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if uuidOf(before) != m.UUID {
			return errStale
		}
		after := before.DeepCopy()
		edit(after)
		if equality.Semantic.DeepEqual(before, after) {
			return nil
		}
		return patchNode(ctx, c.api, before, after)
	})
}

// SetMetadata gives a Node the wanted labels, annotations, taints and provider id, and removes only those that we put there.
func (c *Client) SetMetadata(ctx context.Context, m cluster.Ref, want cluster.Metadata) error {
	owned, err := json.Marshal(want.Keys())
	if err != nil {
		return err
	}
	return c.change(ctx, m, func(n *corev1.Node) {
		// It cannot be changed later, so it is left to a cloud controller that is expected.
		if n.Spec.ProviderID == "" && !describe(n).AwaitsCloud() {
			n.Spec.ProviderID = m.NodeProviderID()
		}
		before := ownedKeys(n)
		for _, key := range before.Labels {
			delete(n.Labels, key)
		}
		for key, value := range want.Labels {
			metav1.SetMetaDataLabel(&n.ObjectMeta, key, value)
		}
		for _, key := range before.Annotations {
			delete(n.Annotations, key)
		}
		for key, value := range want.Annotations {
			metav1.SetMetaDataAnnotation(&n.ObjectMeta, key, value)
		}
		n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(t corev1.Taint) bool {
			key := cluster.TaintKey(api.Taint{Key: t.Key, Effect: string(t.Effect)})
			return slices.Contains(before.Taints, key) && !slices.Contains(want.Keys().Taints, key)
		})
		for _, taint := range want.Taints {
			setTaint(n, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)})
		}
		metav1.SetMetaDataAnnotation(&n.ObjectMeta, ownedAnnotation, string(owned))
	})
}

func setTaint(n *corev1.Node, taint corev1.Taint) {
	if i := slices.IndexFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }); i >= 0 {
		n.Spec.Taints[i].Value = taint.Value
	} else {
		n.Spec.Taints = append(n.Spec.Taints, taint)
	}
}

// RemoveTaint takes one taint off a Node.
func (c *Client) RemoveTaint(ctx context.Context, m cluster.Ref, taint api.Taint) error {
	return c.change(ctx, m, func(n *corev1.Node) {
		n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == taint.Key })
	})
}

// Cordon keeps new pods off a Node. A cordon that is there already stays its owner's.
func (c *Client) Cordon(ctx context.Context, m cluster.Ref) error {
	return ignoreNotFound(c.change(ctx, m, func(n *corev1.Node) {
		if !n.Spec.Unschedulable {
			n.Spec.Unschedulable = true
			metav1.SetMetaDataAnnotation(&n.ObjectMeta, cordonAnnotation, "true")
		}
	}))
}

// Uncordon undoes what Cordon and Release did to a Node, and nothing else.
func (c *Client) Uncordon(ctx context.Context, m cluster.Ref) error {
	return ignoreNotFound(c.change(ctx, m, func(n *corev1.Node) {
		if metav1.HasAnnotation(n.ObjectMeta, cordonAnnotation) {
			n.Spec.Unschedulable = false
			delete(n.Annotations, cordonAnnotation)
		}
		n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, isOurRelease)
	}))
}

// DeleteNode deletes a machine's Node, which finalizers may keep for a while. One of the same name that is another machine's is left alone.
func (c *Client) DeleteNode(ctx context.Context, m cluster.Ref) error {
	err := retry(ctx, func() error {
		n, err := c.api.CoreV1().Nodes().Get(ctx, m.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if uuidOf(n) != m.UUID {
			return errStale
		}
		return c.api.CoreV1().Nodes().Delete(ctx, m.Name, *metav1.NewPreconditionDeleteOptions(string(n.UID)))
	})
	if errors.Is(err, errStale) {
		return nil
	}
	return ignoreNotFound(err)
}
