package npm_test

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/testenv"
)

func TestRoles(t *testing.T) {
	const none, reader, publisher, admin = 0, 1, 2, 3
	eachTransport(t, nil, func(t *testing.T, r registry) {
		r.CreateRepository(t, &v1.CreateRepositoryRequest{Repository: "other/npm", Format: v1.Format_FORMAT_NPM})
		for name, caller := range map[string]struct {
			header        string
			role, refusal int
		}{
			"nobody":    {testenv.Anonymous, none, http.StatusUnauthorized},
			"unknown":   {testenv.As("no-such-token"), none, http.StatusUnauthorized},
			"outsider":  {testenv.As(r.Token(t, "outsider", "admin:other")), none, http.StatusForbidden},
			"reader":    {testenv.As(r.Token(t, "reader", "reader:main/npm")), reader, http.StatusForbidden},
			"publisher": {testenv.As(r.Token(t, "publisher", "publisher:main/npm")), publisher, http.StatusForbidden},
			"owner":     {testenv.As(r.Token(t, "owner", "admin:main/npm")), admin, 0},
		} {
			r.run(name, func(t *testing.T, r registry) {
				needs := func(role int, method, path string, body any) {
					t.Helper()
					reply := r.Do(t, method, root+path, encode(body), caller.header)
					if allowed := caller.role >= role; allowed && reply.StatusCode/100 != 2 || !allowed && reply.StatusCode != caller.refusal {
						t.Errorf("%s %s: got %d %s", method, path, reply.StatusCode, reply.Body)
					}
				}
				r.publish(name, "1.0.0", "2.0.0", "3.0.0")
				tags, tarball := "-/package/"+name+"/dist-tags", name+"/-/"+name+"-1.0.0.tgz"
				for _, path := range []string{"", "-/ping", name, name + "/latest", tarball, tags, tags + "/latest", "-/v1/search?text=a", "-/package/" + name + "/visibility"} {
					needs(reader, http.MethodGet, path, []byte{})
				}
				needs(publisher, http.MethodPut, name, newRelease(name, "4.0.0").document)
				needs(publisher, http.MethodPut, name, object{"versions": object{"1.0.0": object{"deprecated": "old"}}})
				needs(publisher, http.MethodPut, tags+"/next", "1.0.0")
				needs(publisher, http.MethodDelete, tags+"/next", []byte{})
				document, versions, revision := r.forWriting(name)
				delete(versions, "2.0.0")
				needs(admin, http.MethodPut, name+"/-rev/"+revision, document)
				needs(admin, http.MethodDelete, tarball+"/-rev/"+r.packument(name).Rev, []byte{})
				needs(admin, http.MethodDelete, name+"/-rev/"+r.packument(name).Rev, []byte{})
				if caller.role < admin {
					needs(admin, http.MethodDelete, "missing/-rev/1-1", []byte{})
					r.get(name).Want(http.StatusOK, `"1.0.0":{`, `"2.0.0":{`)
				}
			})
		}

		r.run("a refusal comes before the body", func(t *testing.T, r registry) {
			reply := r.DoRaw(t, http.MethodPut, root+"p", nil, false, "Content-Length: 1000", "Expect: 100-continue", testenv.As("no-such-token"))
			r.refused(reply, http.StatusUnauthorized, "token")
			testenv.Equal(t, "challenge", reply.Header.Get("WWW-Authenticate"), `Bearer realm="Stowage"`)
		})
		r.run("a public repository", func(t *testing.T, r registry) {
			r.publish("open", "1.0.0")
			testenv.Must(r.Admin.Repositories.UpdateRepository(t.Context(), &v1.UpdateRepositoryRequest{Repository: "main/npm", Public: new(true)}))(t)
			r.get("open", testenv.Anonymous).Want(http.StatusOK)
			r.get("open/-/open-1.0.0.tgz", testenv.Anonymous).Want(http.StatusOK)
			r.get("-/package/open/visibility", testenv.Anonymous).Want(http.StatusOK, `"public":true`)
			r.put("open", newRelease("open", "2.0.0").document, testenv.Anonymous).Want(http.StatusUnauthorized)
		})
	})
}

func TestAccount(t *testing.T) {
	eachTransport(t, nil, func(t *testing.T, r registry) {
		token := r.Token(t, "ada", "reader:main")
		r.get("-/whoami", testenv.As(token)).Want(http.StatusOK, `{"username":"ada"}`)
		r.get("-/whoami", "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte("anyone:"+token))).Want(http.StatusOK, `"ada"`)
		r.refused(r.get("-/whoami", testenv.Anonymous), http.StatusUnauthorized, "token")

		const login = "-/user/org.couchdb.user:anyone"
		r.refused(r.Do(t, http.MethodPost, root+"-/v1/login", []byte("{}"), testenv.Anonymous), http.StatusNotFound, "no identity provider")
		for _, header := range []string{testenv.Anonymous, testenv.As("an-expired-token")} {
			reply := r.put(login, object{"name": "anyone", "password": token + "\n"}, header).Want(http.StatusCreated)
			testenv.Equal(t, "token", testenv.JSON[object](reply)["token"], any(token))
		}
		for _, password := range []string{"", "wrong", "a\nb", "pässword", strings.Repeat("x", 10_000)} {
			r.refused(r.put(login, object{"password": password}), http.StatusUnauthorized, "token")
		}
		r.refused(r.put(login, []byte("{")), http.StatusBadRequest, "malformed JSON")
		r.delete("-/user/token/"+token, testenv.As(token)).Want(http.StatusOK)
		r.get("-/whoami", testenv.As(token)).Want(http.StatusOK)

		for _, path := range []string{"advisories/bulk", "audits/quick", "audits"} {
			reply := r.Do(t, http.MethodPost, root+"-/npm/v1/security/"+path, []byte("\x1f\x8b"), "Content-Encoding: gzip")
			r.refused(reply, http.StatusNotFound, "audit is not supported")
		}
	})
}
