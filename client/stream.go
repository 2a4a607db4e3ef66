package client

import (
	"context"
	"errors"
	"io"
	"sync"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// In one process the receiver reads a chunk after Send returns, and is done with
// it by the time the next Send does. So a stream alternates between two buffers.
type bufferPair [2][]byte

func pairsOf(size int) *sync.Pool {
	return &sync.Pool{New: func() any { return &bufferPair{make([]byte, size), make([]byte, size)} }}
}

// A few streams get wide buffers, for speed. The rest get narrow ones, so that a
// thousand slow uploads take little memory.
var (
	widePairs, narrowPairs = pairsOf(128 << 10), pairsOf(12 << 10)
	wideStreams            = make(chan struct{}, 16)
)

// Put uploads body and commits it in one call. If reading body fails, Put
// returns that error and nothing is stored.
func (c *Client) Put(ctx context.Context, header *v1.BeginUploadRequest, body io.Reader, commit *v1.UploadCommit) (*v1.Upload, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Uploads.PutUpload(ctx)
	if err != nil {
		return nil, err
	}
	if commit == nil {
		commit = &v1.UploadCommit{}
	}
	response, err := send(stream, body,
		&v1.PutUploadRequest{Part: &v1.PutUploadRequest_Header{Header: header}},
		func(chunk []byte) *v1.PutUploadRequest {
			return &v1.PutUploadRequest{Part: &v1.PutUploadRequest_Chunk{Chunk: chunk}}
		},
		&v1.PutUploadRequest{Part: &v1.PutUploadRequest_Commit{Commit: commit}})
	return response.GetUpload(), err
}

// Write appends body to a session, and commits it unless commit is nil. If
// reading body fails, Write returns that error and the session stays open.
func (c *Client) Write(ctx context.Context, header *v1.WriteUploadHeader, body io.Reader, commit *v1.UploadCommit) (*v1.Upload, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Uploads.WriteUpload(ctx)
	if err != nil {
		return nil, err
	}
	response, err := send(stream, body,
		&v1.WriteUploadRequest{Part: &v1.WriteUploadRequest_Header{Header: header}},
		func(chunk []byte) *v1.WriteUploadRequest {
			return &v1.WriteUploadRequest{Part: &v1.WriteUploadRequest_Chunk{Chunk: chunk}}
		},
		&v1.WriteUploadRequest{Part: &v1.WriteUploadRequest_End{End: &v1.WriteUploadEnd{Commit: commit}}})
	return response.GetUpload(), err
}

type uploadStream[Request, Response any] interface {
	Send(*Request) error
	CloseAndReceive() (*Response, error)
}

func send[Request, Response any](
	stream uploadStream[Request, Response], body io.Reader, header *Request, wrap func([]byte) *Request, closing *Request,
) (*Response, error) {
	pairs := narrowPairs
	select {
	case wideStreams <- struct{}{}:
		defer func() { <-wideStreams }()
		pairs = widePairs
	default:
	}
	buffers := pairs.Get().(*bufferPair)
	// A failed Send means that the server has answered, and the answer says why.
	sendErr := stream.Send(header)
	var readErr error
	for current := 0; sendErr == nil && readErr == nil; {
		var n int
		if n, readErr = body.Read(buffers[current]); n > 0 {
			sendErr = stream.Send(wrap(buffers[current][:n]))
			current = 1 - current
		}
	}
	if readErr == io.EOF {
		if readErr = nil; sendErr == nil {
			sendErr = stream.Send(closing)
		}
	}
	// Without the closing message this commits nothing. Waiting for the reply
	// lets the server finish with the session before the caller acts on it.
	response, err := stream.CloseAndReceive()
	if err == nil {
		pairs.Put(buffers) // Only a reply proves that the server is done with them.
	}
	if readErr != nil {
		return nil, readErr
	}
	// The server cannot say why a message that could not be encoded never came.
	if sendErr != nil && !errors.Is(sendErr, io.EOF) && HasReason(err, v1.ErrorReason_ERROR_REASON_TRUNCATED) {
		return nil, sendErr
	}
	return response, err
}
