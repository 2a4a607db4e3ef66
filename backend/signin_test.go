package backend_test

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/jonboulle/clockwork"

	"github.com/stowage-registry/stowage/backend/rpc/convert"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

const checkInterval = 15 * time.Minute

// company is a registry that people sign in to.
type company struct {
	*Registry
	clock  *clockwork.FakeClock
	issuer *Issuer
}

func newCompany(t *testing.T, more Settings) company {
	clock := clockwork.NewFakeClockAt(time.Now().Truncate(time.Second))
	issuer := NewIssuer(t, clock)
	settings := issuer.Settings()
	maps.Copy(settings, more)
	return company{Start(t, Options{Clock: clock, Settings: settings}), clock, issuer}
}

// forgeries are the ways in which an ID token can be wrong, each with what its refusal says.
func forgeries(t *testing.T, c company) map[string]forgery {
	changed := func(changes Claims) func(Claims) string {
		return func(claims Claims) string { return c.issuer.Sign(claims.With(changes)) }
	}
	stranger := NewIssuer(t, c.clock).Key()
	impostor := stranger
	impostor.KeyID = c.issuer.Key().KeyID
	public := jose.JSONWebKey{Key: Must(json.Marshal(c.issuer.Keys()))(t), KeyID: impostor.KeyID, Algorithm: string(jose.HS256)}
	return map[string]forgery{
		"another issuer":            {changed(Claims{"iss": "https://issuer.test"}), "issuer"},
		"expired":                   {changed(Claims{"exp": c.clock.Now().Add(-time.Minute).Unix()}), "expired"},
		"no expiry":                 {changed(Claims{"exp": nil}), "expired"},
		"not yet valid":             {changed(Claims{"nbf": c.clock.Now().Add(2 * time.Minute).Unix()}), "not valid yet"},
		"an unknown key":            {func(claims Claims) string { return c.issuer.SignWith(stranger, claims) }, "no key"},
		"another key with our id":   {func(claims Claims) string { return c.issuer.SignWith(impostor, claims) }, "no key"},
		"the public key as an HMAC": {func(claims Claims) string { return c.issuer.SignWith(public, claims) }, "not valid"},
		"the algorithm none": {func(claims Claims) string {
			return base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(c.issuer.Sign(claims), ".")[1] + "."
		}, "not valid"},
	}
}

type forgery struct {
	sign   func(Claims) string
	reason string
}

