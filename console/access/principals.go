package access

import (
	"context"

	"github.com/stowage-registry/stowage/client"
	"github.com/stowage-registry/stowage/console/ui"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

func listPrincipals(ctx context.Context, v *ui.Visit) error {
	listed, err := v.Backend.Auth.ListPrincipals(
		ctx,
		&v1.ListPrincipalsRequest{Namespace: namespaceOf(v), PageSize: ui.PageSize, PageToken: v.Field(ui.PageField)},
	)
	if err != nil {
		return err
	}
	return v.Show(v.ScopeFrame("Access"), principalsPage(v, listed))
}

func findPrincipal(ctx context.Context, v *ui.Visit) (*v1.Principal, error) {
	request := &v1.ListPrincipalsRequest{Namespace: namespaceOf(v), PageSize: ui.MaxCounted}
	for principal, err := range client.All(ctx, v.Backend.Auth.ListPrincipals, request, (*v1.ListPrincipalsResponse).GetPrincipals) {
		if err != nil || principal.GetName() == v.Field("name") {
			return principal, err
		}
	}
	return nil, web.NotFound("there is no such principal")
}

func principalFrame(v *ui.Visit, title string) ui.Frame {
	return frameBelow(v, "Principals", "access/principals", title)
}

func principalLink(v *ui.Visit, page, name string) string {
	return v.To(v.Scope, "access/"+page, "name", name)
}

func describeKind(principal *v1.Principal) string {
	if principal.GetNamespace() != "" {
		return "service of " + principal.GetNamespace()
	}
	return ui.Word(principal.GetKind())
}

func ownWarning(v *ui.Visit, principal *v1.Principal) string {
	if principal.GetName() != v.Caller.GetName() {
		return ""
	}
	return "You are signed in as this principal. Disabling or offboarding it signs you out, and only another admin can undo that."
}

func showPrincipal(ctx context.Context, v *ui.Visit) error {
	principal, err := findPrincipal(ctx, v)
	if err != nil {
		return err
	}
	return v.Show(principalFrame(v, principal.GetName()), principalPage(v, principal))
}

func saved(ctx context.Context, v *ui.Visit, name string, err error) error {
	if err != nil {
		return v.Refuse(ctx, err, showPrincipal)
	}
	return v.Redirect(v.To(v.Scope, "access/principal", "name", name, ui.NoticeField, ui.Saved))
}

func setDisabled(ctx context.Context, v *ui.Visit) error {
	_, err := v.Backend.Auth.SetPrincipalDisabled(
		ctx,
		&v1.SetPrincipalDisabledRequest{Principal: v.Field("name"), Disabled: v.Entered("disabled") != "false"},
	)
	return saved(ctx, v, v.Field("name"), err)
}

func renamePrincipal(ctx context.Context, v *ui.Visit) error {
	_, err := v.Backend.Auth.RenamePrincipal(ctx, &v1.RenamePrincipalRequest{Principal: v.Field("name"), NewName: v.Typed("new_name")})
	return saved(ctx, v, v.Typed("new_name"), err)
}

func askOffboard(ctx context.Context, v *ui.Visit) error {
	principal, err := findPrincipal(ctx, v)
	if err != nil {
		return err
	}
	q := ui.Question{
		Title: "Offboard " + principal.GetName() + "?", Warning: ownWarning(v, principal), Lead: "It will be disabled. This also removes, for good:",
		Removes: []string{"All its tokens and sessions", "All roles of its own"}, After: "What it has published stays.",
		Verb: "Offboard", Action: v.Here(), Back: principalLink(v, "principal", principal.GetName()),
	}
	return v.Show(principalFrame(v, q.Title), ui.QuestionPage(v, q))
}

// offboard shows its result in place, since doing it again changes nothing.
func offboard(ctx context.Context, v *ui.Visit) error {
	done, err := v.Backend.Auth.OffboardPrincipal(ctx, &v1.OffboardPrincipalRequest{Principal: v.Field("name")})
	if err != nil {
		return v.Refuse(ctx, err, askOffboard)
	}
	return v.Show(principalFrame(v, v.Field("name")+" is offboarded"), offboardedPage(v, done))
}
