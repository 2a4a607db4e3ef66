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
	"github.com/stowage-registry/stowage/backend/jobs"
)

// Blob is content that is durable but not yet in the catalog.
type Blob struct {
	Size int64
	Sums checksum.Sums
	// Object names the bytes in the store. When it is empty they are in Content.
	Object  string
	Content []byte
}

// inRow is nil for a blob in the store.
func (b *Blob) inRow() []byte {
	if b.Object != "" {
		return nil
	}
	return db.NotNull(b.Content)
}

// reference is a blob whose files a change is about to add to or take from.
type reference struct {
	sha256 []byte
	// fresh is set when the change brings the bytes itself.
	fresh *Blob
	// gains says that the repository is sure to reference the blob afterwards.
	gains bool
}

// relink is the one way to attach and detach files. It locks the blobs, lets
// edit change the file rows, and moves the byte counters by the difference in
// which blobs are referenced. Under those locks nobody else can change that.
func (ch *change) relink(ctx context.Context, references []reference, edit func() error) error {
	locked, err := ch.lockReferences(ctx, references)
	if err != nil {
		return err
	}
	return ch.relinkLocked(ctx, locked, edit)
}

// lockedBlobs is the first half of a relink.
type lockedBlobs struct {
	// before leaves out those that were just created, which are counted already.
	before map[string]query.BlobPresenceRow
	losing [][]byte
}

func (ch *change) lockReferences(ctx context.Context, references []reference) (locked lockedBlobs, _ error) {
	references = mergeReferences(references)
	created, err := ch.lockBlobs(ctx, references)
	if err != nil {
		return locked, err
	}
	for _, size := range created {
		ch.moved.Repository.Bytes += size
		ch.moved.Namespace.Bytes += size
	}
	var older [][]byte
	for _, ref := range references {
		if _, isNew := created[string(ref.sha256)]; !isNew {
			older = append(older, ref.sha256)
		}
		if !ref.gains {
			locked.losing = append(locked.losing, ref.sha256)
		}
	}
	locked.before, err = ch.presence(ctx, older)
	return locked, err
}

func (ch *change) relinkLocked(ctx context.Context, locked lockedBlobs, edit func() error) error {
	if err := edit(); err != nil {
		return err
	}
	after, err := ch.presence(ctx, locked.losing)
	if err != nil {
		return err
	}

	var adopted, orphaned [][]byte
	for sha256, was := range locked.before {
		is, mayHaveLost := after[sha256]
		if !mayHaveLost {
			is.InRepository, is.InNamespace = true, true
		}
		ch.moved.Repository.Bytes += was.Size * direction(was.InRepository, is.InRepository)
		ch.moved.Namespace.Bytes += was.Size * direction(was.InNamespace, is.InNamespace)
		switch direction(was.InNamespace, is.InNamespace) {
		case +1:
			adopted = append(adopted, was.SHA256)
		case -1:
			orphaned = append(orphaned, was.SHA256)
		}
	}
	return ch.markBlobs(ctx, adopted, orphaned)
}

func direction(was, is bool) int64 {
	switch {
	case was == is:
		return 0
	case is:
		return +1
	default:
		return -1
	}
}

// mergeReferences sorts by digest, the lock order. Repeats of a digest stay only
// if they bring bytes, since each of those has an object to settle.
func mergeReferences(references []reference) []reference {
	gains := map[string]bool{}
	for _, ref := range references {
		gains[string(ref.sha256)] = gains[string(ref.sha256)] || ref.gains
	}
	for i := range references {
		references[i].gains = gains[string(references[i].sha256)]
	}
	slices.SortFunc(references, func(a, b reference) int { return bytes.Compare(a.sha256, b.sha256) })
	return slices.CompactFunc(references, func(a, b reference) bool {
		return a.fresh == b.fresh && bytes.Equal(a.sha256, b.sha256)
	})
}

