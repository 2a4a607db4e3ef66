package catalog

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/stowage-registry/stowage/backend/audit"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
)

// Tag is a tag whose version is live.
type Tag = query.ListTagsRow

// SetTag points a tag at a version.
func (c *Catalog) SetTag(ctx context.Context, repo *Repository, pkg, tag, version string) error {
	if err := names.CheckEntry("tag", tag); err != nil {
		return err
	}
	return c.changePackage(ctx, repo, pkg, existingPackage, func(ch *change) error {
		found, err := ch.liveVersions(ctx, []string{version}, fault.NotFound)
		if err != nil {
			return err
		}
		return ch.setTags(ctx, found[version].ID, version, []string{tag}, version != found[version].Name)
	})
}

// DeleteTag removes a tag and leaves its version.
func (c *Catalog) DeleteTag(ctx context.Context, repo *Repository, pkg, tag string) error {
	return c.changePackage(ctx, repo, pkg, existingPackage, func(ch *change) error {
		if _, err := liveTag(ctx, ch.tx.Queries, &ch.pkg, tag); err != nil {
			return err
		}
		if tag == ch.repo.Policy.RequiredTag {
			return fault.New(fault.PolicyViolation, "tag %s cannot be deleted: it is the required_tag in the policy of %s", tag, repo.Name)
		}
		if err := cmp.Or(ch.repo.checkTagMutable(tag), ch.audit(ctx, audit.TagDelete, tag)); err != nil {
			return err
		}
		return ch.tx.DeleteTag(ctx, query.DeleteTagParams{NamespaceID: repo.NamespaceID, PackageID: ch.pkg.ID, Name: tag})
	})
}

// ListTags returns a package's tags in byte order.
func (c *Catalog) ListTags(ctx context.Context, repo *Repository, name, after string, limit int32) ([]Tag, error) {
	pkg, err := c.Package(ctx, repo, name)
	if err != nil {
		return nil, err
	}
	return c.db.Read.ListTags(ctx, query.ListTagsParams{NamespaceID: repo.NamespaceID, PackageID: pkg.ID, After: after, MaxRows: limit})
}

func liveTag(ctx context.Context, q *query.Queries, pkg *query.Package, tag string) (query.GetLiveTagRow, error) {
	if err := names.CheckEntry("tag", tag); err != nil {
		return query.GetLiveTagRow{}, err
	}
	row, err := q.GetLiveTag(ctx, query.GetLiveTagParams{NamespaceID: pkg.NamespaceID, PackageID: pkg.ID, Name: tag})
	if db.NoRows(err) {
		err = fault.New(fault.NotFound, "tag %s not found in %s", tag, pkg.Name)
	}
	return row, err
}

func (ch *change) setTags(ctx context.Context, versionID int64, version string, tags []string, byAlias bool) error {
	if len(tags) == 0 {
		return nil
	}
	for _, tag := range tags {
		refusal := ch.repo.checkTagMutable(tag)
		if refusal == nil {
			continue
		}
		current, err := liveTag(ctx, ch.tx.Queries, &ch.pkg, tag)
		if err == nil && current.VersionID != versionID {
			return refusal
		}
		if err != nil && !fault.Is(err, fault.NotFound) {
			return err
		}
	}
	if err := ch.audit(ctx, audit.TagSet, strings.Join(tags, " ")+" -> "+version); err != nil {
		return err
	}
	return ch.tx.SetTags(ctx, query.SetTagsParams{
		NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, VersionID: versionID, ByAlias: byAlias, Now: ch.now,
		Names: slices.Compact(slices.Sorted(slices.Values(tags))),
	})
}

func (ch *change) ensureRequiredTag(ctx context.Context) error {
	if ch.repo.Policy.RequiredTag == "" {
		return nil
	}
	return ch.tx.EnsureTag(ctx, query.EnsureTagParams{
		NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, Name: ch.repo.Policy.RequiredTag, Now: ch.now,
	})
}

// checkTagsMayGo refuses to delete versions that hold an immutable tag, which
// could otherwise be set anew.
func (ch *change) checkTagsMayGo(ctx context.Context, versionIDs []int64) error {
	if len(ch.repo.Policy.ImmutableTags) == 0 {
		return nil
	}
	tags, err := ch.tx.TagsOfVersions(ctx, query.TagsOfVersionsParams{NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, IDs: versionIDs})
	for _, tag := range tags {
		err = cmp.Or(err, ch.repo.checkTagMutable(tag))
	}
	return err
}