func TestASignInIsRefused(t *testing.T) {
	t.Parallel()
	c := newCompany(t, nil)
	api := c.Client(t, "").SignIn
	begin := func() *v1.FinishSignInRequest {
		return c.issuer.Approve(Must(api.BeginSignIn(t.Context(), &v1.BeginSignInRequest{}))(t).GetRedirect(), "1")
	}
	finish := func(request *v1.FinishSignInRequest) error { return errorOf(api.FinishSignIn(t.Context(), request)) }
	c.issuer.SetAccount("1", Claims{"preferred_username": "first", "email": "First@example.com"})

	table := forgeries(t, c)
	for name, changes := range map[string]Claims{
		"audience": {"aud": "other"}, "not for this registry alone": {"aud": []string{Audience, "other"}, "azp": "other"}, "nonce": {"nonce": "other"},
		"the nonce": {"nonce": nil}, "too many groups": {"_claim_names": Claims{"groups": "src1"}, "_claim_sources": Claims{"src1": Claims{"endpoint": "https://graph.test"}}},
	} {
		table[name] = forgery{func(claims Claims) string { return c.issuer.Sign(claims.With(changes)) }, name}
	}
	for name, wrong := range table {
		t.Run(name, func(t *testing.T) {
			c.issuer.Forge(wrong.sign)
			wantReason(t, finish(begin()), "UNAUTHENTICATED", wrong.reason)
		})
	}
	c.issuer.Forge(nil)

	mine, theirs := begin(), begin()
	for name, request := range map[string]*v1.FinishSignInRequest{
		"another's state":   {Attempt: mine.GetAttempt(), State: theirs.GetState(), Code: theirs.GetCode()},
		"another's code":    {Attempt: mine.GetAttempt(), State: mine.GetState(), Code: theirs.GetCode()},
		"no state":          {Attempt: mine.GetAttempt(), Code: mine.GetCode()},
		"no attempt":        {State: mine.GetState(), Code: mine.GetCode()},
		"a made-up attempt": {Attempt: "e30", Code: mine.GetCode()},
	} {
		t.Run(name, func(t *testing.T) { wantReason(t, finish(request), "UNAUTHENTICATED") })
	}
	Equal(t, "people after all refusals", Column[int](t, c.DatabaseURL(), `SELECT count(*) FROM people`), []int{0})

	redirect := Must(api.BeginSignIn(t.Context(), &v1.BeginSignInRequest{}))(t).GetRedirect()
	used := c.issuer.Approve(redirect, "1")
	Check(t, finish(used))
	wantReason(t, finish(used), "UNAUTHENTICATED", "invalid_grant")
	// As from a provider that lets a code work twice.
	wantReason(t, finish(c.issuer.Approve(redirect, "1")), "UNAUTHENTICATED", "used already")
	c.clock.Advance(15 * time.Minute)
	wantReason(t, finish(mine), "UNAUTHENTICATED", "too long")

	for _, second := range []Claims{{"preferred_username": "FIRST"}, {"preferred_username": "second", "email": "first@EXAMPLE.com"}, {"preferred_username": "admin"}} {
		c.issuer.SetAccount("2", second)
		wantReason(t, errorOf(c.TrySignIn(t, c.issuer, "2")), "UNAUTHENTICATED", "principal rename")
	}
	c.issuer.SetAccount("2", Claims{"preferred_username": "first", "email": "first@example.com"})
	c.Grant(t, "first", "admin:main")
	Must(c.Admin.Auth.RenamePrincipal(t.Context(), &v1.RenamePrincipalRequest{Principal: "first", NewName: "former"}))(t)
	Equal(t, "what the new holder of the name may do", rightsOf(t, c.Client(t, Must(c.TrySignIn(t, c.issuer, "2"))(t))), "")
	Equal(t, "what the first holder may", rightsOf(t, c.Client(t, Must(c.TrySignIn(t, c.issuer, "1"))(t))), "admin:main")
}

func TestRequiredClaimsHoldAtSignInAndLater(t *testing.T) {
	t.Parallel()
	c := newCompany(t, Settings{"oidc_required_claims": "hd=example.com"})
	for _, claims := range []Claims{{}, {"hd": "example.com.test"}} {
		c.issuer.SetAccount("1", claims)
		wantReason(t, errorOf(c.TrySignIn(t, c.issuer, "1")), "UNAUTHENTICATED", "the claim hd")
	}
	c.issuer.SetAccount("1", Claims{"hd": "example.com"})
	person := c.Client(t, Must(c.TrySignIn(t, c.issuer, "1"))(t))
	token := c.Client(t, logIn(t, c.Registry, person))
	c.issuer.SetAccount("1", Claims{})
	c.clock.Advance(checkInterval)
	wantReason(t, whoAmI(t, token), "UNAUTHENTICATED", "suspended", "the claim hd")

	Equal(t, "a logout meanwhile", Must(token.SignIn.SignOut(t.Context(), &v1.SignOutRequest{}))(t).GetEnded(), true)
	c.issuer.SetAccount("1", Claims{"hd": "example.com"})
	Must(c.TrySignIn(t, c.issuer, "1"))(t)
	wantReason(t, whoAmI(t, token), "UNAUTHENTICATED", "revoked")
	wantReason(t, whoAmI(t, person), "UNAUTHENTICATED", "revoked")
}

