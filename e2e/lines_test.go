package e2e

import (
	"html"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/stowage-registry/stowage/internal/testenv"
	"github.com/stowage-registry/stowage/internal/testenv/samples"
	"github.com/stowage-registry/stowage/shims"
	"github.com/stowage-registry/stowage/shims/setup"
)

const (
	linesHosted, linesVirtual, linesEmpty = "lines/own", "lines/own-all", "lines/empty"
	// linesOrigin is the external URL of a registry behind TLS, which stands for its proxy's.
	linesOrigin = "https://registry.example"
)

// lineFormat says how to run all that is offered for one format.
type lineFormat struct {
	// stock puts "leafy" on the upstream, and packages that need it into the hosted repository. It returns their names.
	stock func(linesSite) []string
	// clients has an entry for each tool of `stowage setup`.
	clients map[string]lineClient
	// firstPublish runs the commands that an empty repository shows.
	firstPublish func(s linesSite, commands string)
	needsTLS     bool
}

// lineClient is one real client.
type lineClient struct {
	// starts is how its lines on a package's page begin. Without it, the client uses the package by name.
	starts string
	// use configures a new home and runs the line. It returns the client's output and error if that fails,
	// and otherwise checks what the client got.
	use func(lineUse) (output string, _ error)
}

// lineUse is what one user has copied.
type lineUse struct {
	linesSite
	pkg, repository, config, line, token string
	// public is where the client goes for public packages unless the configuration says otherwise.
	public string
}

type linesSite struct {
	*Registry
	t        *testing.T
	format   shims.Format
	upstream *Upstream
	// origin is the registry's URL for clients, and env the variables that each of them needs.
	origin string
	env    []string
}

func TestEveryOfferedLineWorks(t *testing.T) {
	t.Parallel()
	for _, format := range shims.Formats {
		t.Run(format.Name(), func(t *testing.T) {
			t.Parallel()
			how, known := lineFormats[format.Name()]
			if !known {
				t.Fatal("lineFormats does not say how to run this format's lines")
			}
			s := newLinesSite(t, format, how.needsTLS)
			s.publishFirst(how)
			packages, tried := how.stock(s), map[[4]string]bool{}
			for _, pkg := range packages {
				s.followPage(how, linesHosted, linesHosted, pkg, tried)
			}
			adminOf(t, s.Registry).run("repo cache " + linesHosted + " --upstream " + s.upstream.URL)
			preferred := linesVirtual
			if name := format.Name(); name == "oci" || name == "generic" {
				preferred = linesHosted // Their clients install no dependencies.
			}
			for _, pkg := range packages {
				s.followPage(how, linesVirtual, linesVirtual, pkg, tried)
				s.followPage(how, linesHosted, preferred, pkg, tried)
			}
		})
	}
}

func newLinesSite(t *testing.T, format shims.Format, needsTLS bool) linesSite {
	options := Options{}
	if needsTLS {
		options.Settings = Settings{"external_url": linesOrigin}
	}
	outside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a client tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(outside.Close)
	s := linesSite{Registry: Start(t, options), t: t, format: format, upstream: NewUpstream(t)}
	s.origin, s.env = s.URL, []string{"HTTPS_PROXY=" + outside.URL, pathWith(filepath.Dir(Binary(t)))}
	if needsTLS {
		address, trust := withTLS(t, s.Registry)
		s.origin, s.env = address, append(s.env, trust)
	}
	admin := adminOf(t, s.Registry)
	admin.run("namespace create lines")
	for _, repository := range []string{linesHosted, linesEmpty} {
		admin.run("repo create " + repository + " --format " + format.Name())
	}
	return s
}

// shell has a new home, and a token in STOWAGE_TOKEN.
func (s linesSite) shell(token string) Shell {
	return NewShell(s.t, nil).With(s.env...).With("STOWAGE_URL="+s.origin, "STOWAGE_TOKEN="+token)
}

func (s linesSite) upload(upload samples.Upload) {
	reply := s.Do(s.t, upload.Method, s.format.Prefix+linesHosted+"/"+upload.Path, upload.Body, "Content-Type: "+upload.ContentType)
	if reply.StatusCode >= http.StatusMultipleChoices {
		s.t.Fatalf("%s: %s: %s", upload.Path, reply.Status, reply.Body)
	}
}

// consolePage is the HTML of one.
type consolePage string

func (s linesSite) open(path string, headers ...string) consolePage {
	body := s.Do(s.t, http.MethodGet, path, nil, headers...).Want(http.StatusOK).Body
	return consolePage(strings.ReplaceAll(string(body), "registry.example", Must(url.Parse(s.origin))(s.t).Host))
}

// find returns the text in the pattern's group, for each match.
func (p consolePage) find(pattern string) (texts []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(p), -1) {
		texts = append(texts, html.UnescapeString(match[1]))
	}
	return texts
}

func (p consolePage) snippets() []string {
	return p.find(`(?s)<figure class="snippet">.*?<code>(.*?)</code>`)
}

func (s linesSite) publishFirst(how lineFormat) {
	offered := s.open("/ui/r/" + linesEmpty).snippets()
	if len(offered) > 0 && how.firstPublish == nil {
		s.t.Fatalf("nothing runs %q", offered)
	}
	for _, commands := range offered {
		how.firstPublish(s, strings.ReplaceAll(commands, setup.Placeholder, AdminToken))
		Equal(s.t, "the first package is listed", strings.Contains(strings.ToLower(string(s.open("/ui/r/"+linesEmpty))), "hello</a>"), true)
	}
}

