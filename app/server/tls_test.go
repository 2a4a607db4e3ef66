package server_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2/connecthttp"
	"github.com/jonboulle/clockwork"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestTLSServesEveryRouteAndFollowsARenewal(t *testing.T) {
	t.Parallel()
	authority, dir, clock := NewAuthority(t), t.TempDir(), clockwork.NewFakeClockAt(time.Now())
	r := Start(t, Options{Clock: clock, Settings: authority.Issue(t, dir, "first")})
	secure := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authority.Pool}, ForceAttemptHTTP2: true}}
	send := func(method, path string, body []byte) Reply {
		request := Must(http.NewRequestWithContext(t.Context(), method, r.URL+path, bytes.NewReader(body)))(t)
		request.Header.Set("Authorization", "Bearer "+AdminToken)
		request.Close = true
		response, err := secure.Do(request)
		Check(t, err)
		defer response.Body.Close()
		return Reply{Response: response, Body: Must(io.ReadAll(response.Body))(t)}
	}
	served := func() string {
		clock.Advance(time.Second)
		response := send("GET", "/healthz", nil)
		return response.Proto + " " + response.TLS.PeerCertificates[0].Subject.CommonName
	}

	content := Bytes("secure", 3<<20)
	send("PUT", jar, content)
	Equal(t, "the file", Digest(send("GET", jar, nil).Body), Digest(content))
	grpc := client.New(connecthttp.NewTransport(secure, r.URL, connecthttp.WithGRPC()), client.WithToken(AdminToken))
	Must(grpc.Auth.WhoAmI(t.Context(), &v1.WhoAmIRequest{}))(t)
	secure.CloseIdleConnections()
	Equal(t, "at first", served(), "HTTP/2.0 first")

	renewed := authority.Issue(t, t.TempDir(), "second")
	Check(t, os.Rename(renewed["tls_cert_file"], r.Settings["tls_cert_file"]))
	Equal(t, "with half of a renewal", served(), "HTTP/2.0 first")
	Check(t, os.Rename(renewed["tls_key_file"], r.Settings["tls_key_file"]))
	Equal(t, "after the renewal", served(), "HTTP/2.0 second")
	Check(t, os.Remove(r.Settings["tls_key_file"]))
	Equal(t, "with a file gone", served(), "HTTP/2.0 second")

	shell := NewShell(t, r)
	shell.Fail("STOWAGE_CA_FILE", "stowage", "usage", "main")
	if usage := shell.With("STOWAGE_CA_FILE="+authority.File).Run("stowage", "usage", "main"); !strings.Contains(usage, "3.0 MiB") {
		t.Errorf("the usage is %s", usage)
	}
}

func TestShimsVerifyTheBackendAndFollowANewAuthority(t *testing.T) {
	t.Parallel()
	authority, clock, trusted := NewAuthority(t), clockwork.NewFakeClockAt(time.Now()), filepath.Join(t.TempDir(), "trusted.pem")
	backend := Start(t, Options{Settings: authority.Issue(t, t.TempDir(), "backend")})
	Check(t, os.WriteFile(trusted, NewAuthority(t).PEM, 0o600))
	shims := Start(t, Options{Clock: clock, Settings: Settings{"role": "shims", "backend_url": backend.URL, "backend_ca_file": trusted, "log_level": "error"}})
	shims.Do(t, "GET", "/readyz", nil).Want(503, "backend")
	shims.Do(t, "GET", jar, nil).Want(503)

	Check(t, os.WriteFile(trusted, append([]byte("\uFEFF"), bytes.ReplaceAll(authority.PEM, []byte("\n"), []byte("\r\n"))...), 0o600))
	clock.Advance(time.Second)
	content := Bytes("relayed", 1<<20)
	shims.Do(t, "PUT", jar, content).Want(201)
	Equal(t, "the file", Digest(shims.Do(t, "GET", jar, nil).Want(200).Body), Digest(content))
}

func TestBadCertificatesRefuseTheStart(t *testing.T) {
	t.Parallel()
	authority := NewAuthority(t)
	one, other := authority.Issue(t, t.TempDir(), "one"), authority.Issue(t, t.TempDir(), "other")
	for cause, settings := range map[string]Settings{
		"set both":                 {"tls_cert_file": one["tls_cert_file"]},
		"does not match":           {"tls_cert_file": one["tls_cert_file"], "tls_key_file": other["tls_key_file"]},
		"no such file":             {"tls_cert_file": one["tls_cert_file"], "tls_key_file": "missing.key"},
		"no certificate in PEM fo": {"backend_ca_file": one["tls_key_file"]},
	} {
		settings["role"], settings["backend_url"] = "shims", "https://127.0.0.1:1"
		if _, err := TryStart(t, settings, nil); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error that says %q", err, cause)
		}
	}
}
