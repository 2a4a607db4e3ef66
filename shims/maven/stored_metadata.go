package maven

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/kit"
)

// storedFiles lists the files of the request's version, or with none of its whole package.
func storedFiles(ctx context.Context, q *kit.Request) iter.Seq2[*v1.File, error] {
	list := &v1.ListFilesRequest{Repository: q.Repository, Package: q.Package, Version: q.Version, PageSize: pageSize}
	return client.All(ctx, q.Backend.Catalog.ListFiles, list, (*v1.ListFilesResponse).GetFiles)
}

func storedVersions(ctx context.Context, q *kit.Request) iter.Seq2[*v1.Version, error] {
	list := &v1.ListVersionsRequest{Repository: q.Repository, Package: q.Package, PageSize: pageSize}
	return client.All(ctx, q.Backend.Catalog.ListVersions, list, (*v1.ListVersionsResponse).GetVersions)
}

// completeness is what decides whether a version is listed: its POM, and a main
// file unless the POM says that there is none or its deploy has ended.
type completeness struct {
	hasPOM, hasMain, needsNoMain bool
	updated                      time.Time
}

func storedMetadata(ctx context.Context, q *kit.Request, pkg *v1.Package) (*metadata, error) {
	if q.Version != "" {
		return snapshotMetadata(ctx, q)
	}
	versions, updated, err := completeVersions(ctx, q)
	return newIndex(q.Package, versions, pluginsOf(pkg), updated.Format(timeLayout)), err
}

func completeVersions(ctx context.Context, q *kit.Request) (listed []string, updated time.Time, err error) {
	states := map[string]completeness{}
	for file, err := range storedFiles(ctx, q) {
		if err != nil {
			return nil, updated, err
		}
		state := states[file.GetVersion()]
		if name, ok := (coordinates{q.Package, file.GetVersion()}).parseName(file.GetName()); ok && name.isPOM() {
			state.hasPOM, state.needsNoMain = true, state.needsNoMain || string(file.GetMetadata()) == "pom"
		} else if ok && name.classifier == "" && name.isArchive() {
			state.hasMain = true
		}
		state.updated = latest(state.updated, file.GetCreateTime().AsTime())
		states[file.GetVersion()] = state
	}
	if err := noteEndedDeploys(ctx, q, states); err != nil {
		return nil, updated, err
	}
	for version, state := range states {
		if state.hasPOM && (state.hasMain || state.needsNoMain) {
			listed, updated = append(listed, version), latest(updated, state.updated)
		}
	}
	return listed, updated, nil
}

func noteEndedDeploys(ctx context.Context, q *kit.Request, states map[string]completeness) error {
	lacksMain := func(state completeness) bool { return state.hasPOM && !state.hasMain && !state.needsNoMain }
	if !slices.ContainsFunc(slices.Collect(maps.Values(states)), lacksMain) {
		return nil
	}
	for version, err := range storedVersions(ctx, q) {
		if err != nil {
			return err
		}
		if state := states[version.GetName()]; version.GetComplete() {
			state.needsNoMain = true
			states[version.GetName()] = state
		}
	}
	return nil
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
