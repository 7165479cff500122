package cluster

// A Phase is how far the rotation of an identity has come. Machines whose phases differ by one can work together.
type Phase int

// The phases, in order.
const (
	// UnknownKeys is that of a machine whose keys are those of no phase.
	UnknownKeys Phase = iota - 1
	// NotRotating has the keys from before.
	NotRotating
	// Accepting trusts the new Talos and Kubernetes CAs too.
	Accepting
	// Rebooting has the new machine token, and etcd trusts its new CA too. Talos takes both only at a boot.
	Rebooting
	// Switching issues with the new keys.
	Switching
	// Dropping no longer trusts the old Talos and Kubernetes CAs.
	Dropping
	// Closing has only the new keys, which takes a reboot of etcd.
	Closing
)

// TakesReboot reports whether a machine that lacks the phase's keys gets them only at a boot.
func (p Phase) TakesReboot() bool { return p == Rebooting || p == Closing }

// A Rotation is the state of an identity's keys.
type Rotation struct {
	Phase Phase
	// Offboarded are the recipients who cannot read the keys that it ends with.
	Offboarded []string
	// Again means that someone who is offboarded has seen the new keys, so that another rotation follows.
	Again bool
	// Retired is what earlier keys may have left in Kubernetes.
	Retired Retired
}

// Retired tells what Kubernetes holds of keys that are no longer in use.
type Retired struct {
	// CAs are Kubernetes's, in PEM, and TokenIDs those of the bootstrap tokens.
	CAs, TokenIDs []string
	// KeyID is that of the key which signs the tokens of service accounts now.
	KeyID string
}
