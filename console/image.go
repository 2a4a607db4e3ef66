package console

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	dockerConfigType = "application/vnd.docker.container.image.v1+json"
	helmConfigType   = "application/vnd.cncf.helm.config.v1+json"
	maxConfigBytes   = 1 << 20
	// decodedPerByte is about what a byte of a manifest's annotations takes once it is decoded.
	decodedPerByte = 10
)

// cosignTags are the endings of the tags under which cosign attaches things without a subject.
var cosignTags = []pair{{".sig", "Signature"}, {".att", "Attestation"}, {".sbom", "SBOM"}}

// imageFacts describe a manifest or an index.
type imageFacts struct {
	manifest struct {
		MediaType, ArtifactType string
		Config                  *descriptor
		Layers, Manifests       []descriptor
		Subject                 *descriptor
		Annotations             map[string]string
	}
	// unreadable says that the manifest is lost, or was not pushed through the OCI protocol.
	unreadable bool
	platform   string
	attached   []attachment
	// moreAttached says that some are left out.
	moreAttached bool
}

type descriptor struct {
	MediaType, Digest string
	Size              int64
	Platform          *platform
	Annotations       map[string]string
}

type platform struct{ OS, Architecture, Variant string }

func (p *platform) String() string {
	if p == nil || p.OS == "" || p.OS == "unknown" {
		return ""
	}
	return path.Join(p.OS, p.Architecture, p.Variant)
}

// role names an index's entry: by its platform, or else by what BuildKit says that it is.
func (d descriptor) role() string {
	return cmp.Or(d.Platform.String(), d.Annotations["vnd.docker.reference.type"], "no platform")
}

// attachment is a signature, or another artifact about an image.
type attachment struct {
	kind, artifactType string
	version            *v1.Version
}

func (f *imageFacts) isChart() bool {
	return f.manifest.Config != nil && f.manifest.Config.MediaType == helmConfigType
}

func (f *imageFacts) runs() bool {
	config := f.manifest.Config
	return f.manifest.ArtifactType == "" && (config == nil || config.MediaType == ocispec.MediaTypeImageConfig || config.MediaType == dockerConfigType)
}

// pullTag prefers a tag that names one release, and passes over those of signatures.
func pullTag(version *v1.Version) string {
	tags := slices.DeleteFunc(slices.Clone(version.GetTags()), func(tag string) bool { return strings.HasPrefix(tag, "sha256-") })
	if len(tags) == 0 {
		return ""
	}
	return tags[max(slices.IndexFunc(tags, func(tag string) bool { return tag != "latest" }), 0)]
}

func (v *visit) describeImage(ctx context.Context, pkg string, version *v1.Version, lease *web.Lease) (*imageFacts, error) {
	facts := &imageFacts{}
	body, err := v.readNamed(ctx, version, "manifest", v.Limits.Manifest, lease)
	if err := cmp.Or(err, lease.Grow(len(body)*decodedPerByte)); err != nil {
		return nil, err
	}
	facts.unreadable = json.Unmarshal(body, &facts.manifest) != nil
	if config := facts.manifest.Config; config != nil && facts.runs() {
		body, err := v.readNamed(ctx, version, config.Digest, maxConfigBytes, lease)
		if err != nil {
			return nil, err
		}
		var built platform
		_ = json.Unmarshal(body, &built) // Then the page names no platform.
		facts.platform = built.String()
	}
	return facts, v.addAttachments(ctx, pkg, version.GetName(), facts)
}

// readNamed returns nothing for a file that is absent, empty or over the limit.
func (v *visit) readNamed(ctx context.Context, version *v1.Version, name string, limit int64, lease *web.Lease) ([]byte, error) {
	for _, file := range version.GetFiles() {
		if file.GetName() == name && 0 < file.GetSize() && file.GetSize() <= limit {
			return v.readStart(ctx, file, limit, lease)
		}
	}
	return nil, nil
}

func (v *visit) addAttachments(ctx context.Context, pkg, digest string, facts *imageFacts) error {
	listed, err := v.Backend.Catalog.ListVersions(ctx, &v1.ListVersionsRequest{
		Repository: v.scope, Package: pkg, RefersTo: digest, Detailed: true, PageSize: pageSize,
	})
	if err != nil {
		return err
	}
	facts.moreAttached = listed.GetNextPageToken() != ""
	for _, referrer := range listed.GetVersions() {
		var metadata struct{ ArtifactType string }
		_ = json.Unmarshal(referrer.GetMetadata(), &metadata) // Then it has no type.
		facts.attached = append(facts.attached, attachment{attachmentKind(metadata.ArtifactType), metadata.ArtifactType, referrer})
	}
	for _, ending := range cosignTags {
		tag := &v1.GetVersionRequest_Tag{Tag: strings.Replace(digest, ":", "-", 1) + ending.name}
		found, err := v.Backend.Catalog.GetVersion(ctx, &v1.GetVersionRequest{Repository: v.scope, Package: pkg, Selector: tag})
		if err == nil {
			facts.attached = append(facts.attached, attachment{ending.value, "cosign", found.GetVersion()})
		} else if !web.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func attachmentKind(artifactType string) string {
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(artifactType, part) })
	}
	switch {
	case has("sigstore.bundle"):
		return "Signature or attestation"
	case has("signature", ".sig."):
		return "Signature"
	case has("in-toto", "dsse"):
		return "Attestation"
	case has("spdx", "cyclonedx", "sbom"):
		return "SBOM"
	default:
		return "Artifact"
	}
}
