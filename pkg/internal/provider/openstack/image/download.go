package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
)

const (
	// asset needs no unpacking, and is a small part of the raw disk's size.
	asset = "openstack-amd64.qcow2"
	// factoryTimeout allows for the factory building an image when it is first asked for.
	factoryTimeout = 10 * time.Minute
)

// A download fails, and does not just end, if it is cut short.
type download struct {
	url      string
	body     io.ReadCloser
	watchdog *time.Timer
	cancel   context.CancelCauseFunc
	size     atomic.Int64
	broken   atomic.Pointer[error]
}

func startDownload(ctx context.Context, url string) (*download, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	d := &download{url: url, cancel: cancel, body: http.NoBody}
	d.watchdog = time.AfterFunc(factoryTimeout, func() { cancel(errors.New("no answer came in time")) })
	if err := d.request(ctx); err != nil {
		d.stop()
		return nil, d.explain(err)
	}
	return d, nil
}

func (d *download) request(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, d.url, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return errors.Unwrap(err)
	}
	d.body = resp.Body
	if resp.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(resp.Body, 1024))
		return fmt.Errorf("%s: %s", resp.Status, cloud.Scrub(string(reason)))
	}
	return nil
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.body.Read(p)
	d.size.Add(int64(n))
	d.watchdog.Reset(factoryTimeout)
	if err != nil && !errors.Is(err, io.EOF) {
		d.broken.Store(&err)
	}
	return n, err
}

// failure returns why reading failed, if it did.
func (d *download) failure() error {
	if err := d.broken.Load(); err != nil {
		return d.explain(*err)
	}
	return nil
}

func (d *download) explain(err error) error {
	return hint.With(fmt.Errorf("download %s: %w", d.url, err), "check that this computer reaches the Image Factory and that it has this version and these extensions, then run the command again")
}

func (d *download) stop() {
	d.watchdog.Stop()
	d.cancel(nil)
	_ = d.body.Close()
}
