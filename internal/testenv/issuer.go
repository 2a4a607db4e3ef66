package testenv

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/jonboulle/clockwork"
	"golang.org/x/oauth2"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/shorthand"
)

// Audience is that of an Issuer's tokens, unless they name another.
const Audience = "stowage"

// Claims are an ID token's. A nil value leaves a claim out.
type Claims map[string]any

// With returns a copy that has the changes.
func (c Claims) With(changes Claims) Claims {
	merged := maps.Clone(c)
	maps.Copy(merged, changes)
	return merged
}

// Issuer is an OpenID provider that a test can make misbehave. Each code and refresh token works once.
type Issuer struct {
	*Upstream
	tb    testing.TB
	clock clockwork.Clock

	mu       sync.Mutex
	key      jose.JSONWebKey
	accounts map[string]Claims
	// grants has the request that each code or refresh token stems from, with the person as "sub".
	grants map[string]url.Values
	forge  func(Claims) string
}

// NewIssuer takes a nil clock for the real one.
func NewIssuer(tb testing.TB, clock clockwork.Clock) *Issuer {
	i := &Issuer{
		Upstream: NewUpstream(tb), tb: tb, clock: cmp.Or(clock, clockwork.NewRealClock()),
		accounts: map[string]Claims{}, grants: map[string]url.Values{},
	}
	i.RotateKey()
	i.Handle("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, Claims{"issuer": i.URL, "jwks_uri": i.URL + "/keys", "authorization_endpoint": i.URL + "/auth", "token_endpoint": i.URL + "/token"})
	})
	i.Handle("/keys", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, i.Keys()) })
	i.Handle("/token", i.token)
	return i
}

func reply(w http.ResponseWriter, status int, body Claims) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// RotateKey replaces the only key.
func (i *Issuer) RotateKey() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.key = jose.JSONWebKey{Key: Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(i.tb), KeyID: rand.Text(), Algorithm: string(jose.ES256)}
}

// Key is the private one.
func (i *Issuer) Key() jose.JSONWebKey {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.key
}

// Keys is the set that it publishes.
func (i *Issuer) Keys() Claims { return Claims{"keys": []jose.JSONWebKey{new(i.Key()).Public()}} }

// Sign returns an ID token that lasts ten minutes, unless the claims say otherwise.
func (i *Issuer) Sign(claims Claims) string { return i.SignWith(i.Key(), claims) }

// SignWith is Sign with any key, which names its algorithm.
func (i *Issuer) SignWith(key jose.JSONWebKey, claims Claims) string {
	claims = Claims{"iss": i.URL, "aud": Audience, "exp": i.clock.Now().Add(10 * time.Minute).Unix()}.With(claims)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	signer := Must(jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, nil))(i.tb)
	return Must(Must(signer.Sign(Must(json.Marshal(claims))(i.tb)))(i.tb).CompactSerialize())(i.tb)
}

// Settings make a registry sign people in with it.
func (i *Issuer) Settings() Settings {
	return Settings{
		"oidc_issuer": i.URL, "oidc_client_id": Audience, "oidc_client_secret": "secret",
		"external_url": "http://registry.test", "encryption_key": strings.Repeat("k", 32),
	}
}

// SetAccount creates or changes a person. With nil it deletes them.
func (i *Issuer) SetAccount(subject string, claims Claims) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.accounts[subject] = claims
}

// Forge makes the ID tokens of sign-ins and refreshes from now on. Nil means Sign.
func (i *Issuer) Forge(forge func(Claims) string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.forge = forge
}

// Approve does what a person does at the provider, and returns what their browser brings back.
func (i *Issuer) Approve(redirect *v1.SignInRedirect, subject string) *v1.FinishSignInRequest {
	request, code := Must(url.Parse(redirect.GetUrl()))(i.tb).Query(), rand.Text()
	request.Set("sub", subject)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.grants[code] = request
	return &v1.FinishSignInRequest{Attempt: redirect.GetAttempt(), State: request.Get("state"), Code: code}
}

func (i *Issuer) token(w http.ResponseWriter, r *http.Request) {
	if _, secret, _ := r.BasicAuth(); secret != "secret" {
		reply(w, http.StatusUnauthorized, Claims{"error": "invalid_client"})
		return
	}
	code, next := r.PostFormValue("code"), rand.Text()
	used := code + r.PostFormValue("refresh_token")
	i.mu.Lock()
	request := i.grants[used]
	delete(i.grants, used)
	i.grants[next] = request
	account, forge := i.accounts[request.Get("sub")], i.forge
	i.mu.Unlock()
	if account == nil || code != "" && oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier")) != request.Get("code_challenge") {
		reply(w, http.StatusBadRequest, Claims{"error": "invalid_grant"})
		return
	}
	if forge == nil {
		forge = i.Sign
	}
	claims := account.With(Claims{"sub": request.Get("sub"), "nonce": request.Get("nonce")})
	reply(w, http.StatusOK, Claims{"access_token": "unused", "token_type": "Bearer", "refresh_token": next, "id_token": forge(claims)})
}

// TrySignIn goes through a whole sign-in, and returns the session.
func (r *Registry) TrySignIn(tb testing.TB, issuer *Issuer, subject string) (string, error) {
	api := r.Client(tb, "").SignIn
	begun, err := api.BeginSignIn(tb.Context(), &v1.BeginSignInRequest{})
	if err != nil {
		return "", err
	}
	finished, err := api.FinishSignIn(tb.Context(), issuer.Approve(begun.GetRedirect(), subject))
	return finished.GetSession(), err
}

// SignIn creates or changes a person of that name, and returns their session.
func (r *Registry) SignIn(tb testing.TB, issuer *Issuer, name string, groups ...string) string {
	tb.Helper()
	issuer.SetAccount(name, Claims{"preferred_username": name, "groups": groups})
	return Must(r.TrySignIn(tb, issuer, name))(tb)
}

// Grant gives a role such as "publisher:main/npm".
func (r *Registry) Grant(tb testing.TB, principal, text string) {
	tb.Helper()
	grant := Must(shorthand.ParseGrant(text))(tb)
	Must(r.Admin.Auth.SetGrant(tb.Context(), &v1.SetGrantRequest{Principal: principal, Role: grant.GetRole(), Scope: grant.GetScope()}))(tb)
}

// Trust makes a rule for the subject of that name, and returns an ID token that it accepts.
func (r *Registry) Trust(tb testing.TB, issuer *Issuer, name string, grants ...string) string {
	tb.Helper()
	rule := Must(shorthand.Rule{Name: name, Issuer: issuer.URL, Claims: []string{"sub=" + name}, Grants: grants}.Expand(Audience))(tb)
	Must(r.Admin.Trust.CreateTrustRule(tb.Context(), &v1.CreateTrustRuleRequest{Rule: rule}))(tb)
	return issuer.Sign(Claims{"sub": name})
}
