package npm_test

import (
	"bytes"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/Masterminds/semver/v3"
	"pgregory.net/rapid"

	"github.com/stowage-registry/stowage/internal/testenv"
	"github.com/stowage-registry/stowage/shims/npm"
	"github.com/stowage-registry/stowage/shims/web"
)

func FuzzRoute(f *testing.F) {
	for _, path := range []string{
		"", "p", "@s/p", "@s", "//p//1.0.0/", "p/-rev/1-a", "@s/p/-/@s/p-1.0.0.tgz", "p/-/p-1.0.0.tgz/-rev/2-a", "-rev/-rev/-rev", "p/-", "../p", "a\x00",
		"-", "-/ping", "-/package", "-/package/@s", "-/package/@s/p/dist-tags/a/b", "-/npm/v1/attestations/@s/p@1.0.0", "-/npm/v1/attestations/@",
		"-/npm/v1/attestations/..@1", "-/user/org.couchdb.user:a",
	} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		route, err := npm.ParseRoute(path)
		if err != nil {
			if problem, ok := errors.AsType[*web.Problem](err); !ok || problem.Status != http.StatusBadRequest && problem.Status != http.StatusNotFound {
				t.Fatalf("got %v, want a 400 or a 404", err)
			}
			return
		}
		segments := strings.FieldsFunc(path, func(c rune) bool { return c == '/' })
		if slices.Contains(segments, "..") {
			t.Fatalf("got %+v", route)
		}
		testenv.Equal(t, "with doubled slashes", testenv.Must(npm.ParseRoute(strings.ReplaceAll(path, "/", "//")))(t), route)
	})
}

// Whatever can be published must be found again at the URL that its packument gives.
func FuzzTarballRoute(f *testing.F) {
	for _, seed := range [][2]string{
		{"p", "1.0.0"}, {"@s/p", "v1.0.0-rc.1+abc"}, {"-rev", "1.0.0"}, {"@s/-", "1.0.0-.tgz"}, {"@s/-rev", "0.0.0-a.tgz"}, {"a-1.0.0", "1.0.0-1.0.0"}, {"-", "1.0.0-"},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, name, text string) {
		version, _, err := npm.ParseVersion(text)
		if err != nil || npm.CheckName(name) != nil {
			return
		}
		file := npm.FileStem(name, version) + ".tgz"
		testenv.Equal(t, "route", testenv.Must(npm.ParseRoute(name+"/-/"+file))(t),
			npm.Route{Package: name, Subject: file, Served: true})
		found, _ := npm.VersionOfTarball(name, file)
		testenv.Equal(t, "version", found, version)
	})
}

func compareKeys(a, b string) (int, error) {
	_, keyA, errA := npm.ParseVersion(a)
	_, keyB, errB := npm.ParseVersion(b)
	return bytes.Compare(keyA, keyB), errors.Join(errA, errB)
}

func TestSortKeyOrdersAsSemver(t *testing.T) {
	const identifier = `(0|[1-9][0-9]{0,2}|[01]?[aB-][01a-]{0,2})`
	core := rapid.StringMatching(`(0|9|10|256|4294967296)\.(0|255|256)\.[01]`)
	suffix := rapid.StringMatching(`(-` + identifier + `(\.` + identifier + `){0,2})?(\+b)?`)
	testenv.Property(t, func(t *rapid.T) {
		var versions []string
		for _, core := range rapid.SliceOfN(core, 2, 2).Draw(t, "cores") {
			for _, suffix := range rapid.SliceOfN(suffix, 10, 10).Draw(t, "suffixes") {
				versions = append(versions, core+suffix)
			}
		}
		for _, a := range versions {
			for _, b := range versions {
				if got, err := compareKeys(a, b); err != nil || got != semver.MustParse(a).Compare(semver.MustParse(b)) {
					t.Fatalf("%s against %s gives %d, %v", a, b, got, err)
				}
			}
		}
	})
}

func TestSortKeyOrdersTheSpecificationsExample(t *testing.T) {
	ordered := strings.Fields(`1.0.0-99999999999999999999 1.0.0-100000000000000000000 1.0.0-alpha 1.0.0-alpha.1 1.0.0-alpha.beta
		1.0.0-beta 1.0.0-beta.2 1.0.0-beta.11 1.0.0-rc.1 1.0.0 2.0.0 2.1.0 2.1.1 9007199254740991.0.0`)
	for i, higher := range ordered[1:] {
		testenv.Equal(t, ordered[i]+" against "+higher, testenv.Must(compareKeys(ordered[i], higher))(t), -1)
	}
}
