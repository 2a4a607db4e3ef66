// Package access has the commands for tokens, principals, grants, the audit log and clients' set-up.
package access

import (
	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
)

type app struct{ *cmdutil.App }

// Commands returns the top-level ones.
func Commands(shared *cmdutil.App) []*cobra.Command {
	a := &app{shared}
	return []*cobra.Command{a.token(), a.principal(), a.grant(), a.whoami(), a.audit(), a.setup(), a.console()}
}
