package cluster

import "errors"

// ErrLockLost means that another run may be at work, so that this one must change nothing more, not even to tidy up.
var ErrLockLost = errors.New("the run has lost its lock")

// ErrBusy means that another run that shares the lock is at work in the same pool, and that nothing was changed.
var ErrBusy = errors.New("another run is at work in that pool")
