package client

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"unicode/utf8"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/wire"
)

// FileRef names a file of a version.
type FileRef struct {
	// Repository is "NAMESPACE/REPOSITORY".
	Repository string
	Package    string
	Version    string
	Name       string
}

func (f FileRef) check() error {
	if f.Repository == "" || f.Package == "" || f.Version == "" || f.Name == "" {
		return fmt.Errorf("a file needs a repository, a package, a version and a name, but has %q, %q, %q and %q", f.Repository, f.Package, f.Version, f.Name)
	}
	for _, name := range []string{f.Repository, f.Package, f.Version, f.Name} {
		if !utf8.ValidString(name) {
			return fmt.Errorf("the name %q is not UTF-8", name)
		}
	}
	return nil
}

func (f FileRef) selector() *v1.FileSelector {
	return &v1.FileSelector{Package: f.Package, By: &v1.FileSelector_Version{Version: f.Version}, Name: f.Name}
}

// Progress is how far a transfer has come. It is reported often, from the
// goroutine that transfers.
type Progress struct {
	// Done includes what an earlier run has moved. It falls when bytes go again.
	Done, Total int64
	// Retrying is the failure that the transfer is pausing after, or nil.
	Retrying error
}

// meter passes Progress to a callback, which may be nil.
type meter struct {
	Progress
	callback func(Progress)
}

func (m *meter) reach(done int64) {
	m.Done = done
	m.report(nil)
}

func (m *meter) report(retrying error) {
	if m.Retrying = retrying; m.callback != nil {
		m.callback(m.Progress)
	}
}

// SHA256 reads source to its end, or until ctx ends, and returns its checksum in
// the form that the registry uses.
func SHA256(ctx context.Context, source io.Reader) (string, error) {
	sum := sha256.New()
	if _, err := io.Copy(sum, contextReader{ctx, source}); err != nil {
		return "", err
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

type contextReader struct {
	ctx    context.Context
	source io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.source.Read(p)
}

// Stat describes a file without reading it. In a virtual repository it is that
// of the first member that has it.
func (c *Client) Stat(ctx context.Context, ref FileRef) (*v1.File, error) {
	_, file, err := c.locate(ctx, ref, &retrier{Retry: c.retry})
	return file, err
}

// locate also returns the file's name in the repository that has it.
func (c *Client) locate(ctx context.Context, ref FileRef, retries *retrier) (found FileRef, file *v1.File, err error) {
	if err := ref.check(); err != nil {
		return ref, nil, err
	}
	ctx = withOwnRetries(ctx)
	err = retries.run(ctx, IsTransient, func() (err error) {
		found, err = c.firstSource(ctx, ref, func(ctx context.Context, in FileRef) error {
			request := &v1.OpenFileRequest{Repository: in.Repository, File: in.selector(), MetadataOnly: true}
			opened, err := c.Blobs.OpenFile(ctx, request)
			if in != ref && HasReason(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND) {
				// A publisher is told that a damaged file is absent. A later member's must not take its place.
				request.MetadataOnly = false
				opened, err = c.Blobs.OpenFile(ctx, request)
			}
			file = opened.GetFile()
			return err
		})
		return err
	})
	return found, file, err
}

// firstSource tries the repository, or else its members until one has the file. A later member
// must not stand in for an upstream, so it stops at a remote one that has not cached the file.
func (c *Client) firstSource(ctx context.Context, ref FileRef, try func(context.Context, FileRef) error) (FileRef, error) {
	err := try(ctx, ref)
	if !HasReason(err, v1.ErrorReason_ERROR_REASON_NOT_HOSTED) {
		return ref, err
	}
	resolved, resolveErr := c.Remotes.ResolveSources(ctx, &v1.ResolveSourcesRequest{Repository: ref.Repository, Package: ref.Package})
	if resolveErr != nil {
		return ref, resolveErr
	}
	ctx = wire.WithVia(ctx, ref.Repository)
	for _, source := range resolved.GetSources() {
		ref.Repository = source.GetRepository()
		if err = try(ctx, ref); !HasReason(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND) {
			break
		}
		if source.GetKind() == v1.RepositoryKind_REPOSITORY_KIND_REMOTE {
			return ref, fmt.Errorf("the remote repository %s has not cached %q: get it over HTTP, from the route of its format", ref.Repository, ref.Name)
		}
	}
	return ref, err
}

// IncludeBlocked makes the reads under ctx show what blocks and minimum age refuse. It has
// an effect only for an admin of the repository.
func IncludeBlocked(ctx context.Context) context.Context { return wire.IncludeBlocked(ctx) }
