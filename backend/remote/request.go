package remote

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"regexp"

	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
)

const (
	maxSHA1Bytes = 4 << 10
	// maxValidatorBytes keeps a document's metadata within what a file may have.
	maxValidatorBytes = 1 << 10
	// placeholderYear is the last of the dates that reproducible builds give every file.
	placeholderYear = 1980
)

// requestUpstream returns the first answer that is 200, or a 304 to its own condition.
func (w *fill) requestUpstream(ctx context.Context, x *exchange) (_ *http.Response, err error) {
	for _, address := range w.URLs {
		out, conditional := w.outgoing(address)
		var response *http.Response
		if response, err = x.send(ctx, out); errors.Is(err, errNotShown) {
			continue
		} else if err != nil {
			return nil, err
		}
		if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusNotModified && conditional {
			w.flight.update(func(p *progress) { p.head = w.describe(address, response) })
			return response, nil
		}
		discard(response)
		if response.StatusCode != http.StatusNotFound && response.StatusCode != http.StatusGone {
			return nil, x.refusal(response)
		}
		err = fault.New(fault.NotFound, "%s not found in %s or its upstream", w.Selector, w.Repository.Name)
	}
	return nil, err
}

func sourceOf(address string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(address))) }

func (w *fill) outgoing(address string) (out outgoing, conditional bool) {
	out = outgoing{address: address, header: http.Header{"Accept": {cmp.Or(w.Accept, "*/*")}, "Accept-Encoding": {"identity"}}}
	if w.mayBeGzipped() {
		out.header.Set("Accept-Encoding", "gzip")
	}
	if w.known == nil {
		return out, false
	}
	switch known := headOf(w.known); {
	case known.Source != sourceOf(address):
	case known.ETag != "":
		out.header.Set("If-None-Match", known.ETag)
		conditional = true
	case known.LastModified != "":
		out.header.Set("If-Modified-Since", known.LastModified)
		conditional = true
	}
	return out, conditional
}

var nextLink = regexp.MustCompile(`<([^>]+)>[^,]*\brel="?next\b`)

func (w *fill) describe(address string, response *http.Response) Head {
	kept := func(text string) string {
		if names.CheckText("", text, maxValidatorBytes) != nil {
			return ""
		}
		return text
	}
	head := Head{Size: response.ContentLength, validators: validators{Source: sourceOf(address), ETag: kept(response.Header.Get("ETag"))}}
	if mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); names.CheckEntry("", mediaType) == nil {
		head.MediaType = mediaType
	}
	if modified, err := http.ParseTime(response.Header.Get("Last-Modified")); err == nil && modified.Year() > placeholderYear {
		head.ModifiedAt = &modified
		// A date has whole seconds, so a change within the present one could go unseen.
		if sent, err := http.ParseTime(response.Header.Get("Date")); err != nil || sent.After(modified) {
			head.LastModified = modified.Format(http.TimeFormat)
		}
	}
	if version := w.Publication.Version; version != nil && !version.PublishedAt.IsZero() {
		head.ModifiedAt = &version.PublishedAt
	}
	if link := nextLink.FindStringSubmatch(response.Header.Get("Link")); link != nil {
		if next, err := response.Request.URL.Parse(link[1]); err == nil {
			head.Next = kept(next.String())
		}
	}
	return head
}

var sha1Text = regexp.MustCompile(`(?i)\b[0-9a-f]{40}\b`)

// declaredSHA1 is nil if the upstream has no such text.
func (w *fill) declaredSHA1(ctx context.Context, x *exchange) ([]byte, error) {
	response, err := x.send(ctx, outgoing{address: w.Checks.SHA1URL})
	if errors.Is(err, errNotShown) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		discard(response)
		if err := x.refusal(response); x.outage {
			return nil, err
		}
		return nil, nil
	}
	text, err := x.readSome(ctx, response, maxSHA1Bytes)
	if err != nil && x.outage {
		return nil, err
	}
	if htmlStart.Match(text[len(preamble.Find(text)):]) {
		return nil, nil
	}
	if digits := sha1Text.Find(text); digits != nil {
		return hex.DecodeString(string(digits))
	}
	return nil, nil
}
