package console_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/jonboulle/clockwork"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

const providerButton = "Sign in with your company’s account"

// company has a real OpenID provider, and two replicas that take requests in turn.
type company struct {
	front, provider *Registry
	replicas        [2]*Registry
	clock           *clockwork.FakeClock
}

func startCompany(t *testing.T) *company {
	c := &company{clock: clockwork.NewFakeClockAt(time.Now())}
	var turn atomic.Int64
	front := httptest.NewUnstartedServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		replica := c.replicas[turn.Add(1)%2]
		target, _ := url.Parse(replica.URL)
		if strings.HasPrefix(r.In.URL.Path, "/stowage.") {
			target, _ = url.Parse(replica.BackendURL)
		}
		r.SetURL(target)
	}})
	c.front = &Registry{URL: "http://" + front.Listener.Addr().String()}
	node := Program(t, "node-with-oidc-provider", ".ci/install")
	provider := Background(t, NewShell(t, nil).Command(node, Must(filepath.Abs("testdata/provider.cjs"))(t), c.front.URL+"/ui/sign-in/return"))
	c.provider = &Registry{URL: provider.Await(t, `serving (\S+) now`)[1]}
	c.replicas[0] = Start(t, Options{Clock: c.clock, Settings: Settings{
		"oidc_issuer": c.provider.URL + "/", "oidc_client_id": "stowage", "oidc_client_secret": "a secret: +/=",
		"external_url": c.front.URL, "encryption_key": strings.Repeat("k", 32),
	}})
	c.replicas[1] = Start(t, Options{Clock: c.clock, Settings: c.replicas[0].Settings, Split: true})
	front.Start()
	t.Cleanup(front.Close)
	return c
}

func (c *company) setGroups(t *testing.T, name string, groups ...string) {
	account := Claims{"preferred_username": name, "email": name + "@example.com", "email_verified": true, "groups": groups}
	c.provider.Do(t, http.MethodPut, "/accounts/"+name, Must(json.Marshal(account))(t)).Want(http.StatusOK)
}

func TestAGroupsMemberSignsInPublishesAndLeaves(t *testing.T) {
	t.Parallel()
	Program(t, "npm", "apt-get install npm")
	Program(t, "crane", ".ci/install")
	c := startCompany(t)
	c.replicas[0].Grant(t, "group:web", "publisher:main")
	c.setGroups(t, "member", "web")
	shell := NewShell(t, nil).With("npm_config_update_notifier=false", "npm_config_browser=false", "npm_config_fetch_retries=0").In(".", map[string]string{
		".npmrc": "registry=" + c.front.URL + "/npm/main/npm/\n", "package.json": `{"name": "greeting", "version": "1.0.0"}`,
		".docker/config.json": `{"credHelpers": {"` + c.front.Host() + `": "stowage"}}`,
	})

	b := openTab(t, c.front)
	npm := Background(t, shell.Command("npm", "login"))
	b.do(chromedp.Navigate(npm.Await(t, `(http://\S+/ui/login\S+)\s`)[1]))
	b.inspect("provider-sign-in")
	b.follow(providerButton)
	b.fill("Account", "member")
	b.follow("Next")
	b.follow("Allow")
	b.follow("Allow") // This provider gives a refresh token only when it is told to ask.
	b.sees("A program asks to act as member", "read main/npm")
	b.inspect("provider-login")
	b.follow("Approve")
	b.sees("Approved.", "login to main/npm", "publisher on main/npm")
	Check(t, npm.Wait())
	shell.Run("npm", "publish", "--userconfig", ".npmrc")
	b.visit("/ui/r/main/npm/package?name=greeting")
	b.sees("by member")

	cli := Background(t, shell.Command("stowage", "login", c.front.URL+"/ui/tokens", "--no-browser"))
	printed := cli.Await(t, `the code (\S+):\s+(\S+)\s`)
	b.do(chromedp.Navigate(printed[2]))
	b.sees(printed[1], "all your roles: publisher on main")
	b.follow("Approve")
	cli.Await(t, "Signed in to "+c.front.URL+" as member")
	Check(t, cli.Wait())
	Equal(t, "the file's mode", Must(os.Stat(filepath.Join(shell.Home, ".config/stowage/credentials.json")))(t).Mode(), 0o600)
	Check(t, os.Symlink(Binary(t), filepath.Join(shell.Home, "docker-credential-stowage")))
	docker := shell.With("PATH=" + shell.Home + ":" + os.Getenv("PATH"))
	docker.Run("sh", "-c", "tar -cf layer.tar package.json && crane append --oci-empty-base -f layer.tar -t "+c.front.Host()+"/main/oci/app:1")

	b.visit("/ui/tokens/new")
	b.fill("On", "main/npm")
	b.follow("Create token")
	tokens := []string{
		evaluate[string](b, "document.querySelector('pre').textContent"), strings.TrimSpace(shell.Run("stowage", "token", "create")),
		regexp.MustCompile(`stw_\w+`).FindString(shell.Read(".npmrc")), regexp.MustCompile(`stw_\w+`).FindString(shell.Read(".config/stowage/credentials.json")),
	}
	afterTheInterval := func(status int) {
		t.Helper()
		c.clock.Advance(15 * time.Minute)
		for _, token := range tokens {
			for _, replica := range c.replicas {
				replica.Do(t, http.MethodGet, "/npm/main/npm/greeting", nil, As(token)).Want(status)
			}
		}
	}
	afterTheInterval(http.StatusOK)

	c.setGroups(t, "member", "sales")
	afterTheInterval(http.StatusForbidden)
	shell.Fail("E403", "npm", "dist-tag", "add", "greeting@1.0.0", "stable")
	b.visit("/ui/access")
	b.sees("Your groups: sales.", "There are no such roles.")

	c.provider.Do(t, http.MethodDelete, "/accounts/member", nil).Want(http.StatusOK)
	afterTheInterval(http.StatusUnauthorized)
	shell.Fail("suspended", "stowage", "whoami")
	b.visit("/ui/search?q=greeting")
	b.sees("Your session has ended.")
}

