package catalog

import (
	"context"

	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/events"
)

// attach writes the changed ones among a version's files.
func (ch *change) attach(ctx context.Context, versionID int64, files, changed []resolvedFile, displaced [][]byte) error {
	references := referencesOf(files)
	for _, sha256 := range displaced {
		references = append(references, reference{sha256: sha256})
	}
	return ch.relink(ctx, references, func() error { return ch.putVersionFiles(ctx, versionID, files, changed) })
}

// putVersionFiles also ends the leases on the blobs that the version now holds.
func (ch *change) putVersionFiles(ctx context.Context, versionID int64, files, changed []resolvedFile) error {
	if err := ch.putFiles(ctx, &versionID, changed); err != nil {
		return err
	}
	var leases []string
	for _, file := range files {
		if file.fresh == nil {
			leases = append(leases, leaseName(file.sha256))
		}
	}
	return ch.endLeases(ctx, leases)
}

func (ch *change) putFiles(ctx context.Context, versionID *int64, files []resolvedFile) error {
	if len(files) == 0 {
		return nil
	}
	uploader := events.Actor(ctx)
	rows := make([]query.AddFileParams, len(files))
	for i, file := range files {
		rows[i] = query.AddFileParams{
			NamespaceID: ch.pkg.NamespaceID, RepositoryID: ch.repo.ID, PackageID: ch.pkg.ID, VersionID: versionID, CreatedAt: ch.now,
			Name: file.Name, SHA256: file.sha256, MediaType: file.MediaType, BuildGroup: file.BuildGroup, Metadata: db.NotNull(file.Metadata),
			CountsAsDownload: file.CountsAsDownload, OutlivesVersion: file.OutlivesVersion, Essential: file.Essential,
		}
		if versionID != nil && !file.CreatedAt.IsZero() {
			rows[i].CreatedAt = file.CreatedAt
		}
		if file.Unverified && ch.repo.ChecksumsFollow() {
			rows[i].UnconfirmedBy = &uploader
		}
		if versionID != nil {
			ch.moved.AddMetadata(int64(len(file.Metadata)))
		}
	}
	if len(files) == 1 && files[0].nameIsFree {
		return ch.tx.AddFile(ctx, rows[0])
	}
	params := query.PutFilesParams{NamespaceID: ch.pkg.NamespaceID, RepositoryID: ch.repo.ID, PackageID: ch.pkg.ID, VersionID: versionID, Uploader: uploader}
	for _, row := range rows {
		params.Names, params.Dates = append(params.Names, row.Name), append(params.Dates, row.CreatedAt)
		params.Digests = append(params.Digests, row.SHA256)
		params.MediaTypes = append(params.MediaTypes, row.MediaType)
		params.BuildGroups = append(params.BuildGroups, row.BuildGroup)
		params.Metadata = append(params.Metadata, row.Metadata)
		params.CountsAsDownload = append(params.CountsAsDownload, row.CountsAsDownload)
		params.OutlivesVersion = append(params.OutlivesVersion, row.OutlivesVersion)
		params.Essential = append(params.Essential, row.Essential)
		params.Unconfirmed = append(params.Unconfirmed, row.UnconfirmedBy != nil)
	}
	return ch.tx.PutFiles(ctx, params)
}
