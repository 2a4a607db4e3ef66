package ui

import (
	"context"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/wire"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	// cookieName holds the token itself, so that any replica can serve the next page.
	cookieName = "stowage_console"
	// CookieLifetime is how long a sign-in lasts.
	CookieLifetime = 12 * time.Hour
	maxTokenBytes  = 2 << 10
)

// identify takes the token from the header, as every route does, or else from the cookie.
func (v *Visit) identify(ctx context.Context) (context.Context, error) {
	token, err := web.Token(v.R)
	if err != nil {
		return ctx, err
	}
	cookie, noCookie := v.R.Cookie(cookieName)
	if token == "" && noCookie != nil {
		return ctx, nil
	}
	fromCookie := token == ""
	if fromCookie {
		decoded, _ := base64.RawURLEncoding.DecodeString(cookie.Value) // What is left of a broken one is no token.
		token = string(decoded)
	}
	signedIn, err := v.ActAs(ctx, token)
	if fromCookie && isUnauthenticated(err) {
		v.SetCookie("", -time.Second)
		return ctx, nil
	}
	return signedIn, err
}

// ActAs sends no shim key, since the console fills no cache.
func (v *Visit) ActAs(ctx context.Context, token string) (context.Context, error) {
	if token == "" || len(token) > maxTokenBytes || strings.ContainsFunc(token, unicode.IsControl) {
		return ctx, web.Invalid(v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED, "that is not a token")
	}
	ctx = wire.WithCaller(ctx, wire.Caller{Token: token})
	who, err := v.Backend.Auth.WhoAmI(ctx, &v1.WhoAmIRequest{})
	if err == nil {
		v.Caller = who.GetPrincipal()
	}
	return ctx, err
}

func isUnauthenticated(err error) bool {
	return web.ReasonOf(err) == v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED
}

// SetCookie signs the visitor in, or with a negative lifetime out.
func (v *Visit) SetCookie(token string, lifetime time.Duration) {
	http.SetCookie(v.W, &http.Cookie{
		Name: cookieName, Value: base64.RawURLEncoding.EncodeToString([]byte(token)), Path: v.Root, MaxAge: int(lifetime.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: strings.HasPrefix(v.Origin(), "https:"),
	})
}

// May mirrors the backend's rule, to decide what a page offers.
func (v *Visit) May(role v1.Role, scope string) bool {
	return slices.ContainsFunc(v.Caller.GetGrants(), func(grant *v1.Grant) bool {
		return grant.GetRole() >= role && slices.Contains([]string{Instance, NamespaceOf(scope), scope}, grant.GetScope())
	})
}

// SignInLink leads back to this page afterwards.
func (v *Visit) SignInLink() string {
	if !web.IsRead(v.R) || v.R.URL.Path == Prefix || v.R.URL.Path == Prefix+"sign-in" {
		return v.To(Instance, "sign-in")
	}
	return v.To(Instance, "sign-in", "next", v.Here())
}
