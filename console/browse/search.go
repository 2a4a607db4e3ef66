package browse

import (
	"context"
	"slices"
	"strings"

	"github.com/stowage-registry/stowage/client"
	"github.com/stowage-registry/stowage/console/ui"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// searchedPerPage bounds the repositories that one page of results looks into.
const searchedPerPage = 200

type packageRow struct {
	repository *v1.Repository
	*v1.PackageSummary
}

// place is where a search goes on: in a repository, after a package.
type place struct{ repository, after string }

func parsePlace(text string) place {
	repository, after, _ := strings.Cut(text, ":")
	return place{repository, after}
}

func (p place) String() string { return p.repository + ":" + p.after }

// isPast follows the order of ListRepositories.
func (p place) isPast(repository string) bool { return repository+"/" < p.repository+"/" }

type searchView struct {
	query string
	rows  []packageRow
	next  string
}

// search asks each repository that the caller may read, so it cannot show more than they would.
func search(ctx context.Context, v *ui.Visit) (err error) {
	view := searchView{query: v.Typed("q")}
	if view.query != "" {
		if view.rows, view.next, err = searchAll(ctx, v, view.query, parsePlace(v.Field(ui.PageField))); err != nil {
			return err
		}
	}
	return v.Show(ui.Frame{Title: "Search", Trail: v.TrailTo(ui.Instance)}, searchPage(v, view))
}

func searchAll(ctx context.Context, v *ui.Visit, query string, from place) (rows []packageRow, next string, _ error) {
	searched := 0
	for repository, err := range client.All(ctx, v.Backend.Repositories.ListRepositories,
		&v1.ListRepositoriesRequest{PageSize: 1000}, (*v1.ListRepositoriesResponse).GetRepositories) {
		if err != nil {
			return nil, "", err
		}
		if !ui.Stores(repository) || from.repository != "" && from.isPast(repository.GetName()) {
			continue
		}
		at := place{repository: repository.GetName()}
		if at.repository == from.repository {
			at = from
		}
		if searched++; searched > searchedPerPage || len(rows) >= ui.PageSize {
			return rows, at.String(), nil
		}
		found, last, err := searchIn(ctx, v, repository, query, at.after, ui.PageSize-len(rows))
		if err != nil && !ui.IsGone(err) {
			return nil, "", err
		}
		if rows = append(rows, found...); last != "" {
			return rows, place{at.repository, last}.String(), nil
		}
	}
	return rows, "", nil
}

// searchIn puts the package with exactly that name first, and returns the name to go on after, if there are more.
func searchIn(ctx context.Context, v *ui.Visit, repository *v1.Repository, query, after string, limit int) (rows []packageRow, last string, err error) {
	listed, err := v.Backend.Catalog.ListPackages(ctx, &v1.ListPackagesRequest{
		Repository: repository.GetName(), Query: query, StartAfter: after, PageSize: int32(limit),
	})
	if err != nil {
		return nil, "", err
	}
	found, isExact := listed.GetPackages(), func(one *v1.PackageSummary) bool { return one.GetName() == query }
	if listed.GetNextPageToken() != "" {
		last = found[len(found)-1].GetName()
	}
	var exact []*v1.PackageSummary
	if at := slices.IndexFunc(found, isExact); at >= 0 && after == "" {
		exact = append(exact, found[at])
	} else if after == "" && last != "" && query != "" {
		first, err := v.Backend.Catalog.ListPackages(ctx, &v1.ListPackagesRequest{Repository: repository.GetName(), Prefix: query, PageSize: 1})
		if err != nil {
			return nil, "", err
		}
		exact = slices.DeleteFunc(first.GetPackages(), func(one *v1.PackageSummary) bool { return !isExact(one) })
	}
	for _, one := range append(exact, slices.DeleteFunc(found, isExact)...) {
		rows = append(rows, packageRow{repository, one})
	}
	return rows, last, nil
}
