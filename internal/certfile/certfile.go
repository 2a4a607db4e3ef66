// Package certfile reads TLS certificates from PEM files, and follows their renewal.
package certfile

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/stowage-registry/stowage/internal/textfile"
)

// maxAge is how long a renewal takes to show.
const maxAge = time.Second

// Watched is what some files say, read again when it is wanted and old. It goes by
// content, since a mounted secret changes through a swapped link.
type Watched[T any] struct {
	paths []string
	parse func(contents [][]byte) (T, error)
	clock clockwork.Clock
	log   *slog.Logger

	mu       sync.Mutex
	readAt   time.Time
	contents [][]byte
	value    T
}

// KeyPair is a server's certificate chain and its key.
func KeyPair(certFile, keyFile string, clock clockwork.Clock, log *slog.Logger) (*Watched[*tls.Certificate], error) {
	w := &Watched[*tls.Certificate]{paths: []string{certFile, keyFile}, clock: clock, log: log}
	w.parse = func(contents [][]byte) (*tls.Certificate, error) {
		pair, err := tls.X509KeyPair(contents[0], contents[1])
		return &pair, err
	}
	return w, w.refresh()
}

// WatchAuthorities is Authorities for a process that outlives the file.
func WatchAuthorities(file string, clock clockwork.Clock, log *slog.Logger) (*Watched[*x509.CertPool], error) {
	w := &Watched[*x509.CertPool]{paths: []string{file}, parse: parseAuthorities, clock: clock, log: log}
	return w, w.refresh()
}

// Authorities returns the system's, and those in the file.
func Authorities(file string) (*x509.CertPool, error) {
	w, err := WatchAuthorities(file, clockwork.NewRealClock(), nil)
	return w.value, err
}

func parseAuthorities(contents [][]byte) (*x509.CertPool, error) {
	return ParseAuthorities(contents[0])
}

// ParseAuthorities is Authorities for a file's text.
func ParseAuthorities(text []byte) (*x509.CertPool, error) {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	if !pool.AppendCertsFromPEM(text) {
		return nil, errors.New("the file has no certificate in PEM form")
	}
	return pool, nil
}

// Get keeps the last good value while the files are missing, or do not go together.
func (w *Watched[T]) Get(ctx context.Context) T {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.clock.Since(w.readAt) >= maxAge {
		if err := w.refresh(); err != nil {
			w.log.WarnContext(ctx, "keeping the certificates that were read before", "error", err)
		}
	}
	return w.value
}

func (w *Watched[T]) refresh() (err error) {
	w.readAt = w.clock.Now()
	contents := make([][]byte, len(w.paths))
	for i, path := range w.paths {
		if contents[i], err = textfile.Read(path); err != nil {
			return err
		}
	}
	if slices.EqualFunc(contents, w.contents, bytes.Equal) {
		return nil
	}
	w.contents = contents
	value, err := w.parse(contents)
	if err != nil {
		return fmt.Errorf("%s: %w", w.paths[0], err)
	}
	w.value = value
	return nil
}
