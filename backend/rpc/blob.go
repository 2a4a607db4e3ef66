package rpc

import (
	"context"
	"errors"
	"io"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/checksum"
	"github.com/stowage-registry/stowage/backend/download"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/rpc/convert"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/gen/stowage/v1/stowagev1connect"
	"github.com/stowage-registry/stowage/internal/wire"
)

type blobService struct{ *Parts }

func (s blobService) OpenFile(ctx context.Context, request *v1.OpenFileRequest) (*v1.OpenFileResponse, error) {
	c := callOf(ctx)
	selector, err := parseFileSelector(request.GetFile())
	if err != nil {
		return nil, err
	}
	algorithms, err := checksum.ParseAlgorithms(request.GetChecksums())
	if err != nil {
		return nil, err
	}
	verdicts, err := s.readVerdicts(ctx, selector.Package)
	if err != nil {
		return nil, err
	}
	mayPublish := c.principal.Has(auth.Publisher, c.scope)
	selector.WithLease = mayPublish && request.GetMetadataOnly() && !selector.Digest.IsZero()
	handover := wire.HandoverOf(ctx)
	var held string
	if !c.limited {
		held = request.GetHeldSha256()
	}
	opened, err := s.Downloads.Open(ctx, download.Request{
		ExpectedSHA256: request.GetExpectedSha256(), HeldSHA256: held,
		Repository: c.repository, File: selector, MetadataOnly: request.GetMetadataOnly(),
		Range: request.GetRange(), RangeIfSHA256: request.GetRangeIfSha256(), KnownSHA256: request.GetKnownSha256(),
		Checksums: algorithms, TakesFile: handover != nil && !c.limited, AcceptSignedURL: request.GetAcceptSignedUrl(),
		MayPublish: mayPublish, MayFetch: c.byShim, Verdicts: verdicts, Reader: c.reader(),
	})
	if err != nil {
		return nil, s.yieldToOtherMembers(ctx, selector, err)
	}
	if opened.Local != nil {
		handover.File = opened.Local
	}
	return &v1.OpenFileResponse{
		File: convert.FileWithSums(&opened.File.File, opened.Sums), Delivery: opened.Delivery,
		Range: opened.Range, Content: opened.Content, Location: opened.Location,
		LeaseAdvised: selector.WithLease && !s.Catalog.HasRecentLease(opened.File),
	}, nil
}

func (s blobService) ReadBlob(ctx context.Context, request *v1.ReadBlobRequest, stream stowagev1connect.BlobServiceReadBlobServerStream) error {
	selector, err := parseFileSelector(request.GetFile())
	if err != nil {
		return err
	}
	verdicts, err := s.readVerdicts(ctx, selector.Package)
	if err != nil {
		return err
	}
	c := callOf(ctx)
	file, body, err := s.Downloads.Stream(ctx, download.Request{
		Repository: c.repository, File: selector, Range: request.GetRange(), ExpectedSHA256: request.GetExpectedSha256(), Verdicts: verdicts, Reader: c.reader(),
	})
	if err != nil {
		return err
	}
	defer body.Close()

	buffers, done := chunkBuffers(file.Size)
	defer done()
	for sent := 0; ; sent++ {
		n, err := fill(body, buffers[sent%2])
		ended := errors.Is(err, io.EOF)
		if err != nil && !ended {
			return err
		}
		message := &v1.ReadBlobResponse{Chunk: buffers[sent%2][:n]}
		if sent == 0 {
			message.File = convert.File(file.File)
		}
		if n > 0 || sent == 0 {
			if err := stream.Send(message); err != nil {
				return err
			}
		}
		if ended {
			return nil
		}
	}
}

// fill is io.ReadFull, except that a clean end stays apart from a broken one.
func fill(source io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var read int
		read, err = source.Read(buffer[n:])
		n += read
	}
	return n, err
}

func (s blobService) MountBlob(ctx context.Context, request *v1.MountBlobRequest) (*v1.MountBlobResponse, error) {
	digest, err := checksum.ParseDigest(request.GetDigest())
	if err != nil {
		return nil, err
	}
	c := callOf(ctx)
	verdicts, err := s.writeVerdicts(ctx, request.GetPackage())
	if err != nil {
		return nil, err
	}
	if err := verdicts.CheckName(""); err != nil {
		return nil, err
	}
	isServed := func(name names.Scope, pkg string) (bool, error) {
		repo, err := s.Repositories.Get(ctx, name)
		if err != nil {
			return false, err
		}
		verdicts, err := s.verdictsIn(ctx, repo, nil, pkg)
		if err == nil {
			err = verdicts.CheckSelector(ctx, catalog.FileSelector{Digest: digest})
		}
		if fault.Is(err, fault.Blocked) {
			return false, nil
		}
		return err == nil, err
	}
	return &v1.MountBlobResponse{}, s.Catalog.Mount(ctx, c.repository, request.GetPackage(), digest, c.principal.ReadableScopes(), isServed)
}

func (s blobService) DeleteBlob(ctx context.Context, request *v1.DeleteBlobRequest) (*v1.DeleteBlobResponse, error) {
	digest, err := checksum.ParseDigest(request.GetDigest())
	if err != nil {
		return nil, err
	}
	return &v1.DeleteBlobResponse{}, s.Catalog.DeleteBlob(ctx, callOf(ctx).repository, request.GetPackage(), digest)
}

func parseFileSelector(given *v1.FileSelector) (selector catalog.FileSelector, err error) {
	if _, byDigest := given.GetBy().(*v1.FileSelector_Digest); byDigest {
		selector.Package = given.GetPackage()
		selector.Digest, err = checksum.ParseDigest(given.GetDigest())
		return selector, err
	}
	return catalog.FileSelector{Package: given.GetPackage(), Version: given.GetVersion(), Tag: given.GetTag(), Name: given.GetName()}, nil
}
