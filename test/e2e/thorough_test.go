//go:build thorough

package e2e

import "testing"

// These scripts are long, and about the order of a run's steps, which the random histories also check.
func TestThoroughScripts(t *testing.T) { runScripts(t, "testdata/thorough") }
