package e2e

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

var secretLine = regexp.MustCompile(`(?m)^\s*(?:key|secret|token|bootstraptoken|\w+encryptionsecret): (\S+)$`)

var passwordLine = regexp.MustCompile(`password: (\S+)`)

func secretsOf(t testing.TB, lab *labtest.Lab) []string {
	secrets := []string{"AGE-SECRET-KEY-", "PRIVATE KEY"}
	if lab.TokenSecret != "" {
		secrets = append(secrets, lab.TokenSecret)
	}
	for _, variable := range lab.Env() {
		// It opens S3 too.
		if key, found := strings.CutPrefix(variable, "AWS_SECRET_ACCESS_KEY="); found && lab.AWS.URL != "" {
			secrets = append(secrets, key)
		}
	}
	if lab.CloudsFile != "" {
		clouds, err := os.ReadFile(lab.CloudsFile)
		// The first is that of the cloud which the plugin uses.
		match := passwordLine.FindSubmatch(clouds)
		if match == nil {
			t.Fatalf("found no OpenStack password to search for (%v)", err)
		}
		secrets = append(secrets, string(match[1]))
	}
	secrets = append(secrets, storedSecrets(t, lab)...)
	if len(secrets) < 11 {
		t.Fatalf("found only %d secrets to search for", len(secrets))
	}
	return secrets
}

var (
	storedFile    = regexp.MustCompile(`(?m)^(\w+) .*secrets/(talos|credentials)\.sops\.yaml$`)
	publicSetting = regexp.MustCompile(`_id$|^region$|^no_proxy$|^user(name)?$`)
)

// storedSecrets returns the keys and the credentials of every commit that the lab's own key opens.
func storedSecrets(t testing.TB, lab *labtest.Lab) (secrets []string) {
	for _, file := range storedFile.FindAllStringSubmatch(inLab(t, lab, "git", "rev-list", "--all", "--objects"), -1) {
		decrypt := command(lab, "sops", "decrypt", "--input-type", "yaml", "--output-type", "yaml", "/dev/stdin")
		decrypt.Stdin = strings.NewReader(inLab(t, lab, "git", "cat-file", "blob", file[1]))
		plain, _ := decrypt.Output()
		var credentials any
		if file[2] == "credentials" && yaml.Unmarshal(plain, &credentials) == nil {
			secrets = append(secrets, credentialsIn(credentials)...)
			continue
		}
		for _, match := range secretLine.FindAllSubmatch(plain, -1) {
			secrets = append(secrets, string(match[1]))
		}
	}
	return secrets
}

// credentialsIn returns each as it is, in base64, and as JSON and YAML quote it. A short one could turn up by chance.
func credentialsIn(node any) (values []string) {
	switch node := node.(type) {
	case map[string]any:
		for key, value := range node {
			if !publicSetting.MatchString(key) {
				values = append(values, credentialsIn(value)...)
			}
		}
	case string:
		if len(node) >= 8 {
			values = []string{node, base64.StdEncoding.EncodeToString([]byte(node)), strings.Trim(strconv.Quote(node), `"`)}
		}
	}
	return values
}

// searchFor looks in what the plugin has printed, committed and left in temporary files, and in what the provider holds.
func (s *scenario) searchFor(secrets []string, lab *labtest.Lab) {
	secrets = append(secrets, storedSecrets(s.t, lab)...)
	places := map[string]string{"the output": s.output.String(), "git": inLab(s.t, lab, "git", "log", "-p", "--all"), "the provider": fmt.Sprint(lab.Inspect())}
	files, _ := filepath.Glob(filepath.Join(lab.Dir, "world", "nodes", "*", "user-data"))
	if (lab.AWS.VPC != "" || lab.AuthURL != "") && strings.Contains(places["git"], "bootstrapped: true") && len(files) == 0 {
		s.t.Error("found no user data to search")
	}
	_ = filepath.WalkDir(s.tempDir, func(path string, _ fs.DirEntry, _ error) error {
		files = append(files, path)
		return nil
	})
	for _, path := range files {
		text, _ := os.ReadFile(path)
		places[path] = string(text)
	}
	for place, text := range places {
		// A minted key is known only by its header. User data has a throwaway one.
		if !strings.HasSuffix(place, "user-data") && encodedKey.MatchString(text) {
			s.t.Errorf("%s holds a private key in base64", place)
		}
		for _, secret := range secrets {
			if strings.Contains(text, secret) {
				s.t.Errorf("%s holds the secret %.12s...", place, secret)
			}
		}
	}
}

// encodedKey matches the PEM headers of Ed25519, EC, RSA and PKCS #8 keys.
var encodedKey = regexp.MustCompile(`LS0tLS1CRUdJTiB(FRDI1NTE5IFBS|FQyBQUklW|SU0EgUFJJ|QUklWQVRF)`)
