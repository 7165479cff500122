package api

import "time"

// A Plan is the output of plan -o json. Its lists are never null.
type Plan struct {
	Cluster  string   `json:"cluster"`
	Steps    []Step   `json:"steps"`
	Warnings []string `json:"warnings"`
	Refusals []string `json:"refusals"`
	// Stranded has the pods that would fit on no node, for a while or for good.
	Stranded []StrandedPod `json:"stranded"`
	// Outage is set only by --without-host and --without-zone. The plan then has no steps.
	Outage *Outage `json:"outage,omitempty"`
}

// A StrandedPod has a node now, and would have none.
type StrandedPod struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	// Node is the one that it is on now.
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

// An Outage is what would be lost if a host or a zone died now. Its lists are never null.
type Outage struct {
	Host    string         `json:"host,omitempty"`
	Zone    string         `json:"zone,omitempty"`
	Nodes   []string       `json:"nodes"`
	Budgets []BrokenBudget `json:"budgets"`
	// Etcd is null if its members are not known, as with an external control plane.
	Etcd *Quorum `json:"etcd"`
}

// A BrokenBudget is a PodDisruptionBudget that is left with fewer healthy pods than it needs.
type BrokenBudget struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Healthy   int    `json:"healthy"`
	Needed    int    `json:"needed"`
}

// A Quorum says how many of etcd's voters stay healthy, and whether those are enough.
type Quorum struct {
	Voters  int  `json:"voters"`
	Healthy int  `json:"healthy"`
	Quorum  bool `json:"quorum"`
}

// A Step is one thing that apply would do.
type Step struct {
	Action Action `json:"action"`
	Pool   string `json:"pool"`
	Node   string `json:"node"`
	Reason string `json:"reason"`
	// UUID is that of the machine that the step changes. It is empty if there is none yet.
	UUID string `json:"uuid,omitempty"`
	// Digest stands for the settings and machine config that the node has afterwards. It holds no secret.
	Digest string `json:"digest,omitempty"`
}

// A SavedPlan is the file of plan --out and apply --plan.
type SavedPlan struct {
	Format int `json:"format"`
	Plan
	// These are the flags that it was made with.
	Reboot          bool     `json:"reboot,omitempty"`
	Pools           []string `json:"pools,omitempty"`
	DeleteLocalData bool     `json:"deleteLocalData,omitempty"`
}

// A ClusterPlan is one item of plan --all -o json.
type ClusterPlan struct {
	Plan
	// Directory is the cluster's, from the top of the repository.
	Directory string `json:"directory"`
	// Error says why there is no plan.
	Error string `json:"error,omitempty"`
}

// An Action says what a Step costs.
type Action string

// The actions.
const (
	Create  Action = "create"
	Update  Action = "update"
	Reboot  Action = "reboot"
	Upgrade Action = "upgrade"
	Replace Action = "replace"
	Remove  Action = "remove"
	// Migrate moves a machine to another host with its disks, and Stop shuts one down for its host's maintenance.
	Migrate Action = "migrate"
	Stop    Action = "stop"
)

// A Result is the value of the Pools-Result trailer.
type Result string

// The results.
const (
	Converged   Result = "converged"
	Failed      Result = "failed"
	Interrupted Result = "interrupted"
	// Unfinished is in no trailer. History gives it to a run that was killed, or is still going.
	Unfinished Result = "unfinished"
)

// A HistoryEntry is one run in the output of history -o json.
type HistoryEntry struct {
	Commit  string    `json:"commit"`
	Time    time.Time `json:"time"`
	Author  string    `json:"author"`
	Email   string    `json:"email"`
	Subject string    `json:"subject"`
	Command string    `json:"command"`
	// Message is the text of -m.
	Message string `json:"message"`
	// Result is empty for a command that changes no machine.
	Result  Result   `json:"result"`
	Context string   `json:"context"`
	Version string   `json:"version"`
	Steps   []string `json:"steps"`
	// Error says why a run failed.
	Error string `json:"error,omitempty"`
}

// A Recipient is one item of secrets recipients -o json.
type Recipient struct {
	Recipient string `json:"recipient"`
	// Type is SOPS's word for the kind of key, such as "age" or "kms".
	Type string `json:"type"`
	// Files are those that it opens. Named is false if .sops.yaml does not give it one of them.
	Files []string `json:"files"`
	Named bool     `json:"named"`
	// Commit gave it the first of the files. It is empty while that is not committed.
	Commit string    `json:"commit"`
	Time   time.Time `json:"time,omitzero"`
	Author string    `json:"author"`
}
