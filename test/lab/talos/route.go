package talos

import (
	"context"
	"errors"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

// gRPC gives up on a connection that does not answer after this long.
const connectTimeout = 20 * time.Second

type targetKey struct{}

// target returns the node that a call was routed to.
func target(ctx context.Context) *node { return ctx.Value(targetKey{}).(*node) }

// route reads whom a call is for. The empty name is this node. With fanOut each node's failure goes inside the answer.
func (n *node) route(ctx context.Context, method string) (names []string, fanOut bool, err error) {
	if !kube.Sleep(ctx, n.w.opts.Latency) {
		return nil, false, status.FromContextError(ctx.Err()).Err()
	}
	one, many := metadata.ValueFromIncomingContext(ctx, "node"), metadata.ValueFromIncomingContext(ctx, "nodes")
	network, cfg := n.current()
	if cfg == nil && !n.atLeast("1.13.0") {
		return []string{""}, false, nil
	}
	if len(one) > 1 {
		return nil, false, status.Error(codes.InvalidArgument, "node metadata must be single-valued")
	}
	if !isControlPlane(cfg) {
		isSelf := func(names []string) bool { return len(names) == 1 && slices.Contains(network.names(), names[0]) }
		if (len(one) > 0 && !isSelf(one)) || (len(many) > 0 && !isSelf(many)) {
			return nil, false, status.Error(codes.PermissionDenied, "no request forwarding")
		}
		one, many = nil, nil
	}
	switch {
	case len(many) > 0 && strings.HasPrefix(method, "/cosi."):
		return nil, false, status.Error(codes.InvalidArgument, "one-2-many proxying is not supported for COSI methods")
	case len(many) > 0:
		return many, true, nil
	case len(one) > 0:
		return one, false, nil
	}
	return []string{""}, false, nil
}

// reach finds a node as a connection from this one would, without dialling or resolving anything.
func (n *node) reach(ctx context.Context, name string) (*node, error) {
	if name == "" {
		return n, nil
	}
	unavailable := func(cause string) error {
		return status.Errorf(codes.Unavailable, `connection error: desc = "transport: Error while dialing: dial tcp %s:50000: %s"`, name, cause)
	}
	var other *node
	var trusted bool
	n.w.locked(func() {
		address, _ := netip.ParseAddr(name) // A name gives an address that nobody has.
		if other = n.w.listening[address]; name == n.network.hostname {
			other = n
		} else if holder := n.m.cluster.holder(address); holder != nil {
			other = holder
		}
		trusted = other != nil && other.signer != nil && accepts(n.signer, other.signer) && accepts(other.signer, n.signer)
	})
	if other == nil {
		return nil, unavailable("connect: connection refused")
	}
	dialing, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if !other.m.pause.Wait(dialing) {
		return nil, unavailable("i/o timeout")
	}
	if !trusted {
		return nil, status.Error(codes.Unavailable, `connection error: desc = "transport: authentication handshake failed: `+
			`tls: failed to verify certificate: x509: certificate signed by unknown authority"`)
	}
	return other, nil
}

// serve runs a handler on the named node. The request is nil for a stream.
func (n *node) serve(ctx context.Context, name, method string, request any, handler func(context.Context) error) error {
	other, err := n.reach(ctx, name)
	if err != nil {
		return err
	}
	if err := other.authorize(ctx, method); err != nil {
		return err
	}
	// The context outlives the handler, so that a reboot can wait for its answer to be sent.
	call, cancel := context.WithCancel(context.WithValue(ctx, targetKey{}, other))
	stop := context.AfterFunc(other.ctx, cancel)
	context.AfterFunc(call, func() { stop() })

	if isWrite(method, request) {
		other.judgeOwnership(method)
	}
	if n.w.opts.Write != nil && isWrite(method, request) {
		if served := n.w.opts.Write(call, path.Base(method)+" "+other.m.name); served != nil {
			defer served()
		}
	}
	if err = call.Err(); err == nil {
		err = handler(call)
	}
	if err != nil && other.ctx.Err() != nil {
		return status.Error(codes.Unavailable, "error reading from server: EOF")
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return status.FromContextError(err).Err()
	}
	return err
}

func (n *node) routeCall(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	names, fanOut, err := n.route(ctx, info.FullMethod)
	if err != nil {
		return nil, err
	}
	call := func(name string) (answer any, err error) {
		if n.w.isReal(name) {
			return n.forwardCall(ctx, name, info.FullMethod, request)
		}
		err = n.serve(ctx, name, info.FullMethod, request, func(ctx context.Context) error {
			answer, err = handler(ctx, request)
			return err
		})
		return answer, err
	}
	if !fanOut {
		return call(names[0])
	}
	// Answers are lists, and encoded lists can be joined without knowing their type.
	encoded, errs := make([][]byte, len(names)), make([]error, len(names))
	var calls sync.WaitGroup
	for i, name := range names {
		calls.Go(func() {
			answer, err := call(name)
			if err != nil {
				answer = &common.EmptyResponse{Messages: []*common.Empty{failure(name, err)}}
			} else {
				sign(answer.(proto.Message).ProtoReflect(), name)
			}
			encoded[i], errs[i] = proto.Marshal(answer.(proto.Message))
		})
	}
	calls.Wait()
	joined := &emptypb.Empty{}
	joined.ProtoReflect().SetUnknown(slices.Concat(encoded...))
	return joined, errors.Join(errs...)
}

func (n *node) routeStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	names, fanOut, err := n.route(stream.Context(), info.FullMethod)
	if err != nil {
		return err
	}
	// gRPC takes each method of an unknown service for a stream in both directions.
	if method := describe(info.FullMethod); method != nil {
		info.IsClientStream, info.IsServerStream = method.IsStreamingClient(), method.IsStreamingServer()
	}
	if info.IsClientStream && len(names) > 1 {
		return status.Error(codes.Unimplemented, "the lab takes an upload for one node at a time")
	}
	shared := &sharedStream{ServerStream: stream, replay: !info.IsClientStream}
	call := func(name, signature string) error {
		if n.w.isReal(name) {
			return n.forwardStream(shared, name, signature, info.FullMethod)
		}
		return n.serve(stream.Context(), name, info.FullMethod, nil, func(ctx context.Context) error {
			return handler(service, &nodeStream{sharedStream: shared, ctx: ctx, signature: signature})
		})
	}
	if !fanOut {
		return call(names[0], "")
	}
	errs := make([]error, len(names))
	var calls sync.WaitGroup
	for i, name := range names {
		calls.Go(func() {
			if err := call(name, name); err != nil && info.IsServerStream {
				errs[i] = shared.SendMsg(failure(name, err))
			} else if err != nil {
				errs[i] = shared.SendMsg(&common.EmptyResponse{Messages: []*common.Empty{failure(name, err)}})
			}
		})
	}
	calls.Wait()
	return errors.Join(errs...)
}

