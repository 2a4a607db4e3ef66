package oci

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/web"
)

var parseLimits = kit.Limits{ManifestReferences: 1000, Nesting: 100}

// suffixes is what stands between a name and a reference.
var suffixes = map[endpoint]string{
	endpointTags: "tags", endpointReferrers: "referrers", endpointBlob: "blobs",
	endpointManifest: "manifests", endpointUploads: "blobs", endpointUpload: "blobs/uploads",
}

func wantClientError(t *testing.T, err error) {
	t.Helper()
	if problem, ok := errors.AsType[*web.Problem](err); !ok || problem.Status/100 != 4 || len(problem.Message) > 4<<10 {
		t.Fatalf("got %.200v, want a short refusal with a 4xx status", err)
	}
}

func FuzzRoute(f *testing.F) {
	for _, seed := range []string{
		"", "/", "/token", "/_catalog", "/a/b/c/tags/list", "/a/b/manifests/web/manifests/latest", "/a/b/c/blobs/uploads/",
		"/a/b/blobs/uploads/blobs/uploads/id", "//a//b/c/referrers/sha256:0", "/a/b/../c/blobs/x", "/a/b/C/tags/list",
		"/blobs/uploads", "/a/b/manifests/x", "/a/b/c\x00/tags/list", "/a/b/\xff/tags/list", "/a/b/" + strings.Repeat("c", 300) + "/tags/list",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		parsed, err := parseRoute(path)
		if err != nil {
			wantClientError(t, err)
			return
		}
		segments := strings.FieldsFunc(path, func(c rune) bool { return c == '/' })
		suffix, named := suffixes[parsed.endpoint]
		if !named {
			if len(segments) > 1 || parsed != (route{endpoint: parsed.endpoint}) {
				t.Fatalf("%q gave %+v", path, parsed)
			}
			return
		}
		name := parsed.repository + "/" + parsed.image
		if name+"/"+suffix+"/"+parsed.reference != strings.Join(segments, "/") {
			t.Fatalf("%+v does not add up to %q", parsed, path)
		}
		// The name goes unescaped into Location and WWW-Authenticate.
		if strings.Count(parsed.repository, "/") != 1 || parsed.image == "" || len(name) > maxNameBytes ||
			strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789._-/") != "" || slices.Contains(segments, "..") {
			t.Fatalf("%q gave %+v", path, parsed)
		}
	})
}

func FuzzManifest(f *testing.F) {
	blob := `{"mediaType":"a/b","size":2,"digest":"` + digest.FromString("{}").String() + `"}`
	for _, seed := range []string{
		"", "null", "[]", "\uFEFF{}", `{"schemaVersion":1}`, `{"schemaVersion":2}`, strings.Repeat("[", 200),
		`{"schemaVersion":2,"config":` + blob + `,"layers":[` + blob + `],"subject":` + blob + `}`,
		`{"schemaVersion":2,"config":` + blob + `,"layers":null,"annotations":{"<":"\u0000\ud800[\"\\"}}`,
		`{"schemaVersion":2,"config":` + blob + `,"layers":[null,1],"annotations":{"a":1}}`,
		`{"schemaVersion":2,"manifests":[` + blob + `,` + strings.Replace(blob, "a/b", dockerManifestType, 1) + `]}`,
	} {
		for _, contentType := range []string{"", ocispec.MediaTypeImageManifest, dockerListType + "; charset=utf-8"} {
			f.Add([]byte(seed), contentType)
		}
	}
	f.Fuzz(func(t *testing.T, body []byte, contentType string) {
		parsed, err := parseManifest(body, contentType, parseLimits)
		if err != nil {
			wantClientError(t, err)
			return
		}
		if !json.Valid(body) || !isManifestType(parsed.mediaType) {
			t.Fatalf("accepted as %q", parsed.mediaType)
		}
		references := slices.Clone(parsed.children)
		for _, blob := range parsed.blobs {
			references = append(references, digest.Digest(blob.Digest))
		}
		for i, reference := range references {
			if reference.Validate() != nil || slices.Index(references, reference) != i {
				t.Fatalf("the reference %q is malformed or repeated", reference)
			}
		}
		// One referrer that a client cannot read would hide all the others.
		facts, err := encodeVerbatim(parsed.facts)
		var described ocispec.Descriptor
		if err := errors.Join(err, json.Unmarshal(facts, &described)); err != nil {
			t.Fatal(err)
		}
		if want := described.Annotations[ocispec.AnnotationDescription]; parsed.description != want {
			t.Fatalf("the description is %q, want %q", parsed.description, want)
		}
	})
}

func FuzzContentRange(f *testing.F) {
	for _, seed := range []string{"0-0", "5-4", "5-3", "bytes 0-9/10", "bytes=0-9", "-1-2", "0-999999999999999999", "0-9999999999999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if offset, length, ok := parseContentRange(text); ok && (offset < 0 || length < 0 || offset+length < 0) {
			t.Fatalf("%q gave %d bytes at %d", text, length, offset)
		}
	})
}

// BenchmarkManifestOfTinyItems shows the memory that the worst 4 MiB take to refuse.
func BenchmarkManifestOfTinyItems(b *testing.B) {
	body := []byte(`{"schemaVersion":2,"manifests":[` + strings.Repeat("0,", 2<<20-20) + `0]}`)
	b.ReportAllocs()
	for b.Loop() {
		_, err := parseManifest(body, "", parseLimits)
		if problem, ok := errors.AsType[*web.Problem](err); !ok || problem.Status != http.StatusRequestEntityTooLarge {
			b.Fatal(err)
		}
	}
}
