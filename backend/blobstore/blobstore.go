// Package blobstore defines where the bytes of blobs live.
package blobstore

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/google/uuid"
)

var (
	// ErrNotFound means that the store has no such object.
	ErrNotFound = errors.New("object not found")
	// ErrSuperseded means that a later generation has taken the upload over.
	ErrSuperseded = errors.New("a later writer has taken over the upload")
)

// MarkerName is the one object that belongs to no upload.
const MarkerName = "stowage-installation.json"

// UnavailableError means that the store failed in a way that may pass.
type UnavailableError struct {
	Cause error
	// RetryAfter is set when the store asked for a pause.
	RetryAfter time.Duration
}

func (e *UnavailableError) Error() string { return "the store is unavailable: " + e.Cause.Error() }

func (e *UnavailableError) Unwrap() error { return e.Cause }

// Key is the place of one upload. It is chosen before the first byte and is not
// the digest, so a commit needs no copy and a deletion cannot race a new upload
// of the same bytes. Everything that a store writes for an upload, the finished
// object included, has a name that starts with the key.
type Key uuid.UUID

const keyLength = len("ab/") + 2*len(Key{})

func (k Key) String() string {
	digits := hex.EncodeToString(k[:])
	return digits[:2] + "/" + digits
}

// KeyOf returns the key that an object's name starts with.
func KeyOf(object string) (Key, error) {
	if len(object) >= keyLength {
		if id, err := uuid.Parse(object[len("ab/"):keyLength]); err == nil && Key(id).String() == object[:keyLength] {
			return Key(id), nil
		}
	}
	return Key{}, fmt.Errorf("%q is not the name of an object", object)
}

// Upload is the durable part of an upload, as its session row records it.
type Upload struct {
	Key Key
	// Generation is 1 for the first writer, and higher for each later one.
	Generation int64
	// Size is the number of bytes that State covers.
	Size int64
	// State is what the last Save returned, or nil before the first.
	State []byte
}

// PageSize is the most entries that one List returns.
const PageSize = 1000

// Entry is something that an upload has left in the store.
type Entry struct {
	Key Key
	// Name is as Complete would return it, if this is an upload's object.
	Name string
	Size int64
}

// Store keeps objects. Its methods are safe for concurrent use, from several
// processes too, and give up when their context ends.
type Store interface {
	// Append continues an upload at its Size, dropping whatever was written but
	// not recorded. From then on no earlier generation can affect the object.
	Append(ctx context.Context, upload Upload) (Writer, error)

	// Complete makes exactly the recorded bytes a durable, readable object and
	// returns its name. Repeating it returns the same name.
	Complete(ctx context.Context, upload Upload) (object string, err error)

	// Open reads length bytes from offset. It returns ErrNotFound at once for a
	// missing object. The reader gives every byte or an error, never a short
	// read, and the caller closes it.
	Open(ctx context.Context, object string, offset, length int64) (io.ReadCloser, error)

	// Size returns an object's size, or ErrNotFound.
	Size(ctx context.Context, object string) (int64, error)

	// List returns a page of what the store holds after the cursor, in name order.
	// The first cursor is empty, and next is empty after the last page. Any page
	// may be empty, and one key's entries may span pages. A cursor is a name in
	// valid UTF-8, so it never expires. Names that KeyOf refuses are left out.
	List(ctx context.Context, cursor string) (entries []Entry, next string, err error)

	// Unfinished returns the keys that hold parts which List does not show.
	Unfinished(ctx context.Context) ([]Key, error)

	// Delete removes everything under the key but the object keep, which may be
	// empty. Finding nothing is not an error.
	Delete(ctx context.Context, key Key, keep string) error

	// HasLeftovers reports whether a completed upload may have left more than its
	// object, for a Delete to clear.
	HasLeftovers(upload Upload) bool

	// ReadMarker returns what WriteMarker last stored, or ErrNotFound.
	ReadMarker(ctx context.Context) ([]byte, error)
	WriteMarker(ctx context.Context, content []byte) error

	// SlotCost is the memory, in bytes, of one upload in flight. It is measured by
	// BenchmarkSlowUploads and rounded up.
	SlotCost() int64
}

// SaveReason is why a Writer is saved.
type SaveReason int

const (
	// Checkpoint is when the size is a multiple of SaveEvery. More bytes may follow.
	Checkpoint SaveReason = iota
	// Pause is the end of this writer, with the upload left open.
	Pause
	// Finish is the end of the upload: Complete follows.
	Finish
)

// Writer appends to one upload, from one goroutine. After an error only Close
// may be called.
type Writer interface {
	// Write does not keep p.
	io.Writer
	// SaveEvery is the distance between checkpoints. No Write may cross one.
	SaveEvery() int64
	// Save makes all bytes so far durable, and returns the State to record with
	// them. The caller records it before it writes more, and stops if it cannot.
	Save(reason SaveReason) (state []byte, err error)
	// Close frees the writer's resources and leaves what was saved.
	Close() error
}

// Local is a Store whose objects are files on this machine.
type Local interface {
	// File opens an object that has this size, or returns ErrNotFound.
	File(object string, size int64) (*os.File, error)
	// Name is what Complete will return. What the newest writer has saved can be read under it even before.
	Name(key Key) string
}

// Signer is a Store that clients can read from directly.
type Signer interface {
	// SignedURL lets anyone GET the object until the lifetime has passed.
	SignedURL(ctx context.Context, object string, lifetime time.Duration) (string, error)
}

// Exactly returns a reader of the next length bytes of source that fails with
// io.ErrUnexpectedEOF if there are fewer.
func Exactly(source io.ReadCloser, length int64) io.ReadCloser {
	return &exactReader{ReadCloser: source, left: length}
}

type exactReader struct {
	io.ReadCloser
	left int64
}

func (r *exactReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	n, err := r.ReadCloser.Read(p[:min(int64(len(p)), r.left)])
	r.left -= int64(n)
	if r.left > 0 && errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
