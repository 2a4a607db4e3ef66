package oci_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/testenv"
)

func TestBlocks(t *testing.T) {
	siteCases{
		"tags, patterns and ranges": func(t *testing.T, s site) {
			tags := []string{"1.2.0", "1.3.1-alpine", "1.4.0", "latest", "v1.3"}
			images := map[string]offered{}
			s.upstream.tags(tags)
			for _, tag := range tags {
				images[tag] = s.upstream.image(tag, tag)
				s.all.serves("manifests/"+tag, images[tag].Digest)
			}
			for versions, blocked := range map[string]string{
				"latest": "latest", "1.2.0": "1.2.0", "*-alpine": "1.3.1-alpine", "1.*": "1.2.0 1.3.1-alpine 1.4.0",
				">=1.3 <1.4": "1.3.1-alpine v1.3", "1.3.x": "1.3.1-alpine v1.3", "<1.3 || >=1.4": "1.2.0 1.4.0", "sha*": "",
			} {
				t.Log(versions)
				lift, left := s.block("app", versions), []string(nil)
				for _, tag := range tags {
					if image := images[tag]; strings.Contains(blocked, tag) {
						s.all.denies(blockReason, "manifests/"+tag, manifestPath(image.Descriptor), blobPath(image.Descriptor))
					} else {
						s.all.serves("manifests/"+tag, image.Digest)
						s.all.serves(manifestPath(image.Descriptor), image.Digest)
						left = append(left, tag)
					}
				}
				s.all.wantTags(left...)
				lift()
			}
		},
		"a digest, under any tag": func(_ *testing.T, s site) {
			cached, cold, good := s.upstream.image("cached", "cached"), s.upstream.image("cold", "cold"), s.upstream.image("good", "good")
			s.all.pulls("cached", cached)
			for _, d := range []ocispec.Descriptor{cached.Descriptor, cached.layer, cold.Descriptor} {
				s.block("app", d.Digest.String())
			}
			for _, i := range []image{s.cache, s.all, s.cache.asAdmin()} {
				i.denies(blockReason, append(everyRead("cached", cached), "manifests/cold", manifestPath(cold.Descriptor))...)
				i.pulls("good", good)
			}
		},
		"a whole image, in either spelling": func(t *testing.T, s site) {
			app := s.upstream.image("1", "app")
			s.all.pulls("1", app)
			listed := func() bool {
				return strings.Contains(string(s.all.get("/v2/_catalog").Want(http.StatusOK).Body), s.cache.repository+"/app")
			}
			for _, block := range [][2]string{{"app", ""}, {"library/app", "*"}, {"a*", ""}} {
				testenv.Equal(t, "in the catalog", listed(), true)
				lift := s.block(block[0], block[1])
				for _, name := range []string{"app", "library/app"} {
					s.all.named(name).denies(blockReason, append(everyRead("1", app), "manifests/2", "tags/list", "referrers/"+app.Digest.String())...)
				}
				testenv.Equal(t, "in the catalog while blocked", listed(), false)
				lift()
			}
			s.own.StoreUncheckedBlock(t, s.cache.repository, &v1.Block{Package: "app", Versions: "[unreadable", Reason: blockReason})
			s.all.denies(blockReason, append(everyRead("1", app), "manifests/2", "tags/list")...)
			s.upstream.wantAsked("manifests/2", 0)
		},
		"no later member serves it instead": func(_ *testing.T, s site) {
			merging, second := s.merging()
			second.image("1.0", "by tag")
			second.tags([]string{"1.0", "good"})
			byDigest, good := second.image("elsewhere", "by digest"), second.image("good", "good")
			s.block("app", "1.0")
			s.block("app", byDigest.Digest.String())
			merging.denies(blockReason, "manifests/1.0", manifestPath(byDigest.Descriptor), "manifests/elsewhere")
			merging.wantTags("good")
			merging.pulls("good", good)
		},
	}.run(t)
}

