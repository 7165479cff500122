package config

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/yamledit"
)

const pausedKey = "paused"

// opposites keeps the style of a boolean that is flipped.
var opposites = map[string]string{
	"true": "false", "True": "False", "TRUE": "FALSE", "false": "true", "False": "True", "FALSE": "TRUE",
	"yes": "no", "Yes": "No", "YES": "NO", "no": "yes", "No": "Yes", "NO": "YES",
	"on": "off", "On": "Off", "ON": "OFF", "off": "on", "Off": "On", "OFF": "ON",
}

// SetPaused returns the file with one pool paused or resumed, parsed and checked again; f is unchanged.
// Pausing flips the value, or adds it as the pool's first key, and resuming takes that back.
func (f *File) SetPaused(pool string, paused bool) (*File, error) {
	if f.Cluster.Pool(pool) == nil {
		return nil, f.unknownPool(pool)
	}
	if f.Cluster.Pool(pool).Paused == paused {
		return f, nil
	}
	wanted := withPool(f.Cluster, pool, func(p *api.Pool) { p.Paused = paused })
	return f.edit(wanted, f.cannotEdit(pool, pausedKey, paused), func(e *yamledit.Editor, sections []section) {
		inherited := map[string]bool{}
		for _, s := range sections {
			inherited[s.Name] = inheritsPause(s.node)
		}
		for _, s := range sections {
			// An heir's own `paused: false` is needless once the pool that it inherits from has resumed.
			needless := !paused && !s.Paused && !inheritsPause(s.node) && (s.Name == pool || inherited[s.Name])
			if needless && e.Unset(s.node, pausedKey, strconv.FormatBool(s.Name == pool)) {
				continue
			}
			if spelling, is := pausedIn(s.node); is != s.Paused {
				value, known := opposites[spelling]
				if !known {
					value = strconv.FormatBool(s.Paused)
				}
				e.Set(s.node, pausedKey, value)
			}
		}
	})
}

// pausedIn returns the value that a pool has or inherits, and its spelling if it is the pool's own.
func pausedIn(pool *yaml.Node) (spelling string, paused bool) {
	found := yamledit.Lookup(pool, pausedKey)
	if found == nil {
		return "", false
	}
	text := strings.TrimSpace(yamledit.Resolve(found.Value).Value)
	paused, _ = readBool(text)
	if slices.Contains(pool.Content, found.Key) {
		return text, paused
	}
	return "", paused
}

// inheritsPause reports whether a pool would be paused without a value of its own.
func inheritsPause(pool *yaml.Node) bool {
	bare := *pool
	bare.Content = nil
	for i := 0; i+1 < len(pool.Content); i += 2 {
		if pool.Content[i].Value != pausedKey {
			bare.Content = append(bare.Content, pool.Content[i:i+2]...)
		}
	}
	_, paused := pausedIn(&bare)
	return paused
}
