package oci

import (
	"bytes"
	"cmp"
	"encoding/json"
	"mime"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	dockerManifestType = "application/vnd.docker.distribution.manifest.v2+json"
	dockerListType     = "application/vnd.docker.distribution.manifest.list.v2+json"
)

func isIndexType(mediaType string) bool {
	return mediaType == ocispec.MediaTypeImageIndex || mediaType == dockerListType
}

func isManifestType(mediaType string) bool {
	return mediaType == ocispec.MediaTypeImageManifest || mediaType == dockerManifestType || isIndexType(mediaType)
}

// manifest is what the registry needs of an image manifest or an index. It is
// stored and served as the bytes that were pushed.
type manifest struct {
	SchemaVersion int         `json:"schemaVersion"`
	MediaType     string      `json:"mediaType"`
	ArtifactType  string      `json:"artifactType"`
	Config        *descriptor `json:"config"`
	Layers        descriptors `json:"layers"`
	Manifests     descriptors `json:"manifests"`
	Subject       *descriptor `json:"subject"`
	// Annotations stay as written, which decoding and encoding could make much larger.
	Annotations json.RawMessage `json:"annotations"`
}

type descriptor struct {
	MediaType string   `json:"mediaType"`
	Digest    string   `json:"digest"`
	Size      int64    `json:"size"`
	URLs      []unread `json:"urls"`
}

// unread is a JSON value that takes no memory, so that a list can be counted.
type unread struct{}

func (*unread) UnmarshalJSON([]byte) error { return nil }

// descriptors are decoded only once they are counted: 4 MiB of "{}," would
// otherwise become a hundred times that.
type descriptors struct {
	count int
	raw   []byte
}

func (d *descriptors) UnmarshalJSON(raw []byte) error {
	var items []unread
	err := json.Unmarshal(raw, &items)
	d.count, d.raw = len(items), bytes.Clone(raw)
	return err
}

// isDescription is a map key that folds all other annotations into one entry.
type isDescription bool

func (k *isDescription) UnmarshalText(name []byte) error {
	*k = string(name) == ocispec.AnnotationDescription
	return nil
}

// livesElsewhere is true of content that a registry need not have. Content in a
// descriptor's "data" is not: most clients ignore that field and pull the blob.
func (d descriptor) livesElsewhere() bool {
	return len(d.URLs) > 0 || strings.Contains(d.MediaType, ".nondistributable.") || strings.Contains(d.MediaType, ".foreign.")
}

// parsedManifest is a manifest that passed every check that needs no catalog.
type parsedManifest struct {
	mediaType   string
	facts       versionFacts
	description string
	// config is nil for an index.
	config *descriptor
	// blobs has each digest once.
	blobs    []descriptor
	children []digest.Digest
	subject  digest.Digest
}

// versionFacts is a version's metadata: what a list of referrers shows of it.
type versionFacts struct {
	ArtifactType string          `json:"artifactType,omitempty"`
	Annotations  json.RawMessage `json:"annotations,omitempty"`
}

// encodeVerbatim is json.Marshal without its escapes for HTML, which turn one
// byte into six.
func encodeVerbatim(value any) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(encoded.Bytes(), []byte("\n")), err
}

func invalidManifest(format string, args ...any) error {
	return withCode(codeManifestInvalid, web.Refuse(http.StatusBadRequest, format, args...))
}

func parseManifest(body []byte, contentType string, limits kit.Limits) (*parsedManifest, error) {
	if !utf8.Valid(body) || bytes.HasPrefix(body, []byte("\uFEFF")) {
		return nil, invalidManifest("the manifest must be UTF-8 with no byte order mark")
	}
	if nestsDeeper(body, limits.Nesting) {
		return nil, web.TooDeep(limits.Nesting)
	}
	var m manifest
	if err := json.Unmarshal(body, &m); err != nil {
		return nil, invalidManifest("the manifest is malformed JSON: %.300s", err)
	}
	if m.SchemaVersion != 2 {
		return nil, invalidManifest("the manifest's schemaVersion must be 2, not %d", m.SchemaVersion)
	}
	mediaType, err := m.mediaType(contentType)
	if err != nil {
		return nil, err
	}
	parsed := &parsedManifest{mediaType: mediaType, config: m.Config, facts: versionFacts{ArtifactType: m.ArtifactType}}
	if err := parsed.setAnnotations(m.Annotations); err != nil {
		return nil, err
	}
	if m.Subject != nil {
		if parsed.subject, err = parseDigest(m.Subject.Digest); err != nil {
			return nil, invalidManifest("the manifest's subject: %s", err)
		}
	}
	references, err := m.references(mediaType, limits.ManifestReferences)
	if err != nil {
		return nil, err
	}
	if !isIndexType(mediaType) {
		parsed.facts.ArtifactType = cmp.Or(m.ArtifactType, m.Config.MediaType)
	}
	return parsed, parsed.addReferences(references)
}

