// Package operations has the commands for running, checking and backing up a registry, admission and usage.
package operations

import (
	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
)

type app struct{ *cmdutil.App }

// Commands returns the top-level ones.
func Commands(shared *cmdutil.App) []*cobra.Command {
	a := &app{shared}
	return []*cobra.Command{a.serve(), a.admin(), a.doctor(), a.backup(), a.restore(), a.admission(), a.usage(), a.reconcile()}
}
