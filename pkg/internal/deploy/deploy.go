// Package deploy writes the Kubernetes manifests that run watch in its own cluster.
package deploy

import (
	"embed"
	"encoding/json"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"text/template"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/backups"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

//go:embed *.yaml.tmpl
var templates embed.FS

// Options are what cluster.yaml does not say.
type Options struct {
	Image string
	// Directory is the cluster's within the repository, with slashes.
	Directory string
	// Flags are further ones for watch.
	Flags []string
}

// Write prints the manifests, and returns what they leave for the user to arrange.
func Write(w io.Writer, c *api.Cluster, o Options) (warnings []string, err error) {
	rules, warnings := waitRules(c)
	backupDir, err := backupMount(c.EtcdBackup)
	if err != nil {
		return nil, err
	}
	data := map[string]any{
		"Cluster": c, "Image": o.Image, "WaitRules": rules, "Autoscaler": "", "BackupDir": backupDir,
		"Flags": append([]string{"--directory=" + path.Join("/var/lib/kubectl-pools/repo", o.Directory)}, o.Flags...),
	}
	if slices.ContainsFunc(c.Pools(), func(p *api.Pool) bool { return p.Autoscaling != nil }) {
		data["Autoscaler"] = autoscalerVersion(c.Kubernetes.Version)
	}
	t, err := template.New("watch.yaml.tmpl").Funcs(template.FuncMap{
		"quote": func(text string) (string, error) {
			quoted, err := json.Marshal(text)
			return string(quoted), err
		},
		// A kubelet expands $(NAME) in arguments.
		"literal": strings.NewReplacer("$", "$$").Replace,
	}).ParseFS(templates, "*")
	if err != nil {
		return nil, err
	}
	return warnings, t.Execute(w, data)
}

// backupMount returns the directory that needs a persistent volume, if any.
func backupMount(b *api.EtcdBackup) (string, error) {
	switch {
	case b == nil || backups.IsBucket(b.Destination):
		return "", nil
	case !path.IsAbs(b.Destination):
		return "", hint.With(errors.New("etcd_backup goes into the clone, and a pod loses its clone when it ends"),
			"set etcd_backup.destination to s3://BUCKET/PREFIX, or to an absolute path such as /backups, where the pods then mount a volume")
	}
	return path.Clean(b.Destination), nil
}

// autoscalerVersion returns a release for the same minor of Kubernetes, whose scheduler it simulates.
func autoscalerVersion(kubernetes api.Version) string {
	minor := strings.Join(strings.SplitN(string(kubernetes), ".", 3)[:2], ".")
	if minor == "v1.34" {
		// The first to speak the protocol of the later minors.
		return "v1.34.2"
	}
	return minor + ".0"
}
