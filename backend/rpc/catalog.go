package rpc

import (
	"context"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/admission"
	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/policy"
	"github.com/stowage-registry/stowage/backend/repository"
	"github.com/stowage-registry/stowage/backend/rpc/convert"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/gen/stowage/v1/stowagev1connect"
)

type catalogService struct{ *Parts }

func repositoryOf(ctx context.Context) *repository.Repository { return callOf(ctx).repository }

func (s catalogService) PublishVersion(ctx context.Context, request *v1.PublishVersionRequest) (*v1.PublishVersionResponse, error) {
	publication, err := s.parsePublication(ctx, request.GetPublication(), 0)
	if err != nil {
		return nil, err
	}
	created, err := s.Catalog.Publish(ctx, repositoryOf(ctx), *publication)
	return &v1.PublishVersionResponse{Created: created}, err
}

func (s catalogService) GetPackage(ctx context.Context, request *v1.GetPackageRequest) (*v1.GetPackageResponse, error) {
	verdicts, err := s.servedPackage(ctx, request.GetPackage())
	if err != nil {
		return nil, err
	}
	found, err := s.Catalog.Package(ctx, repositoryOf(ctx), request.GetPackage())
	if err != nil {
		return nil, err
	}
	pkg, err := packageProto(found, callOf(ctx), verdicts)
	return &v1.GetPackageResponse{Package: pkg}, err
}

func (s catalogService) ListPackages(ctx context.Context, request *v1.ListPackagesRequest) (*v1.ListPackagesResponse, error) {
	if err := names.CheckText("start_after", request.GetStartAfter(), names.MaxEntryBytes); err != nil {
		return nil, err
	}
	filter := catalog.PackageFilter{Prefix: request.GetPrefix(), Query: request.GetQuery()}
	key := func(row query.ListPackagesRow) string { return row.Package }
	page, next, err := paging.List(request,
		paging.Filtered(func(after string, limit int32) ([]query.ListPackagesRow, error) {
			return s.Catalog.ListPackages(ctx, repositoryOf(ctx), filter, max(after, request.GetStartAfter()), limit)
		}, key, func(row *query.ListPackagesRow) (bool, error) {
			verdicts, err := s.readVerdicts(ctx, row.Package)
			if err != nil {
				return false, err
			}
			return s.Policy.Summarize(ctx, verdicts, row)
		}), key, convert.PackageSummary)
	return &v1.ListPackagesResponse{Packages: page, NextPageToken: next}, err
}

func (s catalogService) StreamPackage(ctx context.Context, request *v1.StreamPackageRequest, stream stowagev1connect.CatalogServiceStreamPackageServerStream) error {
	return s.streamPackage(ctx, request.GetPackage(), request.GetKnownVersionsToken(), func(part catalog.PackagePart, verdicts *policy.Verdicts) (err error) {
		message := &v1.StreamPackageResponse{
			Tags: convert.All(verdicts.Tags(part.Tags), convert.Tag), Versions: convert.All(verdicts.Versions(part.Versions), convert.Version),
			VersionsToken: part.Token, Continues: part.Continues,
		}
		if part.First {
			if message.Package, err = packageProto(part.Package, callOf(ctx), verdicts); err != nil {
				return err
			}
		}
		return stream.Send(message)
	})
}

// streamPackage passes the gate as the rebuild of an index.
func (p *Parts) streamPackage(ctx context.Context, pkg, knownToken string, send func(catalog.PackagePart, *policy.Verdicts) error) error {
	c := callOf(ctx)
	verdicts, err := p.servedPackage(ctx, pkg)
	if err != nil {
		return err
	}
	_, release, err := p.Gate.Acquire(ctx, admission.Work{
		Units: admission.RebuildUnits, Source: admission.RebuildOf(c.repository.Format), Namespace: c.scope.Namespace, Principal: c.principal.Name,
	})
	if err != nil {
		return err
	}
	defer release()
	known := catalog.Known{Token: knownToken, View: c.policyRevision(verdicts)}
	return p.Catalog.StreamPackage(ctx, c.repository, pkg, known, func(part catalog.PackagePart) error { return send(part, verdicts) })
}

func (s catalogService) SetPackageProperties(ctx context.Context, request *v1.SetPackagePropertiesRequest) (*v1.SetPackagePropertiesResponse, error) {
	properties := catalog.Properties{}
	for _, property := range request.GetProperties() {
		properties[property.GetKey()] = property.GetValue()
	}
	return &v1.SetPackagePropertiesResponse{}, s.Catalog.SetProperties(ctx, repositoryOf(ctx), request.GetPackage(), properties)
}

