package talos

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/netip"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/api/storage"
	"github.com/siderolabs/talos/pkg/machinery/client"
)

// Install gives the machine with that UUID its first config, and returns before it has installed Talos.
func Install(ctx context.Context, address netip.Addr, uuid string, machineConfig []byte) error {
	return inMaintenance(ctx, address, uuid, func(ctx context.Context, c *client.Client) error {
		_, err := c.ApplyConfiguration(ctx, &machine.ApplyConfigurationRequest{Data: machineConfig, Mode: machine.ApplyConfigurationRequest_AUTO})
		return withoutValues(err)
	})
}

// DropPartitions deletes partitions of the machine with that UUID, which is in maintenance mode.
func DropPartitions(ctx context.Context, address netip.Addr, uuid string, partitions []Partition) error {
	var request storage.BlockDeviceWipeRequest
	for _, p := range partitions {
		request.Devices = append(request.Devices, &storage.BlockDeviceWipeDescriptor{Device: p.Device, DropPartition: true})
	}
	return inMaintenance(ctx, address, uuid, func(ctx context.Context, c *client.Client) error { return c.BlockDeviceWipe(ctx, &request) })
}

// inMaintenance has no client certificate, so it cannot reach a machine that has left maintenance mode.
func inMaintenance(ctx context.Context, address netip.Addr, uuid string, call func(context.Context, *client.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	// Nobody vouches for the certificate of maintenance mode.
	anonymous := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: true}
	c, err := client.New(ctx, client.WithTLSConfig(anonymous), client.WithEndpoints(address.String()))
	if err != nil {
		return err
	}
	defer c.Close()
	if found, err := uuidOf(ctx, c); err != nil {
		return plain(err)
	} else if found != uuid {
		return fmt.Errorf("%s: %w", address, ErrOtherMachine)
	}
	return plain(call(ctx, c))
}
