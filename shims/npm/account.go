package npm

import (
	"context"
	"net/http"
	"strings"
	"unicode"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/wire"
	"github.com/stowage-registry/stowage/shims/web"
)

func (q *request) ping(ctx context.Context) error {
	if err := q.Authorize(ctx, v1.Role_ROLE_READER); err != nil {
		return err
	}
	web.Write(q.W, http.StatusOK, web.JSON, []byte("{}"))
	return nil
}

func (q *request) visibility(ctx context.Context) error {
	found, err := q.Backend.Repositories.GetRepository(ctx, &v1.GetRepositoryRequest{Repository: q.Repository})
	if err != nil {
		return err
	}
	return web.WriteJSON(q.W, http.StatusOK, struct {
		Public bool `json:"public"`
	}{found.GetRepository().GetPublic()})
}

func (q *request) whoAmI(ctx context.Context) error {
	caller, err := q.Backend.Auth.WhoAmI(ctx, &v1.WhoAmIRequest{})
	if err != nil {
		return err
	}
	return web.WriteJSON(q.W, http.StatusOK, struct {
		Username string `json:"username"`
	}{caller.GetPrincipal().GetName()})
}

// login takes a token as the password, and hands it back once it has proved good.
func (q *request) login(ctx context.Context) error {
	var credentials struct {
		Password string `json:"password"`
	}
	if err := readSmallJSON(q, &credentials, "an object with a token as its password"); err != nil {
		return err
	}
	token := strings.TrimSpace(credentials.Password)
	if strings.ContainsFunc(token, unicode.IsControl) {
		return web.Refuse(http.StatusUnauthorized, "the token is not valid")
	}
	caller, err := q.Backend.Auth.WhoAmI(wire.WithCaller(ctx, wire.Caller{Token: token}), &v1.WhoAmIRequest{})
	if err != nil {
		return err
	}
	q.W.Header().Set("Cache-Control", "no-store")
	return web.WriteJSON(q.W, http.StatusCreated, struct {
		OK    bool   `json:"ok"`
		ID    string `json:"id"`
		Token string `json:"token"`
	}{true, "org.couchdb.user:" + caller.GetPrincipal().GetName(), token})
}

// logout revokes a token that a login in the browser created. Other clients may use any other.
// npm forgets the token only after a success, so one that has ended gets that too.
func (q *request) logout(ctx context.Context) error {
	// npm puts the token in this path.
	trace.SpanFromContext(ctx).SetAttributes(attribute.String("url.path", Prefix+q.Repository+"/-/user/token/REDACTED"))
	_, err := q.Backend.SignIn.SignOut(ctx, &v1.SignOutRequest{})
	if err != nil && web.ReasonOf(err) != v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED {
		return err
	}
	return q.ok(http.StatusOK)
}