func TestMinimumAge(t *testing.T) {
	clears := func(date time.Time) string { return "it clears at " + date.Add(3*day).Format(time.RFC3339) }
	timedCases{
		"the best date decides": func(_ *testing.T, s site, clock *clockwork.FakeClock) {
			s.setMinAge(3 * day)
			now, up := clock.Now(), s.upstream
			old, young := now.Add(-9*day), now.Add(-day)
			annotated := up.dated("", "annotated", old).document
			annotated.Annotations = map[string]string{ocispec.AnnotationCreated: young.Format(time.RFC3339)}
			type dated struct {
				ocispec.Descriptor
				date time.Time
			}
			manifests := map[string]dated{
				"modified":  {up.dated("modified", "modified", old, "Last-Modified: "+young.Format(http.TimeFormat)).Descriptor, young},
				"annotated": {up.manifest("annotated", annotated.MediaType, annotated), young},
				"config":    {up.dated("config", "config", young).Descriptor, young},
				"index":     {up.index("index", up.dated("", "child", young).Descriptor), young},
				"epoch":     {up.dated("epoch", "epoch", time.Unix(0, 0)).Descriptor, now},
				"future":    {up.dated("future", "future", now.Add(900*day)).Descriptor, now},
			}
			up.tags([]string{"config", "old"})
			s.all.pulls("old", up.dated("old", "old", old))
			s.all.wantTags("config", "old")
			for _, step := range []time.Duration{0, 2*day - time.Second, time.Second, day} {
				clock.Advance(step)
				for tag, manifest := range manifests {
					if clock.Since(manifest.date) < 3*day {
						s.all.denies(clears(manifest.date), "manifests/"+tag, manifestPath(manifest.Descriptor), blobPath(manifest.Descriptor))
					} else {
						s.all.serves("manifests/"+tag, manifest.Digest)
					}
				}
			}
		},
		"what is cached already, and exceptions": func(_ *testing.T, s site, clock *clockwork.FakeClock) {
			date := clock.Now().Add(-day)
			young, old := s.upstream.dated("young", "young", date), s.upstream.dated("old", "old", date.Add(-9*day))
			s.all.pulls("young", young)
			s.all.pulls("old", old)
			s.setMinAge(3*day, "other")
			s.all.denies(clears(date), "manifests/young")
			s.all.pulls("old", old)
			s.setMinAge(3*day, "a*")
			s.all.pulls("young", young)
		},
		"a tag that moves to a young image": func(_ *testing.T, s site, clock *clockwork.FakeClock) {
			s.setMinAge(3 * day)
			old := s.upstream.dated("latest", "old", clock.Now().Add(-9*day))
			s.all.pulls("latest", old)
			clock.Advance(pastTTL)
			s.upstream.dated("latest", "young", clock.Now())
			s.all.denies(clears(clock.Now()), "manifests/latest")
			s.all.pulls(old.Digest.String(), old)
		},
		"a child with no date takes its index's": func(_ *testing.T, s site, clock *clockwork.FakeClock) {
			s.setMinAge(3 * day)
			attestation := s.upstream.image("", "attestation")
			index := s.upstream.index("1", s.upstream.dated("", "old", clock.Now().Add(-9*day)).Descriptor, attestation.Descriptor)
			s.all.serves("manifests/1", index.Digest)
			s.all.pulls(attestation.Digest.String(), attestation)
		},
		"an outage does not fix a wrong date": func(_ *testing.T, s site, clock *clockwork.FakeClock) {
			s.setMinAge(3 * day)
			date := clock.Now().Add(-9 * day)
			old := s.upstream.dated("1", "old", date)
			s.upstream.Handle(s.upstream.path(blobPath(old.config)), func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
			s.all.get("manifests/1").Want(http.StatusServiceUnavailable)
			s.all.pulls("1", s.upstream.dated("1", "old", date))
		},
	}.run(t)
}
