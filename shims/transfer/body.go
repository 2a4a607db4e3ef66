package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/gen/stowage/v1/stowagev1connect"
	"github.com/stowage-registry/stowage/shims/web"
)

// body is a source of bytes that is known to work before any header is sent.
type body interface {
	sendTo(w io.Writer, length int64) (int64, error)
	io.Closer
}

func openBody(ctx context.Context, backend *client.Client, open *v1.OpenFileRequest, opened *v1.OpenFileResponse, local *os.File) (body, error) {
	switch opened.GetDelivery() {
	case v1.Delivery_DELIVERY_STREAM:
		return openStream(ctx, backend, open, opened)
	case v1.Delivery_DELIVERY_LOCAL_FILE:
		return openLocal(local, opened.GetRange().GetOffset())
	default:
		return inlineBody(opened.GetContent()), nil
	}
}

type inlineBody []byte

func (b inlineBody) sendTo(w io.Writer, _ int64) (int64, error) {
	n, err := w.Write(b)
	return int64(n), err
}

func (inlineBody) Close() error { return nil }

const (
	// shortSend is the length up to which a copy costs less than the system calls around sendfile.
	shortSend = 32 << 10
	// longSend is the length above which the last byte waits for a second look at the file.
	longSend = 1 << 20
)

var shortBuffers = sync.Pool{New: func() any { return new([shortSend]byte) }}

// localBody leaves its file open.
type localBody struct{ file *os.File }

func openLocal(file *os.File, offset int64) (_ body, err error) {
	if offset > 0 {
		_, err = file.Seek(offset, io.SeekStart)
	}
	return localBody{file}, err
}

func (localBody) Close() error { return nil }

// sendTo reaches sendfile through the ResponseWriter's ReadFrom.
func (b localBody) sendTo(w io.Writer, length int64) (int64, error) {
	if length <= shortSend {
		buffer := shortBuffers.Get().(*[shortSend]byte)
		defer shortBuffers.Put(buffer)
		if _, err := io.ReadFull(b.file, buffer[:length]); err != nil {
			return 0, err
		}
		return inlineBody(buffer[:length]).sendTo(w, length)
	}
	if length <= longSend {
		return io.CopyN(w, b.file, length)
	}
	before, err := b.file.Stat()
	if err != nil {
		return 0, err
	}
	sent, err := io.CopyN(w, b.file, length-1)
	if err != nil {
		return sent, err
	}
	if after, err := b.file.Stat(); err != nil || !after.ModTime().Equal(before.ModTime()) {
		return sent, cmp.Or(err, errors.New("the file was written to while it was being sent"))
	}
	last, err := io.CopyN(w, b.file, 1)
	return sent + last, err
}

type streamBody struct {
	stowagev1connect.BlobServiceReadBlobClientStream
	first *v1.ReadBlobResponse
}

func openStream(ctx context.Context, backend *client.Client, open *v1.OpenFileRequest, opened *v1.OpenFileResponse) (body, error) {
	stream, err := backend.Blobs.ReadBlob(ctx, &v1.ReadBlobRequest{
		Repository: open.GetRepository(), File: open.GetFile(), Range: opened.GetRange(),
		ExpectedSha256: opened.GetFile().GetChecksums().GetSha256(),
	})
	if err != nil {
		return nil, err
	}
	first, err := stream.Receive()
	if err != nil {
		_ = stream.Close()
		if client.HasReason(err, v1.ErrorReason_ERROR_REASON_CONCURRENT_CHANGE) {
			return nil, web.Unavailable("the file was replaced while it was being opened")
		}
		return nil, fmt.Errorf("read blob: %w", err)
	}
	return streamBody{stream, first}, nil
}

func (b streamBody) sendTo(w io.Writer, length int64) (sent int64, err error) {
	for message := b.first; ; {
		n, err := w.Write(message.GetChunk())
		if sent += int64(n); err != nil {
			return sent, err
		}
		// Reading to the stream's end keeps its connection reusable.
		if message, err = b.Receive(); err != nil {
			if sent == length {
				err = nil
			}
			return sent, err
		}
	}
}

// Copy writes a stored file, or a range of it, to w.
func Copy(ctx context.Context, backend *client.Client, read *v1.ReadBlobRequest, w io.Writer) (file *v1.File, _ error) {
	stream, err := backend.Blobs.ReadBlob(ctx, read)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	for {
		message, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return file, nil
		}
		if err != nil {
			return nil, err
		}
		file = cmp.Or(file, message.GetFile())
		if _, err := w.Write(message.GetChunk()); err != nil {
			return nil, err
		}
	}
}
