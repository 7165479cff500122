package config

import (
	"maps"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// reservedPrefix starts the keys of the labels and taints that the plugin sets itself.
const reservedPrefix = "kubectl-pools/"

func checkLabels(r *report, labels map[string]string, mapping *place) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		checkLabelKey(r, key, mapping.at(key))
		checkLabelValue(r, labels[key], mapping.at(key))
	}
}

func checkAnnotations(r *report, annotations map[string]string, mapping *place) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		checkLabelKey(r, key, mapping.at(key))
	}
	if apivalidation.ValidateAnnotationsSize(annotations) != nil {
		r.fail(mapping, "they are over the 256 KiB that Kubernetes allows; shorten them")
	}
}

func checkTaints(r *report, taints []api.Taint, list *place) {
	seen := map[api.Taint]*place{}
	for i := range taints {
		taint, item := &taints[i], list.item(i)
		key, value, effect := item, item, item
		if len(item.children) > 0 { // written as a mapping
			key, value, effect = item.at("key"), item.at("value"), item.at("effect")
			r.require(key, "dedicated")
			r.require(effect, "NoSchedule")
		}
		checkLabelKey(r, taint.Key, key)
		checkLabelValue(r, taint.Value, value)
		taint.Effect = oneOf(r, effect, taint.Effect, "NoSchedule", "PreferNoSchedule", "NoExecute")
		if !key.usable() || !effect.usable() {
			continue
		}
		identity := api.Taint{Key: taint.Key, Effect: taint.Effect}
		if first := seen[identity]; first != nil {
			r.fail(item, "line %d already has a taint %s; keep one for each key and effect", first.position.line, identity)
		} else {
			seen[identity] = item
		}
	}
}

func checkLabelKey(r *report, key string, at *place) {
	switch {
	case strings.HasPrefix(key, reservedPrefix):
		r.fail(at, "keys under %s are set by the plugin; use another prefix", reservedPrefix)
	case len(validation.IsQualifiedName(key)) > 0:
		r.fail(at, "%s is not a valid key; use at most 63 letters, digits and inner - _ . after an optional prefix such as example.com/", quote(key))
	}
}

func checkLabelValue(r *report, value string, at *place) {
	if len(validation.IsValidLabelValue(value)) > 0 {
		r.fail(at, "%s is not a valid value; use at most 63 letters, digits and inner - _ .", quote(value))
	}
}
