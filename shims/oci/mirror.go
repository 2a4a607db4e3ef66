package oci

import (
	"context"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	naming "github.com/stowage-registry/stowage/internal/ecosystem/oci"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	manifestTypes = ocispec.MediaTypeImageIndex + ", " + ocispec.MediaTypeImageManifest + ", " + dockerListType + ", " + dockerManifestType
)

// mirror is a request as one remote repository serves it.
type mirror struct {
	*request
	plan   upstream.Plan
	source *v1.Source
	// imageURLs are where the upstream may have the image, in the order to try.
	imageURLs []string
}

func (q *request) mirror(plan upstream.Plan, source *v1.Source) *mirror {
	m := &mirror{request: q.in(source.GetRepository()), plan: plan, source: source}
	m.image, m.imageURLs = locate(source.GetUpstreamUrl(), q.image)
	return m
}

// locate also returns the name to cache the image under, which for Docker Hub is
// the same in both spellings.
func locate(upstreamURL, image string) (cachedAs string, imageURLs []string) {
	address, err := url.Parse(upstreamURL)
	if err != nil {
		return image, nil // The backend accepts no such URL, nor a fetch without one.
	}
	// A path that has no /v2 at either end is a prefix of image names.
	path := address.EscapedPath() + "/"
	if !strings.HasPrefix(path, Prefix) && !strings.HasSuffix(path, Prefix) {
		path = Prefix + path[1:]
	}
	root := address.Scheme + "://" + address.Host + path
	isHub := slices.Contains(naming.DockerHubHosts, strings.ToLower(address.Hostname()))
	switch {
	case strings.Contains(image, "/"), isHub && path != Prefix:
		return image, []string{root + image}
	case isHub:
		return naming.Library + image, []string{root + naming.Library + image}
	default:
		return image, []string{root + image, root + naming.Library + image}
	}
}

func (m *mirror) now() time.Time { return m.plan.GetNow().AsTime() }

// fetch asks for a path below the image. The caller sets its target.
func (m *mirror) fetch(path string) *v1.FetchRequest {
	fetch := &v1.FetchRequest{Repository: m.repository, Package: m.image}
	for _, imageURL := range m.imageURLs {
		fetch.Urls = append(fetch.Urls, imageURL+"/"+path)
	}
	return fetch
}

func (m *mirror) fetchBlob(d digest.Digest) *v1.FetchRequest {
	fetch := m.fetch("blobs/" + d.String())
	fetch.Target = &v1.FetchRequest_Digest{Digest: d.String()}
	return fetch
}

func (m *mirror) fetchManifest(reference string) *v1.FetchRequest {
	fetch := m.fetch("manifests/" + reference)
	fetch.Accept, fetch.Checks = manifestTypes, objectWith("schemaVersion", m.Limits.Manifest)
	fetch.Target, fetch.DocumentVersion = &v1.FetchRequest_Document{Document: "manifests/" + reference}, reference
	if isDigest(reference) {
		fetch.Target = &v1.FetchRequest_Digest{Digest: reference}
	}
	return fetch
}

// objectWith keeps an error in JSON with status 200 from replacing a good document.
func objectWith(key string, maxSize int64) *v1.BodyChecks {
	return &v1.BodyChecks{MaxSize: maxSize, JsonObject: true, ContainsAny: []string{`"` + key + `"`}}
}

// read fetches into memory, up to the size in the fetch's checks.
func (m *mirror) read(ctx context.Context, fetch *v1.FetchRequest, memory *web.Share) ([]byte, *v1.FetchedFile, error) {
	body, err := upstream.Open(ctx, m.Backend, fetch)
	if err != nil {
		return nil, nil, err
	}
	defer body.Close()
	switch size, limit := body.File.GetSize(), fetch.GetChecks().GetMaxSize(); {
	// A digest can name a layer in the cache, to which no check applies.
	case size > limit && fetch.GetDigest() != "":
		return nil, nil, web.NotFound("%s is a blob of %d bytes, and not a manifest", m.label(fetch.GetDigest()), size)
	case size > limit:
		return nil, nil, upstream.Invalid(m.source, "has %d bytes there, and the limit is %d", size, limit)
	}
	buffer := memory.Buffer()
	_, err = io.Copy(buffer, body)
	return buffer.Bytes(), body.File, err
}

func (m *mirror) label(reference string) string { return naming.Ecosystem.Label(m.image, reference) }
