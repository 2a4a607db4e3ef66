package upload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/checksum"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
)

// Commit says how a session ends.
type Commit struct {
	Expected     checksum.Sums
	ExpectedSize *int64
	// Publication is nil to seal only. Its file with no source gets the bytes.
	Publication *catalog.Publication
}

// Commit ends a session with no more bytes, and so takes no slot. It is safe to
// repeat, also after a crash at any step.
func (s *Service) Commit(ctx context.Context, owner Owner, id uuid.UUID, commit *Commit) (Status, error) {
	session, err := s.load(ctx, owner, id)
	if err != nil {
		return Status{}, err
	}
	status, err := session.commit(ctx, commit)
	if !errors.Is(err, blobstore.ErrSuperseded) {
		return status, err
	}
	// A duplicate of this commit may have got ahead of it.
	if session, err = s.load(ctx, owner, id); err != nil {
		return Status{}, err
	}
	return session.commit(ctx, commit)
}

func (s *session) commit(ctx context.Context, commit *Commit) (Status, error) {
	if commit.ExpectedSize != nil && *commit.ExpectedSize != s.size {
		return Status{}, fault.New(fault.SizeMismatch, "the upload has %d bytes, but %d were declared", s.size, *commit.ExpectedSize)
	}
	if err := s.hasher.Sums().Verify(commit.Expected); err != nil {
		return Status{}, err
	}
	local, isLocal := s.store.(blobstore.Local)
	if isLocal && s.writer != nil && !s.oneCall && commit.Publication != nil && len(s.hasher.Sums().Missing(commit.Expected.Known())) == 0 {
		return s.publishOpen(ctx, commit, local)
	}
	if err := s.close(ctx); err != nil {
		return Status{}, err
	}
	if err := s.complete(ctx); err != nil {
		return Status{}, err
	}
	sums, err := s.verifyLate(ctx, commit)
	if err != nil {
		return Status{}, err
	}
	if commit.Publication == nil {
		err = s.seal(ctx)
	} else {
		err = s.publish(ctx, commit, s.staged(sums))
	}
	status := s.status()
	status.Sums = sums
	return status, err
}

// publishOpen saves a commit, for the call that has written a local file to its end. The publish
// closes the session, which leaves no writer that could change the file.
func (s *session) publishOpen(ctx context.Context, commit *Commit, local blobstore.Local) (Status, error) {
	hashStates, err := s.hasher.State()
	if err == nil {
		err = s.saveWriter(blobstore.Finish)
	}
	if err != nil {
		return Status{}, err
	}
	s.closeWriter()
	staged := s.staged(s.hasher.Sums())
	staged.Object = local.Name(blobstore.Key(s.row.ID))
	staged.Open = &catalog.OpenSession{Generation: s.row.Generation, KnownSize: s.row.Size, HashStates: hashStates}
	if err := s.publish(ctx, commit, staged); err != nil {
		// The bytes stay for another try. If this fails too, they are sent again from the last checkpoint.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		if s.close(ctx) == nil {
			_ = s.complete(ctx)
		}
		return Status{}, err
	}
	_ = s.complete(ctx) // That only makes it read-only now, and a spare copy may be gone already.
	return s.status(), nil
}

// close records that no more bytes will come. It must precede the store's
// Complete, after which a resumed writer would have nothing to append to.
func (s *session) close(ctx context.Context) error {
	if s.row.State != query.UploadStateOpen {
		return nil
	}
	if err := s.saveWriter(blobstore.Finish); err != nil {
		return err
	}
	s.closeWriter()
	if s.oneCall {
		return nil
	}
	return s.record(ctx, query.UploadStateClosing)
}

func (s *session) complete(ctx context.Context) (err error) {
	if !s.inStore() || s.row.Object != "" {
		return nil
	}
	object, err := s.store.Complete(ctx, s.storeUpload(s.size))
	if err == nil {
		s.row.Object = object
	}
	return err
}

// verifyLate computes the expected checksums that the session did not ask for.
func (s *session) verifyLate(ctx context.Context, commit *Commit) (checksum.Sums, error) {
	sums := s.hasher.Sums()
	missing := sums.Missing(commit.Expected.Known())
	if len(missing) == 0 {
		return sums, nil
	}
	blob := s.staged(sums).Blob
	// The session's own copy may be gone by now, so a retry reads the catalog's.
	if s.row.State == query.UploadStatePublished {
		if commit.Publication == nil {
			return sums, fault.New(fault.UploadState, "upload %s is published: ask its file for further checksums", s.row.ID)
		}
		selector := catalog.FileSelector{Package: commit.Publication.Package, Digest: checksum.DigestOf(checksum.SHA256, sums[checksum.SHA256])}
		file, err := s.catalog.FindFile(ctx, s.owner.Repository, selector)
		if err != nil {
			return sums, err
		}
		blob.Object, blob.Content = file.Object, file.Content
	}
	hasher, err := Rehash(ctx, s.store, blob, append(missing, sums.Known()...))
	if err != nil {
		return sums, err
	}
	s.hasher = hasher
	sums = hasher.Sums()
	return sums, sums.Verify(commit.Expected)
}

// Rehash reads a blob back, and checks that it still has its SHA-256.
func Rehash(ctx context.Context, store blobstore.Store, blob catalog.Blob, algorithms []checksum.Algorithm) (*checksum.Hasher, error) {
	source := io.NopCloser(bytes.NewReader(blob.Content))
	if blob.Object != "" {
		var err error
		if source, err = store.Open(ctx, blob.Object, 0, blob.Size); err != nil {
			return nil, err
		}
	}
	defer source.Close()
	hasher := checksum.NewHasher(algorithms...)
	if _, err := io.Copy(hasher, source); err != nil {
		return nil, fmt.Errorf("read back %s: %w", blob.Object, err)
	}
	if hasher.Sums().Verify(blob.Sums) != nil {
		return nil, fault.New(fault.ObjectMissing, "the stored bytes of sha256:%x are damaged", blob.Sums[checksum.SHA256])
	}
	return hasher, nil
}

func (s *session) seal(ctx context.Context) error {
	if s.row.State == query.UploadStateSealed || s.row.State == query.UploadStatePublished {
		return nil
	}
	if !s.stored {
		if err := s.create(ctx); err != nil {
			return err
		}
	}
	return s.record(ctx, query.UploadStateSealed)
}

func (s *session) publish(ctx context.Context, commit *Commit, staged *catalog.Staged) error {
	publication := *commit.Publication
	publication.Files = slices.Clone(publication.Files)
	for i, file := range publication.Files {
		if file.Staged == nil && file.Digest.IsZero() {
			publication.Files[i].Staged, publication.Files[i].Unverified = staged, len(commit.Expected.Known()) == 0
		}
	}
	if _, err := s.catalog.Publish(ctx, s.owner.Repository, publication); err != nil {
		return err
	}
	s.row.State = query.UploadStatePublished
	return nil
}
