package e2e

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	. "github.com/stowage-registry/stowage/internal/testenv"
)

// newcomerShell is in the clone, with an empty home, the machine's Go caches, and
// the proxy as its only way out.
func newcomerShell(t *testing.T, proxy string) Shell {
	t.Helper()
	shell := NewShell(t, nil)
	shell.Dir = Must(filepath.Abs(".."))(t)
	bin := filepath.Join(shell.Home, "bin")
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOFLAGS"} {
		shell = shell.With(name + "=" + ownSetting(t, "go", "env", name))
	}
	return shell.With("GOBIN="+bin, pathWith(bin), "GOPROXY=off", "GOTOOLCHAIN=local",
		"HTTP_PROXY="+proxy, "HTTPS_PROXY="+proxy, "NO_PROXY=127.0.0.1", "npm_config_update_notifier=false",
		// Port 7070 may be a real registry's. The commands find this one through the data directory.
		"STOWAGE_LISTEN=127.0.0.1:0", "STOWAGE_UPSTREAM_CHECK_INTERVAL=24h")
}

// signInTo returns the console's list of npm packages.
func signInTo(t *testing.T, console, token string) string {
	t.Helper()
	browser := &http.Client{Jar: Must(cookiejar.New(nil))(t)}
	defer browser.CloseIdleConnections()
	form := url.Values{"token": {token}}
	request := Must(http.NewRequestWithContext(t.Context(), http.MethodPost, console+"sign-in?next=/ui/r/main/npm", strings.NewReader(form.Encode())))(t)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := browser.Do(request)
	Check(t, err)
	defer response.Body.Close()
	return string(Must(io.ReadAll(response.Body))(t))
}

func TestTheQuickStart(t *testing.T) {
	t.Parallel()
	Program(t, "make", "apt-get install make")
	Program(t, "npm", "apt-get install npm")
	EmptyDatabaseURL(t) // Without an installed PostgreSQL, the server would download one.
	above, _, found := strings.Cut(string(readPage(t, "README.md")), "\n## What to expect\n")
	if !found {
		t.Fatal(`the README's quick start must end at "What to expect"`)
	}
	blocks := page(above).blocks(t, "sh")

	// The first block is the first terminal's. Its `make test` is what runs this test.
	var first []string
	for line := range strings.Lines(blocks[0]) {
		command, _, _ := strings.Cut(line, "#")
		first = append(first, strings.TrimSpace(command))
	}
	if !slices.Equal(first, []string{"make run", "make test"}) {
		t.Fatalf("the first block has commands that this test does not run: %q", first)
	}
	proxy := NewUpstream(t)
	shell := newcomerShell(t, proxy.URL)
	run := shell.Command("make", "run")
	run.Cancel = func() error { return run.Process.Signal(syscall.SIGTERM) } // Killing make would orphan the server.
	server := ServeCommand(t, run)

	npmrc := filepath.Join(t.TempDir(), "npmrc") // The clone's may be for a real registry.
	follow := func(blocks ...string) string {
		return runScript(shell, strings.ReplaceAll(strings.Join(blocks, ""), "bin/npmrc", npmrc))
	}
	printed := follow(blocks[1])
	if commands := 1 + strings.Count(blocks[1], "\n"); commands > 5 {
		t.Errorf("a first package takes %d commands", commands)
	}

	wantText := func(what, got, want string) {
		t.Helper()
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%s", what, want, got)
		}
	}
	wantText("the output", printed, "+ hello@1.0.0")
	wantText("the output", printed, server.URL+"/ui/ ")
	words := strings.Fields(printed)
	wantText("the console", signInTo(t, server.URL+"/ui/", words[len(words)-1]), "hello")

	follow(blocks[2:]...)
	wantText("the list of versions", runScript(shell, "stowage version list main/npm hello"), "1.0.0")
	wantText("the list of repositories", runScript(shell, "stowage repo list"), "payments/images")
	wantText(".npmrc", string(Must(os.ReadFile(npmrc))(t)), "registry="+server.URL+"/npm/main/npm-all/")
	Equal(t, "requests for the outside", len(proxy.Requests("")), 0)
}
