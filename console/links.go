package console

import (
	"net/url"
	"slices"
	"strings"

	"github.com/stowage-registry/stowage/shims"
)

const (
	pageField   = "page"
	noticeField = "done"
)

// An address can only choose among these, so that no link can put words on a page.
const (
	signedOut      = "signed-out"
	trashed        = "trashed"
	restored       = "restored"
	restoredPinned = "pinned"
	revoked        = "revoked"
	created        = "created"
	saved          = "saved"
)

var notices = map[string]string{
	signedOut:      "You have signed out. Your token stays valid.",
	trashed:        "Moved to the trash, from where you can restore it.",
	restored:       "Restored.",
	restoredPinned: "Restored. It is pinned, so retention keeps it.",
	revoked:        "The token is revoked.",
	created:        "Created.",
	saved:          "Saved.",
}

type link struct {
	label, href string
	current     bool
}

// frame is what surrounds a page's content.
type frame struct {
	title string
	// section is the title of a tab, which the browser's title has too.
	section string
	badges  []string
	trail   []link
	tabs    []link
	narrow  bool
}

func namespaceOf(scope string) string {
	namespace, _, _ := strings.Cut(scope, "/")
	return namespace
}

// to returns the address of a page of a scope. Pairs of a name and a value follow,
// and those with no value are left out.
func (h *Handler) to(scope, page string, pairs ...string) string {
	address := h.root + page
	if scope != instance {
		kind := "n/"
		if strings.Contains(scope, "/") {
			kind = "r/"
		}
		address = strings.TrimSuffix(h.root+kind+scope+"/"+page, "/")
	}
	return withQuery(address, url.Values{}, pairs)
}

func withQuery(address string, query url.Values, pairs []string) string {
	for pair := range slices.Chunk(pairs, 2) {
		if query.Del(pair[0]); pair[1] != "" {
			query.Set(pair[0], pair[1])
		}
	}
	if len(query) == 0 {
		return address
	}
	return address + "?" + query.Encode()
}

// here returns this page's address, changed by pairs as for to.
func (v *visit) here(pairs ...string) string {
	return withQuery(v.root+strings.TrimPrefix(v.r.URL.EscapedPath(), Prefix), v.r.URL.Query(), append(pairs, noticeField, ""))
}

// toVersion leads to the package's usual version if none is named.
func (h *Handler) toVersion(repository, pkg, version string) string {
	return h.to(repository, "package", "name", pkg, "version", version)
}

func (v *visit) sections() []link {
	links := []link{{label: "Browse", href: v.root}}
	if v.caller != nil {
		links = append(links, link{label: "Tokens", href: v.to(instance, "tokens")}, link{label: "Upstreams", href: v.to(instance, "upstreams")})
	}
	if v.may(admin, instance) {
		links = append(links, link{label: "Admission", href: v.to(instance, "admission")}, link{label: "Blocks", href: v.to(instance, "blocks")},
			link{label: "Audit", href: v.to(instance, "audit")})
	}
	here := v.here()
	at := slices.IndexFunc(links[1:], func(l link) bool { return strings.HasPrefix(here, l.href) })
	links[at+1].current = true
	return links
}

// trailTo leads from the first page down to a scope.
func (v *visit) trailTo(scope string) []link {
	trail := []link{{label: "Browse", href: v.root}}
	if scope != instance {
		trail = append(trail, link{label: namespaceOf(scope), href: v.to(namespaceOf(scope), "")})
	}
	if _, name, isRepository := strings.Cut(scope, "/"); isRepository {
		trail = append(trail, link{label: name, href: v.to(scope, "")})
	}
	return trail
}

// scopeFrame has the tabs that the caller may open, with the given one chosen.
func (v *visit) scopeFrame(section string) frame {
	if v.scope == instance {
		return frame{title: section}
	}
	f := frame{title: v.scope, section: section, trail: v.trailTo(instance)}
	tab := func(label, page string, offered bool) {
		if offered {
			f.tabs = append(f.tabs, link{label, v.to(v.scope, page), label == section})
		}
	}
	isAdmin := v.may(admin, v.scope)
	if v.repository == nil {
		tab("Repositories", "", true)
		tab("Usage", "usage", v.may(reader, v.scope))
	} else {
		f.trail, f.badges = v.trailTo(namespaceOf(v.scope)), badgesOf(v.repository)
		tab("Packages", "", true)
		tab("Set up", "setup", true)
		tab("Retention", "retention", stores(v.repository) && v.may(reader, v.scope))
	}
	tab("Blocks", "blocks", v.may(reader, v.scope))
	tab("Trash", "trash", isAdmin && stores(v.repository))
	tab("Audit log", "audit", isAdmin)
	tab("Settings", "settings", isAdmin && v.repository != nil)
	return f
}

func (v *visit) packageFrame(section string) frame {
	name := v.field("name")
	f := frame{title: name, section: section, trail: v.trailTo(v.scope)}
	for _, tab := range [][2]string{{"Overview", "package"}, {"Versions", "versions"}, {"Tags", "tags"}} {
		// Some formats get tags only through the API.
		if tab[0] != "Tags" || section == "Tags" || v.format().Console.UsesTags {
			f.tabs = append(f.tabs, link{tab[0], v.to(v.scope, tab[1], "name", name), tab[0] == section})
		}
	}
	return f
}

func (v *visit) format() shims.Format { return shims.Find(v.repository.GetFormat()) }

func (f frame) browserTitle() string {
	if f.section == "" {
		return f.title + " · Stowage"
	}
	return f.section + " · " + f.title + " · Stowage"
}

// searchedFor keeps the words in the banner's box, on the page of its results only.
func (v *visit) searchedFor() string {
	if v.r.URL.Path != Prefix+"search" {
		return ""
	}
	return v.field("q")
}