func TestNoOneCanTakeAColleaguesName(t *testing.T) {
	t.Parallel()
	c := newCompany(t, nil)
	createToken(t, c.Client(t, c.Token(t, "lead", "admin:main")), "taken", "reader:main")
	for i, one := range [][2]string{{"_dev", "dev-5feceb66"}, {"dév", "d-v-6b86b273"}, {"dev", "dev"}, {"taken", "taken-4e074085"}, {"名前", "person-4b227777"}} {
		c.issuer.SetAccount(strconv.Itoa(i), Claims{"preferred_username": one[0]})
		person := c.Client(t, Must(c.TrySignIn(t, c.issuer, strconv.Itoa(i)))(t))
		Equal(t, "the name of "+one[0], Must(person.Auth.WhoAmI(t.Context(), &v1.WhoAmIRequest{}))(t).GetPrincipal().GetName(), one[1])
	}
}

func TestMadeUpCodesCannotFloodTheProvider(t *testing.T) {
	t.Parallel()
	c := newCompany(t, nil)
	api := c.Client(t, "").SignIn
	request := c.issuer.Approve(Must(api.BeginSignIn(t.Context(), &v1.BeginSignInRequest{}))(t).GetRedirect(), "nobody")
	for range 150 {
		Equal(t, "a session", errorOf(api.FinishSignIn(t.Context(), request)) == nil, false)
	}
	Equal(t, "questions to the provider", len(c.issuer.Requests("/token")), 100)
	c.clock.Advance(time.Second)
	c.SignIn(t, c.issuer, "member")
}

func TestAnOutageDoesNotBringBackSomeoneLongUnseen(t *testing.T) {
	t.Parallel()
	c := newCompany(t, nil)
	token := c.Client(t, logIn(t, c.Registry, c.Client(t, c.SignIn(t, c.issuer, "leaver"))))
	c.issuer.Fail(http.StatusTooManyRequests)
	c.clock.Advance(8 * day)
	wantReason(t, whoAmI(t, token), "UNAVAILABLE", "not vouched")
}

func TestARequestThatIsHeldOpenGetsNoRightsFromBefore(t *testing.T) {
	t.Parallel()
	c := newCompany(t, nil)
	body, sender := io.Pipe()
	waiting := make(chan struct{})
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got100Continue: func() { close(waiting) }})
	request := Must(http.NewRequestWithContext(ctx, http.MethodPost, c.URL+"/stowage.v1.AuthService/CreateToken", body))(t)
	request.Header = http.Header{
		"Authorization": {"Bearer " + c.Token(t, "leaver", "admin:*")}, "Content-Type": {"application/json"}, "Expect": {"100-continue"},
	}
	go func() {
		<-waiting
		_, _ = c.Admin.Auth.OffboardPrincipal(t.Context(), &v1.OffboardPrincipalRequest{Principal: "leaver"})
		c.clock.Advance(time.Second)
		_, _ = io.WriteString(sender, `{"principal": "admin"}`)
		_ = sender.Close()
	}()
	response, err := client.NewHTTPClient().Do(request)
	Check(t, err)
	defer response.Body.Close()
	Equal(t, "status", response.StatusCode, http.StatusUnauthorized)
}

// credentialsOf returns a session, and a token of each kind that a person can have.
func (c company) credentialsOf(t *testing.T, name string, groups ...string) []string {
	session := c.SignIn(t, c.issuer, name, groups...)
	person := c.Client(t, session)
	login := logIn(t, c.Registry, person)
	return []string{
		session, login, createToken(t, person, "").GetSecret(), createToken(t, person, "", "publisher:"+repo).GetSecret(),
		createToken(t, c.Client(t, login), "").GetSecret(), c.Token(t, name, "publisher:main"),
		Must(person.Auth.CreateClientToken(t.Context(), &v1.CreateClientTokenRequest{Repository: repo}))(t).GetSecret(),
		Must(c.Client(t, login).SignIn.CreateSession(t.Context(), &v1.CreateSessionRequest{}))(t).GetSession(),
	}
}

