package backend

import (
	"math"
	"net/http"
	"reflect"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectinprocess"

	"github.com/stowage-registry/stowage/backend/rpc"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/gen/stowage/v1/stowagev1connect"
	"github.com/stowage-registry/stowage/internal/wire"
)

const (
	maxMessageBytes = 256 << 10
	// maxBulkyBytes leaves room for the largest npm publish document.
	maxBulkyBytes = 32 << 20
	// compressFrom spares small replies the cost of gzip.
	compressFrom = 4 << 10
)

// Server returns the registered procedures.
func (b *Backend) Server() *connect.Server { return b.server }

// Mount serves the API over Connect, gRPC and gRPC-Web.
func (b *Backend) Mount(mux *http.ServeMux) {
	connecthttp.Mount(mux, b.server,
		connecthttp.WithReadMaxBytes(maxMessageBytes),
		connecthttp.WithConditionalOptions(func(spec connect.Spec) []connecthttp.Option {
			switch spec.Procedure {
			case stowagev1connect.BlobServiceOpenFileProcedure, stowagev1connect.BlobServiceReadBlobProcedure, stowagev1connect.RemoteServiceFetchProcedure:
				return []connecthttp.Option{connecthttp.WithCompressMinBytes(math.MaxInt)}
			}
			options := []connecthttp.Option{connecthttp.WithCompressMinBytes(compressFrom)}
			if rpc.IsBulky(spec.Procedure) {
				options = append(options, connecthttp.WithReadMaxBytes(maxBulkyBytes))
			}
			return options
		}))
}

// InProcess calls the API with no socket and no serialization, through the same
// interceptors.
func (b *Backend) InProcess() connect.Transport {
	return wire.InProcess{Transport: connectinprocess.New(b.server, connectinprocess.WithCopyFunc(shareChunks))}
}

// shareChunks passes blob bytes without copying them. That is safe because a
// receiver is done with a chunk before it asks for the next, and a sender alternates
// between two buffers. The replies that every read gets are handed over whole, since their
// handlers keep nothing of them.
func shareChunks(dst, src any) error {
	switch from := src.(type) {
	case *v1.WriteUploadRequest:
		if chunk, ok := from.GetPart().(*v1.WriteUploadRequest_Chunk); ok {
			dst.(*v1.WriteUploadRequest).Part = chunk
			return nil
		}
	case *v1.PutUploadRequest:
		if chunk, ok := from.GetPart().(*v1.PutUploadRequest_Chunk); ok {
			dst.(*v1.PutUploadRequest).Part = chunk
			return nil
		}
	case *v1.OpenFileResponse, *v1.ResolveSourcesResponse, *v1.GetPackageResponse:
		copyFields(dst, src)
		return nil
	case *v1.OpenFileRequest:
		// A name may be rewritten in the request or its selector, and nothing below those.
		if copyFields(dst, src); from.GetFile() != nil {
			selector := &v1.FileSelector{}
			copyFields(selector, from.GetFile())
			dst.(*v1.OpenFileRequest).File = selector
		}
		return nil
	case *v1.GetPackageRequest, *v1.ResolveSourcesRequest:
		copyFields(dst, src)
		return nil
	case *v1.FetchResponse:
		if len(from.GetChunk()) > 0 {
			dst.(*v1.FetchResponse).Chunk = from.GetChunk()
			return nil
		}
	case *v1.ReadBlobResponse:
		if from.GetFile() == nil {
			dst.(*v1.ReadBlobResponse).Chunk = from.GetChunk()
			return nil
		}
	}
	return connectinprocess.ProtoCopy(dst, src)
}

func copyFields(dst, src any) { reflect.ValueOf(dst).Elem().Set(reflect.ValueOf(src).Elem()) }
