package npm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/npm/jsonstream"
	"github.com/stowage-registry/stowage/shims/web"
)

// entryBytes is about what a map entry weighs beside its text.
const entryBytes = 64

// document is what matters of a PUT to a package. With a tarball it is a
// publish. Without one it is a whole packument sent back, to deprecate or
// unpublish, of which only a summary is kept.
type document struct {
	name     string
	revision string
	readme   json.RawMessage
	tags     map[string]string
	// deprecations has every version. A nil message means that none was given.
	deprecations map[string]*string
	// manifest is the first version's.
	manifest json.RawMessage

	hasTarball     bool
	declaredLength *int64
	provenance     []byte
}

// documentReader parses a document, and meters it against the limits.
type documentReader struct {
	document
	stream       *jsonstream.Reader
	memory       *web.Share
	storeTarball func(io.Reader) error

	publishLimit, updateLimit web.Limit
	size                      int64
	largestValue              int
}

// readDocument passes the tarball's bytes to storeTarball as they arrive, which
// must read them all or fail.
func readDocument(source io.Reader, limits kit.Limits, memory *web.Share, storeTarball func(io.Reader) error) (document, error) {
	d := &documentReader{
		memory: memory, storeTarball: storeTarball,
		publishLimit: web.Limit{Setting: "max_npm_publish_size", Bytes: limits.NPMPublish},
		updateLimit:  web.Limit{Setting: "max_npm_update_size", Bytes: limits.NPMUpdate},
	}
	d.stream = jsonstream.NewReader(source, limits.Nesting, d)
	err := d.members("the document", d.field)
	if err == nil {
		err = d.stream.End()
	}
	if malformed, ok := errors.AsType[*jsonstream.SyntaxError](err); ok {
		err = web.Refuse(http.StatusBadRequest, "malformed JSON: %s", malformed)
	} else if errors.Is(err, jsonstream.ErrTooDeep) {
		err = web.TooDeep(limits.Nesting)
	}
	return d.document, err
}

// Read implements jsonstream.Meter.
func (d *documentReader) Read(n int) error {
	switch d.size += int64(n); {
	case d.hasTarball && d.size > d.publishLimit.Bytes:
		return d.publishLimit.Exceeded("the publish document, without its tarball,")
	case !d.hasTarball && d.size > d.updateLimit.Bytes:
		return d.updateLimit.Exceeded("the document")
	}
	return nil
}

// Hold implements jsonstream.Meter.
func (d *documentReader) Hold(size int) error {
	if int64(size) > d.publishLimit.Bytes {
		return d.publishLimit.Exceeded("a manifest or another value in the document")
	}
	growth := max(size-d.largestValue, 0)
	d.largestValue += growth
	return d.memory.Grow(growth)
}

// object is members that takes null for an empty object.
func (d *documentReader) object(what string, visit func(key string) error) error {
	next, err := d.stream.Peek()
	if err != nil {
		return err
	}
	if next == 'n' {
		return d.skip()
	}
	return d.members(what, visit)
}

// members reads an object. It refuses a repeated key, of which other parsers
// would keep the last, since the first is acted on by then.
func (d *documentReader) members(what string, visit func(key string) error) error {
	seen := map[string]bool{}
	return d.stream.Object(func(key string) error {
		if seen[key] {
			return web.Refuse(http.StatusBadRequest, "%s has the key %.300q twice", what, key)
		}
		seen[key] = true
		if err := d.memory.Grow(len(key) + entryBytes); err != nil {
			return err
		}
		return visit(key)
	})
}

func (d *documentReader) skip() error {
	_, err := d.stream.Raw()
	return err
}

func (d *documentReader) keep(raw []byte) ([]byte, error) {
	if err := d.memory.Grow(len(raw)); err != nil {
		return nil, err
	}
	return bytes.Clone(raw), nil
}

// text reads any value, and gives "" unless it is a string.
func (d *documentReader) text() (string, error) {
	raw, err := d.stream.Raw()
	text := stringOf(raw)
	return text, cmp.Or(err, d.memory.Grow(len(text)))
}

func (d *documentReader) field(key string) (err error) {
	switch key {
	case "name":
		d.name, err = d.text()
	case "_rev":
		d.revision, err = d.text()
	case "readme":
		if d.readme, err = d.stream.Raw(); err == nil {
			d.readme, err = d.keep(d.readme)
		}
	case "dist-tags":
		d.tags = map[string]string{}
		err = d.object(key, func(tag string) (err error) {
			d.tags[tag], err = d.text()
			return err
		})
	case "versions":
		d.deprecations = map[string]*string{}
		err = d.object(key, d.version)
	case "_attachments":
		err = d.object(key, d.attachment)
	default:
		err = d.skip()
	}
	return err
}

func (d *documentReader) version(name string) error {
	raw, err := d.stream.Raw()
	if err != nil {
		return err
	}
	fields, err := parseManifest(raw)
	if err != nil {
		return web.Refuse(http.StatusBadRequest, "the manifest of version %.300q is not a JSON object", name)
	}
	d.deprecations[name] = nil
	if message, given := fields["deprecated"]; given {
		d.deprecations[name] = new(deprecationOf(message))
		if err := d.memory.Grow(len(*d.deprecations[name])); err != nil {
			return err
		}
	}
	if d.manifest == nil {
		d.manifest, err = d.keep(raw)
	}
	return err
}

func (d *documentReader) attachment(name string) error {
	isProvenance := strings.HasSuffix(name, provenanceSuffix)
	var length *int64
	var isTarball bool
	err := d.object("an attachment", func(key string) error {
		switch {
		case key == "data" && isProvenance:
			return d.readProvenance()
		case key == "data":
			isTarball = true
			return d.readTarball()
		case key == "length":
			raw, err := d.stream.Raw()
			if json.Unmarshal(raw, &length) != nil {
				length = nil
			}
			return err
		default:
			return d.skip()
		}
	})
	if isTarball {
		d.declaredLength = length
	}
	return err
}

func (d *documentReader) readProvenance() error {
	if d.provenance != nil {
		return web.Refuse(http.StatusBadRequest, "a publish can have only one provenance bundle")
	}
	text, err := d.stream.String()
	if err == nil {
		d.provenance, err = d.keep(append([]byte{}, text...))
	}
	return err
}

func (d *documentReader) readTarball() error {
	if d.hasTarball {
		return web.Refuse(http.StatusBadRequest, "a publish can have only one tarball")
	}
	d.hasTarball = true
	content, err := d.stream.Base64()
	if err != nil {
		return err
	}
	return d.storeTarball(content)
}
