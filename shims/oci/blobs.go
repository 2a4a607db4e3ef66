package oci

import (
	"context"
	"net/http"

	"github.com/opencontainers/go-digest"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/transfer"
)

const digestHeader = "Docker-Content-Digest"

func (q *request) blobSelector(d digest.Digest) *v1.FileSelector {
	return &v1.FileSelector{Package: q.image, By: &v1.FileSelector_Digest{Digest: d.String()}}
}

// findBlob looks past the cache, for writes that rely on the answer.
func (q *request) findBlob(ctx context.Context, d digest.Digest) (*v1.File, error) {
	opened, err := q.Backend.Blobs.OpenFile(ctx, &v1.OpenFileRequest{Repository: q.repository, File: q.blobSelector(d), MetadataOnly: true})
	return opened.GetFile(), err
}

func (q *request) getBlob(ctx context.Context) error {
	wanted, err := parseDigest(q.reference)
	if err != nil {
		return err
	}
	if err := q.serveHostedBlob(ctx, wanted); !upstream.IsNotHosted(err) {
		return err
	}
	ctx, plan, err := q.resolve(ctx)
	if err != nil {
		return err
	}
	// A pusher would skip a layer that only another member has, and its manifest would be refused.
	if q.r.Method == http.MethodHead && plan.GetMayPublish() {
		return q.in(plan.GetPublishRepository()).serveHostedBlob(ctx, wanted)
	}
	return plan.First(func(source *v1.Source) error {
		if upstream.IsRemote(source) {
			return q.mirror(plan, source).serveBlob(ctx, wanted)
		}
		return q.in(source.GetRepository()).serveHostedBlob(ctx, wanted)
	})
}

func (q *request) openBlob(d digest.Digest) *v1.OpenFileRequest {
	return &v1.OpenFileRequest{Repository: q.repository, File: q.blobSelector(d), AcceptSignedUrl: true}
}

func describeBlob(header http.Header, d digest.Digest) {
	header["Content-Type"] = []string{"application/octet-stream"}
	header[digestHeader] = []string{d.String()}
}

func (q *request) serveHostedBlob(ctx context.Context, wanted digest.Digest) error {
	return transfer.Serve(ctx, q.w, q.r, q.Backend, q.openBlob(wanted), func(header http.Header, opened *v1.OpenFileResponse) error {
		// A pusher skips a layer that a HEAD finds, so it must stay until the manifest comes.
		if q.r.Method == http.MethodHead && opened.GetLeaseAdvised() {
			if err := q.mount(ctx, wanted); err != nil {
				return err
			}
		}
		describeBlob(header, wanted)
		return nil
	})
}

func (m *mirror) serveBlob(ctx context.Context, wanted digest.Digest) error {
	return upstream.Serve(ctx, m.w, m.r, m.Backend, upstream.File{
		Open:  m.openBlob(wanted),
		Fetch: func() (*v1.FetchRequest, error) { return m.fetchBlob(wanted), nil },
		Now:   m.now(),
		Describe: func(header http.Header, _ *v1.OpenFileResponse) error {
			describeBlob(header, wanted)
			return nil
		},
	})
}

func (q *request) mount(ctx context.Context, d digest.Digest) error {
	_, err := q.Backend.Blobs.MountBlob(ctx, &v1.MountBlobRequest{Repository: q.repository, Package: q.image, Digest: d.String()})
	return err
}

func (q *request) deleteBlob(ctx context.Context) error {
	wanted, err := parseDigest(q.reference)
	if err != nil {
		return err
	}
	if _, err := q.Backend.Blobs.DeleteBlob(ctx, &v1.DeleteBlobRequest{Repository: q.repository, Package: q.image, Digest: wanted.String()}); err != nil {
		return err
	}
	return q.status(http.StatusAccepted)
}
