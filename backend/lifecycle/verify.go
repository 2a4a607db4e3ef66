package lifecycle

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
)

const (
	verifyBatch = 200
	// verifyBytes ends a step that reads, after the blob that reaches it.
	verifyBytes = 256 << 20
)

func (s *Service) verify(ctx context.Context, w *work) (over bool, err error) {
	// With the wrong store or a lost mount, every blob would look damaged.
	if err := s.Marker.Inspect(ctx); err != nil && !errors.Is(err, ErrPaused) {
		return false, err
	}
	blobs, err := s.blobsToVerify(ctx, w)
	if err != nil || len(blobs) == 0 {
		return true, err
	}

	damaged := make([]bool, len(blobs))
	checks, checksCtx := errgroup.WithContext(ctx)
	checks.SetLimit(storeConcurrency)
	for i, blob := range blobs {
		checks.Go(func() (err error) {
			damaged[i], err = s.verifyBlob(checksCtx, blob, w.Deep)
			return err
		})
	}
	if err := checks.Wait(); err != nil {
		return false, err
	}
	for i, blob := range blobs {
		w.cursor = fmt.Sprintf("%s %x", blob.NamespaceID, blob.SHA256)
		w.counts.Blobs++
		w.counts.BlobBytes += blob.Size
		if damaged[i] {
			w.counts.DamagedBlobs++
		}
	}
	return false, nil
}

func (s *Service) blobsToVerify(ctx context.Context, w *work) ([]query.BlobsToVerifyRow, error) {
	params := query.BlobsToVerifyParams{
		AfterNamespace: w.Extent.Namespace, AfterSHA256: []byte{}, LastNamespace: cmp.Or(w.Extent.Namespace, uuid.Max), MaxRows: verifyBatch,
	}
	if namespace, digest, started := strings.Cut(w.cursor, " "); started {
		params.AfterNamespace, _ = uuid.Parse(namespace)
		params.AfterSHA256, _ = hex.DecodeString(digest)
	}
	blobs, err := s.DB.Write.BlobsToVerify(ctx, params)
	var toRead int64
	for i, blob := range blobs {
		if w.Deep || blob.Damaged {
			toRead += blob.Size
		}
		if toRead >= verifyBytes {
			return blobs[:i+1], err
		}
	}
	return blobs, err
}

// verifyBlob brings a blob's mark in line with the store. Only the hash clears a mark.
func (s *Service) verifyBlob(ctx context.Context, blob query.BlobsToVerifyRow, deep bool) (damaged bool, err error) {
	whole, err := s.isWhole(ctx, blob, deep || blob.Damaged)
	if errors.Is(err, blobstore.ErrNotFound) {
		whole, err = false, nil
	}
	if err != nil || whole != blob.Damaged {
		return !whole, err
	}
	params := query.SetDamagedParams{NamespaceID: blob.NamespaceID, SHA256: blob.SHA256, Object: blob.Object, Content: blob.Content}
	if !whole {
		params.DamagedAt = new(s.Clock.Now())
	}
	if _, err = s.DB.Write.SetDamaged(ctx, params); db.NoRows(err) {
		return false, nil // It was replaced or let go meanwhile.
	}
	if err == nil && !whole {
		s.Log.ErrorContext(ctx, "a blob is damaged", "namespace_id", blob.NamespaceID, "sha256", hex.EncodeToString(blob.SHA256), "object", blob.Object)
	}
	return !whole, err
}

func (s *Service) isWhole(ctx context.Context, blob query.BlobsToVerifyRow, byHash bool) (bool, error) {
	if blob.Object == "" {
		sum := sha256.Sum256(blob.Content)
		return bytes.Equal(sum[:], blob.SHA256), nil
	}
	if size, err := s.Store.Size(ctx, blob.Object); err != nil || size != blob.Size || !byHash {
		return size == blob.Size, err
	}
	body, err := s.Store.Open(ctx, blob.Object, 0, blob.Size)
	if err != nil {
		return false, err
	}
	defer body.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, body); err != nil {
		return false, fmt.Errorf("read %s: %w", blob.Object, err)
	}
	return bytes.Equal(hash.Sum(nil), blob.SHA256), nil
}