func cookieOf(reply Reply, name string) string {
	for _, cookie := range reply.Cookies() {
		if cookie.Name == name {
			return name + "=" + cookie.Value
		}
	}
	return ""
}

func TestComingBackFromTheProvider(t *testing.T) {
	t.Parallel()
	issuer := NewIssuer(t, nil)
	r := Start(t, Options{Settings: issuer.Settings()})
	issuer.SetAccount("1", Claims{"preferred_username": "member"})
	begin := func(next string) (browser visitor, back string) {
		sent := anonymous(t, r).get("/ui/sign-in/provider?next=" + url.QueryEscape(next)).Want(http.StatusSeeOther)
		approved := issuer.Approve(&v1.SignInRedirect{Url: sent.Header.Get("Location")}, "1")
		return visitor{t, r, cookieOf(sent, "stowage_attempt")}, "/ui/sign-in/return?state=" + approved.GetState() + "&code=" + approved.GetCode()
	}
	for next, want := range map[string]string{
		"/ui/tokens?principal=a": "/ui/tokens?principal=a", "https://example.com/": "/ui/", "//example.com/": "/ui/", `/\example.com`: "/ui/", "/ui/../npm": "/ui/",
	} {
		browser, back := begin(next)
		Equal(t, next, browser.get(back).Want(http.StatusSeeOther).Header.Get("Location"), want)
		browser.get(back).Want(http.StatusUnauthorized)
	}

	// Someone else's sign-in must not become the visitor's.
	_, theirs := begin("")
	victim, mine := begin("")
	for _, browser := range []visitor{victim, anonymous(t, r)} {
		Equal(t, "the session", cookieOf(browser.get(theirs).Want(http.StatusUnauthorized, "start again"), "stowage_session"), "")
	}
	parse(t, victim.get("/ui/sign-in/return?error=access_denied&error_description=Call+this").Want(http.StatusForbidden)).has("access_denied").lacks("Call this")

	person := visitor{t, r, cookieOf(victim.get(mine), "stowage_session")}
	person.open("/ui/tokens", "Your roles: none.")
	person.get("/ui/r/main/npm").Want(http.StatusForbidden)
	person.get("/ui/login?code=Call+this").Want(http.StatusBadRequest)
	person.get("/ui/login?code=AAAA-AAAA-AAAA-AAAA&repository=main/npm").Want(http.StatusForbidden)

	issuer.Fail(http.StatusBadGateway)
	restarted := Start(t, Options{Settings: r.Settings})
	anonymous(t, restarted).get("/ui/sign-in/provider").Want(http.StatusServiceUnavailable, "gives no usable answer", `name="token"`)
	signIn(t, restarted, AdminToken).open("/ui/access/principals", "member")
}

func TestAReloadMakesNoSecondTokenAndBackShowsNothingAfterARevocation(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	publishNPM(t, r, "main/npm", npmManifest{Name: "confidential", Version: "1.0.0"})
	b := openTab(t, r)
	b.signIn(r.Token(t, "lead", "reader:main"))
	b.visit("/ui/tokens/new")
	b.fill("On", "main/npm")
	b.follow("Create token")
	b.sees("Token for lead", "stw_")
	b.leaveBy(chromedp.Reload())
	b.sees("no second one was made")
	Equal(t, "tokens", len(Must(r.Admin.Auth.ListTokens(t.Context(), &v1.ListTokensRequest{Principal: "lead"}))(t).GetTokens()), 2)

	b.visit("/ui/r/main/npm")
	b.sees("confidential")
	b.follow("Tokens")
	Must(r.Admin.Auth.OffboardPrincipal(t.Context(), &v1.OffboardPrincipalRequest{Principal: "lead"}))(t)
	evaluate[bool](b, "setTimeout(() => history.back()), true")
	Eventually(t, "Back asks to sign in", func() bool {
		// A page that is being replaced cannot be read.
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		Equal(t, "whether the old page shows", strings.Contains(text, "confidential"), false)
		return strings.Contains(text, "Your session has ended.")
	})
}

