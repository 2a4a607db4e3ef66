package catalog

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/backend/checksum"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/jobs"
)

// resolvedFile is a file whose blob is known to be available to the change.
type resolvedFile struct {
	FileSpec
	sha256 []byte
	// fresh is nil when the package holds the blob already.
	fresh *Blob
	// nameIsFree says that it replaces no row.
	nameIsFree bool
}

func referencesOf(files []resolvedFile) []reference {
	references := make([]reference, len(files))
	for i, file := range files {
		references[i] = reference{sha256: file.sha256, fresh: file.fresh, gains: true}
	}
	return references
}

// resolve takes the staged bytes of the sessions that the change owns, and finds the other files
// among what the package holds.
func (ch *change) resolve(ctx context.Context, specs []FileSpec, owned map[uuid.UUID]bool) ([]resolvedFile, error) {
	files := make([]resolvedFile, len(specs))
	var wanted []checksum.Digest
	for i, spec := range specs {
		files[i].FileSpec = spec
		if spec.Shared != nil {
			files[i].sha256 = spec.Shared
			continue
		}
		if spec.Staged != nil {
			files[i].sha256 = spec.Staged.Sums[checksum.SHA256]
			if owned[spec.Staged.Session] {
				files[i].fresh = &spec.Staged.Blob
				continue
			}
			// A retry finds its session spent, and the bytes in the package.
			files[i].Digest = checksum.DigestOf(checksum.SHA256, files[i].sha256)
		}
		wanted = append(wanted, files[i].Digest)
	}

	held, err := ch.heldBlobs(ctx, wanted)
	if err != nil {
		return nil, err
	}
	for i := range files {
		if err := files[i].settle(held, ch.pkg.Name); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (f *resolvedFile) settle(held map[checksum.Digest]query.BlobsHeldByPackageRow, pkg string) error {
	var size int64
	blob, isHeld := held[f.Digest]
	switch {
	case f.Shared != nil:
		return nil
	case f.fresh != nil:
		size = f.fresh.Size
	case isHeld && blob.DamagedAt != nil:
		return fault.New(fault.MissingReference, "the store has lost blob %s of %s: upload it again", f.Digest, pkg)
	case isHeld:
		size, f.sha256 = blob.Size, blob.SHA256
	case f.Staged != nil:
		return fault.New(fault.UploadNotFound, "upload %s has ended, or was published elsewhere", f.Staged.Session)
	default:
		return fault.New(fault.MissingReference, "blob %s is not in %s: upload or mount it first", f.Digest, pkg)
	}
	if f.Size != nil && *f.Size != size {
		return fault.New(fault.SizeMismatch, "%s has %d bytes, but %d were declared", f.Name, size, *f.Size)
	}
	return nil
}

// claimSessions reports which sessions this transaction ended. Only their
// objects are its to keep: the others may already be deleted.
func (ch *change) claimSessions(ctx context.Context, specs []FileSpec) (map[uuid.UUID]bool, error) {
	var staged []*Staged
	for _, spec := range specs {
		if spec.Staged != nil {
			staged = append(staged, spec.Staged)
		}
	}
	slices.SortFunc(staged, func(a, b *Staged) int { return bytes.Compare(a.Session[:], b.Session[:]) })
	owned := map[uuid.UUID]bool{uuid.Nil: true}
	for _, one := range staged {
		if owned[one.Session] {
			continue
		}
		err := ch.endSession(ctx, one)
		if db.NoRows(err) {
			continue
		}
		if err == nil && one.HasLeftovers {
			err = ch.tx.Enqueue(ctx, jobs.DeleteObject{Upload: one.Session, Keep: one.Object}, time.Time{})
		}
		if err != nil {
			return nil, err
		}
		owned[one.Session] = true
	}
	return owned, nil
}

// endSession finds no rows if the session has ended before.
func (ch *change) endSession(ctx context.Context, staged *Staged) (err error) {
	namespace, expiry := ch.repo.NamespaceID, ch.now.Add(staged.Remember)
	switch open := staged.Open; {
	case open != nil:
		_, err = ch.tx.PublishOpenUpload(ctx, query.PublishOpenUploadParams{
			NamespaceID: namespace, ID: staged.Session, Generation: open.Generation, KnownSize: open.KnownSize,
			Size: staged.Size, HashStates: open.HashStates, Object: staged.Object, ExpiresAt: expiry,
		})
		if db.NoRows(err) {
			return blobstore.ErrSuperseded
		}
	case staged.Remember == 0:
		_, err = ch.tx.DeleteUnpublishedUpload(ctx, query.DeleteUnpublishedUploadParams{NamespaceID: namespace, ID: staged.Session})
	default:
		_, err = ch.tx.MarkUploadPublished(ctx, query.MarkUploadPublishedParams{NamespaceID: namespace, ID: staged.Session, Object: staged.Object, ExpiresAt: expiry})
	}
	return err
}

func (ch *change) heldBlobs(ctx context.Context, digests []checksum.Digest) (map[checksum.Digest]query.BlobsHeldByPackageRow, error) {
	held := map[checksum.Digest]query.BlobsHeldByPackageRow{}
	if len(digests) == 0 {
		return held, nil
	}
	params := query.BlobsHeldByPackageParams{NamespaceID: ch.pkg.NamespaceID, RepositoryID: ch.repo.ID, PackageID: ch.pkg.ID}
	for _, digest := range digests {
		if sum := digest.Sum(checksum.SHA256); sum != nil {
			params.SHA256s = append(params.SHA256s, sum)
		} else {
			params.SHA512s = append(params.SHA512s, digest.Sum(checksum.SHA512))
		}
	}
	rows, err := ch.tx.BlobsHeldByPackage(ctx, params)
	for _, row := range rows {
		held[checksum.DigestOf(checksum.SHA256, row.SHA256)] = row
		held[checksum.DigestOf(checksum.SHA512, row.SHA512)] = row
	}
	return held, err
}
