package talos

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"

	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

type etcdScope bool

const (
	localMember etcdScope = true
	anyMember   etcdScope = false
)

// etcdClient does not wait for a connection. As in Talos, its calls then wait for one until their deadline.
func (n *node) etcdClient(ctx context.Context, scope etcdScope) (*clientv3.Client, error) {
	network, cfg := n.current()
	if !network.address.IsValid() {
		return nil, errors.New("no controlplane endpoints discovered yet")
	}
	endpoints := []string{etcdURL(network.address, constants.EtcdClientPort).String()}
	n.w.locked(func() {
		if scope == localMember || n.m.cluster == nil {
			return
		}
		for _, m := range n.m.cluster.controlPlanes {
			if m != n.m && m.live() && m.node.etcd.member.isVoter() {
				endpoints = append(endpoints, m.node.etcd.member.Config().AdvertiseClientUrls[0].String())
			}
		}
	})
	return dialEtcd(ctx, cfg, endpoints)
}

func dialEtcd(ctx context.Context, cfg config.Provider, endpoints []string) (*clientv3.Client, error) {
	ca := cfg.Cluster().Etcd().CA()
	crt, key, err := kube.Identity{CA: ca, Name: "talos"}.Issue()
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(crt, key)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.Crt)
	return clientv3.New(clientv3.Config{
		Endpoints: endpoints, Context: ctx, Logger: zap.NewNop(), TLS: &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots},
	})
}
