package access

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/timespan"
)

type auditView struct {
	ID      int64      `json:"id"`
	Time    *time.Time `json:"time"`
	Actor   string     `json:"actor"`
	Action  string     `json:"action"`
	Scope   string     `json:"scope"`
	Subject string     `json:"subject"`
	Detail  string     `json:"detail"`
	Job     string     `json:"job,omitempty"`
}

func (auditView) Header() []string {
	return []string{"TIME", "ACTOR", "ACTION", "SCOPE", "SUBJECT", "DETAIL"}
}

func (v auditView) Row() []string {
	if v.Job != "" {
		v.Detail = strings.TrimSpace(v.Detail + " (job " + v.Job + ")")
	}
	return []string{cmdutil.ShowMoment(v.Time), v.Actor, v.Action, v.Scope, v.Subject, v.Detail}
}

func parseMoment(flag, text string) (at *timestamppb.Timestamp, err error) {
	if ago, err := timespan.Parse(text); err == nil {
		return timestamppb.New(time.Now().Add(-ago)), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if parsed, err := time.Parse(layout, text); err == nil {
			return timestamppb.New(parsed), nil
		}
	}
	if text != "" {
		err = fmt.Errorf("--%s takes an age such as 24h, a UTC date such as 2026-01-31, or an RFC 3339 time, not %q", flag, text)
	}
	return nil, err
}

func (a *app) audit() *cobra.Command {
	var limit int
	var since, until string
	request := &v1.ListAuditEventsRequest{}
	command := a.Command("audit [NS[/REPO]]", "Show who changed what, newest first", func(ctx context.Context, api *client.Client, args []string) (err error) {
		request.Scope = cmp.Or(strings.Join(args, ""), "*")
		if request.Since, err = parseMoment("since", since); err != nil {
			return err
		}
		if request.Until, err = parseMoment("until", until); err != nil {
			return err
		}
		views, err := cmdutil.First(client.All(ctx, api.Audit.ListAuditEvents, request, (*v1.ListAuditEventsResponse).GetEvents), limit, func(e *v1.AuditEvent) auditView {
			return auditView{e.GetId(), cmdutil.TimeOf(e.GetTime()), e.GetActor(), e.GetAction(), e.GetScope(), e.GetSubject(), e.GetDetail(), e.GetJob()}
		})
		if err != nil {
			return err
		}
		return cmdutil.PrintList(a.App, views)
	})
	cmdutil.LimitFlag(command, &limit)
	command.Flags().StringVar(&request.Actor, "actor", "", "only this principal's changes")
	command.Flags().StringVar(&request.Action, "action", "", "only this action, such as version.delete, or this kind, such as token")
	command.Flags().StringVar(&request.Subject, "subject", "", "only changes to this package, principal or profile")
	command.Flags().StringVar(&since, "since", "", "from this `time`: an age such as 24h, or a date")
	command.Flags().StringVar(&until, "until", "", "before this `time`")
	return command
}