func (s catalogService) DeletePackage(ctx context.Context, request *v1.DeletePackageRequest) (*v1.DeletePackageResponse, error) {
	deleted, err := s.Catalog.DeletePackage(ctx, repositoryOf(ctx), request.GetPackage(), request.GetExpectedRevision())
	return &v1.DeletePackageResponse{DeletedVersions: deleted}, err
}

func (s catalogService) GetVersion(ctx context.Context, request *v1.GetVersionRequest) (*v1.GetVersionResponse, error) {
	verdicts, err := s.readVerdicts(ctx, request.GetPackage())
	if err != nil {
		return nil, err
	}
	selector := catalog.FileSelector{Package: request.GetPackage(), Version: request.GetVersion(), Tag: request.GetTag()}
	options := catalog.VersionOptions{WithTags: request.GetWithTags(), MaxMetadataBytes: request.GetMaxMetadataBytes()}
	found, err := s.Policy.Version(ctx, verdicts, repositoryOf(ctx), selector, options)
	return &v1.GetVersionResponse{Version: convert.Version(found)}, err
}

func (s catalogService) ListVersions(ctx context.Context, request *v1.ListVersionsRequest) (*v1.ListVersionsResponse, error) {
	after, size, err := paging.Parse(request)
	if err != nil {
		return nil, err
	}
	cursor, err := parseVersionCursor(after)
	if err != nil {
		return nil, err
	}
	filter := catalog.VersionFilter{
		RefersTo: request.GetRefersTo(), WithFiles: request.GetDetailed(), WithTags: request.GetWithTags(), Descending: request.GetDescending(),
	}
	verdicts, err := s.readVerdicts(ctx, request.GetPackage())
	if err != nil {
		return nil, err
	}
	page, err := s.Policy.ListVersions(ctx, verdicts, repositoryOf(ctx), request.GetPackage(), filter, cursor, size)
	response := &v1.ListVersionsResponse{Versions: convert.All(page.Versions, convert.Version)}
	if !request.GetDetailed() {
		for _, version := range response.Versions {
			version.Metadata = nil
		}
	}
	if page.Next != nil {
		response.NextPageToken = paging.Token(hex.EncodeToString(page.Next.SortKey) + "." + strconv.FormatInt(page.Next.ID, 10))
	}
	return response, err
}

func parseVersionCursor(after string) (cursor catalog.VersionCursor, err error) {
	key, id, _ := strings.Cut(after, ".")
	if cursor.SortKey, err = hex.DecodeString(key); err != nil {
		return cursor, paging.ErrToken
	}
	cursor.ID, err = paging.ParseID(id)
	return cursor, err
}

func (s catalogService) DeprecateVersions(ctx context.Context, request *v1.DeprecateVersionsRequest) (*v1.DeprecateVersionsResponse, error) {
	deprecations := convert.All(request.GetDeprecations(), func(given *v1.Deprecation) catalog.Deprecation {
		return catalog.Deprecation{Version: given.GetVersion(), Message: given.GetMessage()}
	})
	err := s.Catalog.Deprecate(ctx, repositoryOf(ctx), request.GetPackage(), deprecations, request.GetExpectedRevision())
	return &v1.DeprecateVersionsResponse{}, err
}

func (s catalogService) DeleteVersions(ctx context.Context, request *v1.DeleteVersionsRequest) (*v1.DeleteVersionsResponse, error) {
	deleted, err := s.Catalog.DeleteVersions(ctx, repositoryOf(ctx), request.GetPackage(), request.GetVersions(), request.GetExpectedRevision())
	return &v1.DeleteVersionsResponse{DeletedVersions: deleted}, err
}

func (s catalogService) PinVersions(ctx context.Context, request *v1.PinVersionsRequest) (*v1.PinVersionsResponse, error) {
	return &v1.PinVersionsResponse{}, s.Catalog.Pin(ctx, repositoryOf(ctx), request.GetPackage(), request.GetVersions(), !request.GetUnpin())
}

func (p *Parts) fileSet(ctx context.Context, pkg, version string, fileNames []string) catalog.FileSet {
	files := catalog.FileSet{Package: pkg, Version: version, Names: fileNames}
	if rules := p.Policy.Ecosystem(repositoryOf(ctx).Format); rules != nil {
		files.CompanionSuffix = rules.CompanionSuffix
	}
	return files
}

