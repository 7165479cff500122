package talos

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/config"
)

// Talos lets a failed controller rest for up to 90 s. The lab's time is shorter.
const firstRest, longestRest = 500 * time.Millisecond, 4 * time.Second

// A controller makes something of the config. When it fails, what it made before stays in use, and only the log tells.
type controller struct {
	name  string
	check func(config.Provider) error
	// used is the last config that it could use, or nil.
	used    config.Provider
	rest    time.Duration
	retryAt time.Time
}

func (c *controller) failing() bool { return c.rest > 0 }

// run reports whether the controller has taken up a new config.
func (c *controller) run(n *node, cfg config.Provider) bool {
	if cfg == c.used && !c.failing() || time.Now().Before(c.retryAt) {
		return false
	}
	var entries []string
	entry := func(level, message, fields string) {
		entries = append(entries, fmt.Sprintf(`%s %s %s {"component": "controller-runtime", "controller": %q%s}`,
			time.Now().UTC().Format("2006-01-02T15:04:05.000Z0700"), level, message, c.name, fields))
	}
	const debug, failure = "\x1b[35mDEBUG\x1b[0m", "\x1b[31mERROR\x1b[0m"
	if c.failing() || c.used == nil {
		entry(debug, "controller starting", "")
	}
	err := c.check(cfg)
	if err == nil {
		c.used, c.rest = cfg, 0
	} else {
		c.rest = min(max(firstRest, c.rest*3/2), longestRest)
		c.retryAt = time.Now().Add(c.rest)
		cause, _ := json.Marshal(err.Error()) // A string always encodes.
		entry(failure, "controller failed", `, "error": `+string(cause))
		entry(debug, "restarting controller in "+c.rest.String(), "")
	}
	n.w.locked(func() { n.controllerLog = append(n.controllerLog, entries...) })
	return err == nil
}
