// Package oidc checks OpenID Connect ID tokens, and signs people in with their provider.
// A refusal is a fault.Unauthenticated, and an issuer that gives no answer a fault.Unavailable.
package oidc

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/jonboulle/clockwork"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/stowage-registry/stowage/backend/fault"
)

const (
	// Google is the issuer of all Google accounts, of every company and of none.
	Google = "https://accounts.google.com"
	// leeway allows for an issuer's clock.
	leeway = 30 * time.Second
)

// algorithms has none that works with a shared secret, for which a public key could pass.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// Issuer knows the keys of one issuer. It is safe for concurrent use.
type Issuer struct {
	URL          string
	client       *http.Client
	clock        clockwork.Clock
	hasFixedKeys bool

	known    atomic.Pointer[published]
	fetching singleflight.Group
	fetches  *rate.Limiter
}

// NewIssuer contacts no one. With no keys given, it asks the issuer when it needs them.
func NewIssuer(url string, keys []jose.JSONWebKey, network Network, clock clockwork.Clock) *Issuer {
	i := &Issuer{
		URL: url, client: network.client(url), clock: clock, hasFixedKeys: len(keys) > 0,
		fetches: rate.NewLimiter(rate.Every(fetchInterval), fetchBurst),
	}
	i.known.Store(&published{keys: keys})
	return i
}

// ClaimedIssuer returns who a text says that it is an ID token of, or "". Nothing is verified.
func ClaimedIssuer(token string) string {
	signed, err := jose.ParseSignedCompact(token, algorithms)
	var claims struct {
		Issuer string `json:"iss"`
	}
	if err != nil || json.Unmarshal(signed.UnsafePayloadWithoutVerification(), &claims) != nil {
		return ""
	}
	return normalIssuer(claims.Issuer)
}

func normalIssuer(claim string) string {
	if "https://"+claim == Google {
		return Google
	}
	return strings.TrimRight(claim, "/")
}

// IDToken is one that its issuer has signed. Its audience has not been checked.
type IDToken struct {
	Claims  Claims
	Payload []byte
	// End is when it expires, with leeway.
	End time.Time
}

func refuse(format string, args ...any) error {
	return fault.New(fault.Unauthenticated, format, args...)
}

// Verify checks a token's signature, issuer and times.
func (i *Issuer) Verify(ctx context.Context, token string) (IDToken, error) {
	verified, err := i.VerifyExpired(ctx, token)
	if err != nil {
		return IDToken{}, err
	}
	now := i.clock.Now()
	if !now.Before(verified.End) {
		return IDToken{}, refuse("the ID token expired at %s", verified.End.Add(-leeway).UTC().Format(time.RFC3339))
	}
	if start, err := json.Number(verified.Claims.Text("nbf")).Float64(); err == nil && start > float64(now.Add(leeway).Unix()) {
		return IDToken{}, refuse("the ID token is not valid yet: check the clocks")
	}
	return verified, nil
}

// VerifyExpired is Verify for a token of any age, which must not be let in.
func (i *Issuer) VerifyExpired(ctx context.Context, token string) (IDToken, error) {
	keys := &keySet{issuer: i}
	config := &gooidc.Config{SkipClientIDCheck: true, SkipIssuerCheck: true, SkipExpiryCheck: true}
	for _, algorithm := range algorithms {
		config.SupportedSigningAlgs = append(config.SupportedSigningAlgs, string(algorithm))
	}
	verified, err := gooidc.NewVerifier(i.URL, keys, config).Verify(ctx, token)
	if keys.outage != nil {
		return IDToken{}, keys.outage
	}
	var payload json.RawMessage
	var claims Claims
	if err == nil {
		err = verified.Claims(&payload)
	}
	if err == nil {
		claims, err = ParseClaims(payload)
	}
	switch {
	case err != nil:
		return IDToken{}, refuse("the ID token is not valid: %.300s", strings.TrimPrefix(err.Error(), "oidc: "))
	case normalIssuer(claims.Text("iss")) != i.URL:
		return IDToken{}, refuse("the ID token is from the issuer %.200q, not %s", claims.Text("iss"), i.URL)
	}
	return IDToken{Claims: claims, Payload: payload, End: verified.Expiry.Add(leeway)}, nil
}
