package proxmox

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	pve "github.com/luthermonson/go-proxmox"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

const apiPath = "/api2/json"

const (
	// firstAnswerTimeout is short, so that a wrong address is reported while the user still looks.
	firstAnswerTimeout = 10 * time.Second
	// requestTimeout outlasts the 30 s after which a host gives up forwarding a request and says so.
	requestTimeout = 40 * time.Second
)

// params is the body of a request. Booleans are spelt 0 and 1.
type params map[string]any

// A client sends requests. It leaves go-proxmox's own types aside, which fail on answers that are legal.
type client struct {
	connect func() (*connection, error)
	// credentials has the tokens that the pools name.
	credentials provider.Credentials
	pools       []*api.Pool
	// answered is set once the server has proven to be there.
	answered atomic.Bool
	// entry is the one of several servers that takes the requests, and nil until one is chosen or after it has failed.
	entry    atomic.Pointer[string]
	choosing wait.Turns
}

// send makes one request, with a deadline.
func (c *client) send(ctx context.Context, method, path string, request func(context.Context, *pve.Client) error) error {
	conn, err := c.connection(ctx)
	if err != nil {
		return err
	}
	if len(conn.servers) == 1 {
		return c.sendTo(ctx, conn, c.answered.Load(), method, path, request)
	}
	entry, err := c.chooseEntry(ctx, conn)
	if err != nil {
		return err
	}
	err = c.sendTo(ctx, conn.via(*entry), true, method, path, request)
	if f, ok := errors.AsType[*fault](err); ok && (f.status == 0 || f.status == http.StatusBadGateway || f.status == http.StatusServiceUnavailable || says(f, "no quorum")) {
		c.entry.CompareAndSwap(entry, nil)
	}
	return err
}

func (c *client) sendTo(ctx context.Context, conn *connection, proven bool, method, path string, request func(context.Context, *pve.Client) error) error {
	timeout := firstAnswerTimeout
	if proven {
		timeout = requestTimeout
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	err := request(limited, pve.NewClient(conn.server+apiPath,
		pve.WithHTTPClient(conn.http),
		pve.WithAPIToken(conn.token.id, conn.token.secret),
		pve.WithUserAgent("kubectl-pools"),
		// The library's uploads take no context.
		pve.WithRequestInterceptor(func(r *http.Request) error {
			*r = *r.WithContext(limited)
			return nil
		})))
	switch {
	case err == nil:
		c.answered.Store(true)
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	path, _, _ = strings.Cut(path, "?")
	return conn.explain(err, method+" "+path, proven, timeout)
}

// get reads, riding out passing faults.
func (c *client) get(ctx context.Context, path string, answer any) error {
	return retryRead(ctx, func() error {
		return c.send(ctx, http.MethodGet, path, func(ctx context.Context, api *pve.Client) error {
			return api.Get(ctx, path, answer)
		})
	})
}

// write sends a change once, and returns the task that carries it out, if there is one.
func (c *client) write(ctx context.Context, method, path string, body params) (task upid, err error) {
	err = c.send(ctx, method, path, func(ctx context.Context, api *pve.Client) error {
		switch method {
		case http.MethodDelete:
			return api.Delete(ctx, path, &task)
		case http.MethodPut:
			return api.Put(ctx, path, body, &task)
		default:
			return api.Post(ctx, path, body, &task)
		}
	})
	return task, err
}

// run sends a change once and waits for its task.
func (c *client) run(ctx context.Context, method, path string, body params) error {
	task, err := c.write(ctx, method, path, body)
	if err != nil {
		return err
	}
	return c.await(ctx, task)
}

// uploadISO sends an image once, to be stored over any of that name, and returns the task that puts it in place.
func (c *client) uploadISO(ctx context.Context, host, storage, name string, image []byte) (task upid, err error) {
	path := storagePath(host, storage) + "/upload"
	err = c.send(ctx, http.MethodPost, path, func(_ context.Context, api *pve.Client) error {
		return api.UploadReader(path, map[string]string{"content": "iso"}, name, bytes.NewReader(image), int64(len(image)), &task)
	})
	return task, err
}

// volumes returns the ids of a storage's volumes of one content type.
func (c *client) volumes(ctx context.Context, host, storage, content string) ([]string, error) {
	var rows []struct{ VolID string }
	err := c.get(ctx, storagePath(host, storage)+"/content?content="+content, &rows)
	ids := make([]string, len(rows))
	for i, row := range rows {
		ids[i] = row.VolID
	}
	return ids, err
}

func hostPath(host string) string { return "/nodes/" + url.PathEscape(host) }

func storagePath(host, storage string) string {
	return hostPath(host) + "/storage/" + url.PathEscape(storage)
}
