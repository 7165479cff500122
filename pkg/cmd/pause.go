package cmd

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/converge"
)

func (a *app) pauseCommand() *cobra.Command {
	return a.pausingCommand("pause", "Have every command leave pools alone", true)
}

func (a *app) resumeCommand() *cobra.Command {
	return a.pausingCommand("resume", "Undo pause; the next apply makes the changes that are pending", false)
}

func (a *app) pausingCommand(verb, short string, paused bool) *cobra.Command {
	var message string
	cmd := &cobra.Command{
		Use:     verb + " POOL...",
		Short:   short,
		Long:    short + ".\nIt commits the whole of cluster.yaml as it stands, and changes no machine.",
		Example: "  kubectl pools " + verb + " gpu",
		Args:    takesNames(1, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			env, err := a.env()
			if err != nil {
				return err
			}
			return converge.SetPaused(cmd.Context(), env, verb, plainNames(args), paused, message)
		},
	}
	a.addCommitFlags(cmd)
	cmd.Flags().StringVarP(&message, "message", "m", "", "Why, for the commit")
	return cmd
}
