package oci

import (
	"context"
	"net/http"

	"github.com/opencontainers/go-digest"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/transfer"
)

const digestHeader = "Docker-Content-Digest"

func (q *request) blobSelector(d digest.Digest) *v1.FileSelector {
	return &v1.FileSelector{Package: q.Package, By: &v1.FileSelector_Digest{Digest: d.String()}}
}

func (q *request) getBlob(ctx context.Context) error {
	wanted, err := parseDigest(q.reference)
	if err != nil {
		return err
	}
	return q.read(ctx, func(ctx context.Context, plan kit.Plan) error {
		if q.R.Method == http.MethodHead && plan.WritesTo != nil {
			return q.findForPusher(ctx, plan, wanted)
		}
		return plan.First(func(source *kit.Request) error { return q.in(source).serveBlob(ctx, wanted) })
	})
}

func (q *request) serveBlob(ctx context.Context, wanted digest.Digest) error {
	return q.ServeFile(ctx, kit.File{
		Selector: q.blobSelector(wanted),
		Fetch:    func() (*v1.FetchRequest, error) { return q.fetchBlob(wanted), nil },
		Describe: func(header http.Header, opened *v1.OpenFileResponse) error {
			// A pusher skips a layer that a HEAD finds, so it must stay until the manifest comes.
			if q.R.Method == http.MethodHead && opened.GetLeaseAdvised() && !q.IsRemote() {
				if err := q.mount(ctx, wanted); err != nil {
					return err
				}
			}
			return blobHeaders(wanted)(header, opened)
		},
	})
}

var octetStream = []string{"application/octet-stream"}

func blobHeaders(d digest.Digest) transfer.Describe {
	return func(header http.Header, _ *v1.OpenFileResponse) error {
		header["Content-Type"] = octetStream
		header[digestHeader] = []string{d.String()}
		return nil
	}
}

func (q *request) mount(ctx context.Context, d digest.Digest) error {
	_, err := q.Backend.Blobs.MountBlob(ctx, &v1.MountBlobRequest{Repository: q.Repository, Package: q.Package, Digest: d.String()})
	return err
}

func (q *request) deleteBlob(ctx context.Context) error {
	wanted, err := parseDigest(q.reference)
	if err != nil {
		return err
	}
	if _, err := q.Backend.Blobs.DeleteBlob(ctx, &v1.DeleteBlobRequest{Repository: q.Repository, Package: q.Package, Digest: wanted.String()}); err != nil {
		return err
	}
	return q.Status(http.StatusAccepted)
}
