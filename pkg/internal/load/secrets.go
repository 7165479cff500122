package load

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// Secrets returns the store of the cluster's encrypted files.
func (d Directory) Secrets() secrets.Store { return secrets.Store{Dir: d.Dir, Root: d.root()} }

// Decrypt returns the directory with its secrets, and has them masked from then on.
func (d Directory) Decrypt() (Directory, error) {
	plain, err := d.Ports.Secrets(d.Secrets()).Decrypt(secrets.TalosFile)
	if errors.Is(err, fs.ErrNotExist) {
		return d, hint.With(fmt.Errorf("%s is missing, and it is the only key to this cluster's machines", secrets.TalosFile), "restore it with git checkout; only for a cluster that has never had machines, kubectl pools init makes a new one")
	} else if err != nil {
		return d, err
	}
	d.Identity, err = talos.ParseIdentity(plain)
	if err != nil {
		return d, hint.With(fmt.Errorf("%s is %w", secrets.TalosFile, err), "restore it with git checkout")
	}
	d.Report.Hide(d.Identity.SecretValues()...)
	d.IdentityHash = d.Identity.Hash()
	if len(d.Snapshot.Machines) > 0 && d.Snapshot.Identity != d.IdentityHash {
		return d, hint.With(fmt.Errorf("%s is not the identity that the machines in %s were made with", secrets.TalosFile, cluster.SnapshotFile), "restore the right one from git history")
	}
	d.Credentials, err = d.Ports.Secrets(d.Secrets()).Credentials()
	if err != nil {
		return d, err
	}
	for key, value := range d.Credentials {
		// An id only names an account, and errors about rights are of little use without it.
		if !strings.HasSuffix(key, "_id") {
			d.Report.Hide(value)
		}
	}
	d.Talos, err = d.Ports.Talos(d.Identity)
	return d.WithFile(d.File), err
}
