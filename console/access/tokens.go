package access

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/console/ui"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

var roleChoices = []ui.Choice{
	{Value: ui.Reader.String(), Label: "Reader: downloads"},
	{Value: ui.Publisher.String(), Label: "Publisher: also publishes"},
	{Value: ui.Admin.String(), Label: "Admin: also deletes and manages"},
}

var tokenRoleChoices = append(slices.Clone(roleChoices),
	ui.Choice{Value: v1.Role_ROLE_UNSPECIFIED.String(), Label: "All the roles of the principal"})

func listTokens(ctx context.Context, v *ui.Visit) error {
	request := &v1.ListTokensRequest{Namespace: namespaceOf(v), PageSize: ui.PageSize, PageToken: v.Field(ui.PageField)}
	if v.May(ui.Admin, v.Scope) {
		request.Principal = v.Typed("principal")
	}
	listed, err := v.Backend.Auth.ListTokens(ctx, request)
	if err != nil {
		return err
	}
	frame := ui.Frame{Title: "Tokens"}
	if v.Scope != ui.Instance {
		frame = v.ScopeFrame("Access")
	}
	return v.Show(frame, tokensPage(v, listed))
}

func hasExpired(v *ui.Visit, token *v1.Token) bool {
	return token.GetExpireTime() != nil && !token.GetExpireTime().AsTime().After(v.Clock.Now())
}

func tokenFrame(v *ui.Visit, title string) ui.Frame { return frameBelow(v, "Tokens", "tokens", title) }

func tokenForm(_ context.Context, v *ui.Visit) error {
	return v.Show(tokenFrame(v, "New token"), newTokenPage(v))
}

func createToken(ctx context.Context, v *ui.Visit) error {
	f := &ui.Form{Visit: v}
	request := &v1.CreateTokenRequest{
		Principal: v.Typed(
			"principal",
		),
		Namespace:    namespaceOf(v),
		Description:  v.Typed("description"),
		NeverExpires: strings.EqualFold(v.Typed("ttl"), "never"),
	}
	if !request.GetNeverExpires() {
		request.Ttl = f.Span("ttl")
	}
	role, scopes := ui.Chosen[v1.Role](f, "role", v1.Role_value), strings.Fields(strings.ReplaceAll(v.Typed("scope"), ",", " "))
	switch allRoles := role == v1.Role_ROLE_UNSPECIFIED; {
	case allRoles && len(scopes) > 0:
		f.Note(errors.New("choose a role to keep the token to that, or empty “On” to give it all the principal’s roles"))
	case !allRoles && len(scopes) == 0:
		f.Note(errors.New("say what the role is on: a namespace, a repository, or * for the instance"))
	}
	for _, scope := range scopes {
		request.Grants = append(request.Grants, &v1.Grant{Role: role, Scope: scope})
	}
	var made *v1.CreateTokenResponse
	if f.Err == nil {
		made, f.Err = v.Backend.Auth.CreateToken(ctx, request)
	}
	if f.Err != nil {
		return v.Refuse(ctx, f.Err, tokenForm)
	}
	return redirectToSecret(v, made.GetToken(), made.GetSecret())
}

// secretCookie carries a new token over a redirect, so that a reload does not make another.
var secretCookie = ui.Cookie{Name: "stowage_secret", Page: ui.SecretPage, Lifetime: time.Minute}

type newToken struct {
	Principal, Secret, Scope string
	Expires                  *timestamppb.Timestamp
	EndsWithParent           bool
}

func redirectToSecret(v *ui.Visit, token *v1.Token, secret string) error {
	text, err := json.Marshal(newToken{token.GetPrincipal(), secret, v.Scope, token.GetExpireTime(), token.GetParentId() != ""})
	if err != nil {
		return err
	}
	secretCookie.Set(v, string(text))
	return v.Redirect(v.To(ui.Instance, ui.SecretPage))
}

func showSecret(_ context.Context, v *ui.Visit) error {
	var made newToken
	if json.Unmarshal([]byte(secretCookie.Get(v)), &made) != nil {
		return v.Show(tokenFrame(v, "The token was shown once"), secretGonePage(v))
	}
	secretCookie.Set(v, "")
	v.Scope = made.Scope
	return v.Show(tokenFrame(v, "Token for "+made.Principal), secretPage(v, made))
}
