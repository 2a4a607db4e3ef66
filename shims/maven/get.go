package maven

import (
	"context"
	"iter"
	"net/http"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/transfer"
	"github.com/stowage-registry/stowage/shims/web"
)

func (q *request) get(ctx context.Context) error {
	if q.isDirectory {
		return q.listDirectory(ctx)
	}
	if q.fileName() == metadataName {
		return q.getMetadata(ctx)
	}
	at, ok := coordinatesAt(q.directory())
	if !ok {
		return q.redirectToDirectory(ctx)
	}
	err := q.getHostedFile(ctx, at)
	if upstream.IsNotHosted(err) {
		err = q.getFromSources(ctx, at)
	}
	if web.IsNotFound(err) {
		if _, isArtifact := at.parseName(q.fileName()); !isArtifact {
			return q.redirectToDirectory(ctx)
		}
	}
	return err
}

func (q *request) getHostedFile(ctx context.Context, at coordinates) error {
	err := q.getFile(ctx, at.selector(q.fileName()))
	if web.IsNotFound(err) {
		if name, ok := at.parseName(q.fileName()); ok && at.isPlainSnapshot(name) {
			return q.getNewestBuild(ctx, at, name)
		}
	}
	return err
}

func (q *request) getFile(ctx context.Context, file *v1.FileSelector) error {
	if q.checksum != nil {
		sum, err := q.checksumOf(ctx, file)
		if err == nil {
			web.Write(q.w, http.StatusOK, plainText, []byte(sum))
		}
		return err
	}
	open := &v1.OpenFileRequest{Repository: q.repository, File: file, AcceptSignedUrl: true}
	return transfer.Serve(ctx, q.w, q.r, q.Backend, open, headersOf(file.GetName()))
}

func headersOf(name string) transfer.Describe {
	return func(header http.Header, opened *v1.OpenFileResponse) error {
		header["Content-Type"] = []string{mediaTypeOf(name)}
		header["Last-Modified"] = []string{upstream.DateOf(opened.GetFile()).Format(http.TimeFormat)}
		setChecksumHeaders(header, opened.GetFile().GetChecksums())
		return nil
	}
}

// getNewestBuild serves a plain -SNAPSHOT name to a client that reads no metadata.
func (q *request) getNewestBuild(ctx context.Context, at coordinates, wanted artifactName) error {
	newest, _, err := q.newestFiles(ctx, at)
	if err != nil {
		return err
	}
	for _, file := range newest {
		if file.stem == wanted.stem && file.classifier == wanted.classifier && file.extension == wanted.extension {
			return q.getFile(ctx, at.selector(file.name))
		}
	}
	return q.notFound(ctx)
}

// files lists one version's files, or the whole package's if version is empty.
func (q *request) files(ctx context.Context, pkg, version string) iter.Seq2[*v1.File, error] {
	list := &v1.ListFilesRequest{Repository: q.repository, Package: pkg, Version: version, PageSize: pageSize}
	return client.All(ctx, q.Backend.Catalog.ListFiles, list, (*v1.ListFilesResponse).GetFiles)
}
