package console_test

import (
	"bytes"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestMain(m *testing.M) { Main(m) }

// visitor uses the console without a browser, by its cookie alone.
type visitor struct {
	t      *testing.T
	r      *Registry
	cookie string
}

func anonymous(t *testing.T, r *Registry) visitor { return visitor{t: t, r: r} }

func signIn(t *testing.T, r *Registry, token string) visitor {
	t.Helper()
	v := anonymous(t, r)
	cookie := v.post("/ui/sign-in", "token", token).Want(http.StatusSeeOther).Cookies()[0]
	v.cookie = cookie.Name + "=" + cookie.Value
	return v
}

func (v visitor) do(method, path string, body []byte, headers ...string) Reply {
	v.t.Helper()
	return v.r.Do(v.t, method, path, body, append(headers, Anonymous, "Cookie: "+v.cookie, "Content-Type: application/x-www-form-urlencoded")...)
}

func (v visitor) get(path string) Reply {
	v.t.Helper()
	return v.do(http.MethodGet, path, nil)
}

// post sends pairs of a name and a value.
func (v visitor) post(path string, pairs ...string) Reply {
	v.t.Helper()
	form := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		form.Set(pair[0], pair[1])
	}
	return v.do(http.MethodPost, path, []byte(form.Encode()))
}

// send is post for a form that must be taken. It returns where that leads.
func (v visitor) send(path string, pairs ...string) string {
	v.t.Helper()
	return v.post(path, pairs...).Want(http.StatusSeeOther).Header.Get("Location")
}

// open returns a page that must load, and have these texts.
func (v visitor) open(path string, texts ...string) page {
	v.t.Helper()
	return parse(v.t, v.get(path).Want(http.StatusOK)).has(texts...)
}

// await returns a page once it has a text.
func (v visitor) await(path, text string) (found page) {
	v.t.Helper()
	Eventually(v.t, path+" has "+text, func() bool {
		found = v.open(path)
		return strings.Contains(found.text(), text)
	})
	return found
}

// crawl returns every page that links lead to, which must all load.
func (v visitor) crawl() map[string]page {
	v.t.Helper()
	pages := map[string]page{}
	for queue, seen := []string{"/ui/"}, map[string]bool{"/ui/": true}; len(queue) > 0; queue = queue[1:] {
		reply := v.get(queue[0])
		if reply.StatusCode != http.StatusOK {
			v.t.Fatalf("a link leads to %s, which answers %s", queue[0], reply.Status)
		}
		if !strings.HasPrefix(reply.Header.Get("Content-Type"), "text/html") {
			continue
		}
		pages[queue[0]] = parse(v.t, reply)
		for _, href := range pages[queue[0]].values("a", "href") {
			if strings.HasPrefix(href, "/") && !seen[href] && !strings.HasPrefix(href, "/ui/sign-in") {
				queue, seen[href] = append(queue, href), true
			}
		}
	}
	return pages
}

type page struct {
	t    *testing.T
	root *html.Node
}

func parse(t *testing.T, reply Reply) page {
	t.Helper()
	return page{t, Must(html.Parse(bytes.NewReader(reply.Body)))(t)}
}

func (p page) elements(name string) (found []*html.Node) {
	for node := range p.root.Descendants() {
		if node.Type == html.ElementNode && (name == "*" || node.Data == name) {
			found = append(found, node)
		}
	}
	return found
}

func attribute(node *html.Node, key string) string {
	for _, one := range node.Attr {
		if one.Key == key {
			return one.Val
		}
	}
	return ""
}

func (p page) values(element, key string) (values []string) {
	for _, node := range p.elements(element) {
		values = append(values, attribute(node, key))
	}
	return values
}

func textOf(top *html.Node) string {
	var words []string
	for node := range top.Descendants() {
		if node.Type == html.TextNode {
			words = append(words, strings.Fields(node.Data)...)
		}
	}
	return strings.Join(words, " ")
}

func (p page) text() string { return textOf(p.root) }

func (p page) has(texts ...string) page {
	p.t.Helper()
	for _, text := range texts {
		if !strings.Contains(p.text(), text) {
			p.t.Fatalf("the page lacks %q: %s", text, p.text())
		}
	}
	return p
}

func (p page) lacks(texts ...string) page {
	p.t.Helper()
	for _, text := range texts {
		if strings.Contains(p.text(), text) {
			p.t.Fatalf("the page has %q: %s", text, p.text())
		}
	}
	return p
}

// link returns where the link with this text leads, or "".
func (p page) link(text string) string {
	for _, node := range p.elements("a") {
		if textOf(node) == text {
			return attribute(node, "href")
		}
	}
	return ""
}

// posts returns where the page's forms post to, apart from signing out.
func (p page) posts() (actions []string) {
	for _, form := range p.elements("form") {
		if action := attribute(form, "action"); attribute(form, "method") == "post" && action != "/ui/sign-out" {
			actions = append(actions, action)
		}
	}
	return actions
}

// rows returns the first word of each row's heading.
func (p page) rows() (names []string) {
	for _, cell := range p.elements("th") {
		if attribute(cell, "scope") == "row" {
			names = append(names, strings.Fields(textOf(cell))[0])
		}
	}
	return names
}

// snippets returns the texts that can be copied.
func (p page) snippets() (texts []string) {
	for _, node := range p.elements("pre") {
		if attribute(node.Parent, "class") == "snippet" {
			texts = append(texts, node.FirstChild.FirstChild.Data)
		}
	}
	return texts
}
