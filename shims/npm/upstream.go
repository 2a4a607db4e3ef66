package npm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/npm/jsonstream"
	"github.com/stowage-registry/stowage/shims/web"
)

var (
	// errChanged means that a source is no longer as it was first read, so the request starts anew.
	errChanged         = errors.New("the package changed while it was read")
	errTooManyVersions = fmt.Errorf("it has more than %d versions", maxUpstreamVersions)
	errLongKey         = errors.New("a key is too long")
)

func isMalformed(err error) bool {
	_, isSyntax := errors.AsType[*jsonstream.SyntaxError](err)
	return isSyntax || errors.Is(err, jsonstream.ErrTooDeep) || errors.Is(err, errTooManyVersions) || errors.Is(err, errLongKey)
}

// upstreamPackument is one state of an upstream's packument, whose bytes stay with the backend.
type upstreamPackument struct {
	*kit.Config
	source          *v1.Source
	fetch           *v1.FetchRequest
	address, sha256 string
	size            int64
}

func (q *request) describePackument(ctx context.Context, source *v1.Source) (*upstreamPackument, error) {
	if err := checkName(q.pkg); err != nil {
		return nil, web.NotFound("%s", err)
	}
	address := source.GetUpstreamUrl() + "/" + strings.Replace(q.pkg, "/", "%2f", 1)
	fetch := &v1.FetchRequest{
		Repository: source.GetRepository(), Package: q.pkg, Urls: []string{address}, Target: &v1.FetchRequest_Document{Document: "packument"},
		Accept: web.JSON, // Only the full form has each version's time.
		Checks: &v1.BodyChecks{MaxSize: q.Limits.NPMPackument, JsonObject: true, ContainsAny: []string{`"versions"`, `"unpublished"`}},
	}
	file, err := upstream.Describe(ctx, q.Backend, fetch)
	if err != nil {
		return nil, err
	}
	return &upstreamPackument{&q.Config, source, fetch, address, file.GetChecksums().GetSha256(), file.GetSize()}, nil
}

// state has the address, on which relative URLs depend.
func (d *upstreamPackument) state() string { return d.address + " " + d.sha256 }

// read visits each version that is an object within the limits of a publish. For
// each other key at the top, other must read one value.
func (d *upstreamPackument) read(
	ctx context.Context, visit func(position int, name string, fields manifest) error, other func(key string, reader *jsonstream.Reader) error,
) error {
	body, err := upstream.Open(ctx, d.Backend, d.fetch)
	if err != nil {
		return err
	}
	defer body.Close()
	if body.File.GetChecksums().GetSha256() != d.sha256 {
		return errChanged
	}
	reader, position := jsonstream.NewReader(body, d.Limits.Nesting, keyMeter(d.Limits.NPMPublish)), 0
	err = reader.Object(func(key string) error {
		if key != "versions" {
			return other(key, reader)
		}
		return eachMember(reader, func(name string) error {
			position++
			raw, err := d.readValue(reader)
			if fields, notObject := parseManifest(raw); notObject == nil {
				return visit(position, name, fields)
			}
			return err
		})
	})
	if err != nil {
		return err
	}
	return reader.End()
}

// readValue gives nil for a value past the limits.
func (d *upstreamPackument) readValue(reader *jsonstream.Reader) (json.RawMessage, error) {
	raw, err := reader.RawWithin(int(d.Limits.NPMPublish))
	if raw == nil {
		return nil, err
	}
	return bytes.ToValidUTF8(raw, []byte("\uFFFD")), nil
}

// keyMeter bounds keys, which are all that is read without a limit of its own.
type keyMeter int64

func (keyMeter) Read(int) error { return nil }

func (m keyMeter) Hold(size int) error {
	if int64(size) > int64(m) {
		return errLongKey
	}
	return nil
}

func skip(reader *jsonstream.Reader) error {
	_, err := reader.RawWithin(0)
	return err
}

// eachMember takes anything but an object for an empty one.
func eachMember(reader *jsonstream.Reader, visit func(key string) error) error {
	if next, err := reader.Peek(); err != nil || next != '{' {
		return skip(reader)
	}
	return reader.Object(visit)
}

// relocate makes an upstream's manifest ours to serve. Its hashes stay, and so
// its signatures, which cover only its name, version and integrity, stay valid.
func relocate(fields manifest, repositoryURL, pkg string, r *release) manifest {
	fields["name"], fields["version"] = quote(pkg), quote(r.name)
	if fields.hasInstallScript() {
		fields["hasInstallScript"] = json.RawMessage("true")
	}
	dist, escaped := fields.object("dist"), url.PathEscape(r.name)
	dist["tarball"] = quote(repositoryURL + "/" + pkg + "/-/" + fileStem(pkg, escaped) + tarballSuffix)
	if r.attestations == "" {
		delete(dist, "attestations")
	} else {
		attestations := dist.object("attestations")
		attestations["url"] = quote(repositoryURL + "/-/" + attestationsPath + pkg + "@" + escaped)
		dist["attestations"] = attestations.appendAll(nil)
	}
	fields["dist"] = dist.appendAll(nil)
	return fields
}
