package access

import (
	"cmp"
	"context"

	"github.com/stowage-registry/stowage/console/ui"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const grantsHint = "One on each line, such as publisher:main/npm."

func scopeHint(v *ui.Visit) string {
	if v.Scope == ui.Instance {
		return "A namespace, NAMESPACE/REPOSITORY, or * for the instance."
	}
	return v.Scope + ", or " + v.Scope + "/REPOSITORY."
}

func listRoles(ctx context.Context, v *ui.Visit) error { return showRoles(ctx, v, "") }

func showRoles(ctx context.Context, v *ui.Visit, warning string) error {
	listed, err := v.Backend.Auth.ListGrants(ctx, &v1.ListGrantsRequest{
		Scope: namespaceOf(v), Principal: v.Field("of"), PageSize: ui.PageSize, PageToken: v.Field(ui.PageField),
	})
	if err != nil {
		return err
	}
	return v.Show(v.ScopeFrame("Access"), rolesPage(v, listed, warning))
}

func setRole(ctx context.Context, v *ui.Visit) error {
	f := &ui.Form{Visit: v}
	request := &v1.SetGrantRequest{
		Principal: v.Typed("principal"),
		Scope:     cmp.Or(v.Typed("scope"), namespaceOf(v)),
		Role:      ui.Chosen[v1.Role](f, "role", v1.Role_value),
	}
	var set *v1.SetGrantResponse
	if f.Err == nil {
		set, f.Err = v.Backend.Auth.SetGrant(ctx, request)
	}
	if f.Err != nil {
		return v.Refuse(ctx, f.Err, listRoles)
	}
	if set.GetConfinedTo() != "" {
		v.ShowsStored = true
		return showRoles(
			ctx,
			v,
			request.GetPrincipal()+" has the role, but its tokens of the namespace "+set.GetConfinedTo()+" stay inside that. Make it a new one under Tokens.",
		)
	}
	return v.Redirect(v.To(v.Scope, "access", ui.NoticeField, ui.Saved))
}

func askRemoveRole(_ context.Context, v *ui.Visit) error {
	var warning string
	if v.Field("principal") == v.Caller.GetName() {
		warning = "This is your own role. You may need another admin to get it back."
	}
	return v.Ask(ui.Question{
		Title: "Remove a role", Warning: warning, Lead: "Its tokens lose the role at once. This removes:",
		Removes: []string{"The role of " + v.Field("principal") + " on " + ui.ScopeName(v.Scope)},
		After:   "Roles on other scopes, and those through a group, stay.",
		Verb:    "Remove the role", Action: v.Here(), Back: v.To(v.Scope, "access"),
	})
}

func removeRole(ctx context.Context, v *ui.Visit) error {
	if _, err := v.Backend.Auth.RemoveGrant(ctx, &v1.RemoveGrantRequest{Principal: v.Field("principal"), Scope: v.Scope}); err != nil {
		return v.Refuse(ctx, err, askRemoveRole)
	}
	if v.Field("principal") == v.Caller.GetName() {
		v.Scope = ui.Instance // The scope's own page may be closed now.
	}
	return v.Redirect(v.To(v.Scope, "access", ui.NoticeField, ui.Removed))
}
