package shimtest

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/stowage-registry/stowage/app/cli"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
	"github.com/stowage-registry/stowage/shims/setup"
)

func alias(s site) {
	prefix := s.driver.Prefix + "short"
	Must(s.Admin.Remotes.SetAlias(s.t.Context(), &v1.SetAliasRequest{Alias: &v1.Alias{PathPrefix: prefix, Repository: s.all.name}}))(s.t)
	s.clock.Advance(time.Second)
	aliased := s.all
	aliased.root = prefix + "/"

	mine, theirs := aliased.publish("app", "1.0.0"), s.offer(s.upstream, "lib", "1.0.0")[0]
	s.own.serves(mine)
	aliased.serves(mine, theirs)
	aliased.lists(mine)
	aliased.listsUpstream(theirs)
	aliased.as(Anonymous).refuses(mine, http.StatusUnauthorized)
}

// setUp uses the address and the token that the command prints, and opens the console's pages.
func setUp(s site) {
	for _, tool := range s.driver.Tools {
		var stdout, stderr bytes.Buffer
		code := cli.Run(s.t.Context(), []string{"setup", tool.Name, s.all.name, "--json"}, cli.Environment{
			Stdout: &stdout, Stderr: &stderr,
			Getenv: func(name string) string {
				return map[string]string{"STOWAGE_URL": s.BackendURL, "STOWAGE_TOKEN": AdminToken}[name]
			},
		})
		if code != 0 {
			s.t.Fatalf("setup %s: %s", tool.Name, &stderr)
		}
		var printed struct {
			setup.Target
			Text string
		}
		Check(s.t, json.Unmarshal(stdout.Bytes(), &printed))
		Equal(s.t, "the path", Must(url.Parse(printed.URL))(s.t).Path, s.all.root)
		Equal(s.t, tool.Name+" is told the host", strings.Contains(printed.Text, printed.Hostname()), true)

		client := s.all.as(As(printed.Token))
		client.serves(s.offer(s.upstream, "lib", "1.0.0")...)
		if tool.OnlyReads {
			client.tryPublish(s.release("refused", "1.0.0", "")).Want(http.StatusForbidden)
		} else {
			client.serves(client.publish("by-"+tool.Name, "1.0.0"))
		}
		s.Do(s.t, http.MethodGet, "/ui/r/"+s.all.name+"/setup", nil).Want(http.StatusOK, tool.Title)
	}
	release := s.own.publish("app", "1.0.0")
	s.Do(s.t, http.MethodGet, "/ui/r/"+s.own.name+"/package?name="+url.QueryEscape(release.Package), nil).Want(http.StatusOK, release.Package)
}
