package cmd

import (
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/metal"
)

func discoverCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "discover ADDRESS...",
		Short: "Print the entries for machines in maintenance mode",
		Long: `Print the entry of each machine that waits in Talos's maintenance mode, to paste
under a pool's machines. Disks and links get names that outlast a reboot.

The install_disk is a proposal, and the other disks follow as comments.
It changes nothing, and needs no cluster directory.`,
		Example: "  kubectl pools discover 192.0.2.11 192.0.2.12",
		Args:    takes(1, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			var addresses []netip.Addr
			for _, text := range args {
				address, err := netip.ParseAddr(text)
				if address = address.Unmap(); err != nil || address.IsUnspecified() || address.IsMulticast() || address.Zone() != "" {
					return usageError("%q is not a machine's address\nhint: write the IP address that its console shows, as in 192.0.2.11", text)
				}
				addresses = append(addresses, address)
			}
			entries, warnings, err := metal.Discover(cmd.Context(), addresses)
			for _, entry := range entries {
				a.console.Result(entry)
			}
			for _, warning := range warnings {
				a.console.Warn(warning)
			}
			if len(entries) > 0 {
				a.console.Note("Check each install_disk: it is erased, whatever it holds.")
			}
			return err
		},
	}
}
