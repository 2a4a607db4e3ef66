package access

import (
	"context"

	"github.com/stowage-registry/stowage/console/ui"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

func listAudit(ctx context.Context, v *ui.Visit) error {
	listed, err := v.Backend.Audit.ListAuditEvents(ctx, &v1.ListAuditEventsRequest{
		Scope: v.Scope, Actor: v.Typed("actor"), Action: v.Typed("action"), Subject: v.Typed("subject"),
		PageSize: ui.PageSize, PageToken: v.Field(ui.PageField),
	})
	if err != nil {
		return err
	}
	return v.Show(v.ScopeFrame("Audit log"), auditPage(v, listed))
}