func (s catalogService) DeleteFiles(ctx context.Context, request *v1.DeleteFilesRequest) (*v1.DeleteFilesResponse, error) {
	deleted, err := s.Catalog.DeleteFiles(ctx, repositoryOf(ctx), catalog.FileDeletion{
		FileSet:     s.fileSet(ctx, request.GetPackage(), request.GetVersion(), request.GetNames()),
		WithVersion: request.GetWithVersion(), Condition: request.GetCondition(),
	})
	return &v1.DeleteFilesResponse{DeletedFiles: deleted}, err
}

func (s catalogService) ListFiles(ctx context.Context, request *v1.ListFilesRequest) (*v1.ListFilesResponse, error) {
	verdicts, err := s.readVerdicts(ctx, request.GetPackage())
	if err != nil {
		return nil, err
	}
	if err := verdicts.CheckBlocks(request.GetVersion()); err != nil {
		return nil, err
	}
	key := func(file catalog.File) string { return strconv.FormatInt(file.ID, 10) }
	page, next, err := paging.List(request,
		paging.Filtered(func(after string, limit int32) ([]catalog.File, error) {
			id, err := paging.ParseID(after)
			if err != nil {
				return nil, err
			}
			return s.Catalog.ListFiles(ctx, repositoryOf(ctx), request.GetPackage(), request.GetVersion(), id, limit)
		}, key, func(file *catalog.File) (bool, error) {
			return verdicts.CheckVersion(file.Version, file.Date()) == nil, nil
		}), key, convert.File)
	return &v1.ListFilesResponse{Files: page, NextPageToken: next}, err
}

func (s catalogService) SetTag(ctx context.Context, request *v1.SetTagRequest) (*v1.SetTagResponse, error) {
	verdicts, err := s.writeVerdicts(ctx, request.GetPackage())
	if err != nil {
		return nil, err
	}
	if err := verdicts.CheckTagging(request.GetVersion(), request.GetTag()); err != nil {
		return nil, err
	}
	return &v1.SetTagResponse{}, s.Catalog.SetTag(ctx, repositoryOf(ctx), request.GetPackage(), request.GetTag(), request.GetVersion())
}

func (s catalogService) ListTags(ctx context.Context, request *v1.ListTagsRequest) (*v1.ListTagsResponse, error) {
	if err := names.CheckText("start_after", request.GetStartAfter(), names.MaxEntryBytes); err != nil {
		return nil, err
	}
	verdicts, err := s.servedPackage(ctx, request.GetPackage())
	if err != nil {
		return nil, err
	}
	key := func(tag catalog.Tag) string { return tag.Name }
	page, next, err := paging.List(request,
		paging.Filtered(func(after string, limit int32) ([]catalog.Tag, error) {
			return s.Catalog.ListTags(ctx, repositoryOf(ctx), request.GetPackage(), max(after, request.GetStartAfter()), limit)
		}, key, func(tag *catalog.Tag) (bool, error) {
			*tag = verdicts.Tag(*tag)
			return tag.Version != "", nil
		}), key, convert.Tag)
	return &v1.ListTagsResponse{Tags: page, NextPageToken: next}, err
}

func (s catalogService) DeleteTag(ctx context.Context, request *v1.DeleteTagRequest) (*v1.DeleteTagResponse, error) {
	return &v1.DeleteTagResponse{}, s.Catalog.DeleteTag(ctx, repositoryOf(ctx), request.GetPackage(), request.GetTag(), request.GetExpectedRevision())
}

func (c *call) policyRevision(verdicts *policy.Verdicts) string {
	if c.includesBlocked() {
		return "unfiltered"
	}
	return verdicts.Revision()
}

func packageProto(row *query.Package, c *call, verdicts *policy.Verdicts) (*v1.Package, error) {
	properties, err := catalog.PropertiesOf(row)
	return &v1.Package{
		Name: row.Name, Id: row.ID, Revision: row.Revision, PolicyRevision: c.policyRevision(verdicts), Notices: verdicts.Notices(), IndexBytes: row.IndexBytes,
		RefusedVersions: verdicts.RefusedVersions(), CreateTime: timestamppb.New(row.CreatedAt), UpdateTime: timestamppb.New(row.UpdatedAt),
		Properties: convert.All(slices.Sorted(maps.Keys(properties)), func(key string) *v1.Property {
			return &v1.Property{Key: key, Value: properties[key]}
		}),
	}, err
}
