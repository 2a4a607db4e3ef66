package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/client"
	"github.com/stowage-registry/stowage/console/report"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type reportLine struct{ report.Line }

func (reportLine) header() []string {
	return []string{"SCOPE", "FROM", "TO", "BYTE-DAYS", "SENT", "DOWNLOADS", "MISSING DAYS", "LABELS"}
}

func (l reportLine) row() []string {
	scope, stored, missing := strings.TrimSuffix(l.Namespace+"/"+l.Repository, "/"), showSize(l.ByteDays), strings.Join(l.MissingDays, " ")
	if l.DeletedAt != nil {
		scope += " (deleted)"
	}
	if l.ByteDays == nil {
		stored = "missing"
	}
	if len(l.MissingDays) > 2 {
		missing = fmt.Sprintf("%s and %d more", l.MissingDays[0], len(l.MissingDays)-1)
	}
	return []string{scope, l.From, l.To, stored, showSize(&l.EgressBytes), strconv.FormatInt(l.Downloads, 10), missing, labelsView(l.Labels).String()}
}

func (a *app) usageReport() *cobra.Command {
	request := &v1.ListUsageHistoryRequest{}
	var asCSV, daily bool
	command := a.command("report [NS]", "Report storage and traffic over a period of UTC days", func(ctx context.Context, api *client.Client, args []string) error {
		if asCSV && a.asJSON {
			return errors.New("give either --csv or --json")
		}
		request.Namespace = strings.Join(args, "")
		lines, err := report.Read(ctx, api, request, daily)
		if err != nil {
			return err
		}
		if asCSV {
			return report.WriteCSV(a.Stdout, lines)
		}
		return printList(a, mapped(lines, func(line report.Line) reportLine { return reportLine{line} }))
	})
	command.Flags().StringVar(&request.FirstDay, "from", "", "the first `day`, as YYYY-MM-DD")
	command.Flags().StringVar(&request.LastDay, "to", "", "the last `day`, which is included")
	command.Flags().BoolVar(&daily, "daily", false, "print a line for each day")
	command.Flags().BoolVar(&asCSV, "csv", false, "print CSV for spreadsheets")
	_, _ = command.MarkFlagRequired("from"), command.MarkFlagRequired("to")
	return command
}
