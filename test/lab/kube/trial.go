package kube

import (
	"context"
	"errors"
	"net/netip"

	"github.com/siderolabs/talos/pkg/machinery/config"
)

// Try runs a controller until it first calls its API server, by when it has checked its flags. The error is its output.
// A cluster runs one process for all its control planes, which says nothing of the others' configs.
func Try(ctx context.Context, site Site, render func(Site, config.Provider) (Program, error), cfg config.Provider) error {
	listener, err := Listen(netip.MustParseAddrPort("127.0.0.1:0"))
	if err != nil {
		return err
	}
	defer listener.Close()
	site.Server = netip.MustParseAddrPort(listener.Addr().String())
	program, err := render(site, cfg)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			cancel()
			_ = conn.Close()
		}
	}()
	process := program.Start(ctx, new(Pause), func(string, ...any) { cancel() })
	<-process.done
	if process.Exits() == 0 {
		return nil
	}
	return errors.New(process.Log())
}
