package api

// Versions is what the command versions prints. Its lists are never null.
type Versions struct {
	Cluster    string        `json:"cluster"`
	Talos      NewerVersions `json:"talos"`
	Kubernetes NewerVersions `json:"kubernetes"`
	// Path leads as far as the cluster can go, with one run for each step.
	Path []VersionStep `json:"path"`
}

// NewerVersions are those of Talos or of Kubernetes. A newer Kubernetes is a minor version, such as v1.35.
type NewerVersions struct {
	// Current is the oldest on the nodes that follow the cluster's version.
	Current Version `json:"current"`
	// Next can be reached in one run, and Blocked cannot.
	Next    []Version        `json:"next"`
	Blocked []BlockedVersion `json:"blocked"`
}

// A BlockedVersion is one that something stands in the way of.
type BlockedVersion struct {
	Version Version `json:"version"`
	Reason  string  `json:"reason"`
}

// A VersionStep raises one key of cluster.yaml: talos.version or kubernetes.version.
type VersionStep struct {
	Key     string  `json:"key"`
	Version Version `json:"version"`
}