// followPage does what a package's page says, with each client. It passes over what has been tried
// with the same texts, since some clients take many seconds.
func (s linesSite) followPage(how lineFormat, shownIn, repository, pkg string, tried map[[4]string]bool) {
	shown := s.open("/ui/r/" + shownIn + "/package?name=" + url.QueryEscape(pkg))
	setupPath := shown.find(`href="([^"]*)">Set up your client`)[0]
	Equal(s.t, "the set-up that the page leads to", strings.Split(setupPath, "?")[0], "/ui/r/"+repository+"/setup")
	warns := strings.Contains(string(shown), "will not resolve")
	if warns && (repository == linesVirtual || !strings.Contains(string(shown), "Add a cache")) {
		s.t.Fatalf("the page warns in vain, or offers no remedy:\n%s", shown)
	}
	lines := s.linesByTool(how, shown)
	for at, tool := range s.format.Tools {
		configs, token := s.configurations(setupPath, repository, at)
		for _, config := range configs {
			for _, line := range lines[tool.Name] {
				key := [4]string{tool.Name, pkg, strings.ReplaceAll(config, token, ""), line}
				if !tried[key] {
					tried[key] = true
					s.try(how, tool, lineUse{linesSite: s, pkg: pkg, repository: repository, config: config, line: line, token: token}, warns)
				}
			}
		}
	}
}

// linesByTool fails the test for a line that no client takes, or a tool that has no client.
func (s linesSite) linesByTool(how lineFormat, shown consolePage) map[string][]string {
	lines, offered := map[string][]string{}, shown.snippets()
	left := slices.Clone(offered)
	for _, tool := range s.format.Tools {
		client, known := how.clients[tool.Name]
		isOwn := func(line string) bool { return client.starts != "" && strings.HasPrefix(line, client.starts) }
		own := slices.DeleteFunc(slices.Clone(offered), func(line string) bool { return !isOwn(line) })
		if client.starts == "" {
			own = []string{""}
		}
		if !known || len(own) == 0 {
			s.t.Fatalf("%s has no client, or no line among %q", tool.Name, offered)
		}
		lines[tool.Name], left = own, slices.DeleteFunc(left, isOwn)
	}
	if len(left) > 0 {
		s.t.Fatalf("no client runs %q", left)
	}
	return lines
}

var anyToken = regexp.MustCompile(`stw_\w+`)

// configurations returns the distinct texts that a user can get for a tool: from the console's form,
// by filling the console's placeholder in, and from the command. Where a token is plain, it is the returned one.
func (s linesSite) configurations(setupPath, repository string, at int) (configs []string, token string) {
	tool, shown := s.format.Tools[at], s.open(setupPath)
	Equal(s.t, "snippets on the set-up page", len(shown.snippets()), len(s.format.Tools))
	form := url.Values{"client": {tool.Name}, "ttl": {"1h"}}.Encode()
	made := s.Do(s.t, http.MethodPost, shown.find(`class="fields" method="post" action="([^"]*)"`)[0], []byte(form),
		"Content-Type: application/x-www-form-urlencoded").Want(http.StatusSeeOther)
	filled := s.open(made.Header.Get("Location"), "Cookie: "+made.Cookies()[0].Name+"="+made.Cookies()[0].Value).snippets()
	Equal(s.t, "snippets after the form", len(filled), 1)

	args := []string{"setup", tool.Name, repository, "--json"}
	if strings.Contains(setupPath, "send=scopes") {
		args = append(args, "--scope=@acme")
	}
	printed := npmDecode[struct{ Text, Token string }](s.t, s.shell(AdminToken).Run("stowage", args...))
	if token = anyToken.FindString(filled[0]); token == "" {
		token = printed.Token
	}
	return slices.Sorted(maps.Keys(map[string]bool{
		filled[0]: true, strings.ReplaceAll(printed.Text, printed.Token, token): true,
		strings.ReplaceAll(shown.snippets()[at], setup.Placeholder, token): true,
	})), token
}

// try wants success, unless the page and the configuration have said that a public package will not resolve.
func (s linesSite) try(how lineFormat, tool setup.Tool, u lineUse, pageWarns bool) {
	// Through the virtual repository, a client must need no other.
	if u.public = s.upstream.URL; u.repository == linesVirtual {
		u.public = NewUpstream(s.t).URL
	}
	output, err := how.clients[tool.Name].use(u)
	mustFail := pageWarns && (u.line != "" || strings.Contains(u.config, "Public packages will not install"))
	if mustFail != (err != nil) || mustFail && !strings.Contains(strings.ToLower(output), "leafy") {
		s.t.Fatalf("%s with %s: got %v, and expected a failure for leafy: %t\n%s\n%s\n%s", tool.Name, u.repository, err, mustFail, u.config, u.line, output)
	}
}

// attempt runs a script, after which the files must exist.
func attempt(shell Shell, script string, files ...string) (string, error) {
	output, err := shell.Command("sh", "-ec", script).CombinedOutput()
	if err == nil {
		for _, file := range files {
			shell.Read(file)
		}
	}
	return string(output), err
}
