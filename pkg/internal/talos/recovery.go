package talos

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"hash"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/client"
)

// BackupSecrets returns what the keys of etcd backups are derived from, the newest first: the keys of etcd's CAs,
// which no worker has, and which give access to etcd anyway.
func (id *Identity) BackupSecrets() (all [][]byte, _ error) {
	for _, keys := range slices.Backward(id.generations()) {
		block, _ := pem.Decode(keys.Etcd.Key)
		if block == nil {
			return nil, errors.New("the cluster's identity has no key for etcd")
		}
		all = append(all, block.Bytes)
	}
	return all, nil
}

// A SnapshotCheck is written an etcd snapshot, which ends in the SHA-256 of all before. Nothing else tells a whole
// one, since Talos's client reports a stream that was cut off by a deadline as finished.
type SnapshotCheck struct {
	sum  hash.Hash
	tail []byte
	size int64
}

// NewSnapshotCheck returns a check that has seen nothing.
func NewSnapshotCheck() *SnapshotCheck { return &SnapshotCheck{sum: sha256.New()} }

func (c *SnapshotCheck) Write(p []byte) (int, error) {
	c.size += int64(len(p))
	c.tail = append(c.tail, p...)
	body := max(0, len(c.tail)-sha256.Size)
	c.sum.Write(c.tail[:body])
	c.tail = c.tail[:copy(c.tail, c.tail[body:])]
	return len(p), nil
}

// Sum returns the checksum of a whole snapshot.
func (c *SnapshotCheck) Sum() ([]byte, error) {
	if c.size <= sha256.Size || !bytes.Equal(c.sum.Sum(nil), c.tail) {
		return nil, errors.New("the snapshot is cut short or damaged: its checksum does not match")
	}
	return c.tail, nil
}

// RestartKubelet leaves the node's pods running.
func (n Node) RestartKubelet(ctx context.Context) error {
	return n.call(ctx, writeTimeout, func(ctx context.Context, c *client.Client) error {
		_, err := c.ServiceRestart(ctx, "kubelet")
		return err
	})
}
