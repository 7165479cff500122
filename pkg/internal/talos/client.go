package talos

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/resources/hardware"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

const (
	readTimeout  = 10 * time.Second
	writeTimeout = time.Minute
	// runTTL outlasts any run. The certificate never leaves memory.
	runTTL = 24 * time.Hour
)

// ErrOtherMachine is wrapped when another machine of the cluster answers at an address.
var ErrOtherMachine = errors.New("another machine answers there")

// A Client reaches the nodes of one cluster.
type Client struct {
	identity      *Identity
	tls           *tls.Config
	controlPlanes func() []cluster.Machine
}

// NewClient mints the credentials for one run.
func NewClient(id *Identity) (*Client, error) {
	minted, err := id.Talosconfig("run", nil, runTTL)
	if err != nil {
		return nil, err
	}
	certificate, err := client.CertificateFromConfigContext(minted.Contexts["run"])
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(id.talosCA())
	return &Client{
		identity:      id,
		tls:           &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{*certificate}, MinVersion: tls.VersionTLS12},
		controlPlanes: func() []cluster.Machine { return nil },
	}, nil
}

// A Node is the Talos API of one machine.
type Node struct {
	client           *Client
	address, public  netip.Addr
	uuid, providerID string
	controlPlane     bool
	// endpoint stands in for all of these on an external control plane.
	endpoint string
}

// Node returns the API of a machine. It does no I/O.
func (c *Client) Node(m cluster.Machine) Node {
	n := Node{client: c, address: m.Address, public: m.Public, uuid: m.UUID, providerID: m.ProviderID, controlPlane: m.Mark.Pool == api.ControlPlanePool}
	if m.IsListed() {
		// It is not behind the provider's network.
		n.public = m.Address
	}
	return n
}

// call runs use on a connection of its own, so that no back-off of gRPC delays a node that has just come up.
// It first makes sure that the address still belongs to the machine.
func (n Node) call(ctx context.Context, timeout time.Duration, use func(context.Context, *client.Client) error) error {
	if !n.address.IsValid() && n.endpoint == "" {
		return errors.New("its address is not known")
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	ctx, c, err := n.connect(ctx)
	if err != nil {
		return err
	}
	defer c.Close()

	greeting, cancelGreeting := context.WithTimeout(ctx, readTimeout/2)
	defer cancelGreeting()
	if same, err := n.isItself(greeting, c); err != nil {
		return plain(err)
	} else if !same {
		return fmt.Errorf("%s: %w", n.address, ErrOtherMachine)
	}
	return plain(use(ctx, c))
}

// read is call for a question with one answer.
func read[T any](ctx context.Context, n Node, ask func(context.Context, *client.Client) (T, error)) (answer T, err error) {
	err = n.call(ctx, readTimeout, func(ctx context.Context, c *client.Client) (err error) {
		answer, err = ask(ctx, c)
		return err
	})
	return answer, err
}

// isItself goes by the UUID, and until that is known by what the platform has told the machine.
func (n Node) isItself(ctx context.Context, c *client.Client) (bool, error) {
	if n.endpoint != "" {
		_, err := uuidOf(ctx, c)
		return true, err
	}
	if n.uuid != "" {
		uuid, err := uuidOf(ctx, c)
		return strings.EqualFold(uuid, n.uuid), err
	}
	platform, err := safe.StateGetByID[*runtime.PlatformMetadata](ctx, c.COSI, runtime.PlatformMetadataID)
	return err == nil && n.providerID != "" && platform.TypedSpec().ProviderID == n.providerID, err
}

func uuidOf(ctx context.Context, c *client.Client) (string, error) {
	system, err := safe.StateGetByID[*hardware.SystemInformation](ctx, c.COSI, hardware.SystemInformationID)
	if err != nil {
		return "", err
	}
	return strings.ToLower(system.TypedSpec().UUID), nil
}

// UUID returns the machine's SMBIOS UUID.
func (n Node) UUID(ctx context.Context) (string, error) { return read(ctx, n, uuidOf) }

// A callError is a gRPC error without the library's prefix.
type callError struct{ status *status.Status }

func (e callError) Error() string {
	message := e.status.Message()
	if _, cause, found := strings.Cut(message, "Error while dialing: "); found {
		return strings.TrimSuffix(cause, `"`)
	}
	if e.status.Code() == codes.DeadlineExceeded {
		return "no answer in time"
	}
	return message
}

func (e callError) GRPCStatus() *status.Status { return e.status }

func plain(err error) error {
	if s, ok := status.FromError(err); ok && err != nil {
		return callError{s}
	}
	return err
}

// Unreachable reports whether the node did not answer.
func Unreachable(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.DeadlineExceeded
}

// Rejected reports whether the node answered and said no, so that trying again is of no use.
func Rejected(err error) bool {
	switch status.Code(err) {
	case codes.InvalidArgument, codes.PermissionDenied, codes.Unimplemented:
		return true
	}
	return false
}
