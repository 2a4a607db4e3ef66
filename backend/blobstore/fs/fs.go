// Package fs stores each object as one file, written in place.
//
// Writers of one upload share its file. Each touches it only under a file lock
// and after two checks: that no later generation has written its number to the
// fence file beside it, and that Complete has not made the file read-only.
package fs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/internal/disk"
)

const (
	shards        = 256
	fenceSuffix   = ".fence"
	writableMode  = 0o600
	completedMode = 0o400
)

// Store is a directory of objects.
type Store struct {
	root     string
	space    *disk.Guard
	pageSize int
}

// Open prepares root. Writes are refused while its disk is below minFree, which
// is as for disk.NewGuard.
func Open(root string, minFree int64) (*Store, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	// All folders exist from the start, so that an upload has only one to sync.
	for shard := range shards {
		if err := os.MkdirAll(filepath.Join(root, shardName(shard)), 0o700); err != nil {
			return nil, fmt.Errorf("prepare the blob directory: %w", err)
		}
	}
	if err := errors.Join(disk.SyncDir(root), disk.SyncDir(filepath.Dir(root))); err != nil {
		return nil, fmt.Errorf("prepare the blob directory: %w", err)
	}
	space, err := disk.NewGuard(root, minFree)
	return &Store{root: root, space: space, pageSize: blobstore.PageSize}, err
}

// SlotCost implements blobstore.Store.
func (*Store) SlotCost() int64 { return 160 << 10 }

// HasLeftovers implements blobstore.Store. Complete removes the fence itself.
func (*Store) HasLeftovers(blobstore.Upload) bool { return false }

// ReadMarker implements blobstore.Store.
func (s *Store) ReadMarker(context.Context) ([]byte, error) {
	content, err := os.ReadFile(s.path(blobstore.MarkerName))
	return content, notFound(err)
}

// WriteMarker implements blobstore.Store.
func (s *Store) WriteMarker(_ context.Context, content []byte) error {
	return disk.WriteFile(s.path(blobstore.MarkerName), content)
}

func (s *Store) path(object string) string { return filepath.Join(s.root, object) }

func shardName(shard int) string { return fmt.Sprintf("%02x", shard) }

// Name implements blobstore.Local.
func (*Store) Name(key blobstore.Key) string { return key.String() }

// Complete implements blobstore.Store.
func (s *Store) Complete(_ context.Context, upload blobstore.Upload) (string, error) {
	object := s.Name(upload.Key)
	path := s.path(object)
	file, err := disk.Open(path)
	if err != nil {
		return "", notFound(err)
	}
	defer file.Close()
	err = locked(file, func() error {
		info, err := file.Stat()
		switch {
		case err != nil:
			return err
		case info.Size() < upload.Size:
			return shortFile(path, info.Size(), upload.Size)
		case info.Size() > upload.Size:
			if err := os.Truncate(path, upload.Size); err != nil {
				return err
			}
			if err := file.Sync(); err != nil {
				return err
			}
		}
		// The mode need not be synced: no stale writer survives a power cut.
		return file.Chmod(completedMode)
	})
	if err == nil && upload.Generation > 1 {
		err = remove(path + fenceSuffix)
	}
	return object, err
}

// Open implements blobstore.Store.
func (s *Store) Open(_ context.Context, object string, offset, length int64) (io.ReadCloser, error) {
	file, err := disk.Open(s.path(object))
	if err != nil {
		return nil, notFound(err)
	}
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return blobstore.Exactly(file, length), nil
}

// Size implements blobstore.Store.
func (s *Store) Size(_ context.Context, object string) (int64, error) {
	info, err := os.Stat(s.path(object))
	if err != nil {
		return 0, notFound(err)
	}
	return info.Size(), nil
}

// File implements blobstore.Local.
func (s *Store) File(object string, size int64) (*os.File, error) {
	file, err := disk.Open(s.path(object))
	if err != nil {
		return nil, notFound(err)
	}
	info, err := file.Stat()
	if err == nil && info.Size() != size {
		err = shortFile(file.Name(), info.Size(), size)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Delete implements blobstore.Store.
func (s *Store) Delete(_ context.Context, key blobstore.Key, keep string) error {
	prefix := key.String()
	entries, err := s.readShard(shardName(int(key[0])), func(name string) bool { return strings.HasPrefix(name, prefix) && name != keep })
	if err == nil && keep != "" && len(entries) > 0 {
		// An object that was published before Complete may have only its fence to guard it.
		if err = os.Chmod(s.path(keep), completedMode); errors.Is(err, os.ErrNotExist) {
			err = nil
		}
	}
	// In name order the file goes before the fence that guards it.
	for i := 0; err == nil && i < len(entries); i++ {
		err = remove(s.path(entries[i].Name))
	}
	return err
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

func notFound(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%w: %w", blobstore.ErrNotFound, err)
	}
	return err
}

func shortFile(path string, has, want int64) error {
	return fmt.Errorf("%w: %s has %d bytes instead of %d", blobstore.ErrNotFound, path, has, want)
}
