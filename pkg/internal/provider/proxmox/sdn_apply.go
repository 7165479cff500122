package proxmox

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	pve "github.com/luthermonson/go-proxmox"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const (
	sdnLockPath  = sdnPath + "/lock"
	msgSDNLocked = "invalid lock token"
)

// A lock does not say whose it is, so one that a killed run left cannot be told from one in use.
var errSDNLocked = hint.With(errors.New("the SDN is locked, by another program or by a run that was killed"),
	"wait and run the same command; if nobody is at work on the SDN, lift the lock with `pvesh delete /cluster/sdn/lock --force 1`")

func explainSDNLock(err error) error {
	if says(err, msgSDNLocked) {
		return errSDNLocked
	}
	return err
}

// applySDN applies all staged edits, if the check passes. From version 9 on nobody can stage one in between.
// The lock is held for no longer than that, so that a kill seldom leaves it behind.
func (p *Provider) applySDN(ctx context.Context, check func() error) error {
	major, err := p.majorVersion(ctx)
	if err != nil {
		return err
	}
	body, applied := params{}, false
	if major >= 9 {
		// An interrupt must not come between taking the lock and learning its token, nor keep it from being lifted.
		steadfast := context.WithoutCancel(ctx)
		token, err := p.lockSDN(steadfast)
		if err != nil {
			return err
		}
		body["lock-token"], body["release-lock"] = token, 1
		defer func() {
			if !applied {
				_ = p.unlockSDN(steadfast, url.Values{"lock-token": {token}}) // failing that, the next run gives the remedy
			}
		}()
	}
	if err := check(); err != nil {
		return err
	}
	task, err := p.api.write(ctx, http.MethodPut, sdnPath, body)
	if err != nil {
		return err
	}
	applied = true // which has lifted the lock
	return p.api.await(ctx, task)
}

func (p *Provider) lockSDN(ctx context.Context) (token string, err error) {
	// Without a token this changes nothing, and fails if someone has the lock.
	if err := p.unlockSDN(ctx, nil); err != nil {
		return "", err
	}
	err = p.api.send(ctx, http.MethodPost, sdnLockPath, func(ctx context.Context, api *pve.Client) error {
		return api.Post(ctx, sdnLockPath, params{"allow-pending": 1}, &token)
	})
	if err = explainSDNLock(err); !isPassing(err) {
		return token, err
	}
	// The lock was free just before our request. If it is taken just after, the lost answer held its token.
	if probe := p.unlockSDN(ctx, nil); errors.Is(probe, errSDNLocked) {
		if err := p.unlockSDN(ctx, url.Values{"force": {"1"}}); err != nil {
			return "", err
		}
	}
	return "", err
}

func (p *Provider) unlockSDN(ctx context.Context, query url.Values) error {
	return retryRead(ctx, func() error {
		_, err := p.api.write(ctx, http.MethodDelete, strings.TrimSuffix(sdnLockPath+"?"+query.Encode(), "?"), nil)
		return explainSDNLock(err)
	})
}
