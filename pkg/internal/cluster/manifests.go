package cluster

// Manifests are the objects that a control plane creates if they are missing.
type Manifests struct {
	// Talos has those that Talos itself renders.
	Talos []map[string]any
	// User has those that the config names, which other tools take over after the bootstrap.
	User []map[string]any
}

// An Object is one of kubernetes.manifests, secrets and all.
type Object struct {
	File    string
	Content map[string]any
	// Secret is the part of Content that has secrets, as a merge patch.
	Secret map[string]any
	// Digests stand for its secrets, by key, or by the name of its file if that is encrypted.
	Digests map[string]string
}