func TestAccessFollowsTheProviderOnEveryReplicaAndWithEveryToken(t *testing.T) {
	t.Parallel()
	c := newCompany(t, nil)
	replicas := []*Registry{c.Registry, Start(t, Options{Clock: c.clock, Settings: c.Settings})}
	c.Grant(t, "group:/eng/web team", "publisher:main")
	secrets := c.credentialsOf(t, "member", "/eng/web team")
	everywhere := func(want string) {
		t.Helper()
		var calls sync.WaitGroup
		for _, replica := range replicas {
			for _, secret := range secrets {
				calls.Go(func() { Equal(t, "the refusal", reasonOf(mayPublish(t, replica.Client(t, secret), repo)), want) })
			}
		}
		calls.Wait()
	}
	everywhere("")
	asked := len(c.issuer.Requests("/token"))
	c.clock.Advance(checkInterval)
	everywhere("")
	everywhere("")
	Equal(t, "questions to the provider", len(c.issuer.Requests("/token"))-asked, 1)

	c.issuer.SetAccount("member", Claims{"groups": []string{"others"}})
	c.clock.Advance(checkInterval)
	everywhere("PERMISSION_DENIED")
	c.issuer.SetAccount("member", Claims{"groups": "/eng/web team"})
	c.issuer.RotateKey()
	c.clock.Advance(checkInterval)
	everywhere("")

	c.issuer.SetAccount("member", nil)
	c.clock.Advance(checkInterval)
	everywhere("UNAUTHENTICATED")
	Equal(t, "the log", actions(t, c.Admin, "*", "principal"), []string{"principal.suspend", "principal.groups", "principal.groups", "principal.signin"})
	// A new sign-in brings the tokens back, and not the sessions.
	secrets = append(secrets[1:len(secrets)-1], c.SignIn(t, c.issuer, "member", "/eng/web team"))
	everywhere("")
	Must(c.Admin.Auth.RemoveGrant(t.Context(), &v1.RemoveGrantRequest{Principal: "group:/eng/web team", Scope: "main"}))(t)
	everywhere("PERMISSION_DENIED")
}

func TestWithTheProviderDown(t *testing.T) {
	t.Parallel()
	outages := map[string]Quirk{
		"503": func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
			w.WriteHeader(http.StatusServiceUnavailable)
		},
		"a proxy's 403": func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
			http.Error(w, "<h1>No</h1>", http.StatusForbidden)
		},
		"a broken connection": func(http.ResponseWriter, *http.Request, http.HandlerFunc) { panic(http.ErrAbortHandler) },
		"our secret expired": func(w http.ResponseWriter, r *http.Request, usual http.HandlerFunc) {
			r.Header.Del("Authorization")
			usual(w, r)
		},
	}
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCompany(t, nil)
			c.Grant(t, "group:devs", "publisher:main")
			secrets := c.credentialsOf(t, "member", "devs")
			c.issuer.Behave(outage)
			c.clock.Advance(time.Hour)
			started := Start(t, Options{Clock: c.clock, Settings: c.Settings})
			for _, secret := range secrets {
				Check(t, mayPublish(t, c.Client(t, secret), repo))
				Check(t, mayPublish(t, started.Client(t, secret), repo))
			}
			wantReason(t, errorOf(started.TrySignIn(t, c.issuer, "member")), "UNAVAILABLE", c.issuer.URL)
			Check(t, whoAmI(t, started.Client(t, Must(started.Admin.SignIn.CreateSession(t.Context(), &v1.CreateSessionRequest{}))(t).GetSession())))

			login := c.Client(t, secrets[1])
			c.clock.Advance(24*time.Hour - time.Minute)
			Check(t, whoAmI(t, login))
			c.clock.Advance(time.Minute)
			wantReason(t, whoAmI(t, login), "UNAVAILABLE", "in a day")
			c.issuer.Behave(nil)
			c.clock.Advance(time.Minute)
			Check(t, mayPublish(t, login, repo))
		})
	}
}

