package oci

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/wire"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	// anonymousToken is for clients that must have a token to pull a public image.
	anonymousToken = "anonymous"
	// tokenLifetime only says when to ask again: the backend checks every call.
	tokenLifetime = time.Hour
	maxFormBytes  = 64 << 10
)

func (q *request) challenge() string {
	if q.endpoint == endpointToken {
		return `Basic realm="Stowage"`
	}
	challenge := fmt.Sprintf(`Bearer realm=%q,service="stowage"`, web.Origin(q.R, q.ExternalURL)+Prefix+"token")
	switch {
	case q.endpoint == endpointCatalog:
		return challenge + `,scope="registry:catalog:*"`
	case q.Repository == "":
		return challenge
	case web.IsRead(q.R):
		return challenge + `,scope="repository:` + q.askedName() + `:pull"`
	default:
		return challenge + `,scope="repository:` + q.askedName() + `:pull,push"`
	}
}

// ping challenges a request with no credentials even if all is public, because
// that is how Docker learns to log in.
func (q *request) ping(ctx context.Context) error {
	if token, _ := web.Token(q.R); token != anonymousToken {
		if _, err := q.Backend.Auth.WhoAmI(ctx, &v1.WhoAmIRequest{}); err != nil {
			return err
		}
	}
	web.Write(q.W, http.StatusOK, web.JSON, []byte("{}"))
	return nil
}

// token checks the caller's own token and hands it back. So a shim needs no key
// to sign with, a revocation holds at once, and whatever scopes were asked for,
// exactly the permitted part of them works.
func (q *request) token(ctx context.Context) error {
	token, err := q.offeredToken()
	if err != nil {
		return err
	}
	if token != "" {
		_, err := q.Backend.Auth.WhoAmI(wire.WithCaller(ctx, wire.Caller{Token: token}), &v1.WhoAmIRequest{})
		// Docker sends its login for Docker Hub to every mirror, and goes to the Hub if that fails.
		if client.HasReason(err, v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED) && wire.IsForeign(token) && q.asksOnlyToPull() {
			token, err = "", nil
		}
		if err != nil {
			return err
		}
	}
	token = cmp.Or(token, anonymousToken)
	q.W.Header().Set("Cache-Control", "no-store")
	return web.WriteJSON(q.W, http.StatusOK, struct {
		Token       string `json:"token"`
		AccessToken string `json:"access_token"`
		ExpiresIn   int    `json:"expires_in"`
	}{token, token, int(tokenLifetime.Seconds())})
}

// asksOnlyToPull is false for a login, which has no scope.
func (q *request) asksOnlyToPull() bool {
	scopes := strings.Fields(strings.Join(append(q.R.URL.Query()["scope"], q.R.PostForm["scope"]...), " "))
	return len(scopes) > 0 && !slices.ContainsFunc(scopes, func(scope string) bool { return !strings.HasSuffix(scope, ":pull") })
}

// offeredToken also reads the OAuth 2 form that containerd posts.
func (q *request) offeredToken() (string, error) {
	if q.R.Method == http.MethodPost {
		q.R.Body = http.MaxBytesReader(q.W, q.R.Body, maxFormBytes)
		if err := q.R.ParseForm(); err != nil {
			return "", web.Refuse(http.StatusBadRequest, "the token request is not a form of at most %d bytes: %.100s", maxFormBytes, err)
		}
		token := strings.TrimSpace(cmp.Or(q.R.PostFormValue("password"), q.R.PostFormValue("refresh_token")))
		if strings.ContainsFunc(token, unicode.IsControl) {
			return "", web.Refuse(http.StatusUnauthorized, "the token is not valid")
		}
		if token != "" {
			return token, nil
		}
	}
	// Some clients say that they have no credentials by sending empty ones.
	if user, password, ok := q.R.BasicAuth(); ok && user+password == "" {
		return "", nil
	}
	return web.Token(q.R)
}
