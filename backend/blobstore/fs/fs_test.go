package fs_test

import (
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/backend/blobstore/fs"
	"github.com/stowage-registry/stowage/backend/blobstore/storetest"
	"github.com/stowage-registry/stowage/internal/disk"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestContract(t *testing.T) {
	const pageSize = 4
	root := t.TempDir()
	storetest.Run(t, storetest.Subject{
		Store:    Must(fs.Open(root, 0))(t).WithPageSize(pageSize),
		PageSize: pageSize,
		PartSize: 1 << 20, // The store takes a checkpoint anywhere.
		Plant: func(t *testing.T, name string, content []byte) {
			path := filepath.Join(root, name)
			Check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)))
		},
		Remains: func(t *testing.T, key blobstore.Key) (names []string) {
			for _, path := range Must(filepath.Glob(filepath.Join(root, key.String()+"*")))(t) {
				names = append(names, Must(filepath.Rel(root, path))(t))
			}
			return names
		},
	})
}

func TestAStaleWriterCannotChangeAKeptObjectThatWasNeverCompleted(t *testing.T) {
	store, key := Must(fs.Open(t.TempDir(), 0))(t), blobstore.Key{1}
	stale := Must(store.Append(t.Context(), blobstore.Upload{Key: key, Generation: 1}))(t)
	Must(stale.Write([]byte("lost")))(t)
	newest := Must(store.Append(t.Context(), blobstore.Upload{Key: key, Generation: 2}))(t)
	Must(newest.Write([]byte("published")))(t)
	Must(newest.Save(blobstore.Finish))(t)
	Check(t, errors.Join(newest.Close(), store.Delete(t.Context(), key, store.Name(key))))

	_, err := stale.Write([]byte("late"))
	Equal(t, "the stale writer is refused", errors.Is(err, blobstore.ErrSuperseded), true)
	Check(t, stale.Close())
	file := Must(store.File(store.Name(key), int64(len("published"))))(t)
	defer file.Close()
	Equal(t, "the object", string(Must(io.ReadAll(file))(t)), "published")
}

func TestALowDiskRefusesWrites(t *testing.T) {
	_, err := Must(fs.Open(t.TempDir(), math.MaxInt64))(t).Append(t.Context(), blobstore.Upload{Generation: 1})
	if _, low := errors.AsType[*disk.LowSpaceError](err); !low {
		t.Errorf("got %v, want low space", err)
	}
}

func TestFoldersAndNamesThatAreNotTextAreLeftAlone(t *testing.T) {
	root, key := t.TempDir(), blobstore.Key{1}
	store := Must(fs.Open(root, 0))(t).WithPageSize(1)
	path := filepath.Join(root, key.String())
	Check(t, os.Mkdir(path+".d", 0o700))
	err := os.WriteFile(path+"\xff", nil, 0o600)
	if errors.Is(err, syscall.EILSEQ) {
		Missing(t, "this file system takes only UTF-8")
	}
	Check(t, err)

	entries, next, err := store.List(t.Context(), "")
	Check(t, err)
	Equal(t, "entries", entries, nil)
	Equal(t, "next", next, "")
	Check(t, store.Delete(t.Context(), key, ""))
	Equal(t, "remains", Must(filepath.Glob(path+"*"))(t), []string{path + ".d", path + "\xff"})
}
