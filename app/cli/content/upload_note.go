package content

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/stowage-registry/stowage/client"
	"github.com/stowage-registry/stowage/internal/datadir"
)

// sessionNote is the file that tells a later run which session to resume. It is
// empty when the user has no cache folder.
type sessionNote string

func (a *app) sessionNote(ref client.FileRef, sum string) sessionNote {
	cache := a.Getenv("XDG_CACHE_HOME")
	if cache == "" {
		if a.Getenv("HOME") == "" {
			return ""
		}
		cache = filepath.Join(a.Getenv("HOME"), ".cache")
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %s", a.Target().URL, ref, sum))
	return sessionNote(filepath.Join(cache, "stowage", "uploads", fmt.Sprintf("%x", key[:16])))
}

func (n sessionNote) read() string { return datadir.ReadLine(string(n)) }

func (n sessionNote) write(id string) error {
	if n == "" {
		return errors.New("neither XDG_CACHE_HOME nor HOME is set")
	}
	if err := os.MkdirAll(filepath.Dir(string(n)), 0o700); err != nil {
		return err
	}
	return os.WriteFile(string(n), []byte(id+"\n"), 0o600)
}

func (n sessionNote) remove() { _ = os.Remove(string(n)) }
