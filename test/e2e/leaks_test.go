package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

var secretLine = regexp.MustCompile(`(?m)^\s*(?:key|secret|token|bootstraptoken|secretboxencryptionsecret): (\S+)$`)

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
	for _, match := range secretLine.FindAllStringSubmatch(inLab(t, lab, "sops", "decrypt", "secrets/talos.sops.yaml"), -1) {
		secrets = append(secrets, match[1])
	}
	if len(secrets) < 11 {
		t.Fatalf("found only %d secrets to search for", len(secrets))
	}
	return secrets
}

func (s *scenario) searchFor(secrets []string, lab *labtest.Lab) {
	places := map[string]string{"the output": s.output.String(), "git": inLab(s.t, lab, "git", "log", "-p", "--all")}
	_ = filepath.WalkDir(s.tempDir, func(path string, _ fs.DirEntry, _ error) error {
		text, _ := os.ReadFile(path)
		places[path] = string(text)
		return nil
	})
	for place, text := range places {
		for _, secret := range secrets {
			if strings.Contains(text, secret) {
				s.t.Errorf("%s holds the secret %.12s...", place, secret)
			}
		}
	}
}
