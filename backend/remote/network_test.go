package remote_test

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/stowage-registry/stowage/backend/egress"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

// fakeInternet resolves made-up names, and ends every connection at one server on
// loopback, whatever address was dialled.
type fakeInternet struct {
	*Upstream
	mu      sync.Mutex
	hosts   map[string][]string
	dialled []string
}

func (n *fakeInternet) network() egress.Network {
	return egress.Network{
		Resolve: func(_ context.Context, host string) (found []netip.Addr, err error) {
			n.mu.Lock()
			defer n.mu.Unlock()
			for _, text := range n.hosts[host] {
				found = append(found, netip.MustParseAddr(text))
			}
			if found == nil {
				return nil, errors.New("no such host")
			}
			if host == "rebinding.test" {
				n.hosts[host] = []string{"10.0.0.9"}
			}
			return found, nil
		},
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.dialled = append(n.dialled, address)
			return (&net.Dialer{}).DialContext(ctx, network, n.Listener.Addr().String())
		},
	}
}

func (n *fakeInternet) wantDialled(t *testing.T, want ...string) {
	t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	Equal(t, "addresses dialled", slices.Compact(slices.Sorted(slices.Values(n.dialled))), want)
}

func onFakeInternet(t *testing.T, variables ...string) (world, *fakeInternet) {
	t.Helper()
	internet := &fakeInternet{Upstream: NewUpstream(t), hosts: map[string][]string{
		"public.test": {"203.0.113.1"}, "cdn.test": {"203.0.113.2"}, "rebinding.test": {"203.0.113.3"},
		"mixed.test": {"10.0.0.1", "203.0.113.4"}, "inside.test": {"192.168.0.1"}, "allowed.test": {"10.1.2.3"},
	}}
	w := newWorld(t, Options{Network: internet.network(), Env: variables, Settings: Settings{"upstream_allowed_networks": "10.1.0.0/16, fd00:1::1"}})
	w.update(&v1.UpdateRepositoryRequest{Remote: &v1.RemoteSettings{UpstreamUrl: "http://public.test"}})
	return w, internet
}

func TestTheGuardChecksEachAddressThatIsDialled(t *testing.T) {
	w, internet := onFakeInternet(t)
	internet.Put("/ok", []byte("ok"))
	for i, host := range []string{
		"inside.test", "127.0.0.1", "127.9.9.9:8080", "[::1]", "0.0.0.0", "[::]", "10.2.0.1", "172.16.0.1", "169.254.1.1", "100.64.0.1", "224.0.0.1",
		"255.255.255.255", "[fe80::1]", "[fe80::1%25eth0]", "[fd00:2::1]", "[::ffff:127.0.0.1]", "[::127.0.0.1]", "[64:ff9b::a00:1]", "[2002:c0a8:1::]",
	} {
		target := "http://" + host + "/ok"
		internet.Handle("/redirect", status(302, "Location", target))
		internet.Handle("/token", status(401, "WWW-Authenticate", `Bearer realm="`+target+`"`))
		for _, address := range []string{target, "http://public.test/redirect", "http://public.test/token"} {
			request := w.file(address)
			request.Package = fmt.Sprint(i)
			w.refused(request, "UPSTREAM_INVALID", "upstream_allowed_networks")
		}
	}
	internet.Handle("/redirect", status(302, "Location", "file:///etc/hostname"))
	w.refused(w.file("http://public.test/redirect"), "UPSTREAM_INVALID", "not HTTP")
	internet.Handle("/redirect", status(302, "Location", "/redirect"))
	w.refused(w.file("http://public.test/redirect"), "UPSTREAM_INVALID", "redirects more than")

	for _, host := range []string{"allowed.test", "[fd00:1::1]", "mixed.test", "rebinding.test"} {
		request := w.file("http://" + host + "/ok")
		request.Package = host
		w.want(request, []byte("ok"))
	}
	internet.wantDialled(t, "10.1.2.3:80", "203.0.113.1:80", "203.0.113.3:80", "203.0.113.4:80", "[fd00:1::1]:80")
}

func TestAProxyIsUsedAndDoesNotLiftTheGuard(t *testing.T) {
	w, internet := onFakeInternet(t, "http_proxy=http://10.9.9.9:3128", "NO_PROXY=cdn.test")
	for _, host := range []string{"public.test", "only-the-proxy-knows.test", "cdn.test"} {
		internet.Put("/"+host, []byte("ok"))
		w.want(w.file("http://"+host+"/"+host), []byte("ok"))
		Equal(t, "asked as of a proxy", strings.HasPrefix(internet.Requests("/" + host)[0].RequestURI, "http://"), host != "cdn.test")
	}
	for _, host := range []string{"inside.test", "10.9.9.9:3128", "127.0.0.1", "0x7f.1", "2130706433", "１０.０.０.１", "ｉnside.test"} {
		w.refused(w.file("http://"+host+"/f"), "UPSTREAM_INVALID", "upstream_allowed_networks")
	}
	internet.wantDialled(t, "10.9.9.9:3128", "203.0.113.2:80")
}

