// Package disk has the file system operations that durability rests on.
package disk

import (
	"errors"
	"os"
	"path/filepath"
)

// SyncDir makes the creation or renaming of a directory's entries durable.
func SyncDir(path string) error {
	dir, err := Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// WriteFile replaces a file whole or not at all. Only its owner can read it.
// It first sweeps up after any write in that directory that a crash cut short.
func WriteFile(path string, content []byte) error {
	dir := filepath.Dir(path)
	Sweep(dir)
	temporary, err := CreateTemporary(dir)
	if err != nil {
		return err
	}
	// Closing unlocks, so it comes last. A failed write shows in Sync.
	defer temporary.Close()
	defer os.Remove(temporary.Name())
	_, err = temporary.Write(content)
	if err := errors.Join(err, temporary.Sync()); err != nil {
		return err
	}
	if err := os.Rename(temporary.Name(), path); err != nil {
		return err
	}
	return SyncDir(dir)
}
