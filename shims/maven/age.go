package maven

import (
	"context"
	"slices"
	"time"

	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

// maxDatedVersions bounds the POMs that one read of metadata may fetch.
const maxDatedVersions = 20

func (r remote) now() time.Time { return r.plan.GetNow().AsTime() }

// mayListYoung is false when the metadata itself is old enough.
func (r remote) mayListYoung(ctx context.Context, pkg string, document *metadata) (bool, error) {
	if r.source.GetMinAge() == nil {
		return false, nil
	}
	updated, _ := time.Parse(timeLayout, document.lastUpdated()) // With no date it may be of any age.
	err := r.plan.Admit(ctx, r.source, pkg, "", updated)
	if web.IsRefusal(err) {
		return true, nil
	}
	return false, err
}

// addYoung walks down to the first release whose POM is served, and notes why each above
// it is not. One whose date an outage hides counts as young.
func (r remote) addYoung(ctx context.Context, pkg string, document *metadata, refused map[string]error) error {
	if may, err := r.mayListYoung(ctx, pkg, document); !may {
		return err
	}
	var outage error
	describe, dated := r.describe, 0
	for _, version := range slices.Backward(document.versions()) {
		at := coordinates{pkg, version}
		if isSnapshot(version) || web.IsBlocked(refused[version]) {
			continue
		}
		if dated++; dated > maxDatedVersions {
			break
		}
		switch _, err := describe(ctx, at, at.artifact()+"-"+version+".pom"); {
		case err == nil:
			return nil
		case web.IsRefusal(err):
			refused[version] = err
		case upstream.IsOutage(err):
			refused[version], outage = err, err
			describe = r.describeCached // One wait for a hanging upstream is enough.
		case !web.IsNotFound(err):
			return err
		case outage != nil:
			refused[version] = outage
		}
	}
	return nil
}

// admittedSnapshot refuses metadata whose build would be refused, since an
// upstream names no older one to fall back to.
func (r remote) admittedSnapshot(ctx context.Context, at coordinates) (*renderedMetadata, error) {
	found, err := r.fetchMetadata(ctx, at)
	if err != nil {
		return nil, err
	}
	pom, ok := found.content.buildOf(at, artifactName{stem: at.artifact(), extension: "pom"})
	if may, err := r.mayListYoung(ctx, at.pkg, found.content); !may || !ok {
		return found, err
	}
	_, err = r.describe(ctx, at, pom)
	return found, err
}
