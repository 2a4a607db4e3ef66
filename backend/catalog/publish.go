package catalog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/repository"
)

// Publish applies a publication whole or not at all, and reports whether its
// version was created or revived. Repeating it changes nothing more.
func (c *Catalog) Publish(ctx context.Context, repo *repository.Repository, p Publication) (created bool, err error) {
	if err := p.Check(); err != nil {
		return false, err
	}
	isUsual := repo.Kind == repository.KindHosted && len(p.Files) == 1 && p.Files[0].Staged != nil && len(p.Links) == 0
	if created, err = c.tryPublish(ctx, repo, p, isUsual); errors.Is(err, errWrongBlob) {
		created, err = c.tryPublish(ctx, repo, p, false)
	}
	if fault.Is(err, fault.VersionConflict) {
		err = errors.Join(err, confirmResent(ctx, c.db.Write, repo, p.Package, p.Version.Name, p.fileNames()))
	}
	return created, err
}

func (c *Catalog) tryPublish(ctx context.Context, repo *repository.Repository, p Publication, takesBlob bool) (created bool, err error) {
	start := opening{Publication: &p, takesBlob: takesBlob}
	err = c.changePackage(ctx, repo, p.Package, start.lock, func(ch *change) error {
		if p.Version != nil {
			if err := ch.repo.CheckVersionAllowed(p.Version.Name); err != nil {
				return err
			}
		}
		if err := ch.checkPublicationsCondition(ctx, p); err != nil {
			return err
		}
		specs, err := ch.withExpectedBlobs(ctx, p)
		if err != nil {
			return err
		}
		files, err := ch.resolve(ctx, specs, start.owned)
		if err != nil {
			return err
		}
		if p.Version == nil {
			err = ch.storeWithoutVersion(ctx, files)
		} else {
			created, err = ch.publish(ctx, p, files, start.standingIn(ch))
		}
		if err != nil {
			return err
		}
		if ch.early != nil {
			return errWrongBlob
		}
		return ch.dateFiles(ctx, files)
	})
	return created, err
}

func (ch *change) standingOf(ctx context.Context, p *Publication) (*standing, error) {
	return ch.findWithTags(ctx, p.Package, p.Version.Name, p.Files[0].Name, append([]string{ch.repo.Policy.RequiredTag}, p.Tags...))
}

// publish takes the publication's standing, or nil.
func (ch *change) publish(ctx context.Context, p Publication, files []resolvedFile, known *standing) (created bool, err error) {
	if err = ch.checkContained(ctx, p.Links); err == nil && known == nil {
		known, err = ch.standingOf(ctx, &p)
	}
	if err != nil {
		return false, err
	}
	existing, placed, required := known.version, known.placed, ch.repo.Policy.RequiredTag
	shownTags := p.Tags
	if required != "" && placed[required] == "" && !slices.Contains(p.Tags, required) {
		shownTags = append(slices.Clone(p.Tags), required)
	}
	var id int64
	if existing == nil {
		created = true
		id, err = ch.createVersion(ctx, p, shownTags, files)
	} else {
		id, created = existing.ID, existing.DeletedAt != nil
		if err = ch.extendVersion(ctx, *existing, p.Version, shownTags, files); err == nil {
			err = ch.backdate(ctx, id, p)
		}
		if err == nil {
			err = ch.describeVersion(ctx, *existing, p.Version)
		}
		if err == nil {
			// These come from tags, which a version can get after its content.
			err = ch.addLinks(ctx, id, slices.DeleteFunc(slices.Clone(p.Links), func(link Link) bool { return link.Kind != linkAccompanies }))
		}
	}
	if db.IsUniqueViolation(err) {
		err = fault.New(fault.VersionConflict,
			"%s already has a version that is known as %s, perhaps in the trash, so it cannot take %s", p.Package, p.Version.AltName, p.Version.Name)
	}
	if err != nil {
		return false, err
	}
	if err := ch.setTags(ctx, id, p.Version.Name, p.Tags, placed, p.Version.AltName != ""); err != nil {
		return false, err
	}
	if slices.Contains(p.Tags, required) {
		return created, nil
	}
	return created, ch.ensureRequiredTag(ctx)
}

func (ch *change) checkContained(ctx context.Context, links []Link) error {
	var targets []string
	for _, link := range links {
		// A cache has only the parts that were asked for.
		if link.Kind == linkContains && ch.repo.Kind != repository.KindRemote {
			targets = append(targets, link.Target)
		}
	}
	_, err := ch.liveVersions(ctx, targets, fault.MissingReference)
	return err
}

