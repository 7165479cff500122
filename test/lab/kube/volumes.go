package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// LocalVolumes names the bound PersistentVolumes that only this node can reach.
func (w *Watch) LocalVolumes(node string) (names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.volumes == nil {
		return nil
	}
	for _, item := range w.volumes.List() {
		if volume := item.(*corev1.PersistentVolume); volume.Status.Phase == corev1.VolumeBound && onlyOn(volume.Spec.NodeAffinity, node) {
			names = append(names, volume.Name)
		}
	}
	slices.Sort(names)
	return names
}

// onlyOn takes any key, since each driver has its own for the node's name.
func onlyOn(affinity *corev1.VolumeNodeAffinity, node string) bool {
	if affinity == nil || affinity.Required == nil {
		return false
	}
	for _, term := range affinity.Required.NodeSelectorTerms {
		if !slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), func(r corev1.NodeSelectorRequirement) bool {
			return r.Operator == corev1.NodeSelectorOpIn && slices.Equal(r.Values, []string{node})
		}) {
			return false
		}
	}
	return len(affinity.Required.NodeSelectorTerms) > 0
}
