package cluster

// An Addon is a set of Kubernetes objects that a provider keeps in the cluster.
type Addon struct {
	Name string
	// Summary has its version and every setting of cluster.yaml that shapes it, and no secret.
	Summary string
	// InitializesNodes means that a new Node takes no pods until the add-on has seen to it.
	InitializesNodes bool
	// Objects are in the order in which they are applied, secrets and all.
	Objects []map[string]any
	// Hash covers the Objects. It depends on secrets, so it stays out of git and output.
	Hash string
	// Refusal says why there are no Objects, and what to do.
	Refusal string
}

// Addons are those that the cluster has.
type Addons struct {
	Known bool
	// Problem says why not, if Kubernetes itself answers.
	Problem string
	Applied map[string]AppliedAddon
}

// An AppliedAddon is the record of an Addon. Its Hash is empty while a change is under way.
type AppliedAddon struct{ Summary, Hash string }
