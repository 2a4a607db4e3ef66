// Package web has the HTTP handling that the shims share.
package web

import (
	"cmp"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/wire"
)

// Token returns the request's credential, or "" if it has none.
func Token(r *http.Request) (string, error) {
	lines := r.Header["Authorization"]
	if len(lines) == 0 || lines[0] == "" {
		return "", nil
	}
	token, ok := wire.TokenFromHeader(lines[0])
	if !ok {
		return "", Refuse(http.StatusUnauthorized, "send the token as Bearer, or as the Basic password")
	}
	return token, nil
}

// Origin returns the scheme, host and any path prefix by which clients reach us.
func Origin(r *http.Request, externalURL string) string {
	switch alias, _ := aliasOf(r); {
	case externalURL != "" && alias.ByHost:
		scheme, _, _ := strings.Cut(externalURL, "://")
		return scheme + "://" + r.Host
	case externalURL != "":
		return externalURL
	default:
		return cmp.Or(r.URL.Scheme, "http") + "://" + r.Host
	}
}

// LongPath is the length above which a part of a request's line is copied. As a cache's key, it would keep the whole line in memory.
const LongPath = 512

// Segments splits a decoded path. Doubled slashes collapse, and a dot segment is
// refused, so that routing and access checks see the same path.
func Segments(path string) ([]string, error) {
	segments := make([]string, 0, min(strings.Count(path, "/"), 16))
	for segment := range strings.SplitSeq(path, "/") {
		switch {
		case segment == "":
		case segment == "." || segment == "..":
			return nil, Invalid(v1.ErrorReason_ERROR_REASON_INVALID_NAME, "the path has %q as a segment", segment)
		case !utf8.ValidString(segment) || strings.ContainsFunc(segment, unicode.IsControl):
			return nil, Invalid(v1.ErrorReason_ERROR_REASON_INVALID_NAME, "the path has a control character or is not UTF-8")
		case len(path) > LongPath:
			segments = append(segments, strings.Clone(segment))
		default:
			segments = append(segments, segment)
		}
	}
	return segments, nil
}

// IsRead reports whether the method is GET or HEAD.
func IsRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

// Summary makes text from a client's document fit a catalog field: valid, free
// of NUL, and cut at a character's edge.
func Summary(text string, maxBytes int) string {
	text = strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
	if len(text) > maxBytes {
		text = strings.ToValidUTF8(text[:maxBytes], "")
	}
	return text
}
