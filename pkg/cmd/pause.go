package cmd

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/edit"
)

func pauseCommand(a *app) *cobra.Command {
	return pausingCommand(a, "pause", "Have every command leave pools alone", true)
}

func resumeCommand(a *app) *cobra.Command {
	return pausingCommand(a, "resume", "Undo pause; the next apply makes the changes that are pending", false)
}

func pausingCommand(a *app, verb, short string, paused bool) *cobra.Command {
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
			return edit.Pause(cmd.Context(), env, verb, plainNames(args), paused, message)
		},
	}
	a.addCommitFlags(cmd)
	cmd.Flags().StringVarP(&message, "message", "m", "", "Why, for the commit")
	return cmd
}
