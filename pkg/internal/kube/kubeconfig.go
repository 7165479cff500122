package kube

import (
	"cmp"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// DefaultTTL is how long the certificate of the cluster's own context lasts.
const DefaultTTL = 30 * 24 * time.Hour

// extensionName is the context extension that notes the cluster directory.
const extensionName = "kubectl-pools"

type extension struct {
	Directory string `json:"directory"`
}

// ownContext returns the name of the cluster's own context: admin@NAME, unless another cluster or the user has taken that.
func ownContext(raw *clientcmdapi.Config, target Target) string {
	name := target.Cluster
	entry := raw.Clusters[name]
	if context := raw.Contexts["admin@"+name]; context != nil {
		entry = raw.Clusters[context.Cluster]
	}
	suffixed := "admin@" + name + "-" + target.Identity[:6]
	plain := raw.Contexts["admin@"+name]
	usersOwn := target.Guest && entry != nil && (plain == nil || notedDirectory(plain) == "")
	if usersOwn || raw.Contexts[suffixed] != nil || entry != nil && !target.isOurs(entry.CertificateAuthorityData) {
		return suffixed
	}
	return "admin@" + name
}

// Standalone returns a kubeconfig that holds only the cluster's own context, with a fresh certificate.
func Standalone(target Target, ttl time.Duration) ([]byte, error) {
	config := clientcmdapi.NewConfig()
	if err := addContext(config, "admin@"+target.Cluster, target, ttl); err != nil {
		return nil, err
	}
	return clientcmd.Write(*config)
}

func addContext(config *clientcmdapi.Config, name string, target Target, ttl time.Duration) error {
	certificate, key, err := target.Mint(ttl)
	if err != nil {
		return err
	}
	context := cmp.Or(config.Contexts[name], &clientcmdapi.Context{Cluster: name[len("admin@"):], AuthInfo: name})
	entry := cmp.Or(config.Clusters[context.Cluster], &clientcmdapi.Cluster{})
	user := cmp.Or(config.AuthInfos[name], &clientcmdapi.AuthInfo{})
	entry.Server, entry.CertificateAuthorityData = target.Servers[0], target.CA
	entry.TLSServerName = cmp.Or(target.serverName(entry.Server), entry.TLSServerName)
	*user = clientcmdapi.AuthInfo{LocationOfOrigin: user.LocationOfOrigin, ClientCertificateData: certificate, ClientKeyData: key}
	context.AuthInfo = name
	config.Contexts[name], config.Clusters[context.Cluster], config.AuthInfos[name] = context, entry, user
	config.CurrentContext = cmp.Or(config.CurrentContext, name)
	return nil
}

// Merge adds the cluster's own context to the user's kubeconfig, notes the cluster directory in it, and makes it the
// current one only if there is none. With a ttl of zero, a certificate that is good for a while yet is kept.
// It returns the context's name, and whether its certificate is new.
func (k Kubeconfig) Merge(target Target, dir string, ttl time.Duration) (name string, minted bool, err error) {
	access := k.Loader.ConfigAccess()
	config, err := access.GetStartingConfig()
	if err != nil {
		return "", false, fmt.Errorf("read the kubeconfig: %w", err)
	}
	before := config.DeepCopy()
	name = ownContext(config, target)
	minted = ttl != 0 || needsRenewal(config, name, target)
	if minted {
		if err := addContext(config, name, target, cmp.Or(ttl, DefaultTTL)); err != nil {
			return "", false, err
		}
	} else if notedDirectory(config.Contexts[name]) == dir {
		return name, false, nil
	}
	note, err := json.Marshal(extension{Directory: dir})
	if err != nil {
		return "", false, err
	}
	context := config.Contexts[name]
	if context.Extensions == nil {
		context.Extensions = map[string]runtime.Object{}
	}
	context.Extensions[extensionName] = &runtime.Unknown{Raw: note, ContentType: runtime.ContentTypeJSON}
	if err := save(access, before, config); err != nil {
		return "", false, err
	}
	return name, minted, nil
}

// needsRenewal reports whether the context is missing, points elsewhere, has another CA or name, or is in the last third of its life.
func needsRenewal(config *clientcmdapi.Config, name string, target Target) bool {
	context := config.Contexts[name]
	if context == nil || config.Clusters[context.Cluster] == nil || config.AuthInfos[context.AuthInfo] == nil {
		return true
	}
	block, _ := pem.Decode(config.AuthInfos[context.AuthInfo].ClientCertificateData)
	if block == nil {
		// The user has put other credentials there.
		return false
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	entry := config.Clusters[context.Cluster]
	return err != nil || entry.Server != target.Servers[0] || !sameCA(entry.CertificateAuthorityData, target.CA) || certificate.Subject.CommonName != target.Person ||
		time.Until(certificate.NotAfter) < certificate.NotAfter.Sub(certificate.NotBefore)/3
}

// Forget takes the cluster's own context out of the user's kubeconfig.
func (k Kubeconfig) Forget(target Target) error {
	access := k.Loader.ConfigAccess()
	config, err := access.GetStartingConfig()
	if err != nil {
		return err
	}
	name := ownContext(config, target)
	context := config.Contexts[name]
	if context == nil {
		return nil
	}
	before := config.DeepCopy()
	delete(config.Contexts, name)
	delete(config.AuthInfos, name)
	delete(config.Clusters, name[len("admin@"):])
	if config.CurrentContext == name {
		config.CurrentContext = ""
	}
	return save(access, before, config)
}

// Directory returns the cluster directory that the chosen context notes, or "". A context of the user's own finds the
// note in another context of the same cluster entry.
func (k Kubeconfig) Directory() string {
	raw, err := k.Loader.RawConfig()
	if err != nil {
		return ""
	}
	chosen := raw.Contexts[cmp.Or(k.Context, raw.CurrentContext)]
	if chosen == nil {
		return ""
	}
	dir := notedDirectory(chosen)
	for _, context := range raw.Contexts {
		if dir == "" && context.Cluster == chosen.Cluster {
			dir = notedDirectory(context)
		}
	}
	return dir
}

func notedDirectory(context *clientcmdapi.Context) string {
	var note extension
	if raw, ok := context.Extensions[extensionName].(*runtime.Unknown); ok && json.Unmarshal(raw.Raw, &note) == nil {
		return note.Directory
	}
	return ""
}
