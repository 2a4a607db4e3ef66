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
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	maxUpstreamPages     = 100
	maxTagPageBytes      = 8 << 20
	maxUpstreamReferrers = 10_000
)

// readPages follows a list's links. Its pages are cached by number, so that an
// upstream whose cursors keep changing cannot fill the cache.
func (q *request) readPages(ctx context.Context, fetch *v1.FetchRequest, list string, memory *web.Share, take func(page []byte) error) error {
	for number := range maxUpstreamPages {
		fetch.Target = &v1.FetchRequest_Document{Document: list + "/" + strconv.Itoa(number+1)}
		page, file, err := q.readUpstream(ctx, fetch, memory)
		switch {
		case number > 0 && web.IsNotFound(err):
			return q.BadUpstream("links to a page of %s that it does not have", list)
		case err != nil:
			return err
		}
		if err := take(page); err != nil || file.GetNextUrl() == "" {
			return err
		}
		fetch.Urls = []string{file.GetNextUrl()}
	}
	return q.BadUpstream("has more than %d pages of %s", maxUpstreamPages, list)
}

// listTags gives the cached tags in an outage that finds no list cached.
func (q *request) listTags(ctx context.Context, memory *web.Share) (tags []string, err error) {
	fetch := q.fetch("tags/list?n=" + strconv.Itoa(backendPage))
	fetch.Accept, fetch.Checks = web.JSON, objectWith("tags", maxTagPageBytes)
	err = q.readPages(ctx, fetch, "tags", memory, func(page []byte) error {
		var listed struct {
			Tags []string `json:"tags"`
		}
		if err := json.Unmarshal(page, &listed); err != nil {
			return q.BadUpstream("has a malformed list of tags: %.300s", err)
		}
		tags = append(tags, slices.DeleteFunc(listed.Tags, func(tag string) bool { return !tagPattern.MatchString(tag) })...)
		return nil
	})
	if kit.IsOutage(err) {
		if cached, cacheErr := q.allStoredTags(ctx, memory); cacheErr == nil && len(cached) > 0 {
			return cached, nil
		}
	}
	return tags, err
}

// listReferrers falls back to the index that clients keep under a tag where a
// registry lacks the API.
func (q *request) listReferrers(ctx context.Context, subject digest.Digest, memory *web.Share) (found []referrer, err error) {
	take := func(page []byte) error {
		listed, err := q.parseReferrers(page)
		found = append(found, listed...)
		return err
	}
	path := "referrers/" + subject.String()
	fetch := q.fetch(path)
	fetch.Accept, fetch.Checks = ocispec.MediaTypeImageIndex, objectWith("schemaVersion", q.Limits.Manifest)
	err = q.readPages(ctx, fetch, path, memory, take)
	if !web.IsNotFound(err) && !client.HasReason(err, v1.ErrorReason_ERROR_REASON_UPSTREAM_INVALID) {
		return found, err
	}
	// The specification cuts a longer digest to the length of a SHA-256.
	tag := strings.Replace(subject.String(), ":", "-", 1)[:len("sha256-")+digest.SHA256.Size()*2]
	page, _, tagErr := q.readUpstream(ctx, q.fetchManifest(tag), memory)
	switch {
	case web.IsNotFound(tagErr):
		return nil, err
	case tagErr != nil:
		return nil, tagErr
	}
	return q.parseReferrers(page)
}

func (q *request) parseReferrers(page []byte) ([]referrer, error) {
	var index struct {
		Manifests descriptors `json:"manifests"`
	}
	var listed []referrer
	err := json.Unmarshal(page, &index)
	if index.Manifests.count > maxUpstreamReferrers {
		return nil, q.BadUpstream("lists more than %d referrers at once", maxUpstreamReferrers)
	}
	if err == nil && index.Manifests.count > 0 {
		err = json.Unmarshal(index.Manifests.raw, &listed)
	}
	if err != nil {
		return nil, q.BadUpstream("has a malformed list of referrers: %.300s", err)
	}
	return slices.DeleteFunc(listed, func(one referrer) bool { return one.Digest.Validate() != nil }), nil
}
