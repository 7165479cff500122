package kube

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestTheHintFitsTheError(t *testing.T) {
	pods := schema.GroupResource{Resource: "pods"}
	for _, tt := range []struct {
		err  error
		hint string
	}{
		{apierrors.NewForbidden(pods, "", errors.New(`User "a" cannot list resource "pods"`)), "rights"},
		{apierrors.NewForbidden(pods, "", errors.New("exceeded quota")), ""},
		{apierrors.NewForbidden(pods, "", errors.New(`admission webhook "policy" denied the request`)), ""},
		{apierrors.NewUnauthorized("expired"), "renew them"},
		{apierrors.NewTimeoutError("slow", 1), "did not answer in time"},
		{&url.Error{Op: "Get", Err: context.DeadlineExceeded}, "did not answer in time"},
		{&url.Error{Op: "Get", Err: &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}}, "cannot be reached"},
		{&url.Error{Op: "Get", Err: context.Canceled}, ""},
		{apierrors.NewBadRequest("no"), ""},
	} {
		_, hint, _ := strings.Cut(Explain(fmt.Errorf("look: %w", tt.err), "rights").Error(), "\nhint: ")
		if (hint == "") != (tt.hint == "") || !strings.Contains(hint, tt.hint) {
			t.Errorf("%v: the hint is %q, want %q", tt.err, hint, tt.hint)
		}
	}
}
