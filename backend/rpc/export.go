package rpc

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/policy"
	"github.com/stowage-registry/stowage/backend/rpc/convert"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/gen/stowage/v1/stowagev1connect"
)

type exportService struct{ *Parts }

func (s exportService) ListPackageNames(ctx context.Context, request *v1.ListPackageNamesRequest) (*v1.ListPackageNamesResponse, error) {
	itself := func(name string) string { return name }
	page, next, err := paging.List(request, func(after string, limit int32) ([]string, error) {
		return s.Catalog.PackageNames(ctx, repositoryOf(ctx), after, limit)
	}, itself, itself)
	return &v1.ListPackageNamesResponse{Names: page, NextPageToken: next}, err
}

func (s exportService) ExportPackage(ctx context.Context, request *v1.ExportPackageRequest, stream stowagev1connect.ExportServiceExportPackageServerStream) error {
	return s.streamPackage(ctx, request.GetPackage(), "", func(part catalog.PackagePart, verdicts *policy.Verdicts) error {
		details, err := s.Catalog.ExportDetails(ctx, part)
		if err != nil {
			return err
		}
		message := &v1.ExportPackageResponse{Tags: convert.All(part.Tags, convert.Tag)}
		if part.First {
			pkg, err := packageProto(part.Package, callOf(ctx), verdicts)
			if err != nil {
				return err
			}
			message.Properties = pkg.GetProperties()
		}
		for _, version := range part.Versions {
			exported := exportVersion(version, details)
			if refusal := verdicts.CheckVersion(version.Name, version.PublishedAt); refusal != nil {
				exported = &v1.ExportedVersion{Spec: &v1.VersionSpec{Name: version.Name}, Refusal: refusal.Error()}
			} else if int64(len(version.Metadata)) > request.GetMaxMetadataBytes() {
				exported.Spec.Metadata, exported.MetadataOmitted = nil, true
			}
			message.Versions = append(message.Versions, exported)
		}
		return stream.Send(message)
	})
}

func exportVersion(v catalog.Version, details catalog.ExportDetails) *v1.ExportedVersion {
	return &v1.ExportedVersion{
		Spec: &v1.VersionSpec{
			Name: v.Name, Alias: v.AltName, SortKey: v.SortKey, Metadata: v.Metadata, Description: v.Description, Keywords: v.Keywords,
			Deprecation: v.Deprecation, PublishTime: timestamppb.New(v.PublishedAt), Publisher: v.Publisher, Prerelease: v.Prerelease,
			UnindexedBytes: min(max(int64(len(v.Metadata)+len(v.Deprecation))-v.IndexBytes, 0), int64(len(v.Metadata))),
			PromotedFrom:   v.PromotedFrom, Upstream: v.Upstream,
		},
		Links: details.Links[v.ID], Pinned: v.Pinned, Complete: v.Complete,
		Files: convert.All(v.Files, func(f catalog.File) *v1.ExportedFile {
			return &v1.ExportedFile{Checksums: f.Sums().Proto(), Damaged: f.DamagedAt != nil, Spec: &v1.FileSpec{
				Name: f.Name, Size: &f.Size, MediaType: f.MediaType, BuildGroup: f.BuildGroup, Metadata: f.Metadata, CreateTime: timestamppb.New(f.Date()),
				CountsAsDownload: f.CountsAsDownload, OutlivesVersion: f.OutlivesVersion, Essential: details.Essential[f.ID],
			}}
		}),
	}
}
