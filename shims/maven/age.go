package maven

import (
	"context"
	"slices"
	"time"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

// maxDatedVersions bounds the POMs that one read of metadata may fetch.
const maxDatedVersions = 20

func (r remote) now() time.Time { return r.plan.GetNow().AsTime() }

func (r remote) checkAge(what string, since time.Time) error {
	return r.plan.CheckAge(r.source, what, since)
}

func (r remote) dateOf(fetched *v1.FetchedFile) time.Time {
	if date := fetched.GetModifyTime(); date != nil {
		return date.AsTime()
	}
	return r.now()
}

// mayListYoung is false when the metadata itself is old enough.
func (r remote) mayListYoung(document *metadata) bool {
	updated, err := time.Parse(timeLayout, document.lastUpdated())
	return r.source.GetMinAge() != nil && (err != nil || r.checkAge(metadataName, updated) != nil)
}

// youngVersions walks down to the first release whose POM is old enough, and says
// why each above it is left out. One whose date an outage hides counts as young.
func (r remote) youngVersions(ctx context.Context, pkg string, document *metadata) (map[string]error, error) {
	young := map[string]error{}
	if !r.mayListYoung(document) {
		return young, nil
	}
	var outage error
	describe, dated := r.describe, 0
	for _, version := range slices.Backward(document.versions()) {
		at := coordinates{pkg, version}
		if isSnapshot(version) || r.checkBlocks(at) != nil {
			continue
		}
		if dated++; dated > maxDatedVersions {
			break
		}
		switch _, date, err := describe(ctx, at, at.artifact()+"-"+version+".pom"); {
		case err == nil:
			refusal := r.checkAge(at.String(), date)
			if refusal == nil {
				return young, nil
			}
			young[version] = refusal
		case upstream.IsOutage(err):
			young[version], outage = err, err
			describe = r.describeCached // One wait for a hanging upstream is enough.
		case !web.IsNotFound(err):
			return nil, err
		case outage != nil:
			young[version] = outage
		}
	}
	return young, nil
}

// admittedSnapshot refuses metadata whose build would be refused, since an
// upstream names no older one to fall back to.
func (r remote) admittedSnapshot(ctx context.Context, at coordinates) (*renderedMetadata, error) {
	if err := r.checkBlocks(at); err != nil {
		return nil, err
	}
	found, err := r.fetchMetadata(ctx, at)
	if err != nil || !r.mayListYoung(found.content) {
		return found, err
	}
	pom, ok := found.content.buildOf(at, artifactName{stem: at.artifact(), extension: "pom"})
	if !ok {
		return found, nil
	}
	_, date, err := r.describe(ctx, at, pom)
	if err != nil {
		return nil, err
	}
	return found, r.checkAge(pom, date)
}
