package npm

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	naming "github.com/stowage-registry/stowage/internal/ecosystem/npm"
)

const placeholderVersion = "0.0.0"

// treeAudit is the older form: a lockfile's tree. Fields that are not here, such
// as the URLs that packages came from, are not passed on.
type treeAudit struct {
	Name string `json:"name"`
	auditNode
}

type auditNode struct {
	Version      string               `json:"version"`
	Integrity    string               `json:"integrity,omitempty"`
	Dev          bool                 `json:"dev,omitempty"`
	Optional     bool                 `json:"optional,omitempty"`
	Bundled      bool                 `json:"bundled,omitempty"`
	Requires     map[string]string    `json:"requires"`
	Dependencies map[string]auditNode `json:"dependencies"`
}

// aliased reads a version such as "npm:NAME@1.2.3". For any other it returns what it was given.
func aliased(name, version string) (string, string) {
	if spec, ok := strings.CutPrefix(version, "npm:"); ok {
		if at := strings.LastIndexByte(spec, '@'); at > 0 {
			return spec[:at], spec[at+1:]
		}
	}
	return name, version
}

func (t *treeAudit) names() []string {
	names := map[string]bool{}
	t.collect(names)
	delete(names, t.Name)
	for name, node := range t.Dependencies {
		// pnpm lists a workspace's folders here, with "__" for each slash.
		if node.Integrity == "" && strings.Contains(name, "__") {
			delete(names, name)
		}
	}
	return slices.Collect(maps.Keys(names))
}

func (n auditNode) collect(names map[string]bool) {
	for name := range n.Requires {
		names[name] = true
	}
	for name, child := range n.Dependencies {
		target, _ := aliased(name, child.Version)
		names[name], names[target] = true, true
		child.collect(names)
	}
}

// censor renames a private package rather than drop it, so that the public ones below it are audited.
func (t *treeAudit) censor(shown map[string]bool) (auditQuery, *strings.Replacer) {
	c := &treeCensor{shown: shown, placeholders: map[string]string{}}
	censored := &treeAudit{Name: c.placeholder(t.Name), auditNode: c.node(t.auditNode, false)}
	var pairs []string
	for name, placeholder := range c.placeholders {
		// A report repeats names, so one longer than any package's could swell it without bound.
		if quoted := quote(name); len(quoted)-2 <= maxNameLength {
			pairs = append(pairs, placeholder, string(quoted[1:len(quoted)-1]))
		}
	}
	return censored, strings.NewReplacer(pairs...)
}

type treeCensor struct {
	shown        map[string]bool
	placeholders map[string]string
}

// placeholder has a fixed width, so that none is the start of another.
func (c *treeCensor) placeholder(name string) string {
	if c.placeholders[name] == "" {
		c.placeholders[name] = fmt.Sprintf("withheld-by-stowage-%07d", len(c.placeholders))
	}
	return c.placeholders[name]
}

func (c *treeCensor) name(name string) string {
	if c.shown[name] {
		return name
	}
	return c.placeholder(name)
}

func (c *treeCensor) node(n auditNode, isPublic bool) auditNode {
	censored := n
	censored.Requires, censored.Dependencies = map[string]string{}, map[string]auditNode{}
	if !isPublic {
		censored.Version, censored.Integrity = placeholderVersion, ""
	}
	for name, wanted := range n.Requires {
		if !c.shown[name] || !isRange(wanted) {
			wanted = "*"
		}
		censored.Requires[c.name(name)] = wanted
	}
	for name, child := range n.Dependencies {
		target, version := aliased(name, child.Version)
		isPublic, key := c.shown[name] && c.shown[target] && isVersion(version), name
		if !isPublic {
			key = c.placeholder(name)
		}
		censored.Dependencies[key] = c.node(child, isPublic)
	}
	return censored
}

func isRange(text string) bool {
	_, err := naming.Ecosystem.StoredRange(text)
	return err == nil
}
