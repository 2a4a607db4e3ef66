package access

import (
	"cmp"
	"context"
	"strings"

	"github.com/stowage-registry/stowage/client"
	"github.com/stowage-registry/stowage/console/ui"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/shorthand"
	"github.com/stowage-registry/stowage/shims/web"
)

func tokenLink(v *ui.Visit, page string, token *v1.Token) string {
	return v.To(v.Scope, "tokens/"+page, "principal", token.GetPrincipal(), "id", token.GetId())
}

func findToken(ctx context.Context, v *ui.Visit) (*v1.Token, error) {
	request := &v1.ListTokensRequest{Principal: cmp.Or(v.Field("principal"), v.Caller.GetName()), Namespace: namespaceOf(v), PageSize: ui.MaxCounted}
	for token, err := range client.All(ctx, v.Backend.Auth.ListTokens, request, (*v1.ListTokensResponse).GetTokens) {
		if err != nil || token.GetId() == v.Field("id") {
			return token, err
		}
	}
	return nil, web.NotFound("there is no such token")
}

func describeToken(token *v1.Token) string {
	used := "never used"
	if token.GetLastUseTime() != nil {
		used = "last used " + ui.Moment(token.GetLastUseTime())
	}
	return cmp.Or(token.GetDescription(), "Token "+token.GetId()) + ", created " + ui.Moment(token.GetCreateTime()) + ", " + used
}

func lastAdminWarning(token *v1.Token) string {
	if !token.GetLastAdminToken() {
		return ""
	}
	return "This is the last token of an admin of the instance that works without an identity provider. " +
		"To get another you may need the server, and the command “stowage admin reset-token”."
}

func grantLines(grants []*v1.Grant) string {
	var lines strings.Builder
	for _, grant := range grants {
		lines.WriteString(shorthand.FormatGrant(grant) + "\n")
	}
	return lines.String()
}

func tokenPage(ctx context.Context, v *ui.Visit) error {
	token, err := findToken(ctx, v)
	if err != nil {
		return err
	}
	v.ShowsStored = !v.R.PostForm.Has("grants") // Each form leaves out the other's field.
	return v.Show(tokenFrame(v, "A token of "+token.GetPrincipal()), changeTokenPage(v, token))
}

func rotateToken(ctx context.Context, v *ui.Visit) error {
	f := &ui.Form{Visit: v}
	request := &v1.RotateTokenRequest{Id: v.Field("id"), Overlap: f.Span("overlap")}
	var rotated *v1.RotateTokenResponse
	if f.Err == nil {
		rotated, f.Err = v.Backend.Auth.RotateToken(ctx, request)
	}
	if f.Err != nil {
		return v.Refuse(ctx, f.Err, tokenPage)
	}
	return redirectToSecret(v, rotated.GetToken(), rotated.GetSecret())
}

func narrowToken(ctx context.Context, v *ui.Visit) error {
	f := &ui.Form{Visit: v}
	grants, err := shorthand.ParseGrants(f.Lines("grants"))
	if f.Note(err); f.Err == nil {
		_, f.Err = v.Backend.Auth.NarrowToken(ctx, &v1.NarrowTokenRequest{Id: v.Field("id"), Grants: grants})
	}
	if f.Err != nil {
		return v.Refuse(ctx, f.Err, tokenPage)
	}
	return v.Redirect(v.To(v.Scope, "tokens", ui.NoticeField, ui.Saved))
}

func askRevokeToken(ctx context.Context, v *ui.Visit) error {
	token, err := findToken(ctx, v)
	if err != nil {
		return err
	}
	q := ui.Question{
		Title: "Revoke this token of " + token.GetPrincipal() + "?", Verb: "Revoke token", Warning: lastAdminWarning(token),
		Lead: "Whatever uses it will be refused from now on. This removes:", Removes: []string{describeToken(token)},
		After:  "This cannot be undone. The principal keeps its roles, and its other tokens unless this one made them.",
		Action: v.Here(), Back: v.To(v.Scope, "tokens"),
	}
	if token.GetPrincipal() == v.Caller.GetName() {
		q.After += " If you signed in with this one, you will be signed out."
	}
	return v.Show(tokenFrame(v, q.Title), ui.QuestionPage(v, q))
}

func revokeToken(ctx context.Context, v *ui.Visit) error {
	if _, err := v.Backend.Auth.RevokeToken(ctx, &v1.RevokeTokenRequest{Id: v.Field("id")}); err != nil {
		return v.Refuse(ctx, err, askRevokeToken)
	}
	return v.Redirect(v.To(v.Scope, "tokens", ui.NoticeField, ui.Revoked))
}
