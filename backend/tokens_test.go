package backend_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/shorthand"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

const day = 24 * time.Hour

// reasonOf is empty for success.
func reasonOf(err error) string {
	if err == nil {
		return ""
	}
	return strings.TrimPrefix(client.ErrorInfo(err).GetReason().String(), "ERROR_REASON_")
}

func rightsOf(t *testing.T, api *client.Client) string {
	t.Helper()
	var words []string
	for _, grant := range Must(api.Auth.WhoAmI(t.Context(), &v1.WhoAmIRequest{}))(t).GetPrincipal().GetGrants() {
		words = append(words, shorthand.FormatGrant(grant))
	}
	return strings.Join(words, " ")
}

func tryToken(t *testing.T, api *client.Client, principal string, grants ...string) (*v1.CreateTokenResponse, error) {
	return api.Auth.CreateToken(t.Context(), &v1.CreateTokenRequest{Principal: principal, Grants: Must(shorthand.ParseGrants(grants))(t)})
}

func createToken(t *testing.T, api *client.Client, principal string, grants ...string) *v1.CreateTokenResponse {
	t.Helper()
	return Must(tryToken(t, api, principal, grants...))(t)
}

func tokensOf(t *testing.T, api *client.Client, namespace string) []*v1.Token {
	t.Helper()
	return Must(api.Auth.ListTokens(t.Context(), &v1.ListTokensRequest{Namespace: namespace}))(t).GetTokens()
}

func rotate(t *testing.T, api *client.Client, token *v1.Token, overlap time.Duration) (*v1.RotateTokenResponse, error) {
	return api.Auth.RotateToken(t.Context(), &v1.RotateTokenRequest{Id: token.GetId(), Overlap: durationpb.New(overlap)})
}

func narrow(t *testing.T, api *client.Client, token *v1.Token, grants ...string) error {
	return errorOf(api.Auth.NarrowToken(t.Context(), &v1.NarrowTokenRequest{Id: token.GetId(), Grants: Must(shorthand.ParseGrants(grants))(t)}))
}

func events(t *testing.T, api *client.Client, scope, action string) []*v1.AuditEvent {
	t.Helper()
	return Must(api.Audit.ListAuditEvents(t.Context(), &v1.ListAuditEventsRequest{Scope: scope, Action: action}))(t).GetEvents()
}

func actions(t *testing.T, api *client.Client, scope, kind string) (names []string) {
	t.Helper()
	for _, event := range events(t, api, scope, kind) {
		names = append(names, event.GetAction())
	}
	return names
}

// lifeOf is zero for a token that never expires.
func lifeOf(token *v1.Token) time.Duration {
	if token.GetExpireTime() == nil {
		return 0
	}
	return token.GetExpireTime().AsTime().Sub(token.GetCreateTime().AsTime())
}

func TestHowLongANewTokenLasts(t *testing.T) {
	t.Parallel()
	for limit, want := range map[string]struct{ usual, ofPrograms time.Duration }{"": {90 * day, 0}, "30d": {30 * day, 30 * day}, "365d": {90 * day, 365 * day}} {
		t.Run("max_token_ttl="+limit, func(t *testing.T) {
			t.Parallel()
			c := newCompany(t, Settings{"max_token_ttl": limit})
			c.Grant(t, "group:leads", "admin:main")
			person := c.Client(t, c.SignIn(t, c.issuer, "lead", "leads"))
			setUp := func(api *client.Client) *v1.Token {
				return Must(api.Auth.CreateClientToken(t.Context(), &v1.CreateClientTokenRequest{Repository: repo}))(t).GetToken()
			}
			for what, token := range map[string]*v1.Token{
				"one's own": createToken(t, person, "").GetToken(), "a person's set-up": setUp(person), "the admin's own": createToken(t, c.Admin, "").GetToken(),
				"a team's service's": createToken(t, person, "deploy", "reader:main").GetToken(), "a person's, from the admin": createToken(t, c.Admin, "lead").GetToken(),
			} {
				Equal(t, what, lifeOf(token), want.usual)
			}
			Equal(t, "a program's, from the admin", lifeOf(createToken(t, c.Admin, "ci").GetToken()), want.ofPrograms)
			Equal(t, "a program's set-up", lifeOf(setUp(c.Admin)), want.ofPrograms)
			for _, request := range []*v1.CreateTokenRequest{{NeverExpires: true}, {Ttl: durationpb.New(366 * day)}} {
				if _, err := person.Auth.CreateToken(t.Context(), request); limit == "" {
					Check(t, err)
				} else {
					wantReason(t, err, "INVALID_ARGUMENT", "max_token_ttl", limit)
				}
			}
		})
	}
}

