package rpc

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/checksum"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/policy"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

func packageProto(row *query.Package, c *call, verdicts *policy.Verdicts) (*v1.Package, error) {
	policyRevision := verdicts.Revision()
	if c.includesBlocked() {
		policyRevision = "unfiltered"
	}
	properties, err := catalog.PropertiesOf(row)
	return &v1.Package{
		Name: row.Name, Id: row.ID, Revision: row.Revision, PolicyRevision: policyRevision, Notices: verdicts.Notices(),
		CreateTime: timestamppb.New(row.CreatedAt), UpdateTime: timestamppb.New(row.UpdatedAt),
		Properties: convertAll(slices.Sorted(maps.Keys(properties)), func(key string) *v1.Property {
			return &v1.Property{Key: key, Value: properties[key]}
		}),
	}, err
}

func packageSummaryProto(row query.ListPackagesRow) *v1.PackageSummary {
	return &v1.PackageSummary{Name: row.Package, Newest: versionProto(catalog.Version{Version: query.Version{
		Name: row.Name, Alias: row.Alias, Description: row.Description, Keywords: row.Keywords,
		Deprecation: row.Deprecation, Publisher: row.Publisher, PublishedAt: row.PublishedAt,
	}})}
}

func versionProto(version catalog.Version) *v1.Version {
	return &v1.Version{
		Name: version.Name, Alias: version.Alias, Metadata: version.Metadata,
		Description: version.Description, Keywords: version.Keywords, Deprecation: version.Deprecation,
		Publisher: version.Publisher, PublishTime: timestamppb.New(version.PublishedAt),
		Pinned: version.Pinned, Files: convertAll(version.Files, fileProto), LastUsedAt: optionalTime(version.LastUsedAt), DownloadsCount: version.Downloads,
		Tags: version.Tags, Complete: version.Complete,
	}
}

func fileProto(file catalog.File) *v1.File { return fileWithSums(&file, file.Sums()) }

func fileWithSums(file *catalog.File, sums checksum.Sums) *v1.File {
	return &v1.File{
		Package: file.Package, Version: file.Version, Name: file.Name, Size: file.Size, Checksums: sums.Proto(),
		MediaType: file.MediaType, BuildGroup: file.BuildGroup, Metadata: file.Metadata, CreateTime: timestamppb.New(file.CreatedAt),
		ModifyTime: optionalTime(file.ModifiedAt), Pinned: file.Pinned,
	}
}

func tagProto(tag catalog.Tag) *v1.Tag {
	return &v1.Tag{Name: tag.Name, Version: tag.Version, UpdateTime: timestamppb.New(tag.UpdatedAt)}
}
