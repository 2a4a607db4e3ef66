package maven

import (
	"bytes"
	"context"
	"io"
	"net/http"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/transfer"
	"github.com/stowage-registry/stowage/shims/web"
)

func (q *request) put(ctx context.Context) error {
	ctx, targets, err := q.writers(ctx, q.written(), v1.Role_ROLE_PUBLISHER)
	if err != nil && q.isMetadata() && len(q.directory()) > 0 {
		// A plugin's publisher may have rights only on the member that its group is reserved for.
		if _, ofGroup, groupErr := q.writers(ctx, coordinates{pkg: groupAt(q.directory())}, v1.Role_ROLE_PUBLISHER); groupErr == nil {
			targets, err = ofGroup, nil
		}
	}
	if err != nil {
		return err
	}
	if !q.isDirectory && q.fileName() == metadataName && q.checksum == nil {
		err = q.putMetadata(ctx, targets)
	} else {
		err = q.in(targets[0]).store(ctx)
	}
	if err == nil {
		q.w.WriteHeader(http.StatusCreated)
	}
	return err
}

// writers returns the hosted repositories that take a write, and on which the caller has
// the role. There is at least one. The context is that of upstream.ForWriting.
func (q *request) writers(ctx context.Context, at coordinates, role v1.Role) (_ context.Context, allowed []string, err error) {
	ctx, repositories, err := upstream.ForWriting(ctx, q.Backend, upstream.Write{Repository: q.repository, Package: at.pkg, Version: at.version})
	for _, repository := range repositories {
		switch err = web.Authorize(ctx, q.Backend, repository, role); {
		case err == nil:
			allowed = append(allowed, repository)
		case !client.HasReason(err, v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED):
			return ctx, nil, err
		}
	}
	if len(allowed) == 0 {
		return ctx, nil, err
	}
	return ctx, allowed, nil
}

func (p path) isMetadata() bool {
	return !p.isDirectory && (p.fileName() == metadataName || p.fileName() == metadataName+".asc")
}

// written has no version for an artifact's metadata, and is empty for a path that store refuses.
func (p path) written() coordinates {
	if p.isDirectory {
		return coordinates{}
	}
	if at, ok := coordinatesAt(p.directory()); ok && (!p.isMetadata() || isSnapshot(at.version)) {
		return at
	}
	if pkg, ok := packageAt(p.directory()); ok && p.isMetadata() {
		return coordinates{pkg: pkg}
	}
	return coordinates{}
}

func (q *request) store(ctx context.Context) error {
	if q.isDirectory {
		return errLayout
	}
	if q.isMetadata() {
		return q.discard() // A checksum or a signature of the client's copy, and ours is generated.
	}
	at, ok := coordinatesAt(q.directory())
	switch {
	case !ok:
		return errLayout
	case q.checksum != nil:
		return q.verifySidecar(ctx, at)
	default:
		return q.putFile(ctx, at)
	}
}

// discard reads a body that is not kept. Maven takes any reply that comes instead
// of "100 Continue" as a failure, a 201 too.
func (q *request) discard() error {
	body, err := web.LimitedBody(q.r, q.xmlLimit(), "the file")
	if err == nil {
		_, err = io.Copy(io.Discard, body)
	}
	return err
}

func (q *request) xmlLimit() web.Limit {
	return web.Limit{Setting: "max_xml_size", Bytes: q.Limits.XML}
}

var errLayout = web.Invalid(v1.ErrorReason_ERROR_REASON_INVALID_NAME,
	"a file's path must be GROUP/ARTIFACT/VERSION/FILE, with slashes for the dots of the group")

func (q *request) putFile(ctx context.Context, at coordinates) error {
	name, _ := at.parseName(q.fileName())
	file := at.fileSpec(q.fileName())
	limit := web.Limit{Setting: "max_package_file_size", Bytes: q.Limits.PackageFile}
	body, err := web.LimitedBody(q.r, limit, "the file")
	if err != nil {
		return err
	}
	if name.isPOM() {
		memory := q.budget.Share()
		defer memory.Release()
		text, pom, err := q.readXML("the POM", memory)
		if err != nil {
			return err
		}
		body, file.Metadata = limit.Reader(bytes.NewReader(text), "the file"), []byte(web.Summary(pom.packaging, maxSegmentBytes))
	}

	header := &v1.BeginUploadRequest{
		Repository: q.repository, Source: v1.AdmissionSource_ADMISSION_SOURCE_MAVEN_UPLOAD, SizeHint: max(q.r.ContentLength, 0),
		Checksums: usualChecksums,
	}
	_, err = q.Backend.Put(ctx, header, body, &v1.UploadCommit{
		Expected: declaredChecksums(q.r.Header),
		Publication: &v1.Publication{
			Package: at.pkg, Version: at.versionSpec(), Files: []*v1.FileSpec{file}, Condition: transfer.Condition(q.r),
		},
	})
	return err
}

func (q *request) readXML(what string, memory *web.Share) ([]byte, xmlFacts, error) {
	text, err := web.ReadBody(q.r, q.xmlLimit(), what, memory)
	if err != nil {
		return nil, xmlFacts{}, err
	}
	facts, err := parseXML(text, what, q.Limits.Nesting)
	return text, facts, err
}

// deleteVersion takes the path of a version's directory.
func (q *request) deleteVersion(ctx context.Context) error {
	at, ok := coordinatesAt(q.segments)
	ctx, targets, err := q.writers(ctx, at, v1.Role_ROLE_ADMIN)
	if err != nil {
		return err
	}
	const hint = "only a whole version can be deleted, at GROUP/ARTIFACT/VERSION"
	if !ok {
		return web.Refuse(http.StatusBadRequest, hint)
	}
	if err = transfer.CheckFolder(ctx, q.r, q.Backend, targets[0], at.pkg, at.version); err == nil {
		_, err = q.Backend.Catalog.DeleteVersions(ctx, &v1.DeleteVersionsRequest{Repository: targets[0], Package: at.pkg, Versions: []string{at.version}})
	}
	if web.IsNotFound(err) {
		return web.Refuse(http.StatusNotFound, "%s has no version %s; %s", at.pkg, at.version, hint)
	}
	if err == nil {
		q.w.WriteHeader(http.StatusNoContent)
	}
	return err
}
