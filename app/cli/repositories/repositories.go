// Package repositories has the commands for namespaces, repositories, upstreams, blocks and aliases.
package repositories

import (
	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
)

type app struct{ *cmdutil.App }

// Commands returns the top-level ones.
func Commands(shared *cmdutil.App) []*cobra.Command {
	a := &app{shared}
	return []*cobra.Command{a.namespace(), a.repo(), a.upstreams(), a.blocks(), a.aliases()}
}
