// Package lifecycle has the commands for the trash, retention, garbage collection and verification.
package lifecycle

import (
	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
)

type app struct{ *cmdutil.App }

// Commands returns the top-level ones.
func Commands(shared *cmdutil.App) []*cobra.Command {
	a := &app{shared}
	return []*cobra.Command{a.trash(), a.retention(), a.gc(), a.verify()}
}
