package oci

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	maxUpstreamPages     = 100
	maxTagPageBytes      = 8 << 20
	maxUpstreamReferrers = 10_000
)

// readPages follows a list's links. Its pages are cached by number, so that an
// upstream whose cursors keep changing cannot fill the cache.
func (m *mirror) readPages(ctx context.Context, fetch *v1.FetchRequest, list string, memory *web.Share, take func(page []byte) error) error {
	for number := range maxUpstreamPages {
		fetch.Target = &v1.FetchRequest_Document{Document: list + "/" + strconv.Itoa(number+1)}
		page, file, err := m.read(ctx, fetch, memory)
		switch {
		case number > 0 && web.IsNotFound(err):
			return upstream.Invalid(m.source, "links to a page of %s that it does not have", list)
		case err != nil:
			return err
		}
		if err := take(page); err != nil || file.GetNextUrl() == "" {
			return err
		}
		fetch.Urls = []string{file.GetNextUrl()}
	}
	return upstream.Invalid(m.source, "has more than %d pages of %s", maxUpstreamPages, list)
}

// listTags gives the cached tags in an outage that finds no list cached.
func (m *mirror) listTags(ctx context.Context, memory *web.Share) (tags []string, err error) {
	fetch := m.fetch("tags/list?n=" + strconv.Itoa(backendPage))
	fetch.Accept, fetch.Checks = web.JSON, objectWith("tags", maxTagPageBytes)
	err = m.readPages(ctx, fetch, "tags", memory, func(page []byte) error {
		var listed struct {
			Tags []string `json:"tags"`
		}
		if err := json.Unmarshal(page, &listed); err != nil {
			return upstream.Invalid(m.source, "has a malformed list of tags: %.300s", err)
		}
		tags = append(tags, slices.DeleteFunc(listed.Tags, func(tag string) bool { return !tagPattern.MatchString(tag) })...)
		return nil
	})
	if upstream.IsOutage(err) {
		if cached, cacheErr := m.allStoredTags(ctx, memory); cacheErr == nil && len(cached) > 0 {
			return cached, nil
		}
	}
	return tags, err
}

// listReferrers falls back to the index that clients keep under a tag where a
// registry lacks the API.
func (m *mirror) listReferrers(ctx context.Context, subject digest.Digest, memory *web.Share) (found []referrer, err error) {
	take := func(page []byte) error {
		listed, err := m.parseReferrers(page)
		found = append(found, listed...)
		return err
	}
	path := "referrers/" + subject.String()
	fetch := m.fetch(path)
	fetch.Accept, fetch.Checks = ocispec.MediaTypeImageIndex, objectWith("schemaVersion", m.Limits.Manifest)
	err = m.readPages(ctx, fetch, path, memory, take)
	if !web.IsNotFound(err) && !client.HasReason(err, v1.ErrorReason_ERROR_REASON_UPSTREAM_INVALID) {
		return found, err
	}
	// The specification cuts a longer digest to the length of a SHA-256.
	tag := strings.Replace(subject.String(), ":", "-", 1)[:len("sha256-")+digest.SHA256.Size()*2]
	page, _, tagErr := m.read(ctx, m.fetchManifest(tag), memory)
	switch {
	case web.IsNotFound(tagErr):
		return nil, err
	case tagErr != nil:
		return nil, tagErr
	}
	return m.parseReferrers(page)
}

func (m *mirror) parseReferrers(page []byte) ([]referrer, error) {
	var index struct {
		Manifests descriptors `json:"manifests"`
	}
	var listed []referrer
	err := json.Unmarshal(page, &index)
	if index.Manifests.count > maxUpstreamReferrers {
		return nil, upstream.Invalid(m.source, "lists more than %d referrers at once", maxUpstreamReferrers)
	}
	if err == nil && index.Manifests.count > 0 {
		err = json.Unmarshal(index.Manifests.raw, &listed)
	}
	if err != nil {
		return nil, upstream.Invalid(m.source, "has a malformed list of referrers: %.300s", err)
	}
	return slices.DeleteFunc(listed, func(one referrer) bool { return one.Digest.Validate() != nil }), nil
}
