package backend_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestVersionsDescendingWithTheirTags(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	for name, sortKey := range map[string][]byte{"none": nil, "low": {1}, "gone": {2}, "highest": bytes.Repeat([]byte{0xff}, 1024)} {
		commit := oneFile("p", name, "z-"+name, "a-"+name)
		commit.Publication.Version.SortKey = sortKey
		Must(r.Admin.Put(t.Context(), header(repo), strings.NewReader(name), commit))(t)
	}
	Check(t, deleteVersions(t, r.Admin, repo, "p", "gone"))
	request := &v1.ListVersionsRequest{Repository: repo, Package: "p", Descending: true, WithTags: true, PageSize: 2}
	var got []string
	for _, version := range Must(client.Collect(client.All(t.Context(), r.Admin.Catalog.ListVersions, request, (*v1.ListVersionsResponse).GetVersions)))(t) {
		got = append(got, fmt.Sprint(version.GetName(), version.GetTags()))
	}
	Equal(t, "versions", got, []string{"highest[a-highest z-highest]", "low[a-low z-low]", "none[a-none z-none]"})
	request.RefersTo = "low"
	wantReason(t, errorOf(r.Admin.Catalog.ListVersions(t.Context(), request)), "INVALID_ARGUMENT", "refers_to")
}

func TestSearchFollowsTheNewestVersion(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	add := func(version, description string) {
		commit := oneFile("Pkg", version)
		commit.Publication.Version.Description = description
		Must(r.Admin.Put(t.Context(), header(repo), strings.NewReader(version), commit))(t)
	}
	wantFound := func(want map[string]int) {
		t.Helper()
		for query, count := range want {
			Equal(t, query, len(Must(r.Admin.Catalog.ListPackages(t.Context(), &v1.ListPackagesRequest{Repository: repo, Query: query}))(t).GetPackages()), count)
		}
	}
	add("1", "Ärger first")
	add("2", "Second")
	wantFound(map[string]int{"pkg SECOND": 1, "first": 0, "first second": 0})
	Check(t, deleteVersions(t, r.Admin, repo, "Pkg", "2"))
	wantFound(map[string]int{"Ärger FIRST": 1, "second": 0})
	add("3", strings.Repeat("long ", 800)+"end")
	add("4", "fourth")
	wantFound(map[string]int{"fourth": 1, "end": 0})
	Check(t, deleteVersions(t, r.Admin, repo, "Pkg", "4"))
	wantFound(map[string]int{"end": 1})
}
