package transfer

import (
	"context"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	etagPrefix      = `"sha256:`
	conditionFailed = v1.ErrorReason_ERROR_REASON_CONDITION_FAILED
)

// applyConditions lets the backend decide what is sent, since it does the counting.
func applyConditions(r *http.Request, open *v1.OpenFileRequest) {
	open.MetadataOnly = r.Method == http.MethodHead || knowsAny(r)
	open.KnownSha256 = entityTags(r.Header["If-None-Match"], true)
	if r.Header["Range"] == nil {
		return
	}
	open.Range = parseRange(r.Header.Get("Range"))
	if condition := r.Header.Get("If-Range"); condition != "" {
		var ok bool
		// A date proves nothing about the content, so it gets the whole file.
		if open.RangeIfSha256, ok = sumOfETag(condition); !ok {
			open.Range = nil
		}
	}
}

// Condition returns the request's If-Match and If-None-Match, or nil if it has neither.
func Condition(r *http.Request) *v1.Condition {
	if r.Header["If-Match"] == nil && r.Header["If-None-Match"] == nil {
		return nil
	}
	return &v1.Condition{IfMatch: entityTags(r.Header["If-Match"], false), IfNoneMatch: entityTags(r.Header["If-None-Match"], true)}
}

// entityTags returns SHA-256s and "*". A tag of any other shape becomes one that no file has.
func entityTags(lines []string, allowWeak bool) (entries []string) {
	for _, line := range lines {
		for etag := range strings.SplitSeq(line, ",") {
			if etag = strings.TrimSpace(etag); allowWeak {
				etag = strings.TrimPrefix(etag, "W/")
			}
			if etag != "*" {
				// A shell often strips the quotes.
				etag, _ = sumOfETag(`"` + strings.TrimPrefix(etag, `"`))
			}
			entries = append(entries, etag)
		}
	}
	return entries
}

// CheckFolder applies the request's conditions to a version, or with none to a package.
// Neither has an ETag.
func CheckFolder(ctx context.Context, r *http.Request, backend *client.Client, repository, pkg, version string) (err error) {
	condition := Condition(r)
	holds := len(condition.GetIfMatch()) == 0 || slices.Contains(condition.GetIfMatch(), "*")
	if holds && !slices.Contains(condition.GetIfNoneMatch(), "*") {
		return nil
	}
	if version == "" {
		_, err = backend.Catalog.GetPackage(ctx, &v1.GetPackageRequest{Repository: repository, Package: pkg})
	} else {
		_, err = backend.Catalog.GetVersion(ctx, &v1.GetVersionRequest{
			Repository: repository, Package: pkg, Selector: &v1.GetVersionRequest_Version{Version: version},
		})
	}
	if err != nil {
		return err
	}
	return web.Invalid(conditionFailed, "the condition failed: this exists, and only a file has an ETag")
}

// CheckFile applies the request's conditions to a file. It returns the revision of the
// package at which they held, or zero if there are none.
func CheckFile(ctx context.Context, r *http.Request, backend *client.Client, repository string, file *v1.FileSelector) (int64, error) {
	condition := Condition(r)
	if condition == nil {
		return 0, nil
	}
	found, err := backend.Catalog.GetPackage(ctx, &v1.GetPackageRequest{Repository: repository, Package: file.GetPackage()})
	if err != nil {
		return 0, err
	}
	opened, err := backend.Blobs.OpenFile(ctx, &v1.OpenFileRequest{Repository: repository, File: file, MetadataOnly: true})
	if err != nil {
		return 0, err
	}
	if matches(condition.GetIfNoneMatch(), opened.GetFile()) {
		return 0, web.Invalid(conditionFailed, "the condition If-None-Match failed: %s exists", file.GetName())
	}
	return found.GetPackage().GetRevision(), checkIfMatch(r, opened.GetFile())
}

func matches(entries []string, file *v1.File) bool {
	return slices.Contains(entries, "*") || slices.Contains(entries, file.GetChecksums().GetSha256())
}

func checkIfMatch(r *http.Request, file *v1.File) error {
	if wanted := entityTags(r.Header["If-Match"], false); len(wanted) == 0 || matches(wanted, file) {
		return nil
	}
	return web.Invalid(conditionFailed, "the condition If-Match failed: %s is sha256:%s", file.GetName(), file.GetChecksums().GetSha256())
}

func knowsAny(r *http.Request) bool {
	lines := r.Header["If-None-Match"]
	return len(lines) > 0 && lines[0] == "*"
}

// ETag is that of a file with these checksums.
func ETag(sums *v1.Checksums) string { return etagPrefix + sums.GetSha256() + `"` }

func sumOfETag(etag string) (string, bool) {
	sum, ok := strings.CutPrefix(etag, etagPrefix)
	sum = strings.TrimSuffix(sum, `"`)
	if !ok || sum == "" || strings.Trim(sum, "0123456789abcdef") != "" {
		return "", false
	}
	return sum, true
}

// parseRange reads one byte range. Other units and several ranges give nil, for
// the whole file, as HTTP allows. A malformed range becomes one that no file has.
func parseRange(header string) *v1.ByteRange {
	spec, ok := strings.CutPrefix(header, "bytes=")
	if !ok || strings.Contains(spec, ",") {
		return nil
	}
	firstText, lastText, ok := strings.Cut(strings.TrimSpace(spec), "-")
	first, firstErr := strconv.ParseUint(firstText, 10, 63)
	last, lastErr := strconv.ParseUint(lastText, 10, 63)
	switch {
	case firstText == "" && lastErr == nil && last > 0:
		return &v1.ByteRange{Offset: -int64(last)}
	case ok && firstErr == nil && lastText == "":
		return &v1.ByteRange{Offset: int64(first)}
	case firstErr == nil && lastErr == nil && first <= last:
		return &v1.ByteRange{Offset: int64(first), Length: int64(min(last-first+1, math.MaxInt64))}
	}
	return &v1.ByteRange{Offset: math.MaxInt64}
}