func TestAProviderThatHangsHoldsNoRequestForLong(t *testing.T) {
	t.Parallel()
	c := newCompany(t, nil)
	person := c.Client(t, c.SignIn(t, c.issuer, "member"))
	answer := make(chan struct{})
	c.issuer.Behave(func(w http.ResponseWriter, r *http.Request, usual http.HandlerFunc) {
		if r.URL.Path == "/token" {
			<-answer
		}
		usual(w, r)
	})
	c.issuer.SetAccount("member", nil)
	c.clock.Advance(checkInterval)
	err := whoAmI(t, person)
	close(answer)
	Check(t, err)
	Eventually(t, "the late answer counts", func() bool { return reasonOf(whoAmI(t, person)) == "UNAUTHENTICATED" })
}

func TestPeopleOfAFormerProviderAreRefused(t *testing.T) {
	t.Parallel()
	c := newCompany(t, nil)
	session := c.SignIn(t, c.issuer, "member")
	settings := maps.Clone(c.Settings)
	settings["oidc_issuer"], settings["oidc_client_id"] = "", ""
	wantReason(t, whoAmI(t, Start(t, Options{Settings: settings}).Client(t, session)), "UNAUTHENTICATED", "no longer uses")
}

func TestOffboarding(t *testing.T) {
	t.Parallel()
	c := newCompany(t, nil)
	c.Grant(t, "group:leads", "admin:main")
	secrets := c.credentialsOf(t, "leaver", "leads")
	c.Grant(t, "leaver", "reader:*")
	Must(c.Admin.Trust.SetIssuer(t.Context(), &v1.SetIssuerRequest{Issuer: &v1.Issuer{Url: c.issuer.URL}}))(t)
	// They try to leave no trace of having these.
	first := createToken(t, c.Client(t, secrets[0]), "deploy", "admin:main")
	service := Must(rotate(t, c.Client(t, first.GetSecret()), first.GetToken(), 0))(t)
	second := createToken(t, c.Client(t, service.GetSecret()), "second", "admin:main")
	Check(t, addRule(t, c.Client(t, second.GetSecret()), "back-door", c.issuer.URL, "admin:main", "sub=theirs"))

	done := Must(c.Admin.Auth.OffboardPrincipal(t.Context(), &v1.OffboardPrincipalRequest{Principal: "leaver"}))(t)
	Equal(t, "tokens and grants", []int64{done.GetRevokedTokens(), done.GetRemovedGrants()}, []int64{int64(len(secrets)), 1})
	Equal(t, "tokens to rotate", convert.All(done.GetKnownTokens(), (*v1.Token).GetId), []string{service.GetToken().GetId(), second.GetToken().GetId()})
	Equal(t, "rules to check", done.GetKnownRules(), []string{"main/back-door"})
	Check(t, mayPublish(t, c.Client(t, service.GetSecret()), repo))
	wantReason(t, errorOf(c.TrySignIn(t, c.issuer, "leaver")), "UNAUTHENTICATED", "disabled")
	wantReason(t, errorOf(c.Admin.Auth.CreateToken(t.Context(), &v1.CreateTokenRequest{Principal: "leaver"})), "INVALID_ARGUMENT", "disabled")

	Must(c.Admin.Auth.SetPrincipalDisabled(t.Context(), &v1.SetPrincipalDisabledRequest{Principal: "leaver"}))(t)
	Equal(t, "roles after a return", rightsOf(t, c.Client(t, c.SignIn(t, c.issuer, "leaver"))), "")
	for _, secret := range secrets {
		wantReason(t, whoAmI(t, c.Client(t, secret)), "UNAUTHENTICATED", "revoked")
	}
}

func logIn(t *testing.T, r *Registry, approver *client.Client) (token string) {
	t.Helper()
	terminal := r.Client(t, "").SignIn
	login := Must(terminal.BeginLogin(t.Context(), &v1.BeginLoginRequest{}))(t)
	Must(approver.SignIn.ApproveLogin(t.Context(), &v1.ApproveLoginRequest{Code: login.GetCode()}))(t)
	return Must(terminal.CollectLogin(t.Context(), &v1.CollectLoginRequest{Secret: login.GetSecret()}))(t).GetSecret()
}

