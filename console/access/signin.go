package access

import (
	"context"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/stowage-registry/stowage/console/ui"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

// attemptCookie ties a sign-in to the browser that began it. It holds the attempt, a space, and the page to go on to.
var attemptCookie = ui.Cookie{Name: "stowage_attempt", Page: "sign-in", Lifetime: time.Hour}

// maxNextBytes keeps that cookie within what browsers take.
const maxNextBytes = 1500

func signInForm(ctx context.Context, v *ui.Visit) error { return showSignIn(ctx, v, v.Field("next")) }

func showSignIn(ctx context.Context, v *ui.Visit, next string) error {
	options, err := v.Backend.SignIn.GetSignInOptions(ctx, &v1.GetSignInOptionsRequest{})
	if err != nil {
		return err
	}
	var providerLink string
	if options.GetIssuer() != "" {
		// It must begin on the host that the provider returns to, or the cookie would not come back.
		providerLink = v.Origin() + ui.Prefix + strings.TrimPrefix(v.To(ui.Instance, "sign-in/provider", "next", next), v.Root)
	}
	return v.Show(ui.Frame{Title: "Sign in", Narrow: true}, signInPage(v, providerLink, next))
}

func signIn(ctx context.Context, v *ui.Visit) error {
	var created *v1.CreateSessionResponse
	before := v.Caller
	asToken, err := v.ActAs(ctx, strings.TrimSpace(v.R.PostFormValue("token")))
	if err == nil {
		created, err = v.Backend.SignIn.CreateSession(asToken, &v1.CreateSessionRequest{})
	}
	if err != nil {
		v.Caller = before
		return v.Refuse(ctx, err, signInForm)
	}
	ui.Session.Set(v, created.GetSession())
	return v.Redirect(pageOfOurs(v, v.Field("next")))
}

// pageOfOurs keeps a link to the sign-in page from leading elsewhere afterwards.
func pageOfOurs(v *ui.Visit, wanted string) string {
	parsed, err := url.Parse(wanted)
	if err != nil || !strings.HasPrefix(path.Clean(parsed.Path), v.Root) {
		return v.Root
	}
	return (&url.URL{Path: path.Clean(parsed.Path), RawQuery: parsed.Query().Encode()}).String()
}

// goToProvider answers a link, since the pages' policy lets no form lead to another site.
func goToProvider(ctx context.Context, v *ui.Visit) error {
	begun, err := v.Backend.SignIn.BeginSignIn(ctx, &v1.BeginSignInRequest{})
	if err != nil {
		return v.Refuse(ctx, err, signInForm)
	}
	return redirectToProvider(v, begun.GetRedirect(), v.Field("next"))
}

func redirectToProvider(v *ui.Visit, redirect *v1.SignInRedirect, next string) error {
	if len(next) > maxNextBytes {
		next = ""
	}
	attemptCookie.Set(v, redirect.GetAttempt()+" "+next)
	return v.Redirect(redirect.GetUrl())
}

var errorCode = regexp.MustCompile(`^[a-z_]{1,40}$`)

func returnFromProvider(ctx context.Context, v *ui.Visit) error {
	attempt, next, _ := strings.Cut(attemptCookie.Get(v), " ")
	startAgain := func(ctx context.Context, v *ui.Visit) error { return showSignIn(ctx, v, next) }
	if code := v.Field("error"); code != "" {
		// Anyone can write this address, so its description goes only to the log.
		v.Log.WarnContext(ctx, "the identity provider refused a sign-in", "error", web.Summary(code+": "+v.Field("error_description"), 500))
		return v.Refuse(
			ctx,
			web.Refuse(http.StatusForbidden, "the provider did not sign you in, and says %q", errorCode.FindString(code)),
			startAgain,
		)
	}
	finished, err := v.Backend.SignIn.FinishSignIn(
		ctx,
		&v1.FinishSignInRequest{Attempt: web.Summary(attempt, len(attempt)), State: v.Field("state"), Code: v.Field("code")},
	)
	switch {
	case err != nil:
		return v.Refuse(ctx, err, startAgain)
	case finished.GetRedirect() != nil:
		return redirectToProvider(v, finished.GetRedirect(), next)
	}
	ui.Session.Set(v, finished.GetSession())
	attemptCookie.Set(v, "")
	return v.Redirect(pageOfOurs(v, next))
}

func signOut(ctx context.Context, v *ui.Visit) error {
	if v.Caller != nil {
		if _, err := v.Backend.SignIn.SignOut(ctx, &v1.SignOutRequest{}); err != nil {
			return err
		}
	}
	ui.Session.Set(v, "")
	return v.Redirect(v.To(ui.Instance, "sign-in", ui.NoticeField, ui.SignedOut))
}