// lockBlobs returns the sizes of the blobs that it created, which nothing else can reference.
func (ch *change) lockBlobs(ctx context.Context, sorted []reference) (map[string]int64, error) {
	if ch.early != nil && (len(sorted) != 1 || sorted[0].fresh != ch.early.blob) {
		return nil, errWrongBlob
	}
	var run [][]byte
	created := map[string]int64{}
	for i, ref := range sorted {
		if ref.fresh != nil {
			isNew, err := ch.adopt(ctx, ref.fresh)
			if err != nil {
				return nil, err
			}
			if isNew {
				created[string(ref.sha256)] = ref.fresh.Size
			}
			continue
		}
		run = append(run, ref.sha256)
		if i+1 == len(sorted) || sorted[i+1].fresh != nil {
			if err := ch.tx.LockBlobs(ctx, query.LockBlobsParams{NamespaceID: ch.pkg.NamespaceID, Digests: run}); err != nil {
				return nil, err
			}
			run = nil
		}
	}
	return created, nil
}

// adopt creates or locks the blob's row.
func (ch *change) adopt(ctx context.Context, blob *Blob) (created bool, err error) {
	var row query.UpsertBlobRow
	if ch.early != nil {
		row, ch.early = ch.early.row, nil
	} else {
		row, err = ch.upsertBlob(ctx, blob)
	}
	if err != nil || row.Created {
		return row.Created, err
	}
	return false, ch.keepOneCopy(ctx, row, blob)
}

func (ch *change) upsertBlob(ctx context.Context, blob *Blob) (query.UpsertBlobRow, error) {
	return ch.tx.UpsertBlob(ctx, query.UpsertBlobParams{
		NamespaceID: ch.repo.NamespaceID, Size: blob.Size, Object: blob.Object, Content: blob.inRow(), Now: ch.now,
		SHA256: blob.Sums[checksum.SHA256], SHA512: blob.Sums[checksum.SHA512],
		SHA1: blob.Sums[checksum.SHA1], MD5: blob.Sums[checksum.MD5],
	})
}

// keepOneCopy leaves the spare one to a job.
func (ch *change) keepOneCopy(ctx context.Context, row query.UpsertBlobRow, blob *Blob) error {
	if row.UnreferencedAt == nil && row.DamagedAt == nil {
		if row.Object == blob.Object || blob.Object == "" {
			return nil
		}
		key, err := blobstore.KeyOf(blob.Object)
		if err != nil {
			return err
		}
		return ch.tx.Enqueue(ctx, jobs.DeleteObject{Upload: uuid.UUID(key)}, time.Time{})
	}
	// Nobody has vouched for the old copy, so the one just verified takes its place.
	err := ch.tx.ReplaceBlobObject(ctx, query.ReplaceBlobObjectParams{
		NamespaceID: ch.pkg.NamespaceID, SHA256: blob.Sums[checksum.SHA256], Object: blob.Object, Content: blob.inRow(),
	})
	if err != nil || row.Object == "" {
		return err
	}
	// A recent database backup may still name the old one.
	key, err := blobstore.KeyOf(row.Object)
	if err != nil {
		return err
	}
	return ch.tx.RetireObject(ctx, query.RetireObjectParams{
		UploadID: uuid.UUID(key), NamespaceID: ch.pkg.NamespaceID, Size: blob.Size, RetiredAt: ch.now,
	})
}

func (ch *change) presence(ctx context.Context, digests [][]byte) (map[string]query.BlobPresenceRow, error) {
	found := make(map[string]query.BlobPresenceRow, len(digests))
	if len(digests) == 0 {
		return found, nil
	}
	rows, err := ch.tx.BlobPresence(ctx, query.BlobPresenceParams{NamespaceID: ch.pkg.NamespaceID, RepositoryID: ch.repo.ID, Digests: digests})
	for _, row := range rows {
		found[string(row.SHA256)] = row
	}
	return found, err
}

func (ch *change) markBlobs(ctx context.Context, adopted, orphaned [][]byte) error {
	if len(adopted) > 0 {
		if err := ch.tx.MarkReferenced(ctx, query.MarkReferencedParams{NamespaceID: ch.pkg.NamespaceID, Digests: adopted}); err != nil {
			return err
		}
	}
	if len(orphaned) == 0 {
		return nil
	}
	return ch.tx.MarkUnreferenced(ctx, query.MarkUnreferencedParams{NamespaceID: ch.pkg.NamespaceID, Digests: orphaned, Now: ch.now})
}
