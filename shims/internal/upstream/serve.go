package upstream

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/transfer"
	"github.com/stowage-registry/stowage/shims/web"
)

// File is something of an upstream that never changes.
type File struct {
	// Open finds it in the cache.
	Open *v1.OpenFileRequest
	// Fetch says how to get it, and is called only when the cache lacks it.
	Fetch func() (*v1.FetchRequest, error)
	// Now is the backend's time.
	Now time.Time
	// Describe sees only the size, media type, dates and any checksums of a file
	// that is not cached yet.
	Describe transfer.Describe
}

func isMiss(err error) bool {
	return web.IsNotFound(err) || client.HasReason(err, v1.ErrorReason_ERROR_REASON_OBJECT_MISSING)
}

// Serve answers a GET or HEAD from the cache, or else with the upstream's bytes as
// they arrive. Like transfer.Serve, it returns an error only while nothing is sent.
// A miss gets the whole file, whatever range or condition it has.
func Serve(ctx context.Context, w http.ResponseWriter, r *http.Request, backend *client.Client, file File) error {
	err := transfer.Serve(ctx, w, r, backend, file.Open, file.Describe)
	if !isMiss(err) {
		return err
	}
	request, err := file.Fetch()
	if err != nil {
		return err
	}
	request.MetadataOnly, request.CountsAsTraffic = r.Method == http.MethodHead, true
	body, err := Open(ctx, backend, request)
	if err != nil {
		return err
	}
	defer body.Close()
	fetched := body.File
	// HTTP/1.0, which proxies such as nginx speak, tells a broken body only by its length.
	if fetched.Size == nil && !r.ProtoAtLeast(1, 1) {
		whole, err := Describe(ctx, backend, request)
		if err != nil {
			return err
		}
		fetched.Size = whole.Size
	}
	err = file.Describe(w.Header(), &v1.OpenFileResponse{File: &v1.File{
		Size: fetched.GetSize(), Checksums: fetched.GetChecksums(), MediaType: fetched.GetMediaType(),
		ModifyTime: fetched.GetModifyTime(), CreateTime: timestamppb.New(file.Now),
	}})
	if err == nil {
		send(w, body)
	}
	return err
}

// DateOf is a cached file's date upstream, or else when it was first cached.
func DateOf(file *v1.File) time.Time {
	return cmp.Or(file.GetModifyTime(), file.GetCreateTime()).AsTime()
}

// send breaks the connection when the body fails, so that it never looks whole.
func send(w http.ResponseWriter, body *Body) {
	transfer.Confine(w.Header())
	if body.File.Size != nil {
		w.Header().Set("Content-Length", strconv.FormatInt(body.File.GetSize(), 10))
	}
	w.WriteHeader(http.StatusOK)
	control := http.NewResponseController(w)
	for {
		chunk, err := body.next()
		if errors.Is(err, io.EOF) {
			return
		}
		if err == nil {
			_, err = w.Write(chunk)
		}
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		_ = control.Flush() // A client that has gone fails the next write.
	}
}
