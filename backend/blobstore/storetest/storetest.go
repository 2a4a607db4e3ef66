// Package storetest is the one suite that every store passes.
package storetest

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/internal/testenv"
)

// Subject is a store under test.
type Subject struct {
	blobstore.Store
	// PartSize is where the suite saves, and what its sizes straddle.
	PartSize int
	// Remains names whatever the store holds for a key: objects, pieces and
	// unfinished uploads.
	Remains func(t *testing.T, key blobstore.Key) []string
	// PageSize is what List has been cut down to, so that a few objects fill pages.
	PageSize int
	// HidesParts is whether an upload with a whole part is Unfinished.
	HidesParts bool
	// Plant puts an object under the store's prefix, behind the store's back.
	Plant func(t *testing.T, name string, content []byte)
}

// Run checks the contract of blobstore.Store.
func Run(t *testing.T, subject Subject) {
	for name, test := range map[string]func(*upload, int){
		"sizes": sizes, "resume": resume, "abort": abort, "ranges": ranges, "stalled writer": stalledWriter, "unrecorded bytes": unrecordedBytes,
		"marker": marker, "paging": paging, "leftovers": leftovers, "unfinished": unfinished,
	} {
		t.Run(name, func(t *testing.T) { test(&upload{t: t, Subject: subject}, subject.PartSize) })
	}
}

// upload drives a store as a session does, and stands in for its row.
type upload struct {
	t *testing.T
	Subject
	row blobstore.Upload
}

func (u *upload) restart() { u.row = blobstore.Upload{Key: blobstore.Key(uuid.New())} }

type writer struct {
	*upload
	blobstore.Writer
	generation, size int64
}

func (u *upload) claim() *writer {
	u.t.Helper()
	u.row.Generation++
	opened := testenv.Must(u.Append(u.t.Context(), u.row))(u.t)
	return &writer{u, opened, u.row.Generation, u.row.Size}
}

