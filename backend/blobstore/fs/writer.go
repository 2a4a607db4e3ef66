package fs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/internal/disk"
)

const (
	writebackStep = 2 << 20
	// A larger upload gives its pages back once they are on disk, and so pushes nobody's files out of the page cache.
	cachedBytes = 8 << 20
)

type writer struct {
	file       *os.File
	space      *disk.Guard
	generation int64
	size       int64
	saved      int64
	dirSynced  bool
}

// Append implements blobstore.Store.
func (s *Store) Append(_ context.Context, upload blobstore.Upload) (blobstore.Writer, error) {
	if err := s.space.Check(); err != nil {
		return nil, err
	}
	path := s.path(upload.Key.String())
	flags := os.O_RDWR
	if upload.Size == 0 {
		flags |= os.O_CREATE
	}
	file, err := os.OpenFile(path, flags, writableMode)
	if err != nil {
		if info, statErr := os.Stat(path); statErr == nil && info.Mode().Perm() == completedMode {
			return nil, blobstore.ErrSuperseded
		}
		return nil, notFound(err)
	}
	w := &writer{
		file: file, space: s.space, generation: upload.Generation,
		size: upload.Size, saved: upload.Size, dirSynced: upload.Size > 0,
	}
	if upload.Generation > 1 {
		if err := w.fenced(w.takeOver); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return w, nil
}

func (w *writer) takeOver() error {
	info, err := w.file.Stat()
	if err != nil {
		return err
	}
	if info.Size() < w.size {
		return shortFile(w.file.Name(), info.Size(), w.size)
	}
	// Truncating first frees the room for the fence on a full disk.
	if err := w.file.Truncate(w.size); err != nil {
		return err
	}
	return os.WriteFile(w.file.Name()+fenceSuffix, strconv.AppendInt(nil, w.generation, 10), writableMode)
}

func (w *writer) Write(p []byte) (int, error) {
	if err := w.space.Spend(len(p)); err != nil {
		return 0, err
	}
	// Counted first, so that Close also takes back a write that failed part-way.
	offset := w.size
	w.size += int64(len(p))
	err := w.fenced(func() error {
		_, err := w.file.WriteAt(p, offset)
		return err
	})
	if err != nil {
		return 0, err
	}
	if step := w.size / writebackStep; step > offset/writebackStep {
		startWriteback(w.file, (step-1)*writebackStep, writebackStep)
		if w.size > cachedBytes {
			dropWritten(w.file)
		}
	}
	return len(p), nil
}

func (*writer) SaveEvery() int64 { return 32 << 20 }

func (w *writer) Save(blobstore.SaveReason) ([]byte, error) {
	if err := w.file.Sync(); err != nil {
		return nil, err
	}
	if !w.dirSynced {
		if err := disk.SyncDir(filepath.Dir(w.file.Name())); err != nil {
			return nil, err
		}
		w.dirSynced = true
	}
	w.saved = w.size
	return nil, nil
}

// Close gives back the room of unsaved bytes at once, which matters on a full disk.
func (w *writer) Close() error {
	var err error
	if w.size > w.saved {
		err = w.fenced(func() error { return w.file.Truncate(w.saved) })
	}
	if errors.Is(err, blobstore.ErrSuperseded) {
		err = nil
	}
	return errors.Join(err, w.file.Close())
}

// fenced runs change under the file's lock, unless this writer is superseded.
func (w *writer) fenced(change func() error) error {
	return locked(w.file, func() error {
		// Complete removes the fence after setting the mode, so read in the other order.
		fence, err := os.ReadFile(w.file.Name() + fenceSuffix)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		// A fence that a crash left empty reads as 0, and its writer is gone.
		latest, _ := strconv.ParseInt(string(fence), 10, 64)
		info, err := w.file.Stat()
		if err != nil {
			return err
		}
		if latest > w.generation || info.Mode().Perm() == completedMode {
			return blobstore.ErrSuperseded
		}
		return change()
	})
}

func locked(file *os.File, work func() error) error {
	fd := int(file.Fd())
	err := unix.Flock(fd, unix.LOCK_EX)
	for errors.Is(err, unix.EINTR) {
		err = unix.Flock(fd, unix.LOCK_EX)
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return errors.Join(work(), unix.Flock(fd, unix.LOCK_UN))
}
