package importer

import (
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
)

// withholdSecrets puts a placeholder for each patch or other value that holds a secret, since cluster.yaml
// is committed in clear. A patch goes as a whole: with a mask in it, it would pass and break the node.
func withholdSecrets(d *convert.Draft, known []string) {
	convert.Walk(d.Root(), "", func(at string, n *yaml.Node) bool {
		isPatch := strings.HasSuffix(strings.TrimRight(at, "0123456789"), ".config_patches.")
		if isPatch && convert.HoldsSecret(n, known...) || convert.ShowsSecret(n.Value, known...) {
			d.Note("%s: left out: it holds a secret, and cluster.yaml is not encrypted", at)
			*n = *convert.Unknown("the source's value with ${secret:KEY} for its secret, or remove this")
		}
		return !isPatch
	})
}

// identityValues returns every value of a secrets bundle, also those that Talos does not know.
func identityValues(identity []byte) (values []string) {
	documents, _ := config.ReadYAML("", identity) // init reports a bundle that cannot be read
	for _, document := range documents {
		convert.Remove(document, "sops") // its version and recipients are no secrets
		convert.Walk(document, "", func(_ string, n *yaml.Node) bool {
			values = append(values, n.Value)
			return true
		})
	}
	return values
}
