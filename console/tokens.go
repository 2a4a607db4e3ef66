package console

import (
	"cmp"
	"context"
	"net/http"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

var (
	roleChoices = []choice{
		{reader.String(), "Reader: downloads"}, {publisher.String(), "Publisher: also publishes"},
		{admin.String(), "Admin: also deletes and manages"}, {v1.Role_ROLE_UNSPECIFIED.String(), "All the roles of the principal"},
	}
	lifetimeChoices = []choice{{"90d", "In 90 days"}, {"1d", "In a day"}, {"30d", "In 30 days"}, {"365d", "In a year"}, {"", "Never"}}
)

func (v *visit) tokens(ctx context.Context) error {
	request := &v1.ListTokensRequest{PageSize: pageSize, PageToken: v.field(pageField)}
	if v.may(admin, instance) {
		request.Principal = v.typed("principal")
	}
	listed, err := v.Backend.Auth.ListTokens(ctx, request)
	if err != nil {
		return err
	}
	return v.show(frame{title: "Tokens"}, tokensPage(v, listed))
}

func (v *visit) hasExpired(token *v1.Token) bool {
	return token.GetExpireTime() != nil && !token.GetExpireTime().AsTime().After(v.clock.Now())
}

func (v *visit) tokenFrame(title string) frame {
	return frame{title: title, trail: []link{{label: "Tokens", href: v.to(instance, "tokens")}}, narrow: true}
}

func (v *visit) tokenForm(context.Context) error {
	return v.show(v.tokenFrame("New token"), newTokenPage(v))
}

func (v *visit) createToken(ctx context.Context) error {
	f := &form{visit: v}
	request := &v1.CreateTokenRequest{Principal: v.typed("principal"), Description: v.typed("description"), Ttl: f.span("ttl")}
	if role := chosen[v1.Role](f, "role", v1.Role_value); role != v1.Role_ROLE_UNSPECIFIED {
		request.Grants = []*v1.Grant{{Role: role, Scope: v.typed("scope")}}
		if v.typed("scope") == "" {
			f.err = web.Refuse(http.StatusBadRequest, "say what the role is on: a namespace, a repository, or * for the instance")
		}
	}
	var made *v1.CreateTokenResponse
	if f.err == nil {
		made, f.err = v.Backend.Auth.CreateToken(ctx, request)
	}
	if f.err != nil {
		return v.refuse(ctx, f.err, (*visit).tokenForm)
	}
	return v.show(v.tokenFrame("Token for "+made.GetToken().GetPrincipal()), secretPage(v, made))
}

func (v *visit) askRevokeToken(ctx context.Context) error {
	request := &v1.ListTokensRequest{Principal: cmp.Or(v.field("principal"), v.caller.GetName()), PageSize: maxCounted}
	for token, err := range client.All(ctx, v.Backend.Auth.ListTokens, request, (*v1.ListTokensResponse).GetTokens) {
		if err != nil {
			return err
		}
		if token.GetId() != v.field("id") {
			continue
		}
		q := question{
			title: "Revoke this token of " + token.GetPrincipal() + "?", verb: "Revoke token",
			lead: "Whatever uses it will be refused from now on. This removes:", after: "This cannot be undone. The principal keeps its roles, and its other tokens unless this one made them.",
			action: v.here(), back: v.to(instance, "tokens"),
		}
		used := "never used"
		if token.GetLastUseTime() != nil {
			used = "last used " + moment(token.GetLastUseTime())
		}
		q.removes = []string{cmp.Or(token.GetDescription(), "Token "+token.GetId()) + ", created " + moment(token.GetCreateTime()) + ", " + used}
		if token.GetPrincipal() == v.caller.GetName() {
			q.after += " If you signed in with this one, you will be signed out."
		}
		return v.show(v.tokenFrame(q.title), questionPage(v, q))
	}
	return web.NotFound("there is no such token")
}

func (v *visit) revokeToken(ctx context.Context) error {
	if _, err := v.Backend.Auth.RevokeToken(ctx, &v1.RevokeTokenRequest{Id: v.field("id")}); err != nil {
		return v.refuse(ctx, err, (*visit).askRevokeToken)
	}
	return v.redirect(v.to(instance, "tokens", noticeField, revoked))
}