func TestATokenCannotMakeOneThatOutranksOrOutlivesIt(t *testing.T) {
	t.Parallel()
	c := newCompany(t, nil)
	owner := c.Client(t, c.Token(t, "ci", "admin:main"))
	made := Must(owner.Auth.CreateToken(t.Context(), &v1.CreateTokenRequest{
		Grants: Must(shorthand.ParseGrants([]string{"reader:" + repo}))(t), Ttl: durationpb.New(time.Hour),
	}))(t)
	sibling, thief := createToken(t, owner, ""), c.Client(t, made.GetSecret())

	for _, principal := range []string{"", "ci", "new", "admin"} {
		wantReason(t, errorOf(tryToken(t, thief, principal, "publisher:"+repo)), "PERMISSION_DENIED")
	}
	wantReason(t, errorOf(rotate(t, thief, sibling.GetToken(), 0)), "NOT_FOUND")
	wantReason(t, narrow(t, thief, made.GetToken(), "reader:main"), "INVALID_ARGUMENT", "adds nothing")
	wantReason(t, errorOf(rotate(t, thief, made.GetToken(), time.Minute)), "PERMISSION_DENIED", "rotates itself")
	child := Must(thief.Auth.CreateToken(t.Context(), &v1.CreateTokenRequest{NeverExpires: true}))(t)
	Equal(t, "the child's roles", rightsOf(t, c.Client(t, child.GetSecret())), "reader:"+repo)
	Equal(t, "its end", child.GetToken().GetExpireTime(), made.GetToken().GetExpireTime())

	c.clock.Advance(time.Minute)
	rotated := Must(rotate(t, thief, made.GetToken(), 0))(t)
	Equal(t, "the end after rotating itself", rotated.GetToken().GetExpireTime(), made.GetToken().GetExpireTime())
	Equal(t, "its parent", rotated.GetToken().GetParentId(), made.GetToken().GetParentId())
	wantReason(t, whoAmI(t, c.Client(t, child.GetSecret())), "UNAUTHENTICATED", "revoked")
	Check(t, whoAmI(t, c.Client(t, rotated.GetSecret())))
	// The owner knows only the token that was stolen.
	Must(owner.Auth.RevokeToken(t.Context(), &v1.RevokeTokenRequest{Id: made.GetToken().GetId()}))(t)
	wantReason(t, whoAmI(t, c.Client(t, rotated.GetSecret())), "UNAUTHENTICATED", "revoked")

	wantReason(t, errorOf(rotate(t, owner, createToken(t, c.Admin, "ci").GetToken(), 0)), "PERMISSION_DENIED", "would end with")
	// An admin gave this one more than its principal has.
	special := createToken(t, c.Admin, "ci", "admin:*")
	wantReason(t, errorOf(rotate(t, c.Client(t, c.Token(t, "ci")), special.GetToken(), 0)), "PERMISSION_DENIED", "admin:*")
}

func TestRotatingAndNarrowing(t *testing.T) {
	t.Parallel()
	c := newCompany(t, nil)
	c.Grant(t, "group:devs", "publisher:main")
	person := c.Client(t, c.SignIn(t, c.issuer, "member", "devs"))
	old := createToken(t, person, "")
	oldChild := createToken(t, c.Client(t, old.GetSecret()), "")
	c.clock.Advance(time.Minute)

	fresh := Must(rotate(t, person, old.GetToken(), 5*time.Minute))(t)
	Equal(t, "its life", lifeOf(fresh.GetToken()), 90*day)
	Check(t, mayPublish(t, c.Client(t, oldChild.GetSecret()), repo))
	c.clock.Advance(5 * time.Minute)
	for _, ended := range []*v1.CreateTokenResponse{old, oldChild} {
		wantReason(t, whoAmI(t, c.Client(t, ended.GetSecret())), "UNAUTHENTICATED", "expired")
	}

	token := c.Client(t, fresh.GetSecret())
	child := c.Client(t, createToken(t, token, "", "publisher:main/npm", "publisher:"+repo).GetSecret())
	Equal(t, "the child's roles", rightsOf(t, child), "publisher:main/npm publisher:"+repo)
	Check(t, narrow(t, person, fresh.GetToken(), "reader:main", "publisher:"+repo))
	Equal(t, "roles", rightsOf(t, token), "reader:main publisher:"+repo)
	Equal(t, "the child's roles", rightsOf(t, child), "reader:main/npm publisher:"+repo)
	c.Grant(t, "group:devs", "reader:main")
	Equal(t, "roles when the group's fall", rightsOf(t, token), "reader:main")

	own := tokensOf(t, c.Admin, "")[0]
	Equal(t, "the last admin token", own.GetLastAdminToken(), true)
	wantReason(t, errorOf(rotate(t, c.Admin, own, 0)), "INVALID_ARGUMENT", "reset-token")
	second := createToken(t, c.Admin, "admin")
	Equal(t, "the last of two", Must(c.Admin.Auth.RevokeToken(t.Context(), &v1.RevokeTokenRequest{Id: second.GetToken().GetId()}))(t).GetWasLastAdminToken(), false)
	Equal(t, "the last of one", Must(c.Admin.Auth.RevokeToken(t.Context(), &v1.RevokeTokenRequest{Id: own.GetId()}))(t).GetWasLastAdminToken(), true)
}

