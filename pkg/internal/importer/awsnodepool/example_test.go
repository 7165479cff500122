package awsnodepool

import (
	"os"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/formattest"
)

func importer(provider string) formattest.Importer {
	return formattest.Importer{Format: Format(), Name: "in.yaml", Provider: provider}
}

func example() string { return string(formattest.Must(os.ReadFile("testdata/example.yaml"))) }

func TestExample(t *testing.T) {
	d := importer("").Import(t, example())
	d.Golden(t, "testdata/example.golden")
	d.Set("v1.12.6", "talos", "version")
	d.Set("192.0.2.0/24", "network", "cidr")
	d.Set(map[string]any{"count": 1, "instance_type": "m5.large", "disk": 20, "subnet_id": "subnet-0123456789abcdef0"}, "controlplane")
	if _, err := config.Parse(formattest.Must(d.Text()), nil); err != nil {
		t.Errorf("not valid with the missing keys filled in: %v", err)
	}
}

func TestSpellings(t *testing.T) {
	clean := example()
	importer("").ExpectSameObjects(t, clean, strings.Replace(strings.Replace(clean, "tier, value: web", "tier, value: *name", 1), "name: web", "name: &name web", 1))
}
