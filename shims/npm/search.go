package npm

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	maxMatches      = 1000
	defaultPageSize = 20
)

type searchReply struct {
	Objects []searchResult `json:"objects"`
	Total   int            `json:"total"`
}

type searchResult struct {
	Package searchPackage `json:"package"`
}

type searchPackage struct {
	Name        string          `json:"name"`
	Version     string          `json:"version"`
	Description string          `json:"description"`
	Keywords    []string        `json:"keywords"`
	Date        json.RawMessage `json:"date"`
	Publisher   searchUser      `json:"publisher"`
	Maintainers []searchUser    `json:"maintainers"`
	Links       struct{}        `json:"links"`
}

type searchUser struct {
	Username string `json:"username"`
}

// searchQuery is the text to find, and the page of matches to return.
type searchQuery struct {
	text       string
	from, size int
}

func (q *request) searchQuery() searchQuery {
	parameters := q.R.URL.Query()
	return searchQuery{
		text: strings.NewReplacer("keywords:", "", "scope:", "@").Replace(web.Summary(parameters.Get("text"), maxKeywordBytes)),
		from: min(count(parameters.Get("from"), 0), maxMatches), size: min(count(parameters.Get("size"), defaultPageSize), maxMatches),
	}
}

// search looks in the catalogs only, since the text may name something private. It ranks the
// first matches by name: the exact name, then names that have the text, then the rest.
func (q *request) search(ctx context.Context, plan kit.Plan) error {
	query := q.searchQuery()
	byName := map[string]map[string]*v1.PackageSummary{}
	for _, source := range plan.Sources {
		found, err := q.Backend.Catalog.ListPackages(ctx, &v1.ListPackagesRequest{Repository: source.Repository, Query: query.text, PageSize: maxMatches})
		if err != nil {
			return err
		}
		for _, match := range found.GetPackages() {
			if match.GetNewest() == nil {
				continue
			}
			if byName[match.GetName()] == nil {
				byName[match.GetName()] = map[string]*v1.PackageSummary{}
			}
			byName[match.GetName()][source.Repository] = match
		}
	}
	names := slices.SortedFunc(maps.Keys(byName), func(a, b string) int { return cmp.Or(rank(a, query.text)-rank(b, query.text), cmp.Compare(a, b)) })
	names = names[:min(len(names), maxMatches)]

	// In a virtual repository each name costs a call, so those past the page are counted unchecked.
	var served []*v1.PackageSummary
	for ; len(names) > 0 && len(served) < query.from+query.size; names = names[1:] {
		err := q.About(names[0], "").Read(ctx, func(_ context.Context, plan kit.Plan) error {
			for _, source := range plan.Sources {
				if match := byName[names[0]][source.Repository]; match != nil {
					served = append(served, match)
					break
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return q.writeMatches(query, served, len(served)+len(names))
}

func (q *request) writeMatches(query searchQuery, matches []*v1.PackageSummary, total int) error {
	reply := searchReply{Objects: []searchResult{}, Total: total}
	matches = matches[min(query.from, len(matches)):]
	for _, match := range matches[:min(query.size, len(matches))] {
		newest := match.GetNewest()
		publisher := searchUser{newest.GetPublisher()}
		reply.Objects = append(reply.Objects, searchResult{searchPackage{
			Name: match.GetName(), Version: newest.GetName(), Description: newest.GetDescription(), Date: timeOf(newest.GetPublishTime()),
			Keywords: append([]string{}, newest.GetKeywords()...), Publisher: publisher, Maintainers: []searchUser{publisher},
		}})
	}
	return web.WriteJSON(q.W, http.StatusOK, reply)
}

func rank(name, text string) int {
	switch name, text = strings.ToLower(name), strings.ToLower(text); {
	case name == text:
		return 0
	case strings.Contains(name, text):
		return 1
	default:
		return 2
	}
}

func count(text string, fallback int) int {
	if n, err := strconv.Atoi(text); err == nil && n >= 0 {
		return n
	}
	return fallback
}