func TestATeamRunsItsOwnServicePrincipals(t *testing.T) {
	t.Parallel()
	c := newCompany(t, nil)
	c.CreateRepository(t, &v1.CreateRepositoryRequest{Repository: "team/oci", Format: v1.Format_FORMAT_OCI})
	lead, neighbour := c.Client(t, c.Token(t, "lead", "admin:team")), c.Client(t, c.Token(t, "neighbour", "admin:main"))
	c.SignIn(t, c.issuer, "person")
	c.Token(t, "unowned", "reader:team")
	createToken(t, neighbour, "theirs", "reader:main")
	disable := func(api *client.Client, name string) error {
		return errorOf(api.Auth.SetPrincipalDisabled(t.Context(), &v1.SetPrincipalDisabledRequest{Principal: name, Disabled: true}))
	}
	for _, name := range []string{"admin", "neighbour", "person", "unowned", "theirs"} {
		wantReason(t, errorOf(tryToken(t, lead, name)), "PERMISSION_DENIED")
		wantReason(t, errorOf(tryToken(t, lead, name, "reader:team")), "PERMISSION_DENIED")
		wantReason(t, disable(lead, name), "PERMISSION_DENIED")
		wantReason(t, errorOf(lead.Auth.OffboardPrincipal(t.Context(), &v1.OffboardPrincipalRequest{Principal: name})), "PERMISSION_DENIED")
	}
	for _, grants := range [][]string{{"reader:main"}, {"reader:*"}, {"reader:team", "reader:main"}, nil} {
		wantReason(t, errorOf(tryToken(t, lead, "new", grants...)), "PERMISSION_DENIED")
	}
	wantReason(t, errorOf(tryToken(t, lead, "Person", "reader:team")), "ALREADY_EXISTS")
	wantReason(t, errorOf(tryToken(t, lead, "boss@example.com", "reader:team")), "INVALID_NAME")

	first := createToken(t, lead, "deploy", "publisher:team")
	made := Must(rotate(t, lead, first.GetToken(), 0))(t)
	deploy := c.Client(t, made.GetSecret())
	child := c.Client(t, createToken(t, deploy, "").GetSecret())
	Check(t, mayPublish(t, deploy, "team/oci"))
	Equal(t, "the team's tokens", len(tokensOf(t, lead, "team")), 3)
	Equal(t, "its log", actions(t, lead, "team", "token"), []string{"token.create", "token.revoke", "token.create", "token.create"})
	wantReason(t, errorOf(rotate(t, neighbour, made.GetToken(), 0)), "NOT_FOUND")
	enable := &v1.SetPrincipalDisabledRequest{Principal: "deploy"}
	Check(t, disable(lead, "deploy"))
	Must(lead.Auth.SetPrincipalDisabled(t.Context(), enable))(t)
	Check(t, disable(c.Admin, "deploy"))
	Check(t, disable(lead, "deploy"))
	wantReason(t, errorOf(lead.Auth.SetPrincipalDisabled(t.Context(), enable)), "PERMISSION_DENIED", "admin of the instance")
	Must(c.Admin.Auth.SetPrincipalDisabled(t.Context(), enable))(t)
	bot := createToken(t, lead, "bot", "admin:team")
	own := Must(c.Client(t, bot.GetSecret()).Auth.CreateToken(t.Context(), &v1.CreateTokenRequest{Principal: "bot", Namespace: "team"}))(t)
	Equal(t, "the parent of its own token, whatever it names", own.GetToken().GetParentId(), bot.GetToken().GetId())

	elsewhere := &v1.SetGrantRequest{Principal: "deploy", Scope: "main", Role: v1.Role_ROLE_ADMIN}
	wantReason(t, errorOf(neighbour.Auth.SetGrant(t.Context(), elsewhere)), "PERMISSION_DENIED", "another namespace")

	Equal(t, "the notice", Must(c.Admin.Auth.SetGrant(t.Context(), elsewhere))(t).GetConfinedTo(), "team")
	Equal(t, "roles of tokens that the team has seen", []string{rightsOf(t, deploy), rightsOf(t, child)}, []string{"publisher:team", "publisher:team"})
	Equal(t, "roles after rotating itself", rightsOf(t, c.Client(t, Must(rotate(t, child, tokensOf(t, child, "")[0], 0))(t).GetSecret())), "publisher:team")
	wantReason(t, errorOf(tryToken(t, lead, "deploy")), "PERMISSION_DENIED", "rights outside")
	wantReason(t, errorOf(rotate(t, lead, made.GetToken(), 0)), "PERMISSION_DENIED", "rights outside")
	wide := createToken(t, c.Admin, "deploy")
	Equal(t, "roles of the admin's token for it", rightsOf(t, c.Client(t, wide.GetSecret())), "admin:main publisher:team")
	wantReason(t, errorOf(rotate(t, deploy, wide.GetToken(), 0)), "NOT_FOUND")

	Must(c.Admin.Repositories.DeleteRepository(t.Context(), &v1.DeleteRepositoryRequest{Repository: "team/oci"}))(t)
	Must(c.Admin.Namespaces.DeleteNamespace(t.Context(), &v1.DeleteNamespaceRequest{Namespace: "team"}))(t)
	wantReason(t, whoAmI(t, deploy), "UNAUTHENTICATED")
}