func (p *parsedManifest) setAnnotations(raw json.RawMessage) error {
	if raw == nil {
		return nil
	}
	var annotations map[isDescription]string
	if json.Unmarshal(raw, &annotations) != nil {
		return invalidManifest("the manifest's annotations must be an object of strings")
	}
	if len(annotations) > 0 {
		p.facts.Annotations, p.description = raw, annotations[true]
	}
	return nil
}

// mediaType trusts Content-Type only when it names a manifest: scripts send
// anything, and Helm leaves the field out.
func (m *manifest) mediaType(contentType string) (string, error) {
	sent, _, _ := mime.ParseMediaType(contentType)
	switch {
	case m.MediaType != "" && !isManifestType(m.MediaType):
		return "", invalidManifest("the media type %.200q is not an OCI or Docker schema 2 manifest or index", m.MediaType)
	case m.MediaType != "" && isManifestType(sent) && sent != m.MediaType:
		return "", invalidManifest("the manifest's mediaType is %s, but it was sent as %s", m.MediaType, sent)
	case m.MediaType != "":
		return m.MediaType, nil
	case isManifestType(sent):
		return sent, nil
	case m.Config == nil && m.Manifests.raw != nil:
		return ocispec.MediaTypeImageIndex, nil
	default:
		return ocispec.MediaTypeImageManifest, nil
	}
}

func (m *manifest) references(mediaType string, limit int) ([]descriptor, error) {
	var references []descriptor
	listed := m.Manifests
	switch {
	// A client could take such a document for either kind.
	case isIndexType(mediaType) && (m.Config != nil || m.Layers.count > 0), !isIndexType(mediaType) && m.Manifests.count > 0:
		return nil, invalidManifest("a %s cannot have both manifests and a config or layers", mediaType)
	case isIndexType(mediaType):
	case m.Config == nil:
		return nil, invalidManifest("the manifest has no config")
	default:
		references, listed = []descriptor{*m.Config}, m.Layers
	}
	if count := len(references) + listed.count; count > limit {
		return nil, withCode(codeManifestInvalid, web.Invalid(v1.ErrorReason_ERROR_REASON_LIMIT_EXCEEDED,
			"the manifest has %d references, and the limit max_manifest_references is %d", count, limit))
	}
	var decoded []descriptor
	if listed.count > 0 {
		if err := json.Unmarshal(listed.raw, &decoded); err != nil {
			return nil, invalidManifest("a descriptor in the manifest is malformed: %.300s", err)
		}
	}
	return append(references, decoded...), nil
}

func (p *parsedManifest) addReferences(references []descriptor) error {
	sizes, places := map[digest.Digest]int64{}, map[digest.Digest]int{}
	for _, one := range references {
		d, err := parseDigest(one.Digest)
		if err != nil {
			return invalidManifest("a descriptor in the manifest: %s", err)
		}
		size, repeated := sizes[d]
		sizes[d] = one.Size
		switch {
		case one.Size < 0 || repeated && size != one.Size:
			return invalidManifest("the manifest gives %s a wrong size", d)
		case repeated:
			// A blob is needed if any of its descriptors needs it.
			if at, isBlob := places[d]; isBlob && p.blobs[at].livesElsewhere() {
				p.blobs[at] = one
			}
		// BuildKit's cache is an index that lists layers.
		case isIndexType(p.mediaType) && (isManifestType(one.MediaType) || one.MediaType == ""):
			p.children = append(p.children, d)
		default:
			places[d] = len(p.blobs)
			p.blobs = append(p.blobs, one)
		}
	}
	return nil
}

func nestsDeeper(document []byte, limit int) bool {
	depth, inString := 0, false
	for i := 0; i < len(document) && depth <= limit; i++ {
		switch c := document[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth > limit
}