// write sends odd chunks, and saves at each boundary.
func (w *writer) write(content []byte) error {
	for every := int64(w.PartSize); len(content) > 0; {
		chunk := content[:min(int64(len(content)), 100_003, every-w.size%every)]
		if _, err := w.Write(chunk); err != nil {
			return err
		}
		if content, w.size = content[len(chunk):], w.size+int64(len(chunk)); w.size%every == 0 {
			if err := w.save(blobstore.Checkpoint); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) save(reason blobstore.SaveReason) error {
	state, err := w.Save(reason)
	if err == nil && w.generation != w.row.Generation {
		err = blobstore.ErrSuperseded
	}
	if err == nil {
		w.row.Size, w.row.State = w.size, state
	}
	return err
}

func (u *upload) send(content []byte, last bool) {
	u.t.Helper()
	w, reason := u.claim(), blobstore.Pause
	if last {
		reason = blobstore.Finish
	}
	testenv.Check(u.t, errors.Join(w.write(content), w.save(reason), w.Close()))
}

func (u *upload) read(object string, offset, length int) ([]byte, error) {
	body, err := u.Open(u.t.Context(), object, int64(offset), int64(length))
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func (u *upload) wantContent(object string, content []byte) {
	u.t.Helper()
	testenv.Equal(u.t, fmt.Sprint("digest of ", len(content), " bytes"),
		testenv.Digest(testenv.Must(u.read(object, 0, len(content)))(u.t)), testenv.Digest(content))
}

// finish completes twice, as a retry does, and then clears all but the object.
func (u *upload) finish(content []byte) (object string) {
	u.t.Helper()
	object = testenv.Must(u.Complete(u.t.Context(), u.row))(u.t)
	testenv.Equal(u.t, "name from a second Complete", testenv.Must(u.Complete(u.t.Context(), u.row))(u.t), object)
	testenv.Equal(u.t, "key of the object", testenv.Must(blobstore.KeyOf(object))(u.t), u.row.Key)
	if u.HasLeftovers(u.row) {
		testenv.Check(u.t, u.Delete(u.t.Context(), u.row.Key, object))
	}
	testenv.Equal(u.t, "remains", u.Remains(u.t, u.row.Key), []string{object})
	testenv.Equal(u.t, "size", testenv.Must(u.Size(u.t.Context(), object))(u.t), int64(len(content)))
	u.wantOnly(blobstore.Entry{Key: u.row.Key, Name: object, Size: int64(len(content))})
	u.wantContent(object, content)
	return object
}

func sizes(u *upload, part int) {
	for _, size := range []int{0, 1, part - 1, part, part + 1, 2*part + 7} {
		// A request may end the upload, or leave that to a later one with no bytes.
		for _, last := range []bool{true, false} {
			content := testenv.Bytes("sizes", size)
			u.restart()
			u.send(content, last)
			u.finish(content)
			testenv.Check(u.t, u.Delete(u.t.Context(), u.row.Key, ""))
		}
	}
}

func marker(u *upload, _ int) {
	if _, err := u.ReadMarker(u.t.Context()); !errors.Is(err, blobstore.ErrNotFound) {
		u.t.Errorf("the marker of a new store: got %v", err)
	}
	for _, content := range []string{"a first, longer text", "second"} {
		testenv.Check(u.t, u.WriteMarker(u.t.Context(), []byte(content)))
		testenv.Equal(u.t, "marker", string(testenv.Must(u.ReadMarker(u.t.Context()))(u.t)), content)
	}
	if slices.ContainsFunc(u.listAfter(""), func(entry blobstore.Entry) bool { return entry.Name == blobstore.MarkerName }) {
		u.t.Error("the marker is listed")
	}
}

func resume(u *upload, part int) {
	var manyCuts []int
	for cut := range 40 {
		manyCuts = append(manyCuts, 3*cut+1)
	}
	for _, cuts := range [][]int{{10, 10, 25}, {part - 1, part, part + 1}, {7, part + 9, 2*part + 1, 2*part + 2}, manyCuts} {
		content, offset := testenv.Bytes("resume", cuts[len(cuts)-1]), 0
		u.restart()
		for _, cut := range cuts {
			u.send(content[offset:cut], false)
			offset = cut
		}
		u.finish(content)
	}
}

func abort(u *upload, part int) {
	for _, size := range []int{10, part + 10} {
		u.restart()
		u.send(testenv.Bytes("abort", size), false)
		u.send([]byte("more"), false)
		for range 2 {
			testenv.Check(u.t, u.Delete(u.t.Context(), u.row.Key, ""))
			testenv.Equal(u.t, "remains", u.Remains(u.t, u.row.Key), nil)
			u.wantOnly()
		}
		if _, err := u.Size(u.t.Context(), u.row.Key.String()); !errors.Is(err, blobstore.ErrNotFound) {
			u.t.Errorf("the size of a deleted object: got %v", err)
		}
		if _, err := u.Open(u.t.Context(), u.row.Key.String(), 0, 1); !errors.Is(err, blobstore.ErrNotFound) {
			u.t.Errorf("opening a deleted object: got %v", err)
		}
	}
}

func ranges(u *upload, part int) {
	content := testenv.Bytes("ranges", part+100)
	u.restart()
	u.send(content, true)
	object := u.finish(content)
	for _, r := range [][2]int{{0, 1}, {5, 0}, {part - 3, 6}, {part + 99, 1}, {50, part}} {
		testenv.Equal(u.t, fmt.Sprint("range ", r), testenv.Digest(testenv.Must(u.read(object, r[0], r[1]))(u.t)), testenv.Digest(content[r[0]:][:r[1]]))
	}
	if got, err := u.read(object, part, 101); err == nil {
		u.t.Errorf("a read past the end gave %d bytes and no error", len(got))
	}
}

// stalledWriter wakes a writer after its successor has saved, and after it has finished.
func stalledWriter(u *upload, part int) {
	for _, size := range []int{100, 2*part + 100} {
		for _, wakesLate := range []bool{false, true} {
			content, garbage := testenv.Bytes("stalled", size), testenv.Bytes("garbage", size)
			u.restart()
			u.send(content[:size/2], false)
			stalled := u.claim()
			testenv.Check(u.t, stalled.write(garbage[:10]))
			wake := func() {
				writeErr := stalled.write(garbage[size/2:])
				saveErr := stalled.save(blobstore.Finish)
				if writeErr == nil && saveErr == nil {
					u.t.Error("the stalled writer was not stopped")
				}
				_ = stalled.Close()
			}

			u.send(content[size/2:], true)
			if !wakesLate {
				wake()
			}
			object := u.finish(content)
			if wakesLate {
				wake()
			}
			u.wantContent(object, content)
		}
	}
}

// unrecordedBytes is a crash between the store's save and the row's update.
func unrecordedBytes(u *upload, part int) {
	for _, resumed := range []bool{true, false} {
		content := testenv.Bytes("recorded", part+50)
		u.restart()
		u.send(content, false)
		crashed := u.claim()
		testenv.Must(crashed.Write([]byte("never recorded")))(u.t)
		testenv.Must(crashed.Save(blobstore.Finish))(u.t)
		if resumed {
			content = append(content, "rest"...)
			u.send([]byte("rest"), true)
		}
		u.finish(content)
		_ = crashed.Close()
	}
}
