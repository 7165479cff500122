package main

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// clusterYAML ends with the workers, so that a pool can be appended.
const clusterYAML = `# A cluster in the lab. Every address here is on this machine.
name: lab

talos:
  version: v1.12.6
  image_factory: %s
%s
kubernetes:
  version: v%s

network:
  cidr: %s
%s%s
%s`

const countedPools = `
# Memory and disk are in GiB.
controlplane:
  count: 1
%s
workers:
  worker:
    count: %d
%s  # Empty until it is scaled up.
  gpu:
    count: 0
%s    tags:
      workload: gpu
`

// makeRepo makes the cluster repository as a user would, with git and the plugin.
func makeRepo(ctx context.Context, dir labDir, s settings) error {
	bin, err := binDir()
	if err != nil {
		return err
	}
	plugin := filepath.Join(bin, "kubectl-pools")
	if _, err := os.Stat(plugin); err != nil {
		return fmt.Errorf("cannot make the repository: %w\nhint: run make build, or pass --repo=false", err)
	}
	var about description
	if err := dir.readJSON(descriptionFile, &about); err != nil {
		return err
	}
	p, err := providerNamed(s.Provider)
	if err != nil {
		return err
	}
	share, err := p.repo(about, s)
	if err != nil {
		return err
	}
	network, base := networks[s.Network], netip.MustParsePrefix(about.CIDR)
	pool := func(indent string, size []string, n byte) string {
		return indent + strings.Join(size, "\n"+indent) + "\n" + network.addresses(base, indent, n)
	}
	if share.worker == nil {
		share.worker = share.small
	}
	if share.pools == "" {
		share.pools = fmt.Sprintf(countedPools, pool("  ", share.small, 1), s.Workers, pool("    ", share.worker, 2), pool("    ", share.large, 3))
	}
	var talos string
	if s.isolated() {
		talos = addRealPatches(share.files, about, s)
	}
	var vip string
	if about.VIP != "" {
		vip = "  kubeapi_vip: " + about.VIP + "\n"
	}
	share.files["cluster.yaml"] = fmt.Appendf(nil, clusterYAML,
		about.FactoryURL, talos, strings.TrimPrefix(s.Kubernetes, "v"), about.CIDR, vip, network.settings(base), share.section+share.pools)

	repo, remote := dir.path(repoDir), dir.path(remoteDir)
	sh := shell{ctx: ctx, dir: repo, env: commandEnv(about.Env), err: os.Mkdir(repo, 0o755)}
	sh.run("", "git", "init", "-b", "main")
	sh.run("", "git", "config", "user.name", "Lab")
	sh.run("", "git", "config", "user.email", "lab@lab.invalid")
	sh.run("", "git", "config", "commit.gpgsign", "false")
	sh.run("", plugin, "init", "lab", "--provider", s.Provider, "-C", repo)
	for name, data := range share.files {
		sh.write(name, data)
	}
	for _, key := range slices.Sorted(maps.Keys(share.secrets)) {
		sh.run(share.secrets[key], plugin, "secrets", "set", key, "-C", repo)
	}
	sh.run("", "git", append([]string{"add", "--force", "--"}, slices.Collect(maps.Keys(share.files))...)...)
	sh.run("", "git", "commit", "--no-verify", "-m", "lab: describe the cluster")
	sh.run("", "git", "init", "--bare", "-b", "main", remote)
	sh.run("", "git", "remote", "add", "origin", remote)
	sh.run("", "git", "push", "--no-verify", "--set-upstream", "origin", "main")
	sh.run("", "git", "remote", "set-head", "origin", "main")
	return sh.err
}

// commandEnv is the caller's environment inside the lab, less what would lead to the caller's own repository or keys.
func commandEnv(lab map[string]string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "GIT_") && !strings.HasPrefix(entry, "GIT_CONFIG_") && !strings.HasPrefix(entry, "GIT_EXEC_PATH=") ||
			strings.HasPrefix(entry, "SOPS_") || strings.HasPrefix(entry, "OS_") || strings.HasPrefix(entry, "AWS_")
	})
	for name, value := range lab {
		if name == "PATH" {
			value += ":" + os.Getenv("PATH")
		}
		env = append(env, name+"="+value)
	}
	return env
}

// A shell takes steps in a directory until one fails.
type shell struct {
	ctx context.Context
	dir string
	env []string
	err error
}

func (sh *shell) run(stdin, program string, args ...string) {
	if sh.err != nil {
		return
	}
	cmd := exec.CommandContext(sh.ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stdin = sh.dir, sh.env, strings.NewReader(stdin)
	if output, err := cmd.CombinedOutput(); err != nil {
		sh.err = fmt.Errorf("cannot make the repository: %s: %w\n%s", cmd, err, strings.TrimSpace(string(output)))
	}
}

func (sh *shell) write(name string, data []byte) {
	if sh.err == nil {
		sh.err = os.WriteFile(filepath.Join(sh.dir, name), data, 0o644)
	}
}