func TestCredentialsGoOnlyToTheUpstreamAndItsRealm(t *testing.T) {
	w, internet := onFakeInternet(t)
	const secret = "hunter2-upstream"
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("robot:"+secret))
	shown := w.update(&v1.UpdateRepositoryRequest{Credential: &v1.UpstreamCredential{Username: "robot", Secret: secret}})
	Equal(t, "has_credential", shown.GetRemote().GetHasCredential(), true)
	kept := Column[string](t, w.DatabaseURL(), `SELECT encode(credential || settings, 'escape') FROM repositories UNION ALL SELECT detail FROM audit_events`)
	Equal(t, "the secret is readable", strings.Contains(strings.Join(kept, "")+prototext.Format(shown), secret), false)

	internet.Put("/realm", []byte(`{"access_token":"issued","expires_in":300}`))
	internet.Put("/stored", []byte("ok"))
	internet.Handle("/foreign", status(401, "WWW-Authenticate", `Bearer realm="http://cdn.test/thief"`))
	internet.Handle("*", func(rw http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer issued" || r.URL.Path == "/private" {
			status(401, "WWW-Authenticate", `Bearer realm="http://cdn.test/realm?a=b",service="hub",scope="repository:p:pull,push"`)(rw, r)
		} else {
			status(307, "Location", "http://cdn.test/stored?signature=s")(rw, r)
		}
	})
	sent := func(path string) (headers []string) {
		for _, request := range internet.Requests(path) {
			headers = append(headers, request.Header.Get("Authorization"))
		}
		return headers
	}
	w.want(w.file("http://public.test/one"), []byte("ok"))
	w.want(w.file("http://public.test/two"), []byte("ok"))
	Equal(t, "to the upstream", append(sent("/one"), sent("/two")...), []string{basic, "Bearer issued", "Bearer issued"})
	Equal(t, "to the realm", sent("/realm?a=b&scope=repository%3Ap%3Apull%2Cpush&service=hub"), []string{basic})
	Equal(t, "after the redirect", sent("/stored"), []string{"", ""})
	w.refused(w.file("http://cdn.test/foreign"), "UPSTREAM_INVALID", "refuses access")
	Equal(t, "to another host and its realm", append(sent("/foreign"), sent("/thief")...), []string{""})
	w.refused(w.file("http://public.test/private"), "NOT_FOUND", "does not show it")
	w.clock.Advance(5 * time.Minute)
	w.want(w.file("http://public.test/three"), []byte("ok"))
	Equal(t, "once the token has expired", sent("/three"), []string{basic, "Bearer issued"})

	otherKey := w
	otherKey.Settings["encryption_key"] = strings.Repeat("x", 32)
	otherKey.Registry = Start(t, Options{Settings: w.Settings, Network: internet.network()})
	otherKey.refused(w.file("http://public.test/four"), "UPSTREAM_INVALID", "encryption_key")
	for _, c := range []struct {
		url  string
		kept bool
	}{{"http://PUBLIC.test:80/path", true}, {"http://cdn.test", false}} {
		Equal(t, "credential kept for "+c.url, w.update(&v1.UpdateRepositoryRequest{Remote: &v1.RemoteSettings{UpstreamUrl: c.url}}).GetRemote().GetHasCredential(), c.kept)
	}
}

// behindTokens shows a file only to a token that was issued for a credential, and any other path to nobody.
func (w world) behindTokens(path string, content []byte) {
	w.upstream.Handle("/realm", func(rw http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(rw, `{"token":"known-%t"}`, r.Header.Get("Authorization") != "")
	})
	w.upstream.Handle("*", func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == path && r.Header.Get("Authorization") == "Bearer known-true" {
			_, _ = rw.Write(content)
		} else {
			status(401, "WWW-Authenticate", `Bearer realm="`+w.upstream.URL+`/realm"`)(rw, r)
		}
	})
}

func TestANewCredentialIsTriedAtOnce(t *testing.T) {
	w := newWorld(t, Options{})
	w.behindTokens("/f", []byte("ok"))
	w.refused(w.file("/f"), "NOT_FOUND", "does not show it")
	w.update(&v1.UpdateRepositoryRequest{Credential: &v1.UpstreamCredential{Secret: "s"}})
	w.want(w.file("/f"), []byte("ok"))
}

func TestAChecksumThatIsNotShownDoesNotHideItsFile(t *testing.T) {
	w := newWorld(t, Options{})
	w.behindTokens("/f", []byte("ok"))
	w.update(&v1.UpdateRepositoryRequest{Credential: &v1.UpstreamCredential{Secret: "s"}})
	request := w.file("/f")
	request.Checks = &v1.BodyChecks{Sha1Url: w.upstream.URL + "/f.sha1"}
	w.want(request, []byte("ok"))
}

func TestACredentialNeedsTheKeyThatReplicasShare(t *testing.T) {
	w := newWorld(t, Options{Settings: Settings{"encryption_key": ""}})
	_, err := w.Admin.Repositories.UpdateRepository(t.Context(), &v1.UpdateRepositoryRequest{Repository: cache, Credential: &v1.UpstreamCredential{Secret: "s"}})
	wantReason(t, err, "INVALID_ARGUMENT", "encryption_key")
}

func TestACustomCAIsTrustedAndHTTPSIsNotLeft(t *testing.T) {
	files := NewUpstream(t)
	files.Put("/f", []byte("ok"))
	files.Handle("/down", status(302, "Location", files.URL+"/f"))
	secure := httptest.NewTLSServer(files)
	t.Cleanup(secure.Close)
	authority := filepath.Join(t.TempDir(), "ca.pem")
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
	Check(t, os.WriteFile(authority, []byte("\uFEFF"+strings.ReplaceAll(string(text), "\n", "\r\n")), 0o600))

	w := newWorld(t, Options{})
	w.refused(w.file(secure.URL+"/f"), "UNAVAILABLE", "certificate")
	w.Settings["upstream_ca_file"] = authority
	w.Registry = Start(t, Options{Settings: w.Settings})
	w.want(w.file(secure.URL+"/f"), []byte("ok"))
	w.refused(w.file(secure.URL+"/down"), "UPSTREAM_INVALID", "plain HTTP")
}