func TestWhoCanDoWhat(t *testing.T) {
	t.Parallel()
	c := newCompany(t, nil)
	c.CreateRepository(t, &v1.CreateRepositoryRequest{Repository: "team/oci", Format: v1.Format_FORMAT_OCI})
	c.Grant(t, "group:devs", "publisher:team/oci")
	member, lead := c.Client(t, c.SignIn(t, c.issuer, "member", "devs")), c.Client(t, c.Token(t, "lead", "admin:team"))
	c.Token(t, "ci", "reader:main")
	special := createToken(t, c.Admin, "ci", "reader:team").GetToken().GetId()
	c.Trust(t, c.issuer, "release", "publisher:team")
	list := func(api *client.Client, scope, principal string) (rows []string) {
		request := &v1.ListGrantsRequest{Scope: scope, Principal: principal, PageSize: 2}
		for held, err := range client.All(t.Context(), api.Auth.ListGrants, request, (*v1.ListGrantsResponse).GetGrants) {
			Check(t, err)
			rows = append(rows, strings.TrimSpace(fmt.Sprintln(held.GetPrincipal(), shorthand.FormatGrant(held.GetGrant()), held.GetVia())))
		}
		return rows
	}
	ofTeam := []string{
		"admin admin:*", "ci reader:team token:" + special, "lead admin:team", "trust:team/release publisher:team",
		"group:devs publisher:team/oci", "member publisher:team/oci group:devs",
	}
	Equal(t, "on the repository", list(lead, "team/oci", ""), ofTeam)
	Equal(t, "all that the lead sees", list(lead, "", ""), ofTeam)
	Equal(t, "of a group", list(c.Admin, "", "group:devs"), ofTeam[4:])
	Equal(t, "all that a member sees", list(member, "", ""), ofTeam[5:])
	Equal(t, "what a member sees of another", list(member, "", "ci"), nil)
	Equal(t, "of a principal", list(c.Admin, "", "ci"), []string{"ci reader:main", ofTeam[1]})
}

func TestExpiredTokensAreCleanedUp(t *testing.T) {
	t.Parallel()
	c := newCompany(t, nil)
	Must(c.Admin.Auth.CreateToken(t.Context(), &v1.CreateTokenRequest{Principal: "ci", Ttl: durationpb.New(day)}))(t)
	c.SignIn(t, c.issuer, "member")
	Must(c.Client(t, c.Trust(t, c.issuer, "job", "reader:main")).Trust.ExchangeIdToken(t.Context(), &v1.ExchangeIdTokenRequest{}))(t)
	for _, step := range []struct {
		wait time.Duration
		left []int
	}{{0, []int{3, 1}}, {30 * day, []int{2, 0}}, {2 * day, []int{1, 0}}} {
		c.clock.Advance(step.wait)
		Check(t, c.Backend.Auth.CleanUp(t.Context()))
		Eventually(t, fmt.Sprint("there are ", step.left), func() bool {
			return fmt.Sprint(Column[int](t, c.DatabaseURL(), `SELECT count(*) FROM tokens UNION ALL SELECT count(*) FROM job_tokens`)) == fmt.Sprint(step.left)
		})
	}
}
