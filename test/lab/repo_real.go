package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/generate"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
	machinetype "github.com/siderolabs/talos/pkg/machinery/config/machine"
	"go.yaml.in/yaml/v4"

	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

// addRealPatches adds the files that real nodes need, and returns the line under talos that names them.
func addRealPatches(files map[string][]byte, about description, s settings) string {
	files["offline.yaml"] = fmt.Appendf(nil, offlinePatch, about.FactoryURL)
	if s.Nodes != realNodes {
		return `  config_patches: ["@offline.yaml"]` + "\n"
	}
	files["emulated.yaml"] = []byte(emulatedPatch)
	return `  config_patches: ["@offline.yaml", "@emulated.yaml"]` + "\n"
}

const offlinePatch = `# The lab has no way out. Its registry mirrors all others, and has no real CoreDNS.
machine:
  registries:
    mirrors:
      "*": {endpoints: [%q], skipFallback: true}
cluster:
  discovery: {enabled: false}
  coreDNS: {disabled: true}
`

const emulatedPatch = `# Lets a control plane run on an emulated processor.
machine:
  controlPlane: # These two would miss their startup probes, so the lab runs them at native speed.
    controllerManager: {disabled: true}
    scheduler: {disabled: true}
  sysfs: # Each switch between processes empties QEMU's caches.
    kernel.debug.sched.features: NO_WAKEUP_PREEMPTION
    kernel.debug.sched.base_slice_ns: "20000000"
cluster:
  apiServer:
    env: {GOGC: "400", GODEBUG: tlsmlkem=0}
    extraArgs: {watch-cache: "false", enable-priority-and-fairness: "false"}
    resources: {requests: {cpu: 1500m, memory: 512Mi}}
`

// awaitClusterConfig returns a control plane's config with the secrets of the lab's repository, once that has some.
func awaitClusterConfig(ctx context.Context, dir labDir, about description, kubernetes string) (config.Provider, error) {
	bin, err := binDir()
	if err != nil {
		return nil, err
	}
	for kube.Sleep(ctx, time.Second) {
		cmd := exec.CommandContext(ctx, filepath.Join(bin, "tools", "sops"), "decrypt", "secrets/talos.sops.yaml")
		cmd.Dir, cmd.Env = dir.path(repoDir), commandEnv(about.Env)
		plain, err := cmd.Output()
		if err != nil {
			continue
		}
		bundle := &secrets.Bundle{Clock: secrets.NewClock()}
		if err := yaml.Unmarshal(plain, bundle); err != nil {
			return nil, fmt.Errorf("the repository's secrets: %w", err)
		}
		input, err := generate.NewInput("lab", "https://"+about.VIP, strings.TrimPrefix(kubernetes, "v"), generate.WithSecretsBundle(bundle))
		if err != nil {
			return nil, err
		}
		return input.Config(machinetype.TypeControlPlane)
	}
	return nil, ctx.Err()
}