func TestATeamManagesItsAccessInTheConsole(t *testing.T) {
	t.Parallel()
	r, issuer := Start(t, Options{}), NewIssuer(t, nil)
	admin, lead := signIn(t, r, AdminToken), signIn(t, r, r.Token(t, "lead", "admin:main"))
	status := func(token string) int {
		return r.Do(t, http.MethodGet, "/v2/main/oci/a/tags/list", nil, As(token)).StatusCode
	}
	secretOf := func(made Reply) string {
		next := visitor{t, r, lead.cookie + "; " + cookieOf(made.Want(http.StatusSeeOther), "stowage_secret")}
		return next.open(made.Header.Get("Location"), "Token for deploy", "It expires on").snippets()[0]
	}
	admin.open(admin.open("/ui/tokens?principal=admin").link("Revoke…"), "This is the last token of an admin")
	admin.open(admin.open("/ui/tokens?principal=lead").link("Revoke…")).lacks("last token")

	lead.post("/ui/n/main/tokens/new", "principal", "deploy", "role", "ROLE_UNSPECIFIED", "scope", "main/npm", "ttl", "1d").Want(http.StatusBadRequest, "Choose a role")
	first := secretOf(lead.post("/ui/n/main/tokens/new", "principal", "deploy", "role", "ROLE_READER", "scope", "main/npm, main/oci", "ttl", "30d"))
	forms := func() []string {
		return lead.open(lead.open("/ui/n/main/tokens", "deploy").link("Change…")).posts()
	}
	second := secretOf(lead.post(forms()[0]))
	Equal(t, "the old and the new token", []int{status(first), status(second)}, []int{http.StatusUnauthorized, http.StatusNotFound})
	lead.post(forms()[1], "grants", "admin:main").Want(http.StatusBadRequest, "adds nothing")
	lead.send(forms()[1], "grants", "Reader: main/npm\r\n\r\n")
	Equal(t, "the narrowed token", status(second), http.StatusForbidden)

	lead.open(lead.send("/ui/r/main/oci/access", "principal", "group:Web <b>team", "role", "ROLE_PUBLISHER"), "group:Web <b>team publisher main/oci")
	lead.open(lead.send(lead.open("/ui/n/main/access?of=group:Web+<b>team").link("Remove…")), "Removed.").lacks("group:Web")
	lead.open(lead.send("/ui/n/main/access/disable?name=deploy", "disabled", "true"), "It is disabled")
	lead.post("/ui/n/main/access/offboard?name=deploy").Want(http.StatusOK, "Revoked 1 token and removed 2 roles")
	admin.open(admin.send("/ui/access/rename?name=deploy", "new_name", "former"), "former", "service of main")

	rule := []string{"name", "release", "platform", "gitlab", "subject", "7", "branch", "main", "grants", "reader:main", "issuer", issuer.URL, "audience", Audience}
	lead.post("/ui/n/main/access/trust/new", rule...).Want(http.StatusForbidden, "introduce the issuer")
	admin.open(admin.send("/ui/access/issuers", "url", issuer.URL+"/"), issuer.URL)
	lead.open(lead.send("/ui/n/main/access/trust/new", rule...), "main/release", "project_id=7 ref=main ref_type=branch")
	job := Claims{"sub": "s", "project_id": "7", "project_path": "a/b", "ref": "main", "ref_type": "branch"}
	tagged := issuer.Sign(job.With(Claims{"ref_type": "tag"}))
	Equal(t, "a job, and one for a tag", []int{status(issuer.Sign(job)), status(tagged)}, []int{http.StatusNotFound, http.StatusUnauthorized})
	const failure = `the claim ref_type is "tag", and must be "branch"`
	parse(t, lead.post("/ui/n/main/access/trust", "id_token", tagged).Want(http.StatusOK)).has(failure)
	lead.open(lead.open("/ui/n/main/access/trust").link("audit log"), failure, "sub=s ref=main")
	admin.post(admin.open("/ui/access/issuers").posts()[0]).Want(http.StatusConflict, "still has trust rules")
	if pages := lead.crawl(); len(pages["/ui/n/main/access/trust/new"].posts()) != 1 {
		t.Error("no link leads the lead to the form for a rule")
	}
	lead.send(lead.open("/ui/n/main/access/trust").link("Remove…"))
	admin.open(admin.send(admin.open("/ui/access/issuers").posts()[0]), "There are no issuers.")
}
