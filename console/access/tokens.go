package access

import (
	"cmp"
	"context"
	"net/http"

	"github.com/stowage-registry/stowage/client"
	"github.com/stowage-registry/stowage/console/ui"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

var (
	roleChoices = []ui.Choice{
		{Value: ui.Reader.String(), Label: "Reader: downloads"},
		{Value: ui.Publisher.String(), Label: "Publisher: also publishes"},
		{Value: ui.Admin.String(), Label: "Admin: also deletes and manages"},
		{Value: v1.Role_ROLE_UNSPECIFIED.String(), Label: "All the roles of the principal"},
	}
	lifetimeChoices = []ui.Choice{
		{Value: "90d", Label: "In 90 days"}, {Value: "1d", Label: "In a day"}, {Value: "30d", Label: "In 30 days"},
		{Value: "365d", Label: "In a year"}, {Label: "Never"},
	}
)

func listTokens(ctx context.Context, v *ui.Visit) error {
	request := &v1.ListTokensRequest{PageSize: ui.PageSize, PageToken: v.Field(ui.PageField)}
	if v.May(ui.Admin, ui.Instance) {
		request.Principal = v.Typed("principal")
	}
	listed, err := v.Backend.Auth.ListTokens(ctx, request)
	if err != nil {
		return err
	}
	return v.Show(ui.Frame{Title: "Tokens"}, tokensPage(v, listed))
}

func hasExpired(v *ui.Visit, token *v1.Token) bool {
	return token.GetExpireTime() != nil && !token.GetExpireTime().AsTime().After(v.Clock.Now())
}

func tokenFrame(v *ui.Visit, title string) ui.Frame {
	return ui.Frame{Title: title, Trail: []ui.Link{{Label: "Tokens", Href: v.To(ui.Instance, "tokens")}}, Narrow: true}
}

func tokenForm(_ context.Context, v *ui.Visit) error {
	return v.Show(tokenFrame(v, "New token"), newTokenPage(v))
}

func createToken(ctx context.Context, v *ui.Visit) error {
	f := &ui.Form{Visit: v}
	request := &v1.CreateTokenRequest{Principal: v.Typed("principal"), Description: v.Typed("description"), Ttl: f.Span("ttl")}
	if role := ui.Chosen[v1.Role](f, "role", v1.Role_value); role != v1.Role_ROLE_UNSPECIFIED {
		request.Grants = []*v1.Grant{{Role: role, Scope: v.Typed("scope")}}
		if v.Typed("scope") == "" {
			f.Err = web.Refuse(http.StatusBadRequest, "say what the role is on: a namespace, a repository, or * for the instance")
		}
	}
	var made *v1.CreateTokenResponse
	if f.Err == nil {
		made, f.Err = v.Backend.Auth.CreateToken(ctx, request)
	}
	if f.Err != nil {
		return v.Refuse(ctx, f.Err, tokenForm)
	}
	return v.Show(tokenFrame(v, "Token for "+made.GetToken().GetPrincipal()), secretPage(v, made))
}

func askRevokeToken(ctx context.Context, v *ui.Visit) error {
	request := &v1.ListTokensRequest{Principal: cmp.Or(v.Field("principal"), v.Caller.GetName()), PageSize: ui.MaxCounted}
	for token, err := range client.All(ctx, v.Backend.Auth.ListTokens, request, (*v1.ListTokensResponse).GetTokens) {
		if err != nil {
			return err
		}
		if token.GetId() != v.Field("id") {
			continue
		}
		q := ui.Question{
			Title: "Revoke this token of " + token.GetPrincipal() + "?", Verb: "Revoke token",
			Lead: "Whatever uses it will be refused from now on. This removes:", After: "This cannot be undone. The principal keeps its roles, and its other tokens unless this one made them.",
			Action: v.Here(), Back: v.To(ui.Instance, "tokens"),
		}
		used := "never used"
		if token.GetLastUseTime() != nil {
			used = "last used " + ui.Moment(token.GetLastUseTime())
		}
		q.Removes = []string{cmp.Or(token.GetDescription(), "Token "+token.GetId()) + ", created " + ui.Moment(token.GetCreateTime()) + ", " + used}
		if token.GetPrincipal() == v.Caller.GetName() {
			q.After += " If you signed in with this one, you will be signed out."
		}
		return v.Show(tokenFrame(v, q.Title), ui.QuestionPage(v, q))
	}
	return web.NotFound("there is no such token")
}

func revokeToken(ctx context.Context, v *ui.Visit) error {
	if _, err := v.Backend.Auth.RevokeToken(ctx, &v1.RevokeTokenRequest{Id: v.Field("id")}); err != nil {
		return v.Refuse(ctx, err, askRevokeToken)
	}
	return v.Redirect(v.To(ui.Instance, "tokens", ui.NoticeField, ui.Revoked))
}
