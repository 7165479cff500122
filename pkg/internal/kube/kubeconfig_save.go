package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/atomicfile"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// lockWait is ample, since a kubeconfig is locked only while it is written.
const lockWait = 3 * time.Second

var lockPace = wait.Pace{First: 20 * time.Millisecond, Longest: 20 * time.Millisecond}

// fileEdits are the changes to each file of a kubeconfig, by its path.
type fileEdits map[string][]func(*clientcmdapi.Config)

// save writes what differs between two states of the merged kubeconfig, each entry to the file that it came from.
// It stands in for clientcmd.ModifyConfig, which truncates a file once for each entry.
func save(access clientcmd.ConfigAccess, before, after *clientcmdapi.Config) error {
	edits, usual := fileEdits{}, access.GetDefaultFilename()
	editEntries(edits, usual, before, after,
		func(c *clientcmdapi.Config) map[string]*clientcmdapi.AuthInfo { return c.AuthInfos },
		func(e *clientcmdapi.AuthInfo) string { return e.LocationOfOrigin })
	withKeys := maps.Clone(edits)
	editEntries(edits, usual, before, after,
		func(c *clientcmdapi.Config) map[string]*clientcmdapi.Cluster { return c.Clusters },
		func(e *clientcmdapi.Cluster) string { return e.LocationOfOrigin })
	editEntries(edits, usual, before, after,
		func(c *clientcmdapi.Config) map[string]*clientcmdapi.Context { return c.Contexts },
		func(e *clientcmdapi.Context) string { return e.LocationOfOrigin })
	if before.CurrentContext != after.CurrentContext {
		path := cmp.Or(fileWithCurrentContext(access), usual)
		edits[path] = append(edits[path], func(c *clientcmdapi.Config) { c.CurrentContext = after.CurrentContext })
	}

	var files []atomicfile.File
	for _, path := range slices.Sorted(maps.Keys(edits)) {
		unlock, err := lockKubeconfig(path)
		if err != nil {
			return err
		}
		defer unlock()
		file := atomicfile.File{Name: path}
		config, err := clientcmd.LoadFromFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			config, file.Access = clientcmdapi.NewConfig(), atomicfile.Private
		} else if err != nil {
			return fmt.Errorf("read the kubeconfig %s: %w", path, err)
		}
		if withKeys[path] != nil {
			file.Access = atomicfile.Private
		}
		for _, edit := range edits[path] {
			edit(config)
		}
		if file.Content, err = clientcmd.Write(*config); err != nil {
			return err
		}
		files = append(files, file)
	}
	return atomicfile.WriteAll(files...)
}

func editEntries[E any](edits fileEdits, usual string, before, after *clientcmdapi.Config, entries func(*clientcmdapi.Config) map[string]*E, origin func(*E) string) {
	for name, entry := range entries(after) {
		if !reflect.DeepEqual(entry, entries(before)[name]) {
			path := cmp.Or(origin(entry), usual)
			edits[path] = append(edits[path], func(c *clientcmdapi.Config) { entries(c)[name] = entry })
		}
	}
	for name, entry := range entries(before) {
		if entries(after)[name] == nil {
			edits[origin(entry)] = append(edits[origin(entry)], func(c *clientcmdapi.Config) { delete(entries(c), name) })
		}
	}
}

func fileWithCurrentContext(access clientcmd.ConfigAccess) string {
	for _, path := range access.GetLoadingPrecedence() {
		if config, err := clientcmd.LoadFromFile(path); err == nil && config.CurrentContext != "" {
			return path
		}
	}
	return ""
}

// lockKubeconfig takes the lock that kubectl takes.
func lockKubeconfig(path string) (unlock func(), err error) {
	lock := path + ".lock"
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, fmt.Errorf("write %s: %w", path, err)
	}
	late := hint.With(errors.New("another program has locked it"), "if none is running, remove %s", lock)
	err = lockPace.Poll(context.Background(), lockWait, late, func() (bool, error) {
		file, err := os.OpenFile(lock, os.O_CREATE|os.O_EXCL, 0o600) //nolint:forbidigo // A lock has no content.
		if errors.Is(err, fs.ErrExist) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		return true, file.Close()
	})
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", path, err)
	}
	return func() { _ = os.Remove(lock) }, nil
}

// SavingTokens has the tokens that an auth-provider renews saved atomically too.
func SavingTokens(loader clientcmd.ClientConfig) clientcmd.ClientConfig { return tokenLoader{loader} }

// The alias frees the name ClientConfig for the method.
type configLoader = clientcmd.ClientConfig

type tokenLoader struct{ configLoader }

func (l tokenLoader) ClientConfig() (*rest.Config, error) {
	config, err := l.configLoader.ClientConfig()
	if err != nil || config.AuthProvider == nil {
		return config, err
	}
	raw, err := l.RawConfig()
	saver := tokenSaver{access: l.ConfigAccess()}
	for name, user := range raw.AuthInfos {
		if reflect.DeepEqual(user.AuthProvider, config.AuthProvider) {
			saver.users = append(saver.users, name)
		}
	}
	config.AuthConfigPersister = saver
	return config, err
}

type tokenSaver struct {
	access clientcmd.ConfigAccess
	users  []string
}

func (s tokenSaver) Persist(settings map[string]string) error {
	before, err := s.access.GetStartingConfig()
	if err != nil {
		return err
	}
	after := before.DeepCopy()
	for _, name := range s.users {
		if user := after.AuthInfos[name]; user != nil && user.AuthProvider != nil {
			user.AuthProvider.Config = settings
		}
	}
	return save(s.access, before, after)
}
