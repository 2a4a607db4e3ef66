package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stowage-registry/stowage/app/cli"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

// pipe runs a whole command line, with the program's name, on some input.
func (c terminal) pipe(input, line string) (output string, code int) {
	file := filepath.Join(c.t.TempDir(), "input")
	Check(c.t, os.WriteFile(file, []byte(input), 0o600))
	stdin := Must(os.Open(file))(c.t)
	defer stdin.Close()
	var out strings.Builder
	code = cli.Main(c.t.Context(), strings.Split(line, " "), cli.Environment{
		Stdin: stdin, Stdout: &out, Stderr: &out, Getenv: func(name string) string { return c.variables[name] },
	})
	return strings.Join(strings.Fields(out.String()), " "), code
}

func (c terminal) piped(input, line string, wantCode int, text string) {
	c.t.Helper()
	if output, code := c.pipe(input, line); code != wantCode || !strings.Contains(output, text) {
		c.t.Errorf("%s: got exit %d and %q, want %d and %q", line, code, output, wantCode, text)
	}
}

func TestALoginIsKeptForItsOwnRegistryAlone(t *testing.T) {
	t.Parallel()
	r, other := Start(t, Options{}), Start(t, Options{})
	token := r.Token(t, "dev", "reader:main")
	user := terminal{t, map[string]string{"HOME": t.TempDir()}}
	user.piped("stw_wrong", "stowage login --with-token "+r.URL, 1, "not valid")
	for _, pasted := range []string{r.URL + "/", r.Host(), r.URL + "/ui", r.URL + "/ui/r/main/npm?x=1", r.URL + "/npm/main/npm/"} {
		user.piped("\ufeff"+token+"\r\n", "stowage login --with-token "+pasted, 0, "Signed in to "+r.URL+" as dev.")
	}
	user.run("whoami", "dev")
	user.with("STOWAGE_URL", other.URL).fail("whoami", "authentication required")
	user.with("STOWAGE_TOKEN", AdminToken).piped(token, "stowage login --with-token "+r.URL, 0, "comes before this login")

	const helper = "/usr/local/bin/docker-credential-stowage "
	user.piped(r.Host()+"\n", helper+"get", 0, `"Username":"dev","Secret":"`+token+`"`)
	output, code := user.pipe(other.Host(), helper+"get")
	Equal(t, "the words by which Docker knows a miss", output, "credentials not found in native keychain")
	Equal(t, "its exit code", code, 1)
	user.piped(`{"ServerURL": "`+other.Host()+`", "Username": "u", "Secret": "s"}`, helper+"store", 0, "")
	user.piped("", helper+"list", 0, `"`+other.Host()+`":"u"`)
	user.piped("https://"+other.Host(), helper+"erase", 0, "")
	user.piped(other.Host(), helper+"get", 1, "not found")
	adminOf(t, other).piped(other.Host(), helper+"get", 0, AdminToken)

	user.run("logout", "It stays valid")
	user.fail("logout "+r.URL, "no login")
	Check(t, os.WriteFile(filepath.Join(user.variables["HOME"], ".config/stowage/credentials.json"), []byte("{"), 0o600))
	user.with("STOWAGE_URL", r.URL).fail("whoami", "credentials.json")
	user.with("STOWAGE_URL", r.URL).with("STOWAGE_TOKEN", token).run("whoami", "dev")
}

func TestATeamsAdminRunsItsAccess(t *testing.T) {
	t.Parallel()
	r, issuer := Start(t, Options{}), NewIssuer(t, nil)
	admin := adminOf(t, r)
	lead := admin.with("STOWAGE_TOKEN", r.Token(t, "lead", "admin:main"))
	id := func(printed string) string { return decoded[struct{ ID string }](t, printed).ID }

	first := id(lead.run("token create deploy --grant publisher:main --ttl never --json", `"expires_at": null`, `"namespace": "main"`))
	second := id(lead.run("token rotate " + first + " --overlap 1d12h --json"))
	lead.run("token narrow "+second+" reader:main/npm reader:main/oci", "only reader:main/npm reader:main/oci")
	lead.run("token list --namespace main", first, second)
	lead.run("principal list main", "deploy enabled publisher:main service of main")
	lead.run("grant set group:web reader:main/npm")
	lead.run("grant list main/npm", "* admin admin", "main deploy publisher", "main/npm group:web reader")
	lead.run("grant set deploy reader:main/npm")
	lead.piped("", "stowage grant remove deploy main/npm", 0, "It still has publisher:main.")
	admin.piped("", "stowage grant set deploy reader:*", 0, "stay inside")

	for line, cause := range map[string]string{
		"--github acme/app": "gh api repos/OWNER/REPO", "--gitlab 1 --branch a --tag b": "a rule for each", "--github 1 --branch=": "--branch is empty",
		"--github 1 --tag refs/tags/": "tag is empty",
		"--github=":                   "numeric id", "--github 1 --gitlab 2": "one platform", "--kubernetes shop/web": "needs an issuer", "--github 1": "stowage issuer add",
		"--kubernetes web --issuer https://cluster.test": "NAMESPACE/NAME", "--issuer https://ci.test --claim sub": "NAME=PATTERN",
		"--issuer https://ci.test --claim sub=*": "must bind a claim", "--issuer https://ci.test --claim sub=a --branch main": "only for GitHub",
	} {
		lead.fail("trust add x --grant reader:main "+line, cause)
	}
	admin.run("trust add hub --grant reader:* --github-owner 1 --tag v* --environment live",
		"hub https://token.actions.githubusercontent.com "+r.URL+" repository_owner_id=1 environment=live ref=refs/tags/v*")
	admin.run("issuer add " + issuer.URL + "/.well-known/openid-configuration")
	lead.run("issuer list", issuer.URL+" fetched")
	lead.run("trust add ci --grant reader:main --audience stowage --claim sub=a,b=* --issuer " + issuer.URL)
	Equal(t, "the lead's rules", decoded[[]struct{ Claims []string }](t, lead.run("trust list --json")), []struct{ Claims []string }{{[]string{"sub=a,b=*"}}})
	lead.piped(issuer.Sign(Claims{"sub": "c"})+"\n", "stowage trust explain", 0, `main/ci the claim sub is "c", and must be "a,b=*"`)
	lead.fail("trust remove hub", "not found")

	admin.run("principal offboard lead", "revoked 1 token and removed 1 grant", "made them: main/ci.", "Rotate them", second)
	admin.run("trust remove main/ci")
	admin.run("issuer remove " + issuer.URL)
	admin.run("principal rename lead former")
	admin.piped("", "stowage token revoke "+decoded[[]struct{ ID string }](t, admin.run("token list admin --json"))[0].ID, 0, "the last token of an admin")
}
