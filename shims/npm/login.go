package npm

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

// Both are below "/-/".
const (
	donePath     = "v1/done"
	exchangePath = "npm/v1/oidc/token/exchange/package/"
)

// beginWebLogin refuses where no one has an account with a provider. npm then asks for a token as the password.
func (q *request) beginWebLogin(ctx context.Context) error {
	options, err := q.Backend.SignIn.GetSignInOptions(ctx, &v1.GetSignInOptionsRequest{})
	if err != nil {
		return err
	}
	if options.GetIssuer() == "" {
		return web.NotFound("this registry has no identity provider: log in with a token as the password")
	}
	login, err := q.Backend.SignIn.BeginLogin(ctx, &v1.BeginLoginRequest{})
	if err != nil {
		return err
	}
	q.W.Header().Set("Cache-Control", "no-store")
	return web.WriteJSON(q.W, http.StatusOK, struct {
		LoginURL string `json:"loginUrl"`
		DoneURL  string `json:"doneUrl"`
	}{
		cmp.Or(q.ExternalURL, web.Origin(q.R, "")) + "/ui/login?" + url.Values{"code": {login.GetCode()}, "repository": {q.Asked}}.Encode(),
		q.RepositoryURL() + "/-/" + donePath + "?" + url.Values{"session": {login.GetSecret()}}.Encode(),
	})
}

func (q *request) finishWebLogin(ctx context.Context) error {
	collected, err := q.Backend.SignIn.CollectLogin(ctx, &v1.CollectLoginRequest{Secret: web.Summary(q.R.URL.Query().Get("session"), maxSessionBytes)})
	if err != nil {
		return err
	}
	if collected.GetSecret() != "" {
		return q.sendToken(http.StatusOK, collected.GetSecret())
	}
	// Without this npm would not pause at all.
	q.W.Header().Set("Retry-After", "2")
	q.W.Header().Set("Cache-Control", "no-store")
	web.Write(q.W, http.StatusAccepted, web.JSON, []byte("{}"))
	return nil
}

const maxSessionBytes = 200

// exchange is trusted publishing. The package in its path changes nothing, since roles are on repositories.
func (q *request) exchange(ctx context.Context) error {
	exchanged, err := q.Backend.Trust.ExchangeIdToken(ctx, &v1.ExchangeIdTokenRequest{})
	if err != nil {
		return err
	}
	return q.sendToken(http.StatusCreated, exchanged.GetSecret())
}

func (q *request) sendToken(status int, token string) error {
	q.W.Header().Set("Cache-Control", "no-store")
	return web.WriteJSON(q.W, status, struct {
		Token string `json:"token"`
	}{token})
}
