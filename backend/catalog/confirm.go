package catalog

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/stowage-registry/stowage/backend/audit"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
)

// confirmWindow is how long after its upload a wrong checksum can take a file back.
const confirmWindow = 10 * time.Minute

// Confirm notes that a checksum has matched the file, which so cannot be taken back.
func (c *Catalog) Confirm(ctx context.Context, file *File) error {
	return c.db.Write.ConfirmFile(ctx, query.ConfirmFileParams{
		NamespaceID: file.NamespaceID, PackageID: file.PackageID, ID: file.ID, SHA256: file.SHA256,
	})
}

var errEstablished = fault.New(fault.InUse, "the file is established")

// Withdraw moves a file whose checksum did not match to the trash, and reports whether
// it did. It takes only what the caller has just uploaded, and nothing has confirmed.
func (c *Catalog) Withdraw(ctx context.Context, repo *Repository, file *File) (bool, error) {
	err := c.changePackage(ctx, repo, file.Package, existingPackage, func(ch *change) error {
		version, held, err := ch.liveFiles(ctx, file.Version)
		if err != nil {
			return err
		}
		current := held[file.Name]
		if current.UnconfirmedBy == nil || *current.UnconfirmedBy != audit.Actor(ctx) ||
			!bytes.Equal(current.SHA256, file.SHA256) || ch.now.Sub(current.CreatedAt) > confirmWindow || current.Essential {
			return errEstablished
		}
		err = ch.tx.WithdrawFile(ctx, query.WithdrawFileParams{NamespaceID: repo.NamespaceID, PackageID: ch.pkg.ID, ID: current.ID})
		if err != nil {
			return err
		}
		if len(held) == 1 {
			_, err = ch.trashVersions(ctx, []string{file.Version})
			return err
		}
		return ch.trashFiles(ctx, version, []int64{current.ID}, FileSet{Version: file.Version, Names: []string{file.Name}})
	})
	if fault.Is(err, fault.InUse) || fault.Is(err, fault.NotFound) || fault.Is(err, fault.PolicyViolation) {
		return false, nil
	}
	return err == nil, err
}

// freeWithdrawn reports whether a version is in the trash only because its one file was
// taken back. It then leaves that file there, so that the version can take any other.
func (ch *change) freeWithdrawn(ctx context.Context, versionID int64) (bool, error) {
	if !ch.repo.checksumsFollow() {
		return false, nil
	}
	ids, err := ch.tx.WithdrawnWithVersion(ctx, query.WithdrawnWithVersionParams{
		NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, VersionID: versionID,
	})
	if err != nil {
		return false, err
	}
	return len(ids) > 0, ch.freeNames(ctx, ids)
}

// MissingFile was taken back, and not sent again.
type MissingFile = query.MissingFilesRow

// Complete does what CompleteVersions describes.
func (c *Catalog) Complete(ctx context.Context, repo *Repository, pkg string, versions []string) (missing []MissingFile, err error) {
	for _, version := range versions {
		err = cmp.Or(err, names.CheckEntry("version", version))
	}
	if err != nil {
		return nil, err
	}
	uploader := audit.Actor(ctx)
	err = c.changePackage(ctx, repo, pkg, existingPackage, func(ch *change) error {
		missing, err = ch.tx.MissingFiles(ctx, query.MissingFilesParams{
			NamespaceID: repo.NamespaceID, PackageID: ch.pkg.ID, Uploader: uploader, Since: ch.now.Add(-confirmWindow),
		})
		if err != nil {
			return err
		}
		missing = slices.DeleteFunc(missing, func(file MissingFile) bool { return !slices.Contains(versions, file.Version) })
		ch.tx.ExpectList(len(versions))
		live, err := ch.tx.FindLiveVersions(ctx, query.FindLiveVersionsParams{NamespaceID: repo.NamespaceID, PackageID: ch.pkg.ID, Names: versions})
		if err != nil {
			return err
		}
		var ids []int64
		for _, version := range live {
			if !slices.ContainsFunc(missing, func(file MissingFile) bool { return file.Version == version.Name }) {
				ids = append(ids, version.ID)
			}
		}
		if err := ch.confirmFiles(ctx, ids, &uploader); err != nil {
			return err
		}
		return ch.setComplete(ctx, ids, true)
	})
	return missing, err
}

// confirmFiles takes a nil uploader for any.
func (ch *change) confirmFiles(ctx context.Context, versionIDs []int64, uploader *string) error {
	return ch.tx.ConfirmFilesOfVersions(ctx, query.ConfirmFilesOfVersionsParams{
		NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, IDs: versionIDs, Uploader: uploader,
	})
}

func (ch *change) setComplete(ctx context.Context, versionIDs []int64, complete bool) error {
	return ch.tx.SetVersionsComplete(ctx, query.SetVersionsCompleteParams{
		NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, IDs: versionIDs, Complete: complete,
	})
}
