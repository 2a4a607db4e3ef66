package backup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/stowage-registry/stowage/internal/datadir"
	"github.com/stowage-registry/stowage/internal/disk"
)

// destination is where a restore writes. Its folders may be mount points, so they
// are filled in place, under a mark that keeps the server from starting.
type destination struct {
	data datadir.Dir
	// outsideStore is a store to fill other than the data directory's own.
	outsideStore string
}

// fill runs work in the empty destination, and empties it again if that fails.
func (d destination) fill(work func() error) error {
	// Checked before the lock too, whose file would be left in somebody's folder.
	if err := d.checkEmpty(); err != nil {
		return err
	}
	if err := d.data.Create(); err != nil {
		return err
	}
	unlock, err := d.data.Lock()
	if err != nil {
		return err
	}
	defer func() { _ = unlock() }()
	if err := d.checkEmpty(); err != nil {
		return err
	}
	if err := datadir.WriteLine(d.data.UnfinishedRestore(), "Run `stowage restore` again. It empties this directory first."); err != nil {
		return err
	}
	if err := d.clear(); err != nil {
		return err
	}
	failure := work()
	if failure != nil {
		if err := d.clear(); err != nil {
			return errors.Join(failure, err)
		}
	}
	// The mark goes only once the directory's other entries are durable.
	if err := disk.SyncDir(string(d.data)); err != nil {
		return errors.Join(failure, err)
	}
	if err := disk.SyncDir(filepath.Dir(string(d.data))); err != nil {
		return errors.Join(failure, err)
	}
	return errors.Join(failure, os.Remove(d.data.UnfinishedRestore()), disk.SyncDir(string(d.data)))
}

// checkEmpty lets pass what a killed restore left in the data directory. Nothing
// tells its leftovers in an outside store from a store in use.
func (d destination) checkEmpty() error {
	paths, err := d.contents(string(d.data))
	if err != nil {
		return err
	}
	if _, finished := os.Stat(d.data.UnfinishedRestore()); len(paths) > 0 && finished != nil {
		return fmt.Errorf("the data directory %s is not empty: move it away, or give another --data-dir", d.data)
	}
	if paths, err = d.contents(d.outsideStore); len(paths) > 0 {
		return fmt.Errorf("the store %s is not empty: move it away, or give another storage_url", d.outsideStore)
	}
	return err
}

func (d destination) clear() error {
	for _, dir := range []string{d.outsideStore, string(d.data)} {
		paths, err := d.contents(dir)
		for _, path := range paths {
			err = errors.Join(err, os.RemoveAll(path))
		}
		if err != nil {
			return fmt.Errorf("empty %s: %w", dir, err)
		}
	}
	return nil
}

// contents leaves out the restore's own lock and mark.
func (d destination) contents(dir string) (paths []string, err error) {
	if dir == "" {
		return nil, nil
	}
	names, err := entries(dir)
	for _, name := range names {
		paths = append(paths, filepath.Join(dir, name))
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == d.data.LockFile() || path == d.data.UnfinishedRestore() }), err
}
