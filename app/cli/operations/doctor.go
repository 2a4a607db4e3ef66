package operations

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	"github.com/stowage-registry/stowage/app/config"
	"github.com/stowage-registry/stowage/app/doctor"
	"github.com/stowage-registry/stowage/app/server"
)

func (a *app) doctor() *cobra.Command {
	return a.localCommand("doctor", "Check the database, Redis and the store with the server's settings, and say what to fix",
		func(ctx context.Context, settings config.Config, environment server.Environment) (err error) {
			findings := doctor.Examine(ctx, settings, environment)
			var rows [][]string
			var failed []string
			for _, finding := range findings {
				if finding.OK {
					rows = append(rows, []string{"ok", finding.Check, finding.Detail})
					continue
				}
				failed = append(failed, finding.Check)
				rows = append(rows, []string{"FAILED", finding.Check, finding.Detail}, []string{" ", " ", "Fix: " + finding.Fix})
			}
			if a.AsJSON {
				err = cmdutil.PrintJSON(a.App, findings)
			} else {
				err = a.PrintTable(rows)
			}
			if len(failed) > 0 {
				return fmt.Errorf("these checks failed: %s", strings.Join(failed, ", "))
			}
			return err
		})
}
