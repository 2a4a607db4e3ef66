package oci

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/opencontainers/go-digest"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/transfer"
	"github.com/stowage-registry/stowage/shims/web"
)

// mirrored is a manifest of an upstream.
type mirrored struct {
	// canonical is its SHA-256, which names its version.
	canonical digest.Digest
	recorded  bool
	// The rest is set only if it has just been read. The date is zero if it has none.
	body      []byte
	mediaType string
	date      time.Time
}

// cachedFacts is the metadata of a cached version.
type cachedFacts struct {
	versionFacts
	Children []digest.Digest `json:"children,omitempty"`
}

func (m *mirror) serveManifest(ctx context.Context) error {
	if !isDigest(m.reference) && checkTag(m.reference) != nil {
		return web.NotFound("%.140q is not a valid tag", m.reference)
	}
	memory := m.budget.Share()
	defer memory.Release()
	found, err := m.findManifest(ctx, memory)
	if err == nil && found.body != nil {
		err = m.plan.Admit(ctx, m.source, m.image, found.canonical.String(), cmp.Or(found.date, m.now()))
	}
	if err != nil {
		return err
	}
	named := declaredDigest(m.reference, found.canonical).String()
	if found.recorded {
		err := m.serveStoredManifest(ctx, named)
		if !web.IsNotFound(err) && !client.HasReason(err, v1.ErrorReason_ERROR_REASON_OBJECT_MISSING) {
			return err
		}
		// The cache has lost it.
		if found, err = m.loadManifest(ctx, named, memory, maxIndexDepth); err != nil {
			return err
		}
	}
	m.w.Header().Set(digestHeader, named)
	transfer.Confine(m.w.Header())
	web.Write(m.w, http.StatusOK, found.mediaType, found.body)
	return nil
}

func declaredDigest(reference string, canonical digest.Digest) digest.Digest {
	if isDigest(reference) {
		return digest.Digest(reference)
	}
	return canonical
}

// findManifest writes nothing when the cache agrees with the upstream.
func (m *mirror) findManifest(ctx context.Context, memory *web.Share) (*mirrored, error) {
	cached, err := m.cachedManifest(ctx, m.reference)
	switch {
	case web.IsRefusal(err) && !isDigest(m.reference):
		return m.findMovedTag(ctx, err, memory)
	case err != nil:
		return nil, err
	case cached == nil:
		return m.loadManifest(ctx, m.reference, memory, maxIndexDepth)
	case isDigest(m.reference):
		return cached, nil
	}
	found := cached
	current, err := upstream.Describe(ctx, m.Backend, m.fetchManifest(m.reference))
	if err == nil && digestOf(current.GetChecksums(), digest.SHA256) != cached.canonical {
		found, err = m.loadManifest(ctx, m.reference, memory, maxIndexDepth)
	}
	if upstream.IsOutage(err) {
		return cached, nil
	}
	return found, err
}

// findMovedTag is for a tag whose cached manifest is refused. The upstream may have another by now.
func (m *mirror) findMovedTag(ctx context.Context, refusal error, memory *web.Share) (*mirrored, error) {
	current, err := upstream.Describe(ctx, m.Backend, m.fetchManifest(m.reference))
	if upstream.IsOutage(err) {
		return nil, refusal
	}
	if err != nil {
		return nil, err
	}
	if _, err := m.cachedManifest(ctx, digestOf(current.GetChecksums(), digest.SHA256).String()); err != nil {
		return nil, err
	}
	return m.loadManifest(ctx, m.reference, memory, maxIndexDepth)
}

// cachedManifest returns nil if the catalog lacks it.
func (m *mirror) cachedManifest(ctx context.Context, reference string) (*mirrored, error) {
	opened, err := m.Backend.Blobs.OpenFile(ctx, &v1.OpenFileRequest{Repository: m.repository, File: m.manifestSelector(reference), MetadataOnly: true})
	if web.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return &mirrored{canonical: digestOf(opened.GetFile().GetChecksums(), digest.SHA256), recorded: true}, nil
}

// loadManifest reads a manifest and records it if it can. It looks for its date
// through so many levels of indexes.
func (m *mirror) loadManifest(ctx context.Context, reference string, memory *web.Share, depth int) (*mirrored, error) {
	body, file, err := m.read(ctx, m.fetchManifest(reference), memory)
	if err != nil {
		return nil, err
	}
	// The upstream's answer would have failed its checks, so this is from the cache.
	if !bytes.Contains(body, []byte(`"schemaVersion"`)) {
		return nil, web.NotFound("%s is a blob, and not a manifest", m.label(reference))
	}
	parsed, err := parseManifest(body, file.GetMediaType(), m.Limits)
	if err != nil {
		return nil, upstream.Invalid(m.source, "has no usable manifest for %s: %s", m.label(reference), err)
	}
	loaded := &mirrored{canonical: digest.FromBytes(body), body: body, mediaType: parsed.mediaType}
	loaded.date, err = m.bestDate(ctx, loaded.canonical, parsed, file, memory, depth)
	// A version keeps its first date, so one that will be judged by it waits for the right one.
	if err != nil && m.source.GetMinAge() != nil {
		return nil, err
	}
	err = m.record(ctx, reference, parsed, loaded)
	loaded.recorded = err == nil
	// Bytes that found no room are a missing reference.
	isFull := client.HasReason(err, v1.ErrorReason_ERROR_REASON_QUOTA_EXCEEDED) || client.HasReason(err, v1.ErrorReason_ERROR_REASON_MISSING_REFERENCE)
	if err != nil && !isFull && ctx.Err() == nil {
		m.Log.WarnContext(ctx, "a manifest from an upstream was not cached", "repository", m.repository, "manifest", m.label(reference), "error", err)
	}
	return loaded, nil
}

func (m *mirror) record(ctx context.Context, reference string, parsed *parsedManifest, loaded *mirrored) error {
	var tags []string
	if !isDigest(reference) {
		tags = []string{reference}
	}
	publication, err := m.publicationOf(parsed, loaded.canonical, declaredDigest(reference, loaded.canonical), tags)
	if err != nil {
		return err
	}
	if publication.Version.Metadata, err = encodeVerbatim(cachedFacts{parsed.facts, parsed.children}); err != nil {
		return err
	}
	if !loaded.date.IsZero() {
		publication.Version.PublishTime = timestamppb.New(loaded.date)
	}
	publication.Files[0].Source = &v1.FileSpec_Digest{Digest: loaded.canonical.String()}
	for _, blob := range parsed.blobs {
		publication.Links = append(publication.Links, &v1.Link{Kind: v1.LinkKind_LINK_KIND_EXPECTS, Target: blob.Digest})
	}
	_, err = m.Backend.Remotes.CacheVersion(ctx, &v1.CacheVersionRequest{Repository: m.repository, Publication: publication})
	return err
}
