package cluster

// Manifests are the objects that a control plane creates if they are missing.
type Manifests struct {
	// Talos has those that Talos itself renders.
	Talos []map[string]any
	// User has those that the config names, which other tools take over after the bootstrap.
	User []map[string]any
}
