package oidc

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"github.com/jonboulle/clockwork"
	"golang.org/x/oauth2"
	"golang.org/x/time/rate"

	"github.com/stowage-registry/stowage/backend/fault"
)

// Config is how people sign in. With no Issuer they cannot.
type Config struct {
	Issuer, ClientID, ClientSecret string
	// ReturnURL is where the provider sends a browser back to.
	ReturnURL string
	// Scopes is empty to take the useful ones that the provider offers.
	Scopes []string
	// NameClaim is empty to take the first of the usual ones.
	SubjectClaim, NameClaim, GroupsClaim string
	RequiredClaims                       []Condition
}

// Provider is the issuer that people sign in with.
type Provider struct {
	*Issuer
	config Config
	// badCodes bounds what strangers can make us send. A provider that throttled us could not say who has left.
	badCodes *rate.Limiter
}

const (
	badCodeBurst      = 100
	badCodesPerSecond = 5
)

// NewProvider contacts no one, so that a server starts while the provider is down.
func NewProvider(config Config, network Network, clock clockwork.Clock) *Provider {
	return &Provider{NewIssuer(config.Issuer, nil, network, clock), config, rate.NewLimiter(badCodesPerSecond, badCodeBurst)}
}

// Attempt has the secrets of one sign-in.
type Attempt struct {
	State, Nonce, Verifier string
	// AsksConsent is for providers that give a refresh token only then.
	AsksConsent bool
}

// NewAttempt makes the secrets.
func NewAttempt(asksConsent bool) Attempt {
	return Attempt{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), AsksConsent: asksConsent}
}

// Account is what the provider says of a person.
type Account struct {
	Subject, Name, Email string
	// EmailDoubted says that the provider has tried to verify the address, and has not.
	EmailDoubted bool
	Groups       []string
	// RefreshToken is empty if the provider gave none.
	RefreshToken string
}