func TestALoginIsCollectedOnceAndOnlyByItsOwnClient(t *testing.T) {
	t.Parallel()
	c := newCompany(t, nil)
	terminal, person := c.Client(t, "").SignIn, c.Client(t, c.SignIn(t, c.issuer, "member"))
	begin := func() *v1.BeginLoginResponse {
		return Must(terminal.BeginLogin(t.Context(), &v1.BeginLoginRequest{}))(t)
	}
	collect := func(secret string) (string, error) {
		collected, err := terminal.CollectLogin(t.Context(), &v1.CollectLoginRequest{Secret: secret})
		return collected.GetSecret(), err
	}
	approve := func(code string) error {
		return errorOf(person.SignIn.ApproveLogin(t.Context(), &v1.ApproveLoginRequest{Code: code}))
	}
	mine, other := begin(), begin()
	Equal(t, "before the approval", Must(collect(mine.GetSecret()))(t), "")
	Check(t, approve(" "+strings.ToLower(mine.GetCode())+"\n"))
	wantReason(t, approve(mine.GetCode()), "ALREADY_EXISTS")
	Equal(t, "for another client", Must(collect(other.GetSecret()))(t), "")
	wantReason(t, errorOf(collect(mine.GetCode())), "INVALID_ARGUMENT")
	wantReason(t, errorOf(collect("9999999999-made-up")), "INVALID_ARGUMENT")
	token := c.Client(t, Must(collect(mine.GetSecret()))(t))
	Equal(t, "a second time", Must(collect(mine.GetSecret()))(t), "")

	Check(t, approve(other.GetCode()))
	c.clock.Advance(10*time.Minute + time.Second)
	wantReason(t, errorOf(collect(other.GetSecret())), "INVALID_ARGUMENT", "start it again")
	Check(t, c.Backend.Auth.CleanUp(t.Context()))
	Equal(t, "tokens left", len(tokensOf(t, person, "")), 1)

	Must(person.SignIn.SignOut(t.Context(), &v1.SignOutRequest{}))(t)
	wantReason(t, whoAmI(t, person), "UNAUTHENTICATED")
	Check(t, whoAmI(t, token))
	Must(token.SignIn.SignOut(t.Context(), &v1.SignOutRequest{}))(t)
	wantReason(t, whoAmI(t, token), "UNAUTHENTICATED", "revoked")
}

func TestASessionEndsWithItsTokenAndNotTheOtherWayRound(t *testing.T) {
	t.Parallel()
	c := newCompany(t, nil)
	created := createToken(t, c.Admin, "ci", "publisher:main")
	token := c.Client(t, created.GetSecret())
	start := func() *client.Client {
		return c.Client(t, Must(token.SignIn.CreateSession(t.Context(), &v1.CreateSessionRequest{}))(t).GetSession())
	}
	first, second := start(), start()
	Equal(t, "the session's roles", rightsOf(t, first), "publisher:main")
	Equal(t, "ended", Must(first.SignIn.SignOut(t.Context(), &v1.SignOutRequest{}))(t).GetEnded(), true)
	Equal(t, "ended", Must(token.SignIn.SignOut(t.Context(), &v1.SignOutRequest{}))(t).GetEnded(), false)
	wantReason(t, whoAmI(t, first), "UNAUTHENTICATED")
	Check(t, whoAmI(t, second))
	c.clock.Advance(12 * time.Hour)
	wantReason(t, whoAmI(t, second), "UNAUTHENTICATED", "expired")
	third := start()
	Must(c.Admin.Auth.RevokeToken(t.Context(), &v1.RevokeTokenRequest{Id: created.GetToken().GetId()}))(t)
	wantReason(t, whoAmI(t, third), "UNAUTHENTICATED", "revoked")
}
