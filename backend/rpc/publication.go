package rpc

import (
	"cmp"
	"context"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/checksum"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/repository"
	"github.com/stowage-registry/stowage/backend/rpc/convert"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// parsePublication expects exactly sourceless files that name no source.
func (p *Parts) parsePublication(ctx context.Context, given *v1.Publication, sourceless int) (publication *catalog.Publication, err error) {
	publication = &catalog.Publication{
		Package: given.GetPackage(), Tags: given.GetTags(), Condition: given.GetCondition(),
		Links: convert.All(given.GetLinks(), func(link *v1.Link) catalog.Link {
			return catalog.Link{Kind: link.GetKind(), Target: link.GetTarget()}
		}),
		Files: convert.All(given.GetFiles(), func(file *v1.FileSpec) catalog.FileSpec {
			return catalog.FileSpec{
				Name: file.GetName(), Size: file.Size, MediaType: file.GetMediaType(), BuildGroup: file.GetBuildGroup(),
				Metadata: file.GetMetadata(), CountsAsDownload: file.GetCountsAsDownload(), OutlivesVersion: file.GetOutlivesVersion(),
				Essential: file.GetEssential(),
			}
		}),
	}
	if given.GetVersion() != nil {
		if publication.Version, err = parseVersionSpec(callOf(ctx), given.GetVersion()); err != nil {
			return nil, err
		}
	}
	if err := publication.Check(); err != nil {
		return nil, err
	}
	if err := parseFileDates(callOf(ctx), given.GetFiles(), publication.Files); err != nil {
		return nil, err
	}
	for i, file := range given.GetFiles() {
		if file.GetSource() == nil {
			sourceless--
		} else if err := p.parseSource(ctx, file, &publication.Files[i]); err != nil {
			return nil, err
		}
	}
	if sourceless != 0 {
		return nil, fault.New(fault.InvalidArgument,
			"every file needs an upload_id or a digest, except that in a commit exactly one has neither and gets the committed bytes")
	}
	if repositoryOf(ctx).Kind != repository.KindHosted {
		return publication, nil // A cache stores what it may not serve, to know its date and its parts.
	}
	verdicts, err := p.writeVerdicts(ctx, publication.Package)
	if err != nil {
		return nil, err
	}
	if err := verdicts.CheckPublication(ctx, publication); err != nil {
		return nil, err
	}
	return publication, p.checkHidesNothing(ctx, publication)
}

// checkHidesNothing keeps a publisher from taking the name of a public package that others use.
func (p *Parts) checkHidesNothing(ctx context.Context, publication *catalog.Publication) error {
	c := callOf(ctx)
	if publication.Version == nil || c.principal.Has(auth.Admin, c.scope) {
		return nil
	}
	virtual, err := p.Repositories.WouldHide(ctx, c.repository, p.Policy.Ecosystem(c.repository.Format), publication.Package)
	if err != nil || virtual == nil {
		return err
	}
	name := "a virtual repository"
	if c.canRead(virtual) {
		name = virtual.Name.String()
	}
	return fault.New(fault.PolicyViolation,
		"publishing %s would hide a package of the upstream, which is in use through %s. Choose another name, "+
			"have the name added to --merge or --reserve there, or have an admin of %s publish its first version",
		publication.Package, name, c.scope)
}

func (p *Parts) parseSource(ctx context.Context, given *v1.FileSpec, file *catalog.FileSpec) (err error) {
	if _, byDigest := given.GetSource().(*v1.FileSpec_Digest); byDigest {
		file.Digest, err = checksum.ParseDigest(given.GetDigest())
		return err
	}
	id, err := parseUploadID(given.GetUploadId())
	if err != nil {
		return err
	}
	file.Staged, err = p.Uploads.Staged(ctx, ownerOf(ctx), id)
	return err
}

func parseFileDates(c *call, given []*v1.FileSpec, files []catalog.FileSpec) error {
	for i, file := range given {
		if file.GetCreateTime() == nil {
			continue
		}
		at, err := convert.ParseTime("create_time", file.GetCreateTime())
		if err = cmp.Or(err, c.require(auth.Admin, c.scope)); err != nil {
			return err
		}
		files[i].CreatedAt = *at
	}
	return nil
}

func parseVersionSpec(c *call, given *v1.VersionSpec) (*catalog.VersionSpec, error) {
	spec := &catalog.VersionSpec{
		Name: given.GetName(), AltName: given.GetAlias(), SortKey: given.GetSortKey(), Metadata: given.GetMetadata(),
		Description: given.GetDescription(), Keywords: given.GetKeywords(), Deprecation: given.GetDeprecation(),
		ReplacesDescription: given.GetReplacesDescription(),
		Publisher:           cmp.Or(given.GetPublisher(), c.principal.Name),
		Prerelease:          given.GetPrerelease(), UnindexedBytes: given.GetUnindexedBytes(),
		PromotedFrom: given.GetPromotedFrom(), Upstream: given.GetUpstream(),
	}
	isCached := c.repository.Kind == repository.KindRemote
	if isCached {
		spec.Publisher, spec.PromotedFrom, spec.Upstream = "", "", ""
	}
	if given.GetPublisher()+spec.PromotedFrom+spec.Upstream == "" && given.GetPublishTime() == nil {
		return spec, nil
	}
	at, err := convert.ParseTime("publish_time", given.GetPublishTime())
	if err != nil {
		return nil, err
	}
	if at != nil {
		spec.PublishedAt = *at
	}
	if isCached {
		return spec, nil
	}
	return spec, c.require(auth.Admin, c.scope)
}
