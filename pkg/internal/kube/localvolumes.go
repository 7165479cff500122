package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// LocalVolumes describes the claimed volumes whose data is on a node.
func (c *Client) LocalVolumes(ctx context.Context, node string) ([]string, error) {
	volumes, err := c.api.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return localAmong(ctx, c.api, volumes.Items, node)
}

func localAmong(ctx context.Context, client kubernetes.Interface, volumes []corev1.PersistentVolume, name string) ([]string, error) {
	search := volumeSearch{client: client, name: name, alone: map[string]bool{}}
	var local []string
	for _, volume := range volumes {
		claim := volume.Spec.ClaimRef
		if claim == nil {
			continue
		}
		on, err := search.isOn(ctx, volume)
		if err != nil {
			return nil, err
		}
		if on {
			local = append(local, fmt.Sprintf("%s (%s/%s)", volume.Name, claim.Namespace, claim.Name))
		}
	}
	return local, nil
}

// A volumeSearch tells which volumes are on one node, and asks Kubernetes each thing once.
type volumeSearch struct {
	client kubernetes.Interface
	name   string
	node   *corev1.Node
	// alone says, by key, whether no other Node has this one's value of a label.
	alone map[string]bool
}

// isPath reports whether a volume is a directory or a device of whichever node uses it.
func isPath(volume corev1.PersistentVolume) bool {
	return volume.Spec.Local != nil || volume.Spec.HostPath != nil
}

// isOn tells a driver's local volumes from its zonal ones by their affinity, which names the node or a label that only it has.
// A path may be tied to its node by any label, or by nothing but the pod that uses it.
func (s *volumeSearch) isOn(ctx context.Context, volume corev1.PersistentVolume) (bool, error) {
	affinity := volume.Spec.NodeAffinity
	if affinity == nil || affinity.Required == nil {
		if !isPath(volume) {
			return false, nil
		}
		return s.mayHaveUsed(ctx, volume.Spec.ClaimRef)
	}
	for _, term := range affinity.Required.NodeSelectorTerms {
		if namesNode(term, s.name) {
			return true, nil
		}
		labels, err := s.labels(ctx)
		if err != nil {
			return false, err
		}
		if !selectsByLabel(term, labels) {
			continue
		}
		if isPath(volume) {
			return true, nil
		}
		for _, r := range term.MatchExpressions {
			if r.Operator != corev1.NodeSelectorOpIn || isZonal(r.Key) {
				continue
			}
			if alone, err := s.isAlone(ctx, r.Key, labels[r.Key]); alone || err != nil {
				return alone, err
			}
		}
	}
	return false, nil
}

// isZonal goes by the key's ending, since drivers have keys of their own, such as topology.ebs.csi.aws.com/zone.
func isZonal(key string) bool {
	return strings.HasSuffix(key, "zone") || strings.HasSuffix(key, "region")
}

func (s *volumeSearch) labels(ctx context.Context) (map[string]string, error) {
	if s.node == nil {
		node, err := s.client.CoreV1().Nodes().Get(ctx, s.name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			node = &corev1.Node{}
		} else if err != nil {
			return nil, err
		}
		s.node = node
	}
	return s.node.Labels, nil
}

func (s *volumeSearch) isAlone(ctx context.Context, key, value string) (bool, error) {
	if _, asked := s.alone[key]; !asked {
		nodes, err := s.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: key + "=" + value, Limit: 2})
		if err != nil {
			return false, err
		}
		s.alone[key] = len(nodes.Items) < 2
	}
	return s.alone[key], nil
}

// mayHaveUsed says yes for a claim that no pod uses now, since its data could be on any node.
func (s *volumeSearch) mayHaveUsed(ctx context.Context, claim *corev1.ObjectReference) (bool, error) {
	pods, err := s.client.CoreV1().Pods(claim.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, err
	}
	var nodes []string
	for _, pod := range pods.Items {
		if pod.Spec.NodeName != "" && slices.ContainsFunc(pod.Spec.Volumes, func(source corev1.Volume) bool {
			return source.PersistentVolumeClaim != nil && source.PersistentVolumeClaim.ClaimName == claim.Name
		}) {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	}
	return len(nodes) == 0 || slices.Contains(nodes, s.name), nil
}

func namesNode(term corev1.NodeSelectorTerm, name string) bool {
	return slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), func(r corev1.NodeSelectorRequirement) bool {
		return r.Operator == corev1.NodeSelectorOpIn && slices.Contains(r.Values, name)
	})
}

// selectsByLabel takes a requirement that only excludes nodes as met, since a wrong yes loses nothing.
func selectsByLabel(term corev1.NodeSelectorTerm, labels map[string]string) bool {
	return len(term.MatchFields) == 0 && len(term.MatchExpressions) > 0 && !slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
		value, set := labels[r.Key]
		return r.Operator == corev1.NodeSelectorOpIn && (!set || !slices.Contains(r.Values, value)) || r.Operator == corev1.NodeSelectorOpExists && !set
	})
}