func (p *Provider) discover(ctx context.Context) (*oauth2.Config, *gooidc.Provider, error) {
	known := p.current(ctx)
	if known.provider == nil {
		return nil, nil, known.failure
	}
	client := &oauth2.Config{
		ClientID: p.config.ClientID, ClientSecret: p.config.ClientSecret, RedirectURL: p.config.ReturnURL,
		Endpoint: known.provider.Endpoint(), Scopes: p.scopes(known.metadata.Scopes),
	}
	// Left to guess, the library would send a refused code or refresh token twice.
	client.Endpoint.AuthStyle = oauth2.AuthStyleInHeader
	if methods := known.metadata.AuthMethods; p.config.ClientSecret == "" || len(methods) > 0 && !slices.Contains(methods, "client_secret_basic") {
		client.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return client, known.provider, nil
}

func (p *Provider) scopes(offered []string) []string {
	scopes := slices.Clone(p.config.Scopes)
	if len(scopes) == 0 {
		scopes = slices.DeleteFunc([]string{"profile", "email", gooidc.ScopeOfflineAccess, "groups"}, func(scope string) bool {
			return !slices.Contains(offered, scope) && (len(offered) > 0 || scope == "groups")
		})
	}
	if !slices.Contains(scopes, gooidc.ScopeOpenID) {
		scopes = slices.Insert(scopes, 0, gooidc.ScopeOpenID)
	}
	return scopes
}

// SignInURL returns where to send the browser.
func (p *Provider) SignInURL(ctx context.Context, attempt Attempt) (string, error) {
	client, _, err := p.discover(ctx)
	if err != nil {
		return "", err
	}
	options := []oauth2.AuthCodeOption{gooidc.Nonce(attempt.Nonce), oauth2.S256ChallengeOption(attempt.Verifier)}
	if p.URL == Google {
		options = append(options, oauth2.AccessTypeOffline) // It has no scope offline_access.
	}
	if attempt.AsksConsent {
		options = append(options, oauth2.ApprovalForce)
	}
	return client.AuthCodeURL(attempt.State, options...), nil
}

// Redeem exchanges the code that the browser came back with.
func (p *Provider) Redeem(ctx context.Context, attempt Attempt, code string) (Account, error) {
	ctx = gooidc.ClientContext(ctx, p.client)
	client, provider, err := p.discover(ctx)
	if err != nil {
		return Account{}, err
	}
	if p.badCodes.TokensAt(p.clock.Now()) < 1 {
		return Account{}, fault.New(fault.Unavailable, "too many sign-ins have failed just now: try again")
	}
	tokens, err := client.Exchange(ctx, code, oauth2.VerifierOption(attempt.Verifier))
	if err != nil {
		p.badCodes.ReserveN(p.clock.Now(), 1)
		return Account{}, p.explain(err)
	}
	claims, err := p.claimsOf(ctx, tokens)
	switch {
	case err != nil:
		return Account{}, err
	case claims == nil:
		return Account{}, refuse("the provider sent no ID token")
	case claims.Text("nonce") != attempt.Nonce:
		return Account{}, refuse("the ID token has the nonce of another sign-in")
	}
	return p.account(ctx, provider, tokens, claims)
}

// Refresh asks about a person again. The account has the next refresh token even with an error.
func (p *Provider) Refresh(ctx context.Context, refreshToken string) (account Account, err error) {
	ctx = gooidc.ClientContext(ctx, p.client)
	client, provider, err := p.discover(ctx)
	if err != nil {
		return Account{}, err
	}
	tokens, err := client.TokenSource(ctx, &oauth2.Token{RefreshToken: refreshToken}).Token()
	if err != nil {
		return Account{}, p.explain(err)
	}
	claims, err := p.claimsOf(ctx, tokens)
	if err != nil {
		// A token that cannot be checked says nothing against the person.
		return Account{RefreshToken: tokens.RefreshToken}, p.outage(err)
	}
	return p.account(ctx, provider, tokens, claims)
}

// explain tells a refusal of the person from a fault of the provider, or of our own client secret.
func (p *Provider) explain(err error) error {
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok || !slices.Contains([]int{http.StatusBadRequest, http.StatusForbidden}, answer.Response.StatusCode) ||
		slices.Contains(
			[]string{"", "invalid_client", "unauthorized_client", "server_error", "temporarily_unavailable", "slow_down"},
			answer.ErrorCode,
		) {
		return p.outage(err)
	}
	return refuse("the provider refused with %.60q: %.200q", answer.ErrorCode, answer.ErrorDescription)
}

// claimsOf returns nil if there is no ID token, which a refresh need not bring.
func (p *Provider) claimsOf(ctx context.Context, tokens *oauth2.Token) (Claims, error) {
	text, _ := tokens.Extra("id_token").(string)
	if text == "" {
		return nil, nil
	}
	token, err := p.Verify(ctx, text)
	if err != nil {
		return nil, err
	}
	if party := cmp.Or(
		token.Claims.Text("azp"),
		p.config.ClientID,
	); !slices.Contains(token.Claims["aud"], p.config.ClientID) ||
		party != p.config.ClientID {
		return nil, refuse("the ID token is for the audience %.200q, not for this registry alone", token.Claims["aud"])
	}
	return token.Claims, nil
}

func (p *Provider) account(ctx context.Context, provider *gooidc.Provider, tokens *oauth2.Token, claims Claims) (Account, error) {
	account := Account{RefreshToken: tokens.RefreshToken}
	if claims.Has("_claim_names/"+p.config.GroupsClaim) || claims.Has("hasgroups") && !claims.Has(p.config.GroupsClaim) {
		return account, refuse(
			"you are in too many groups for the provider to list: an admin must have it send only those assigned to this application",
		)
	}
	claims, err := p.complete(ctx, provider, tokens, claims)
	if err != nil {
		return account, p.outage(err)
	}
	for _, condition := range p.config.RequiredClaims {
		if failure := condition.Failure(claims); failure != "" {
			return account, refuse("this account may not sign in here: %s", failure)
		}
	}
	account.Subject, account.Name, account.Groups = claims.Text(p.config.SubjectClaim), p.nameOf(claims), claims[p.config.GroupsClaim]
	account.Email, account.EmailDoubted = claims.Text("email"), claims.Text("email_verified") == "false"
	if account.Subject == "" {
		return account, p.outage(errors.New("it left out the claim " + p.config.SubjectClaim))
	}
	return account, nil
}

func (p *Provider) nameOf(claims Claims) string {
	name := claims.Text(cmp.Or(p.config.NameClaim, "preferred_username"))
	if name == "" && claims.Text("email_verified") == "true" {
		name = claims.Text("email")
	}
	return cmp.Or(name, claims.Text("sub"))
}

// complete adds what some providers keep out of the ID token and tell only when asked.
func (p *Provider) complete(ctx context.Context, provider *gooidc.Provider, tokens *oauth2.Token, claims Claims) (Claims, error) {
	lacks := func(c Condition) bool { return !claims.Has(c.Claim) }
	isWhole := claims.Has(p.config.GroupsClaim) && p.nameOf(claims) != claims.Text("sub") && !slices.ContainsFunc(p.config.RequiredClaims, lacks)
	if isWhole || claims != nil && provider.UserInfoEndpoint() == "" {
		return claims, nil
	}
	info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
	if err != nil {
		return nil, err
	}
	if claims != nil && info.Subject != claims.Text("sub") {
		return nil, errors.New("its user info is about another person")
	}
	var payload json.RawMessage
	if err := info.Claims(&payload); err != nil {
		return nil, err
	}
	all, err := ParseClaims(payload)
	if err == nil {
		maps.Copy(all, claims)
	}
	return all, err
}
