// Package edit has the commands that change files and no machine.
package edit

import (
	"context"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/store"
)

// maxSecretsSubject has room for an age or Ed25519 recipient. A longer one is whole in the trailer.
const maxSecretsSubject = 110

// Secrets commits the files that change returns. It needs only the name from cluster.yaml, which may be unfinished.
func Secrets(ctx context.Context, s store.Store, command string, change func(secrets.Store) (secrets.Change, error)) error {
	lock, err := s.Lock(ctx, command)
	if err != nil {
		return err
	}
	defer lock.Release(ctx)
	name, err := config.Name(s.Dir)
	if err != nil {
		return err
	}
	if err := load.CheckNewest(ctx, s, lock.Repo); err != nil {
		return err
	}
	c, err := change(secretsOf(s, lock.Repo))
	if err == nil {
		err = store.CheckOffboarded(ctx, lock.Repo, name, command, c.Files)
	}
	if err != nil {
		return err
	}
	if len(c.Files) == 0 {
		s.Report.Note("The secrets are unchanged")
	}
	subject := command
	if len(subject) > maxSecretsSubject {
		subject = subject[:maxSecretsSubject] + "..."
	}
	if err := s.Record(ctx, lock.Repo, store.Commit{Cluster: name, Command: command, Subject: subject, Files: c.Files}); err != nil {
		return err
	}
	for _, note := range c.Notes {
		s.Report.Note(note)
	}
	for _, warning := range c.Warnings {
		s.Report.Warn(warning)
	}
	return nil
}

// ScratchCredentials returns the newest credentials for editing. The lock is free again when it returns.
func ScratchCredentials(ctx context.Context, s store.Store, command string) (*secrets.Scratch, error) {
	lock, err := s.Lock(ctx, command)
	if err != nil {
		return nil, err
	}
	defer lock.Release(ctx)
	return secrets.Store{Dir: s.Dir, Root: lock.Repo.Root()}.NewScratch(s.Report.Hide)
}

// secretsOf finds the encrypted patches and manifests even while cluster.yaml has mistakes.
func secretsOf(s store.Store, r ports.Repository) secrets.Store {
	return secrets.Store{Dir: s.Dir, Root: r.Root(), Others: config.EncryptedFiles(s.Dir, r.Root())}
}

// Recipients returns who can decrypt, and since when. It needs no key.
func Recipients(ctx context.Context, s store.Store) ([]api.Recipient, error) {
	r, err := s.Open(ctx)
	if err != nil {
		return nil, err
	}
	readers, err := secretsOf(s, r).Readers()
	if err != nil {
		return nil, err
	}
	recipients := []api.Recipient{}
	for _, reader := range readers {
		since, err := store.ReaderSince(ctx, r, reader.Files[0], reader.Recipient)
		if err != nil {
			return nil, err
		}
		recipients = append(recipients, api.Recipient{
			Recipient: string(reader.Recipient), Type: reader.Type, Files: reader.Files, Named: len(reader.Unnamed) == 0,
			Commit: since.Hash, Time: since.Time, Author: since.Author,
		})
	}
	return recipients, nil
}
