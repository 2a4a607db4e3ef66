package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	. "github.com/stowage-registry/stowage/internal/testenv"
)

var actionsJob = Claims{
	"sub": "repo:acme/app:ref:refs/heads/main", "repository": "acme/app", "repository_id": "123", "repository_owner": "acme", "ref": "refs/heads/main", "run_id": "42",
}

func TestClientsPublishWithNothingButAnIDToken(t *testing.T) {
	t.Parallel()
	r, issuer := Start(t, Options{Binary: true, Split: true}), NewIssuer(t, nil)
	admin := adminOf(t, r)
	admin.run("trust add release --github 123 --branch main --grant publisher:main --audience stowage --issuer "+issuer.URL, "main/release", "repository_id=123 ref=refs/heads/main")
	admin.run("trust add npm --github 123 --branch main --grant publisher:main/npm --audience npm:127.0.0.1 --issuer " + issuer.URL)
	registry := "registry=" + r.URL + npmPath + "\n"

	npmShell(t, r).In("", map[string]string{".npmrc": registry + "//" + r.Host() + npmPath + ":_authToken=${ID_TOKEN}\n"}).
		With("ID_TOKEN="+issuer.Sign(actionsJob)).In("direct", npmProject("direct", "1.0.0", "", "1")).Run("npm", "publish")
	trusted := npmShell(t, r).In("", map[string]string{".npmrc": registry}).With("GITLAB_CI=true").In("trusted", npmProject("@acme/trusted", "1.0.0", "", "1"))
	forNPM := actionsJob.With(Claims{"aud": "npm:127.0.0.1"})
	trusted.With("NPM_ID_TOKEN="+issuer.Sign(forNPM.With(Claims{"ref": "refs/heads/fix"}))).Fail("no trust rule accepts", "npm", "publish", "--loglevel", "verbose")
	trusted.With("NPM_ID_TOKEN="+issuer.Sign(forNPM)).Run("npm", "publish")
	issuer.Handle("/actions", func(w http.ResponseWriter, request *http.Request) {
		_, _ = fmt.Fprintf(w, `{"value": %q}`, issuer.Sign(actionsJob.With(Claims{"aud": request.FormValue("audience")})))
	})
	npmShell(t, r).In("", map[string]string{".npmrc": registry}).In("actions", npmProject("actions", "1.0.0", "", "1")).
		With("GITHUB_ACTIONS=true", "ACTIONS_ID_TOKEN_REQUEST_URL="+issuer.URL+"/actions?v=2", "ACTIONS_ID_TOKEN_REQUEST_TOKEN=x").Run("npm", "publish")
	r.Do(t, http.MethodPost, npmPath+"-/npm/v1/oidc/token/exchange/package/@acme%2ftrusted", nil, As(issuer.Sign(forNPM))).Want(http.StatusCreated, `"token":"stw_job_`)

	maven := mavenNewClient(t, r, "mvn", "main/maven", "file://"+mavenDebian, map[string]string{"pom.xml": mavenPOM("keyless", "1.0", "")})
	maven.In("../.m2", map[string]string{"settings.xml": regexp.MustCompile(`stw_\w+`).ReplaceAllLiteralString(maven.Read("../.m2/settings.xml"), "${env.ID_TOKEN}")})
	maven.Shell = maven.With("ID_TOKEN=" + issuer.Sign(actionsJob))
	maven.run("deploy")

	crane := ociShell(t, "crane")
	ociWriteImage(t, crane, "image", "amd64")
	crane.With("ID_TOKEN="+issuer.Sign(actionsJob)).Run("sh", "-ec", `echo "$ID_TOKEN" | crane auth login `+r.Host()+" -u job --password-stdin")
	crane.Run("crane", "push", "image", r.Host()+"/main/oci/app:1")

	Equal(t, "who published", admin.column("audit main --action version.publish", "actor"),
		[]string{"trust:main/release", "trust:main/release", "trust:main/npm", "trust:main/npm", "trust:main/release"})
	admin.run("audit main --action version.publish", "run_id=42")
	admin.run("audit main --action trust.refuse --since 1d", "trust:main/npm", `the claim ref is "refs/heads/fix"`)

	job := admin.as(issuer.Sign(actionsJob))
	job.fail("token create", "trust exchange")
	job.fail("setup npm --read-only", "read-only")
	for _, long := range []operator{job.as(job.run("trust exchange")), job.setUp("maven")} {
		long.run("whoami", "trust:main/release", "publisher:main")
	}
	admin.run("trust remove release", "main/release")
	crane.Fail("no trust rule accepts", "crane", "push", "image", r.Host()+"/main/oci/app:2")
	if output := r.Process.Output(); strings.Contains(output, "eyJ") {
		t.Errorf("the log has an ID token:\n%s", output)
	}
}
