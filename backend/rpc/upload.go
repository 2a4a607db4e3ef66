package rpc

import (
	"context"
	"errors"
	"io"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/checksum"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/upload"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/gen/stowage/v1/stowagev1connect"
)

type uploadService struct{ *Parts }

func ownerOf(ctx context.Context) upload.Owner {
	c := callOf(ctx)
	return upload.Owner{Repository: c.repository, Principal: c.principal}
}

func (s uploadService) BeginUpload(ctx context.Context, request *v1.BeginUploadRequest) (*v1.BeginUploadResponse, error) {
	spec, err := parseUploadSpec(request)
	if err != nil {
		return nil, err
	}
	status, err := s.Uploads.Begin(ctx, ownerOf(ctx), upload.Ticket{Source: request.GetSource()}, spec)
	return &v1.BeginUploadResponse{Upload: uploadProto(status)}, err
}

func (s uploadService) WriteUpload(ctx context.Context, stream stowagev1connect.UploadServiceWriteUploadServerStream) (*v1.WriteUploadResponse, error) {
	first, err := stream.Receive()
	if err != nil {
		return nil, streamError(err)
	}
	header := first.GetHeader()
	id, err := parseUploadID(header.GetUploadId())
	if err != nil {
		return nil, err
	}
	resume := upload.Resume{ID: id, Offset: header.Offset, SizeHint: header.GetSizeHint()}
	status, err := s.Uploads.Write(ctx, ownerOf(ctx), upload.Ticket{Source: header.GetSource()}, resume,
		func(write func([]byte) error) (commit *upload.Commit, err error) {
			last, err := receiveChunks(stream.Receive, write, func(m *v1.WriteUploadRequest) bool { return m.GetEnd() != nil })
			if err == nil && last.GetEnd().GetCommit() != nil {
				commit, err = s.parseCommit(ctx, last.GetEnd().GetCommit())
			}
			return commit, err
		})
	return &v1.WriteUploadResponse{Upload: uploadProto(status)}, err
}

func (s uploadService) PutUpload(ctx context.Context, stream stowagev1connect.UploadServicePutUploadServerStream) (*v1.PutUploadResponse, error) {
	first, err := stream.Receive()
	if err != nil {
		return nil, streamError(err)
	}
	spec, err := parseUploadSpec(first.GetHeader())
	if err != nil {
		return nil, err
	}
	status, err := s.Uploads.Put(ctx, ownerOf(ctx), upload.Ticket{Source: first.GetHeader().GetSource()}, spec,
		func(write func([]byte) error) (*upload.Commit, error) {
			last, err := receiveChunks(stream.Receive, write, func(m *v1.PutUploadRequest) bool { return m.GetCommit() != nil })
			if err != nil {
				return nil, err
			}
			return s.parseCommit(ctx, last.GetCommit())
		})
	return &v1.PutUploadResponse{Upload: uploadProto(status)}, err
}

func (s uploadService) GetUpload(ctx context.Context, request *v1.GetUploadRequest) (*v1.GetUploadResponse, error) {
	id, err := parseUploadID(request.GetUploadId())
	if err != nil {
		return nil, err
	}
	status, err := s.Uploads.Get(ctx, ownerOf(ctx), id)
	return &v1.GetUploadResponse{Upload: uploadProto(status)}, err
}

func (s uploadService) CommitUpload(ctx context.Context, request *v1.CommitUploadRequest) (*v1.CommitUploadResponse, error) {
	id, err := parseUploadID(request.GetUploadId())
	if err != nil {
		return nil, err
	}
	commit, err := s.parseCommit(ctx, request.GetCommit())
	if err != nil {
		return nil, err
	}
	status, err := s.Uploads.Commit(ctx, ownerOf(ctx), id, commit)
	return &v1.CommitUploadResponse{Upload: uploadProto(status)}, err
}

func (s uploadService) AbortUpload(ctx context.Context, request *v1.AbortUploadRequest) (*v1.AbortUploadResponse, error) {
	id, err := parseUploadID(request.GetUploadId())
	if err != nil {
		return nil, err
	}
	return &v1.AbortUploadResponse{}, s.Uploads.Abort(ctx, ownerOf(ctx), id)
}

// receiveChunks writes chunks until the closing message, which it returns.
func receiveChunks[M interface{ GetChunk() []byte }](receive func() (M, error), write func([]byte) error, closes func(M) bool) (M, error) {
	for {
		message, err := receive()
		switch {
		case err != nil:
			return message, streamError(err)
		case closes(message):
			return message, nil
		case message.GetChunk() == nil:
			return message, fault.New(fault.InvalidArgument, "after its header, an upload has only chunks and one closing message")
		}
		if err := write(message.GetChunk()); err != nil {
			return message, err
		}
	}
}

// streamError does not trust the end of a stream: an abandoned one ends the same way.
func streamError(err error) error {
	if errors.Is(err, io.EOF) {
		return fault.New(fault.Truncated, "the upload stream ended before its closing message")
	}
	return err
}

func parseUploadID(text string) (uuid.UUID, error) {
	id, err := uuid.Parse(text)
	if err != nil {
		return id, fault.New(fault.UploadNotFound, "upload %.60q not found", text)
	}
	return id, nil
}

func parseUploadSpec(request *v1.BeginUploadRequest) (upload.Spec, error) {
	algorithms, err := checksum.ParseAlgorithms(request.GetChecksums())
	return upload.Spec{Checksums: algorithms, SizeHint: request.GetSizeHint()}, err
}

func (p *Parts) parseCommit(ctx context.Context, given *v1.UploadCommit) (*upload.Commit, error) {
	// A stream can stay open long after its token was revoked or lost its role.
	if err := p.Changes.CatchUp(ctx); err != nil {
		return nil, err
	}
	c := callOf(ctx)
	current, err := p.Auth.Authenticate(ctx, c.token)
	if err != nil {
		return nil, err
	}
	c.principal = current.On(c.scope)
	if err := c.require(auth.Publisher, c.scope); err != nil {
		return nil, err
	}
	expected, err := checksum.ParseSums(given.GetExpected())
	if err != nil {
		return nil, err
	}
	commit := &upload.Commit{Expected: expected}
	if given != nil {
		commit.ExpectedSize = given.ExpectedSize
	}
	if given.GetPublication() != nil {
		commit.Publication, err = p.parsePublication(ctx, given.GetPublication(), 1)
	}
	return commit, err
}

var uploadStates = map[query.UploadState]v1.UploadState{
	query.UploadStateOpen:      v1.UploadState_UPLOAD_STATE_OPEN,
	query.UploadStateClosing:   v1.UploadState_UPLOAD_STATE_SEALED,
	query.UploadStateSealed:    v1.UploadState_UPLOAD_STATE_SEALED,
	query.UploadStatePublished: v1.UploadState_UPLOAD_STATE_PUBLISHED,
}

func uploadProto(status upload.Status) *v1.Upload {
	message := &v1.Upload{Id: status.ID.String(), State: uploadStates[status.State], Offset: status.Size}
	if !status.ExpiresAt.IsZero() {
		message.ExpireTime = timestamppb.New(status.ExpiresAt)
	}
	if status.Sums[checksum.SHA256] != nil {
		message.Checksums = status.Sums.Proto()
	}
	return message
}
