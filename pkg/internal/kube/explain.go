package kube

import (
	"cmp"
	"context"
	"errors"
	"net"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// NeedsAdmin is the remedy for a denial of work on arbitrary objects.
const NeedsAdmin = "this takes the rights of a cluster administrator; ask for them, or name another context with --context"

// lackOfRights tells the authorizer's denials from those of a quota, a policy or a webhook, which have the same status.
var lackOfRights = regexp.MustCompile(`User ".*" cannot |attempting to grant RBAC permissions`)

// Explain adds the remedy that fits an error of the API, if one does. Denied is the remedy for missing rights.
func Explain(err error, denied string) error { return ExplainOr(err, denied, "") }

// ExplainOr is Explain with a remedy for an error that is about neither access nor the API's health.
func ExplainOr(err error, denied, otherwise string) error {
	if remedy := cmp.Or(remedy(err, denied), otherwise); remedy != "" {
		return hint.With(err, "%s", remedy)
	}
	return err
}

// Kubectl returns a command for a remedy, which must reach this cluster whatever the current context is.
func (c *Client) Kubectl(arguments string) string {
	if c.Context == Minted || c.Context == "" {
		return "kubectl " + arguments + " in a context of this cluster, which kubectl pools kubeconfig adds"
	}
	return "kubectl --context " + hint.Quote(c.Context) + " " + arguments
}

func remedy(err error, denied string) string {
	network, isNetwork := errors.AsType[net.Error](err)
	switch {
	case err == nil, errors.Is(err, context.Canceled):
		return ""
	case apierrors.IsForbidden(err) && lackOfRights.MatchString(err.Error()):
		return denied
	case apierrors.IsUnauthorized(err):
		return "the context's credentials are not accepted; renew them, or name another context with --context"
	case apierrors.IsTimeout(err), apierrors.IsServerTimeout(err), apierrors.IsTooManyRequests(err), isNetwork && network.Timeout():
		return "the Kubernetes API did not answer in time; see kubectl pools status, then run the same command again"
	case apierrors.IsServiceUnavailable(err), isNetwork, utilnet.IsProbableEOF(err):
		return "the Kubernetes API cannot be reached; see kubectl pools status, then run the same command again"
	}
	return ""
}
