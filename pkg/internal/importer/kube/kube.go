// Package kube reads what the formats that are Kubernetes objects have in common.
package kube

import (
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/compatibility/talos112"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
)

// Objects returns the documents of files, with each List replaced by its items.
func Objects(files ...*convert.File) (objects []convert.Value) {
	for _, f := range files {
		for _, document := range f.Documents {
			if items := document.Get("items"); items.IsList() && strings.HasSuffix(document.Get("kind").Peek(), "List") {
				document.IgnoreKeys("apiVersion", "kind", "metadata")
				objects = append(objects, items.Items()...)
			} else if document.Exists() {
				objects = append(objects, document)
			}
		}
	}
	return objects
}

// Name returns an object's name, and passes over the API server's records of it.
func Name(object convert.Value) string {
	object.IgnoreKeys("apiVersion", "kind", "status")
	metadata := object.Get("metadata")
	metadata.IgnoreKeys("namespace", "uid", "resourceVersion", "generation", "generateName", "creationTimestamp",
		"finalizers", "managedFields", "ownerReferences", "selfLink")
	metadata.DropKeys("they are on an object of the management cluster, not on Nodes", "labels", "annotations")
	return metadata.Get("name").Text()
}

// LeaveOut says why a whole object is not imported.
func LeaveOut(object convert.Value, reason string) {
	object.Ignore()
	object.Get("kind").Note("dropped the whole object: %s", reason)
}

// Version returns a Kubernetes version without its distribution's suffix, or a placeholder if Talos cannot run it.
func Version(v convert.Value) any {
	oldest := version.MustParseGeneric(talos112.MinimumKubernetesVersion.String())
	parsed, err := version.ParseGeneric(v.Text())
	switch {
	case err != nil || len(parsed.Components()) != 3:
		v.Note("not a version with three numbers; choose one")
	case parsed.LessThan(oldest):
		v.Note("Kubernetes %s is too old for Talos; choose %s or newer", parsed, oldest)
	default:
		return "v" + parsed.String()
	}
	return convert.Unknown("Kubernetes " + oldest.String() + " or newer")
}

// Taints returns a list of taints, each as key=value:Effect.
func Taints(list convert.Value) (taints []string) {
	effects := map[string]string{"noschedule": "NoSchedule", "prefernoschedule": "PreferNoSchedule", "noexecute": "NoExecute"}
	for _, item := range list.Items() {
		taint := item.Get("key").Text()
		effect := effects[strings.ToLower(strings.ReplaceAll(item.Get("effect").Text(), "_", ""))]
		if taint == "" || effect == "" {
			item.Fail("a taint needs a key and an effect: NoSchedule, PreferNoSchedule or NoExecute")
		}
		if value := item.Get("value").Text(); value != "" {
			taint += "=" + value
		}
		taints = append(taints, taint+":"+effect)
	}
	return taints
}

// PoolName returns a worker pool's name as we spell it. One that is missing, reserved or taken is a mistake.
func PoolName(d *convert.Draft, v convert.Value) string {
	theirs := v.Text()
	name := strings.NewReplacer(".", "-", "_", "-").Replace(strings.ToLower(theirs))
	switch {
	case name == "":
		v.Fail("a pool needs a name")
	case name == "controlplane":
		v.Fail("workers cannot be named controlplane; rename the pool")
	case d.Has("workers", name):
		v.Fail("another pool is named %q too; rename one", name)
	case name != theirs:
		v.Note("becomes %q: a pool's name has only lowercase letters, digits and hyphens", name)
	}
	return name
}

// A Pool is the path of one in a draft.
type Pool struct {
	Draft *convert.Draft
	Path  []string
}

// Set gives one of the pool's keys a value, unless that is empty.
func (p Pool) Set(value any, keys ...string) {
	p.Draft.Set(value, append(p.Path[:len(p.Path):len(p.Path)], keys...)...)
}

// SetDisk sets the boot disk from the size in GiB that v gives, if any, but to no less than Talos needs.
func (p Pool) SetDisk(v convert.Value, size int) {
	const least = 10
	if size <= 0 {
		return
	}
	if size < least {
		v.Note("raised to %d GiB, the least that Talos needs", least)
	}
	p.Set(max(size, least), "disk")
}
