package proxmox

import (
	"context"
	"fmt"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
)

type accountKey struct{}

// withAccount has requests made with the token of that entry under credentials, or the cluster's own for "".
func withAccount(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, accountKey{}, name)
}

func accountOf(ctx context.Context) string {
	name, _ := ctx.Value(accountKey{}).(string)
	return name
}

// actingFor has requests made with a pool's token. For a pool that cluster.yaml no longer has, that is the cluster's.
func (p *Provider) actingFor(ctx context.Context, pool string) context.Context {
	for _, candidate := range p.pools {
		if candidate.Name == pool {
			return withAccount(ctx, candidate.Credentials)
		}
	}
	return ctx
}

// connection returns the connection with the token that the context asks for.
func (c *client) connection(ctx context.Context) (*connection, error) {
	conn, err := c.connect()
	name := accountOf(ctx)
	if err != nil || name == "" {
		return conn, err
	}
	other := *conn
	other.token, err = namedToken(c.credentials, name)
	return &other, err
}

// isOurs reports whether a task's user is one of the cluster's tokens.
func (c *client) isOurs(conn *connection, user string) bool {
	for _, pool := range c.pools {
		if pool.Credentials == "" {
			continue
		}
		if t, err := namedToken(c.credentials, pool.Credentials); err == nil && t.id == user {
			return true
		}
	}
	return user == conn.token.id
}

func namedToken(credentials provider.Credentials, name string) (token, error) {
	key := "credentials." + name
	t := token{id: strings.TrimSpace(credentials(key + ".token_id")), secret: strings.TrimSpace(credentials(key + ".token_secret")), source: key}
	switch {
	case t.id == "" && t.secret == "":
		return token{}, fmt.Errorf("credentials: the credentials file has no entry %s\n%s", key, t.hint())
	case !tokenID.MatchString(t.id):
		return token{}, fmt.Errorf("%s.token_id is not of the form user@realm!name\n%s", key, t.hint())
	case !tokenSecret.MatchString(t.secret):
		return token{}, fmt.Errorf("%s.token_secret is missing, or has white space in it\n%s", key, t.hint())
	}
	return t, nil
}

// hint says how to store the token.
func (t token) hint() string {
	if strings.HasPrefix(t.source, "credentials.") {
		return strings.ReplaceAll(tokenHint, "proxmox.", t.source+".")
	}
	return tokenHint
}

// poolsOf leaves out a control plane that is not set.
func poolsOf(c *api.Cluster) []*api.Pool {
	if c.ControlPlane == nil {
		return c.Workers
	}
	return c.Pools()
}
