package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stowage-registry/stowage/backend/audit"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/repository"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// Deprecation is the new message of one version. An empty one clears it.
type Deprecation struct {
	Version string
	Message string
}

// Deprecate sets deprecation messages. Nothing else in a version can change.
func (c *Catalog) Deprecate(ctx context.Context, repo *repository.Repository, pkg string, deprecations []Deprecation, expectedRevision int64) error {
	versions := make([]string, len(deprecations))
	for i, one := range deprecations {
		if err := names.CheckText("the deprecation message", one.Message, maxDescriptionBytes); err != nil {
			return err
		}
		versions[i] = one.Version
	}
	return c.changePackage(ctx, repo, pkg, existingPackage, func(ch *change) error {
		if err := ch.expectRevision(expectedRevision); err != nil {
			return err
		}
		found, err := ch.liveVersions(ctx, versions, fault.NotFound)
		if err != nil {
			return err
		}
		params := query.DeprecateVersionsParams{NamespaceID: repo.NamespaceID, PackageID: ch.pkg.ID, Revision: ch.pkg.Revision}
		for _, one := range deprecations {
			params.IDs, params.Messages = append(params.IDs, found[one.Version].ID), append(params.Messages, one.Message)
		}
		grown, err := ch.tx.DeprecateVersions(ctx, params)
		if err != nil {
			return err
		}
		ch.moved.AddMetadata(grown.MetadataBytes)
		if err := ch.checkIndexFits(grown.IndexBytes); err != nil {
			return err
		}
		return ch.audit(ctx, audit.VersionDeprecate, fmt.Sprintf("%q", deprecations))
	})
}

// DeleteVersions moves versions to the trash, all or none, and returns how many.
func (c *Catalog) DeleteVersions(ctx context.Context, repo *repository.Repository, pkg string, versions []string, expectedRevision int64) (deleted int64, err error) {
	err = c.changePackage(ctx, repo, pkg, existingPackage, func(ch *change) error {
		if err := ch.expectRevision(expectedRevision); err != nil {
			return err
		}
		deleted, err = ch.trashVersions(ctx, versions)
		return err
	})
	return deleted, err
}

// trashVersions is the one way in which versions are deleted, by any protocol,
// by the API and by retention.
func (ch *change) trashVersions(ctx context.Context, versions []string) (int64, error) {
	found, err := ch.liveVersions(ctx, versions, fault.NotFound)
	if err != nil {
		return 0, err
	}
	ids := distinctIDs(found)
	if err := ch.checkNotContained(ctx, ids, slices.Collect(maps.Keys(found))); err != nil {
		return 0, err
	}
	if err := ch.checkTagsMayGo(ctx, ids); err != nil {
		return 0, err
	}
	ch.moved.Repository.Versions -= int64(len(ids))
	if err := ch.tx.TrashVersions(ctx, query.TrashVersionsParams{
		NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, IDs: ids, Now: ch.now, Revision: ch.pkg.Revision,
	}); err != nil {
		return int64(len(ids)), err
	}
	if err := ch.ensureRequiredTag(ctx); err != nil {
		return int64(len(ids)), err
	}
	return int64(len(ids)), ch.audit(ctx, audit.VersionDelete, strings.Join(versions, " "))
}

func distinctIDs(found map[string]query.FindLiveVersionsRow) (ids []int64) {
	for _, version := range found {
		ids = append(ids, version.ID)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Pin exempts versions from retention, or ends that.
func (c *Catalog) Pin(ctx context.Context, repo *repository.Repository, pkg string, versions []string, pinned bool) error {
	action := audit.VersionUnpin
	if pinned {
		action = audit.VersionPin
	}
	return c.changePackage(ctx, repo, pkg, existingPackage, func(ch *change) error {
		found, err := ch.liveVersions(ctx, versions, fault.NotFound)
		if err != nil {
			return err
		}
		if err := ch.pin(ctx, distinctIDs(found), pinned); err != nil {
			return err
		}
		return ch.audit(ctx, action, strings.Join(versions, " "))
	})
}

func (ch *change) pin(ctx context.Context, ids []int64, pinned bool) error {
	err := ch.tx.PinVersions(ctx, query.PinVersionsParams{
		NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, IDs: ids, Pinned: pinned,
	})
	if err != nil || pinned {
		return err
	}
	return ch.tx.UnpinBuilds(ctx, query.UnpinBuildsParams{NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, IDs: ids})
}

func (ch *change) checkNotContained(ctx context.Context, ids []int64, allNames []string) error {
	user, err := ch.tx.FindLinkFromOthers(ctx, query.FindLinkFromOthersParams{
		NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, Kind: int32(linkContains), Targets: allNames, IDs: ids,
	})
	if db.NoRows(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return fault.New(fault.InUse, "%s is used by %s: delete that first", user.Target, user.Name)
}

func (ch *change) liveVersions(ctx context.Context, wanted []string, ifMissing v1.ErrorReason) (map[string]query.FindLiveVersionsRow, error) {
	ch.tx.ExpectList(len(wanted))
	return findVersions(ctx, ch.tx.Queries, &ch.pkg, wanted, ifMissing)
}

// findVersions returns the wanted versions under both their names and alternative names.
func findVersions(ctx context.Context, q *query.Queries, pkg *query.Package, wanted []string, ifMissing v1.ErrorReason) (map[string]query.FindLiveVersionsRow, error) {
	found := map[string]query.FindLiveVersionsRow{}
	if len(wanted) == 0 {
		return found, nil
	}
	for _, name := range wanted {
		if err := names.CheckEntry("version", name); err != nil {
			return nil, err
		}
	}
	rows, err := q.FindLiveVersions(ctx, query.FindLiveVersionsParams{NamespaceID: pkg.NamespaceID, PackageID: pkg.ID, Names: wanted})
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		if _, taken := found[row.AltName]; row.AltName != "" && !taken {
			found[row.AltName] = row
		}
		found[row.Name] = row
	}
	for _, name := range wanted {
		if _, ok := found[name]; !ok {
			return nil, fault.New(ifMissing, "version %s not found in %s", name, pkg.Name)
		}
	}
	return found, nil
}
