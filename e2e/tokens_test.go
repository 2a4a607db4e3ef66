package e2e

import (
	"encoding/base64"
	"regexp"
	"strings"
	"testing"

	. "github.com/stowage-registry/stowage/internal/testenv"
)

type listedToken struct {
	ID, Secret string
	Scoped     bool
	Grants     []struct{ Role, Scope string }
	ExpiresAt  string `json:"expires_at"`
}

func (l listedToken) rights() string {
	var words []string
	for _, grant := range l.Grants {
		words = append(words, grant.Role+":"+grant.Scope)
	}
	return strings.Join(words, " ")
}

func (o operator) rights() string {
	o.t.Helper()
	return npmDecode[listedToken](o.t, o.run("whoami --json")).rights()
}

// setUp returns the holder of the token that `setup` prints.
func (o operator) setUp(arguments string) operator {
	o.t.Helper()
	return o.as(npmDecode[struct{ Token string }](o.t, o.run("setup "+arguments+" --json")).Token)
}

func TestSetupNeverPrintsATokenThatCanAdminister(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	admin := adminOf(t, r)
	admin.run("repo create main/files --format generic")
	for tool, want := range map[string]string{
		"npm": "publisher:main/npm", "yarn": "publisher:main/npm", "maven": "publisher:main/maven", "gradle": "publisher:main/maven",
		"docker": "publisher:main/oci", "curl main/files": "publisher:main/files", "containerd": "reader:main/oci", "kubernetes": "reader:main/oci",
	} {
		text := admin.run("setup " + tool)
		if basic := regexp.MustCompile(`(?:Basic |"auth": ")([^"]+)"`).FindStringSubmatch(text); basic != nil {
			text = string(Must(base64.StdEncoding.DecodeString(basic[1]))(t))
		}
		if strings.Contains(text, AdminToken) {
			t.Fatalf("setup %s prints the admin's token", tool)
		}
		Equal(t, "rights from setup "+tool, admin.as(regexp.MustCompile(`stw_\w+`).FindString(text)).rights(), want)
	}

	admin.run("repo create main/base --format oci")
	Equal(t, "one login for a host", admin.setUp("docker main/oci main/base").rights(), "publisher:main/base publisher:main/oci")
	admin.fail("setup npm main/npm main/npm", "takes one repository")

	client := admin.setUp("npm")
	client.fail("token create thief --grant admin:*", "does not have the role admin")
	client.fail("token revoke "+admin.column("token list", "id")[0], "not found")
	Equal(t, "tokens that it sees", len(client.column("token list", "id")), 1)
}

func TestSetupReachesTheMembersAndNoFurtherThanItsCaller(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	admin := adminOf(t, r)
	admin.run("namespace create team")
	admin.run("repo create team/own --format npm")
	admin.run("repo create team/legacy --format npm")
	admin.run("repo create main/cache --format npm --kind remote --upstream " + NewUpstream(t).URL)
	admin.run("repo create main/all --format npm --kind virtual --member npm,team/own,team/legacy,cache --publish-to npm --reserve team/own=@team/*")
	Equal(t, "from an admin", admin.setUp("npm main/all").rights(),
		"reader:main/all reader:main/cache publisher:main/npm reader:team/legacy publisher:team/own")
	Equal(t, "only to read", admin.setUp("npm main/npm --read-only").rights(), "reader:main/npm")

	issued := npmDecode[listedToken](t, admin.run("token create dev --grant reader:main,admin:team/own --ttl 1h --json"))
	developer := admin.as(issued.Secret)
	client := developer.setUp("npm main/all")
	Equal(t, "from a developer", client.rights(), "reader:main/all reader:main/cache reader:main/npm publisher:team/own")
	Equal(t, "its end", client.column("token list", "expires_at"), developer.column("token list", "expires_at")[:1])
	developer.fail("setup npm team/legacy", "does not have the role reader")

	admin.run("grant set dev reader:team/own")
	admin.run("grant remove dev main")
	Equal(t, "after its maker has lost roles", client.rights(), "reader:team/own")
	next := client.setUp("npm team/own")
	admin.run("token revoke " + issued.ID)
	next.fail("whoami", "revoked")
}

func TestATokenForAPrincipalThatExistsHasExactlyItsGrants(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	admin := adminOf(t, r)
	older := admin.as(admin.run("token create ci --grant publisher:main/maven"))
	narrow := admin.as(admin.run("token create ci --grant reader:main/npm --ttl 1h"))
	full := admin.as(admin.run("token create ci"))
	Equal(t, "rights", []string{older.rights(), narrow.rights(), full.rights()},
		[]string{"publisher:main/maven", "reader:main/npm", "publisher:main/maven"})
	narrow.fail("package list main/maven", "does not have the role reader")
	older.fail("package list main/npm", "does not have the role reader")
	admin.run("token list ci", "only reader:main/npm", "- publisher:main/maven")
	admin.fail("token create ci --grant=", "--grant is empty")

	admin.run("grant set ci reader:main/oci")
	Equal(t, "after a new role", []string{older.rights(), narrow.rights()}, []string{"publisher:main/maven reader:main/oci", "reader:main/npm"})
	deleter := admin.as(admin.run("token create ci --grant admin:main/oci"))
	admin.run("grant set ci reader:main/oci")
	Equal(t, "after a lower role is set", deleter.rights(), "reader:main/oci")
	admin.run("grant remove ci main/npm")
	Equal(t, "after its own role is removed", narrow.rights(), "")
	admin.fail("grant remove ci main/npm", "has no grant")
}
