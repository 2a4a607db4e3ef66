package access

import (
	"context"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/stowage-registry/stowage/console/ui"
)

func signInForm(_ context.Context, v *ui.Visit) error {
	return v.Show(ui.Frame{Title: "Sign in", Narrow: true}, signInPage(v))
}

func signIn(ctx context.Context, v *ui.Visit) error {
	token := strings.TrimSpace(v.R.PostFormValue("token"))
	if _, err := v.ActAs(ctx, token); err != nil {
		return v.Refuse(ctx, err, signInForm)
	}
	v.SetCookie(token, ui.CookieLifetime)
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

func signOut(_ context.Context, v *ui.Visit) error {
	v.SetCookie("", -time.Second)
	return v.Redirect(v.To(ui.Instance, "sign-in", ui.NoticeField, ui.SignedOut))
}
