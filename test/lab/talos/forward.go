package talos

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net/netip"
	"strings"
	"time"

	pki "github.com/siderolabs/crypto/x509"
	_ "github.com/siderolabs/talos/pkg/machinery/api/inspect" // These describe the services that only real nodes have.
	_ "github.com/siderolabs/talos/pkg/machinery/api/storage"
	_ "github.com/siderolabs/talos/pkg/machinery/api/time"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

// isReal reports whether a name is an address that only a real node can have.
func (w *World) isReal(name string) bool {
	address, err := netip.ParseAddr(name)
	w.mu.Lock()
	defer w.mu.Unlock()
	return err == nil && w.hasRealNodes() && w.opts.Net.Contains(address) && !w.claimed[address]
}

// dialReal connects to a real node's API with the roles of the caller, as a control plane's apid does.
func (n *node) dialReal(ctx context.Context, address string) (*grpc.ClientConn, error) {
	_, cfg := n.current()
	security := cfg.Machine().Security()
	ca, err := pki.NewCertificateAuthorityFromCertificateAndKey(security.IssuingCA())
	if err != nil {
		return nil, err
	}
	pair, err := pki.NewKeyPair(ca, pki.Organization(rolesOf(ctx).Strings()...), pki.NotBefore(time.Now().Add(-time.Minute)),
		pki.KeyUsage(x509.KeyUsageDigitalSignature), pki.ExtKeyUsage([]x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(kube.Bundle(security.IssuingCA(), security.AcceptedCAs()))
	return grpc.NewClient(netip.AddrPortFrom(netip.MustParseAddr(address), constants.ApidPort).String(),
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots, Certificates: []tls.Certificate{*pair.Certificate}})),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(constants.GRPCMaxMessageSize)))
}

// describe returns nil for a method that is not known.
func describe(method string) protoreflect.MethodDescriptor {
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(method[1:], "/", ".")))
	descriptor, _ := found.(protoreflect.MethodDescriptor)
	return descriptor
}

func newRequest(method string) proto.Message {
	return newMessage(method, protoreflect.MethodDescriptor.Input)
}

func newAnswer(method string) proto.Message {
	return newMessage(method, protoreflect.MethodDescriptor.Output)
}

// newMessage returns an empty message of a method. Where its type is not known, it keeps the fields unread.
func newMessage(method string, part func(protoreflect.MethodDescriptor) protoreflect.MessageDescriptor) proto.Message {
	if descriptor := describe(method); descriptor != nil {
		if kind, err := protoregistry.GlobalTypes.FindMessageByName(part(descriptor).FullName()); err == nil {
			return kind.New().Interface()
		}
	}
	return &emptypb.Empty{}
}

func (n *node) forwardCall(ctx context.Context, address, method string, request any) (any, error) {
	conn, err := n.dialReal(ctx, address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	answer := newAnswer(method)
	return answer, conn.Invoke(ctx, method, request, answer)
}

// forwardStream passes on one request, and all of its answers. Only a control plane takes an upload.
func (n *node) forwardStream(stream *sharedStream, address, signature, method string) error {
	conn, err := n.dialReal(stream.Context(), address)
	if err != nil {
		return err
	}
	defer conn.Close()
	request := newRequest(method)
	if err := stream.RecvMsg(request); err != nil {
		return err
	}
	upstream, err := conn.NewStream(stream.Context(), &grpc.StreamDesc{ServerStreams: true}, method)
	if err != nil {
		return err
	}
	// What goes wrong here comes out of RecvMsg.
	_, _ = upstream.SendMsg(request), upstream.CloseSend()
	for {
		answer := newAnswer(method)
		if err := upstream.RecvMsg(answer); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if signature != "" {
			sign(answer.ProtoReflect(), signature)
		}
		if err := stream.SendMsg(answer); err != nil {
			return err
		}
	}
}

// unknownService answers for a simulated node. It is there so that such a call can be routed to a real one.
func unknownService(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	service, _, _ := strings.Cut(method[1:], "/")
	return status.Errorf(codes.Unimplemented, "unknown service %s", service)
}
