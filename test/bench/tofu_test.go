//go:build linux && openstack

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

// tofuServers are 20 servers like the cluster's. OpenTofu is spared their network, ports and security group, and all that runs on them.
const tofuServers = `
terraform {
  required_providers {
    openstack = { source = "terraform-provider-openstack/openstack" }
  }
}

provider "openstack" {
  cloud = "lab"
}

variable "image" {}

resource "openstack_compute_instance_v2" "peer" {
  count       = 20
  name        = "peer-${count.index}"
  flavor_name = "medium"

  network {
    name = "storage"
  }

  block_device {
    uuid                  = var.image
    source_type           = "image"
    destination_type      = "volume"
    volume_size           = 20
    delete_on_termination = true
  }
}
`

// BenchmarkTofu compares plans that find nothing to do, each over 20 servers of one real OpenStack.
func BenchmarkTofu(b *testing.B) {
	lab := labtest.Start(b, "--provider", "openstack")
	pools(b, lab, "scale", "gpu=17", "--no-apply")
	pools(b, lab, "apply")
	expectRunning(b, lab, 20)

	dir := b.TempDir()
	tools := filepath.Dir(built(b, "tools/tofu").Path)
	for name, text := range map[string]string{
		"main.tf": tofuServers,
		// With this, OpenTofu asks no registry.
		"tofurc": fmt.Sprintf("provider_installation {\n  dev_overrides {\n    %q = %q\n  }\n}\n", "terraform-provider-openstack/openstack", tools),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			b.Fatal(err)
		}
	}
	shell(b, lab, fmt.Sprintf(`printf 'image = "%%s"\n' "$(openstack image list -f value -c ID)" >'%s/terraform.tfvars'`, dir))
	tofu := func(want string, args ...string) cost {
		cmd := inLab(b, lab, "tools/tofu", args...)
		cmd.Dir, cmd.Env = dir, append(cmd.Env, "TF_CLI_CONFIG_FILE="+filepath.Join(dir, "tofurc"), "HOME="+dir)
		return measure(b, cmd, want)
	}
	tofu("20 added", "apply", "-auto-approve", "-no-color")

	for b.Loop() {
		var calls [2]int
		counted := func(i int, work func() cost) func() cost {
			return func() cost {
				before := lab.Inspect().Requests.Reads
				defer func() { calls[i] = lab.Inspect().Requests.Reads - before }()
				return work()
			}
		}
		c := medians(7,
			counted(0, func() cost { return noOpPlan(b, lab) }),
			counted(1, func() cost { return tofu("No changes", "plan", "-no-color") }))
		b.Logf("%d calls against %d", calls[0], calls[1])
		reportRatio(b, "plan/tofu", c[0], c[1], 1.0/5)
	}
}