func failure(name string, err error) *common.Empty {
	upstream := status.Convert(err)
	return &common.Empty{Metadata: &common.Metadata{Hostname: name, Error: upstream.Err().Error(), Status: upstream.Proto()}}
}

// sign notes in an answer which node it is from.
func sign(answer protoreflect.Message, name string) {
	fields := answer.Descriptor().Fields()
	if field := fields.ByName("messages"); field != nil {
		for list, i := answer.Get(field).List(), 0; i < list.Len(); i++ {
			sign(list.Get(i).Message(), name)
		}
	} else if field := fields.ByName("metadata"); field != nil {
		answer.Set(field, protoreflect.ValueOfMessage((&common.Metadata{Hostname: name}).ProtoReflect()))
	}
}

// A sharedStream lets several nodes read the one request and write their answers.
type sharedStream struct {
	grpc.ServerStream
	replay  bool
	mu      sync.Mutex
	request proto.Message
}

func (s *sharedStream) RecvMsg(message any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.request != nil {
		proto.Merge(message.(proto.Message), s.request)
		return nil
	}
	err := s.ServerStream.RecvMsg(message)
	if err == nil && s.replay {
		s.request = proto.Clone(message.(proto.Message))
	}
	return err
}

func (s *sharedStream) SendMsg(message any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ServerStream.SendMsg(message)
}

type nodeStream struct {
	*sharedStream
	ctx       context.Context
	signature string
}

func (s *nodeStream) Context() context.Context { return s.ctx }

func (s *nodeStream) SendMsg(message any) error {
	if !target(s.ctx).m.pause.Wait(s.ctx) {
		return s.ctx.Err()
	}
	if s.signature != "" {
		signed := proto.Clone(message.(proto.Message))
		sign(signed.ProtoReflect(), s.signature)
		message = signed
	}
	return s.sharedStream.SendMsg(message)
}
