package console

import (
	"context"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

func (v *visit) audit(ctx context.Context) error {
	listed, err := v.Backend.Audit.ListAuditEvents(ctx, &v1.ListAuditEventsRequest{
		Scope: v.scope, Actor: v.typed("actor"), Action: v.typed("action"), Subject: v.typed("subject"),
		PageSize: pageSize, PageToken: v.field(pageField),
	})
	if err != nil {
		return err
	}
	return v.show(v.scopeFrame("Audit log"), auditPage(v, listed))
}
