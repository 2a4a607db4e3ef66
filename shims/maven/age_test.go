package maven_test

import (
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stowage-registry/stowage/internal/testenv"
)

func (s site) modifiedAgo(age time.Duration) string {
	return "Last-Modified: " + s.clock.Now().Add(-age).UTC().Format(http.TimeFormat)
}

func (s site) clearsIn(wait time.Duration) string {
	return "it clears at " + s.clock.Now().Add(wait).UTC().Format(time.RFC3339)
}

func (s site) offerAged(ages map[string]time.Duration) {
	for version, age := range ages {
		offer(s.upstream, lib(version, ".jar"), "public "+version, s.modifiedAgo(age))
		offer(s.upstream, lib(version, ".pom"), jarPOM, s.modifiedAgo(age))
	}
	offer(s.upstream, libMetadata, versionList(slices.Sorted(maps.Keys(ages))...))
}

func TestMinimumAge(t *testing.T) {
	siteCases{
		"releases": func(s site) {
			s.offerAged(map[string]time.Duration{"1.0": 9 * day, "2.0": 8 * day, "3.0": day, "4.0": 0})
			s.all.read(lib("3.0", ".jar"))
			s.setMinAge(day + time.Hour)
			for _, r := range s.both() {
				testenv.Equal(s.t, "release", r.lists("1.0", "2.0").Release, "2.0")
				r.refuses(lib("3.0", ".jar"), http.StatusForbidden, s.clearsIn(time.Hour))
				r.refuses(lib("4.0", ".jar"), http.StatusForbidden, s.clearsIn(day+time.Hour))
				r.serves(lib("2.0", ".jar"), "public 2.0")
				testenv.Equal(s.t, "the listing", r.links(libDir), []string{"../", "2.0/", "maven-metadata.xml"})
			}
			testenv.Equal(s.t, "fetches below the first that is old enough", s.asked(lib("1.0", ".pom")), 0)
			s.clock.Advance(time.Hour)
			s.all.lists("1.0", "2.0", "3.0")
			s.all.serves(lib("3.0", ".jar"), "public 3.0")
		},
		"nothing old enough, and an exception": func(s site) {
			s.offerAged(map[string]time.Duration{"1.0": 0})
			s.setMinAge(day)
			s.all.refuses(libMetadata, http.StatusForbidden, s.clearsIn(day))
			s.setMinAge(day, "com.example:*")
			s.all.lists("1.0")
			s.all.serves(lib("1.0", ".jar"), "public 1.0")
		},
		"a date that an outage hides": func(s site) {
			s.offerAged(map[string]time.Duration{"1.0": 9 * day, "2.0": 0})
			s.all.read(lib("1.0", ".pom"))
			s.all.lists("1.0", "2.0")
			s.upstream.Close()
			s.setMinAge(day)
			s.all.lists("1.0")
		},
		"snapshots": func(s site) {
			build := offerBuild(s.upstream, 1, s.modifiedAgo(0))
			offer(s.upstream, lib("2-SNAPSHOT", ".jar"), "plain", s.modifiedAgo(0))
			s.setMinAge(day)
			for _, path := range []string{libSnapshotIndex, build, lib("1-SNAPSHOT", ".jar"), lib("2-SNAPSHOT", ".jar")} {
				s.all.refuses(path, http.StatusForbidden, s.clearsIn(day))
			}
			s.clock.Advance(day)
			testenv.Equal(s.t, "build", s.all.metadata(libSnapshot).BuildNumber, 1)
			s.all.serves(build, "build 1")
			s.all.serves(lib("2-SNAPSHOT", ".jar"), "plain")
		},
	}.runTimed(t)
}

// This has a clock to itself, since the database dates what is cached.
func TestMinimumAgeCountsFromCachingWithNoDate(t *testing.T) {
	siteCases{"but not for what changes": func(s site) {
		release, plain := lib("1.0", ".jar"), lib("1-SNAPSHOT", ".jar")
		s.setMinAge(day)
		offer(s.upstream, release, "undated")
		offer(s.upstream, plain, "undated")
		s.all.refuses(release, http.StatusForbidden, "it clears at")
		s.all.refuses(plain, http.StatusForbidden, "has no date")
		s.clock.Advance(day + time.Hour)
		s.all.serves(release, "undated")
	}}.runTimed(t)
}
