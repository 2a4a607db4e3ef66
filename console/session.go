package console

import (
	"context"
	"encoding/base64"
	"net/http"
	"net/url"
	"path"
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
	cookieName     = "stowage_console"
	cookieLifetime = 12 * time.Hour
	maxTokenBytes  = 2 << 10
)

// identify takes the token from the header, as every route does, or else from the cookie.
func (v *visit) identify(ctx context.Context) (context.Context, error) {
	token, err := web.Token(v.r)
	if err != nil {
		return ctx, err
	}
	cookie, noCookie := v.r.Cookie(cookieName)
	if token == "" && noCookie != nil {
		return ctx, nil
	}
	fromCookie := token == ""
	if fromCookie {
		decoded, _ := base64.RawURLEncoding.DecodeString(cookie.Value) // What is left of a broken one is no token.
		token = string(decoded)
	}
	signedIn, err := v.actAs(ctx, token)
	if fromCookie && isUnauthenticated(err) {
		v.setCookie("", -time.Second)
		return ctx, nil
	}
	return signedIn, err
}

// actAs sends no shim key, since the console fills no cache.
func (v *visit) actAs(ctx context.Context, token string) (context.Context, error) {
	if token == "" || len(token) > maxTokenBytes || strings.ContainsFunc(token, unicode.IsControl) {
		return ctx, web.Invalid(v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED, "that is not a token")
	}
	ctx = wire.WithCaller(ctx, wire.Caller{Token: token})
	who, err := v.Backend.Auth.WhoAmI(ctx, &v1.WhoAmIRequest{})
	if err == nil {
		v.caller = who.GetPrincipal()
	}
	return ctx, err
}

func isUnauthenticated(err error) bool {
	return web.ReasonOf(err) == v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED
}

func (v *visit) setCookie(token string, lifetime time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: cookieName, Value: base64.RawURLEncoding.EncodeToString([]byte(token)), Path: v.root, MaxAge: int(lifetime.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: strings.HasPrefix(v.origin(), "https:"),
	})
}

// may mirrors the backend's rule, to decide what a page offers.
func (v *visit) may(role v1.Role, scope string) bool {
	return slices.ContainsFunc(v.caller.GetGrants(), func(grant *v1.Grant) bool {
		return grant.GetRole() >= role && slices.Contains([]string{instance, namespaceOf(scope), scope}, grant.GetScope())
	})
}

func (v *visit) signInForm(context.Context) error {
	return v.show(frame{title: "Sign in", narrow: true}, signInPage(v))
}

func (v *visit) signIn(ctx context.Context) error {
	token := strings.TrimSpace(v.r.PostFormValue("token"))
	if _, err := v.actAs(ctx, token); err != nil {
		return v.refuse(ctx, err, (*visit).signInForm)
	}
	v.setCookie(token, cookieLifetime)
	return v.redirect(v.pageOfOurs(v.field("next")))
}

// pageOfOurs keeps a link to the sign-in page from leading elsewhere afterwards.
func (v *visit) pageOfOurs(wanted string) string {
	parsed, err := url.Parse(wanted)
	if err != nil || !strings.HasPrefix(path.Clean(parsed.Path), v.root) {
		return v.root
	}
	return (&url.URL{Path: path.Clean(parsed.Path), RawQuery: parsed.Query().Encode()}).String()
}

func (v *visit) signInLink() string {
	if !web.IsRead(v.r) || v.r.URL.Path == Prefix || v.r.URL.Path == Prefix+"sign-in" {
		return v.to(instance, "sign-in")
	}
	return v.to(instance, "sign-in", "next", v.here())
}

func (v *visit) signOut(context.Context) error {
	v.setCookie("", -time.Second)
	return v.redirect(v.to(instance, "sign-in", noticeField, signedOut))
}