func (ch *change) createVersion(ctx context.Context, p Publication, tags []string, files []resolvedFile) (int64, error) {
	if ch.pkg.VersionCount >= ch.config.MaxVersions {
		return 0, fault.New(fault.LimitExceeded,
			"package %s has %d versions, which is the limit max_package_versions", p.Package, ch.pkg.VersionCount)
	}
	spec := p.Version
	if err := ch.checkIndexFits(spec.indexBytes()); err != nil {
		return 0, err
	}
	publishedAt, pushedAt := cmp.Or(spec.PublishedAt, ch.now), ch.now
	if ch.repo.Kind == repository.KindHosted {
		pushedAt = publishedAt // An import is as old as the last file of its original.
		for _, file := range files {
			if file.CreatedAt.After(pushedAt) {
				pushedAt = file.CreatedAt
			}
		}
	}
	params := query.CreateVersionParams{
		NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, Revision: ch.pkg.Revision,
		Name: spec.Name, AltName: spec.AltName, SortKey: db.NotNull(spec.SortKey), Metadata: db.NotNull(spec.Metadata),
		Description: spec.Description, Keywords: db.NotNull(spec.Keywords), Deprecation: spec.Deprecation,
		Publisher: spec.Publisher, PublishedAt: publishedAt, PushedAt: pushedAt,
		Prerelease: spec.Prerelease, IndexBytes: spec.indexBytes(), Undated: ch.repo.Kind == repository.KindRemote && spec.PublishedAt.IsZero(),
		SearchText: spec.searchText(p.Package),
	}
	var locked lockedBlobs
	err := ch.tx.Together(func() error { return ch.reserveVersionID(ctx) }, func() (err error) {
		locked, err = ch.lockReferences(ctx, referencesOf(files))
		return err
	})
	if err != nil {
		return 0, err
	}
	id := ch.nextVersionID
	params.ID, ch.nextVersionID = id, 0
	if err = ch.tx.CreateVersion(ctx, params); err == nil && spec.AltName != "" {
		err = ch.tx.Sync(ctx) // Another version may have that name.
	}
	if err != nil {
		return 0, err
	}
	ch.moved.Repository.Versions++
	ch.moved.Namespace.Versions++
	ch.moved.AddMetadata(spec.bytes())

	if err := ch.addLinks(ctx, id, p.Links); err != nil {
		return 0, err
	}
	if err := ch.keepOrigin(ctx, spec, pushedAt); err != nil {
		return 0, err
	}
	if err := ch.recordArrival(ctx, true, spec.Name, tags, files); err != nil {
		return 0, err
	}
	for i := range files {
		files[i].nameIsFree = true
	}
	return id, ch.relinkLocked(ctx, locked, func() error { return ch.putVersionFiles(ctx, id, files, files) })
}

// keepOrigin is for the import of a promoted version, since malware records apply to what came from an upstream.
func (ch *change) keepOrigin(ctx context.Context, spec *VersionSpec, pushedAt time.Time) error {
	if spec.PromotedFrom == "" && spec.Upstream == "" {
		return nil
	}
	_, err := ch.tx.SetOrigin(ctx, query.SetOriginParams{
		NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, Name: spec.Name, PromotedFrom: spec.PromotedFrom, Upstream: spec.Upstream, Now: pushedAt,
	})
	return err
}

// checkIndexFits refuses growth that would make the package's index too large to serve.
func (ch *change) checkIndexFits(growth int64) error {
	size := ch.pkg.IndexBytes + growth
	if growth <= 0 || size <= ch.config.MaxIndexBytes || !ch.repo.HasSingleIndex() {
		return nil
	}
	return fault.New(fault.LimitExceeded,
		"the index of %s would grow to %s with its trash, past the limit max_package_index_size, %s: delete and purge some versions",
		ch.pkg.Name, humanize.IBytes(uint64(size)), humanize.IBytes(uint64(ch.config.MaxIndexBytes)))
}

func (ch *change) addLinks(ctx context.Context, versionID int64, links []Link) error {
	if len(links) == 0 {
		return nil
	}
	params := query.AddLinksParams{NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, VersionID: versionID}
	for _, link := range links {
		params.Kinds, params.Targets = append(params.Kinds, int32(link.Kind)), append(params.Targets, link.Target)
	}
	return ch.tx.AddLinks(ctx, params)
}
