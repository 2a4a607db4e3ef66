package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

type referrersIndex struct {
	SchemaVersion int        `json:"schemaVersion"`
	MediaType     string     `json:"mediaType"`
	Manifests     []referrer `json:"manifests"`
}

type referrer struct {
	MediaType string        `json:"mediaType"`
	Digest    digest.Digest `json:"digest"`
	Size      int64         `json:"size"`
	versionFacts
}

func (q *request) referrers(ctx context.Context) error {
	subject, err := parseDigest(q.reference)
	if err != nil {
		return err
	}
	n, err := q.wantedCount(backendPage)
	if err != nil {
		return err
	}
	parameters := q.r.URL.Query()
	// Clients leave the plus of a media type unescaped, and none has a space.
	artifactType := strings.ReplaceAll(parameters.Get("artifactType"), " ", "+")

	list := &v1.ListVersionsRequest{
		Repository: q.repository, Package: q.image, RefersTo: subject.String(), Detailed: true,
		PageSize: int32(cmp.Or(n, backendPage)), PageToken: web.Summary(parameters.Get("next"), maxSummaryBytes),
	}
	cursor := "next"
	body, next, err := q.referrersPage(ctx, list, artifactType)
	if upstream.IsNotHosted(err) {
		cursor = "last"
		body, next, err = q.mergedReferrersPage(ctx, subject, artifactType, digest.Digest(parameters.Get(cursor)), int(list.GetPageSize()))
	}
	if err != nil {
		return err
	}
	if next != "" {
		parameters.Set(cursor, next)
		q.linkNext(parameters)
	}
	if artifactType != "" {
		q.w.Header().Set("Oci-Filters-Applied", "artifactType")
	}
	web.Write(q.w, http.StatusOK, ocispec.MediaTypeImageIndex, body)
	return nil
}

// referrersPage returns an index that is empty only if nothing more matches.
func (q *request) referrersPage(ctx context.Context, list *v1.ListVersionsRequest, artifactType string) (body []byte, next string, err error) {
	for {
		page, err := q.Backend.Catalog.ListVersions(ctx, list)
		if err != nil && !web.IsNotFound(err) {
			return nil, "", err
		}
		index := referrersIndex{SchemaVersion: 2, MediaType: ocispec.MediaTypeImageIndex, Manifests: []referrer{}}
		for _, version := range page.GetVersions() {
			if described, ok := describe(version); ok && (artifactType == "" || artifactType == described.ArtifactType) {
				index.Manifests = append(index.Manifests, described)
			}
		}
		body, err := encodeVerbatim(index)
		switch {
		// Clients read no more of this index than of any other.
		case int64(len(body)) > q.Limits.Manifest && len(index.Manifests) > 1:
			list.PageSize = int32(len(page.GetVersions()) / 2)
		case len(index.Manifests) == 0 && page.GetNextPageToken() != "":
			list.PageToken = page.GetNextPageToken()
		default:
			return body, page.GetNextPageToken(), err
		}
	}
}

// describe uses the algorithm that the manifest was pushed with.
func describe(version *v1.Version) (referrer, bool) {
	var facts versionFacts
	at := slices.IndexFunc(version.GetFiles(), func(file *v1.File) bool { return file.GetName() == manifestFile })
	if at < 0 || json.Unmarshal(version.GetMetadata(), &facts) != nil {
		return referrer{}, false
	}
	file, algorithm := version.GetFiles()[at], digest.SHA256
	if version.GetAlias() != "" && file.GetChecksums().GetSha512() != "" {
		algorithm = digest.SHA512
	}
	return referrer{file.GetMediaType(), digestOf(file.GetChecksums(), algorithm), file.GetSize(), facts}, true
}
