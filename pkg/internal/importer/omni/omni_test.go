package omni

import (
	"os"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/formattest"
)

var importer = formattest.Importer{Format: Format(), Name: "input"}

func TestExamples(t *testing.T) {
	fill := strings.NewReplacer("CHANGE-ME", "{machine: {env: {A: b}}}")
	for _, name := range []string{"template.yaml", "portainer.yaml"} {
		source := string(formattest.Must(os.ReadFile("testdata/" + name)))
		r := importer.Import(t, source)
		r.Golden(t, "testdata/"+name+".golden")
		if typed := importer.Import(t, formattest.OnWindows(source)).Output; typed != r.Output {
			t.Errorf("%s as saved on Windows: got\n%s", name, typed)
		}
		if _, err := config.Parse([]byte(fill.Replace(r.Output)+"network: {cidr: 192.0.2.0/24}\n"), nil); err != nil {
			t.Error(err)
		}
	}
}
