package maven

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/transfer"
	"github.com/stowage-registry/stowage/shims/web"
)

var pageSuffixes = []string{".html", ".htm", ".xhtml"}

// get asks the upstream only for an artifact's name. Any other may be a directory there.
func (r remote) get(ctx context.Context, at coordinates) error {
	name, isArtifact := at.parseName(r.fileName())
	if !isArtifact {
		return web.NotFound("%s is no file of %s", r.fileName(), at)
	}
	if !at.isPlainSnapshot(name) {
		return r.getFixed(ctx, at, r.fileName())
	}
	err := r.getChanging(ctx, at)
	if !web.IsNotFound(err) && !upstream.IsOutage(err) {
		return err
	}
	// The build may be cached. If it is not, an outage must not become an absence.
	if buildErr := r.getListedBuild(ctx, at, name); web.IsNotFound(err) || !web.IsNotFound(buildErr) {
		return buildErr
	}
	return err
}

// getListedBuild serves the build that the upstream's metadata has for a plain -SNAPSHOT name.
func (r remote) getListedBuild(ctx context.Context, at coordinates, name artifactName) error {
	found, err := r.fetchMetadata(ctx, at)
	if err != nil {
		return err
	}
	build, ok := found.content.buildOf(at, name)
	if !ok {
		return web.NotFound("%s has no build of %s", at, r.fileName())
	}
	return r.getFixed(ctx, at, build)
}

func (r remote) urlOf(at coordinates, name string) string {
	address := r.source.GetUpstreamUrl()
	for _, segment := range append(at.directory(), name) {
		address += "/" + url.PathEscape(segment)
	}
	return address
}

// fetchRequest has no target yet.
func (r remote) fetchRequest(at coordinates, name string) *v1.FetchRequest {
	address := r.urlOf(at, name)
	isPage := slices.ContainsFunc(pageSuffixes, func(suffix string) bool { return strings.HasSuffix(strings.ToLower(name), suffix) })
	return &v1.FetchRequest{
		Repository: r.repository, Package: at.pkg, Urls: []string{address}, Checksums: slices.Clone(usualChecksums),
		Checks: &v1.BodyChecks{MaxSize: r.Limits.PackageFile, Sha1Url: address + ".sha1", AllowHtml: isPage},
	}
}

func (r remote) fixedRequest(at coordinates, name string) *v1.FetchRequest {
	fetch := r.fetchRequest(at, name)
	fetch.Target = &v1.FetchRequest_File{File: &v1.CachedFile{Version: at.versionSpec(), File: at.fileSpec(name)}}
	return fetch
}

// getFixed serves a file that never changes, or its sidecar.
func (r remote) getFixed(ctx context.Context, at coordinates, name string) error {
	if r.checksum != nil {
		return r.getFixedSidecar(ctx, at, name)
	}
	file := upstream.File{
		Open:  &v1.OpenFileRequest{Repository: r.repository, File: at.selector(name), AcceptSignedUrl: true},
		Fetch: func() (*v1.FetchRequest, error) { return r.fixedRequest(at, name), nil },
		Now:   r.now(), Describe: headersOf(name),
	}
	return upstream.Serve(ctx, r.w, r.r, r.Backend, file)
}

func (r remote) getFixedSidecar(ctx context.Context, at coordinates, name string) error {
	sums, err := r.describe(ctx, at, name, r.checksum.wire)
	if err == nil && r.checksum.of(sums) == "" {
		// It joined a fetch that did not compute this one.
		sums, err = r.describe(ctx, at, name, r.checksum.wire)
	}
	if err != nil {
		return err
	}
	return r.writeSidecar(sums)
}

func (r remote) writeSidecar(sums *v1.Checksums) error {
	sum := r.checksum.of(sums)
	if sum == "" {
		return web.Unavailable("the checksum is not computed yet")
	}
	web.Write(r.w, http.StatusOK, plainText, []byte(sum))
	return nil
}

func (r remote) describeCached(ctx context.Context, at coordinates, name string, also ...v1.ChecksumAlgorithm) (*v1.Checksums, error) {
	opened, err := r.Backend.Blobs.OpenFile(ctx, &v1.OpenFileRequest{
		Repository: r.repository, File: at.selector(name), MetadataOnly: true, Checksums: also,
	})
	return opened.GetFile().GetChecksums(), err
}

// describe fills the cache if need be, and answers even when that has no room.
func (r remote) describe(ctx context.Context, at coordinates, name string, also ...v1.ChecksumAlgorithm) (*v1.Checksums, error) {
	sums, err := r.describeCached(ctx, at, name, also...)
	if !web.IsNotFound(err) && !client.HasReason(err, v1.ErrorReason_ERROR_REASON_OBJECT_MISSING) {
		return sums, err
	}
	fetch := r.fixedRequest(at, name)
	fetch.Checksums = append(fetch.Checksums, also...)
	fetched, err := upstream.Describe(ctx, r.Backend, fetch)
	return fetched.GetChecksums(), err
}

// getChanging serves a plain -SNAPSHOT name, or its sidecar.
func (r remote) getChanging(ctx context.Context, at coordinates) error {
	name := r.fileName()
	fetch := r.fetchRequest(at, name)
	fetch.Target, fetch.DocumentVersion = &v1.FetchRequest_Document{Document: at.version + "/" + name}, at.version
	// A document's checksums cannot be added later.
	fetch.Checksums = append(fetch.Checksums, v1.ChecksumAlgorithm_CHECKSUM_ALGORITHM_SHA512)
	fetch.MetadataOnly = r.checksum != nil || r.r.Method == http.MethodHead
	fetch.CountsAsTraffic = !fetch.MetadataOnly
	body, err := upstream.Open(ctx, r.Backend, fetch)
	if err != nil {
		return err
	}
	defer body.Close()
	var modified time.Time
	if date := body.File.GetModifyTime(); date != nil {
		modified = date.AsTime()
	}
	if err := r.plan.Admit(ctx, r.source, at.pkg, at.version, modified); err != nil {
		return err
	}
	header := r.w.Header()
	header.Set("Cache-Control", "no-cache")
	if r.checksum != nil {
		return r.writeSidecar(body.File.GetChecksums())
	}
	header.Set("Content-Type", mediaTypeOf(name))
	header.Set("Content-Length", strconv.FormatInt(body.File.GetSize(), 10))
	header.Set("Last-Modified", cmp.Or(modified, r.now()).Format(http.TimeFormat))
	setChecksumHeaders(header, body.File.GetChecksums())
	transfer.Confine(header)
	if _, err := io.Copy(r.w, body); err != nil {
		panic(http.ErrAbortHandler) // A short body must not look whole.
	}
	return nil
}
