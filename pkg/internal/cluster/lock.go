package cluster

import "errors"

// ErrLockLost means that another run may be at work, so that this one must change nothing more, not even to tidy up.
var ErrLockLost = errors.New("the run has lost its lock")
