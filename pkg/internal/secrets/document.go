package secrets

import (
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"sync"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	"github.com/getsops/sops/v3/cmd/sops/common"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/keyservice"
	"github.com/getsops/sops/v3/logging"
	"github.com/getsops/sops/v3/stores/json"
	"github.com/getsops/sops/v3/stores/yaml"
	"github.com/getsops/sops/v3/version"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// A document is a SOPS file in clear. Its cipher remembers the nonce of each value that it
// decrypted, so encrypting the document again changes only the lines that were edited.
type document struct {
	name    string
	tree    sops.Tree
	dataKey []byte
	cipher  aes.Cipher
	// mayLockOut lets seal hand out a file that none of the user's keys opens.
	mayLockOut bool
}

// errNoKey means that the user is not among a file's recipients.
var errNoKey = errors.New("none of your keys opens it")

// silenceSOPS stops SOPS writing to standard error, where its warnings quote the file.
var silenceSOPS = sync.OnceFunc(func() {
	for _, logger := range logging.Loggers {
		logger.SetOutput(io.Discard)
	}
})

func defaultFormat() *yaml.Store { return yaml.NewStore(&config.YAMLStoreConfig{}) }

func localKeys() []keyservice.KeyServiceClient {
	return []keyservice.KeyServiceClient{keyservice.NewLocalClient()}
}

// newDocument starts a file with a fresh data key for the recipients of rule.
func newDocument(name string, branches sops.TreeBranches, rule *config.Config) (*document, error) {
	silenceSOPS()
	doc := &document{name: name, tree: sops.Tree{Branches: branches, FilePath: name, Metadata: wholly(rule.KeyGroups, rule.ShamirThreshold)}}
	return doc, doc.renewDataKey()
}

// wholly ignores a rule's choice of which values to encrypt. A repository's rule is often meant for
// Kubernetes Secrets (encrypted_regex: ^data$), and would leave all of a cluster's keys in clear.
func wholly(groups []sops.KeyGroup, threshold int) sops.Metadata {
	return sops.Metadata{KeyGroups: groups, ShamirThreshold: threshold, UnencryptedSuffix: sops.DefaultUnencryptedSuffix, Version: version.Version}
}

func (d *document) renewDataKey() error {
	var errs []error
	d.dataKey, errs = d.tree.GenerateDataKeyWithKeyServices(localKeys())
	if len(errs) > 0 {
		return hint.With(fmt.Errorf("encrypt %s: %w", d.name, errors.Join(errs...)), "check the recipients in %s", ConfigFile)
	}
	d.cipher = aes.NewCipher()
	return nil
}

// decrypt opens a SOPS file and checks its MAC. It passes on none of SOPS's errors about the
// content, because they quote the values that they stumble on.
// With a nil dataKey, it takes one of the user's keys to open the file.
func decrypt(name string, content, dataKey []byte) (*document, error) {
	silenceSOPS()
	tree, err := defaultFormat().LoadEncryptedFile(content)
	if errors.Is(err, sops.MetadataNotFound) {
		return nil, hint.With(fmt.Errorf("decrypt %s: it is not encrypted with SOPS", name), "run `sops encrypt --in-place %s` before you commit it", hint.Quote(name))
	}
	if err != nil {
		return nil, damaged(name, "it is not a well-formed SOPS file")
	}
	tree.FilePath, tree.Metadata.DataKey = name, dataKey
	doc := &document{name: name, tree: tree, cipher: aes.NewCipher()}
	if doc.tree.Metadata.DataKey, err = tree.Metadata.GetDataKeyWithKeyServices(localKeys(), sops.DefaultDecryptionOrder); err != nil {
		return nil, missingKey(name, tree.Metadata, err)
	}
	if doc.dataKey, err = common.DecryptTree(common.DecryptTreeOpts{Tree: &doc.tree, Cipher: doc.cipher}); err != nil {
		return nil, damaged(name, "it fails its integrity check, so it was edited or merged without SOPS")
	}
	return doc, nil
}

// seal encrypts the document in place. It returns the file, and what a reader of that file gets,
// so that nobody is handed a file that they cannot open.
func (d *document) seal(format sops.EncryptedFileEmitter) (content []byte, reopened *document, err error) {
	want := outline(d.tree.Branches)
	if err := common.EncryptTree(common.EncryptTreeOpts{Tree: &d.tree, Cipher: d.cipher, DataKey: d.dataKey}); err != nil {
		return nil, nil, hint.With(fmt.Errorf("encrypt %s: it holds a value that SOPS cannot encrypt", d.name), "use text keys, and put unusual values in quotes")
	}
	if path.Ext(d.name) == ".json" {
		format = json.NewStore(&config.NewStoresConfig().JSON)
	}
	if content, err = format.EmitEncryptedFile(d.tree); err != nil {
		return nil, nil, fmt.Errorf("encrypt %s: %w", d.name, err)
	}
	reopened, err = decrypt(d.name, content, nil)
	if errors.Is(err, errNoKey) && d.mayLockOut {
		reopened, err = decrypt(d.name, content, d.dataKey)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("check the new file: %w", err)
	}
	if outline(reopened.tree.Branches) != want {
		return nil, nil, hint.With(fmt.Errorf("encrypt %s: it would not decrypt to the same values", d.name), "put unusual values in quotes")
	}
	return content, reopened, nil
}

// outline spells out the keys, types and values of a tree, but not its comments, for comparison.
func outline(node any) string {
	var parts []string
	switch node := node.(type) {
	case sops.Comment:
		return ""
	case sops.TreeBranches:
		for _, branch := range node {
			parts = append(parts, outline(branch))
		}
	case sops.TreeBranch:
		for _, item := range node {
			if key := outline(item.Key); key != "" {
				parts = append(parts, key, outline(item.Value))
			}
		}
	case []any:
		for _, item := range node {
			parts = append(parts, outline(item))
		}
	default:
		parts = []string{strconv.Quote(fmt.Sprint(node))}
	}
	return fmt.Sprintf("%T(%s)", node, strings.Join(parts, ""))
}

func damaged(name, cause string) error {
	return hint.With(fmt.Errorf("decrypt %s: %s", name, cause), "restore a good version (see `git log -- %s`), and change it only with `sops edit`", hint.Quote(name))
}

func missingKey(name string, metadata sops.Metadata, cause error) error {
	var recipients []string
	onlyAge := true
	for _, group := range metadata.KeyGroups {
		for _, key := range group {
			recipients = append(recipients, key.ToString())
			onlyAge = onlyAge && key.TypeToIdentifier() == "age"
		}
	}
	// Only SOPS knows why PGP or a key service said no.
	detail := ""
	if report, ok := errors.AsType[sops.UserError](cause); ok && !onlyAge {
		detail = "\n" + report.UserError()
	}
	return hint.With(fmt.Errorf("decrypt %s: %w\n"+
		"it is encrypted for: %s\n"+
		"keys were looked for in: %s%s", name, errNoKey, strings.Join(recipients, ", "), strings.Join(keyLocations(), ", "), detail),
		"point SOPS_AGE_KEY_FILE at the key of one of these recipients, or ask someone who has one to run `kubectl pools secrets add-recipient RECIPIENT` with your public key")
}
