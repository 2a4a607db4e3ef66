package oci

import (
	// go-digest accepts only the algorithms that are linked in.
	_ "crypto/sha256"
	_ "crypto/sha512"
	"net/http"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

// maxNameBytes is the limit that clients put on a name.
const maxNameBytes = 255

var (
	componentPattern = regexp.MustCompile(`^[a-z0-9]+(?:(?:\.|_|__|-+)[a-z0-9]+)*$`)
	tagPattern       = regexp.MustCompile(`^[a-zA-Z0-9_][a-zA-Z0-9._-]{0,127}$`)
)

type endpoint int

const (
	endpointPing endpoint = iota + 1
	endpointToken
	endpointCatalog
	endpointTags
	endpointReferrers
	endpointBlob
	endpointManifest
	endpointUploads
	endpointUpload
)

type route struct {
	endpoint   endpoint
	repository string
	image      string
	// reference is the digest, tag or upload id that the endpoint is about.
	reference string
}

// parseRoute reads from the right, since an image may be called "manifests/web".
func parseRoute(path string) (route, error) {
	segments, err := web.Segments(path)
	if err != nil {
		return route{}, err
	}
	fromEnd := func(i int) string {
		if i > len(segments) {
			return ""
		}
		return segments[len(segments)-i]
	}
	parsed, suffix := route{reference: fromEnd(1)}, 2
	switch {
	case len(segments) == 0:
		return route{endpoint: endpointPing}, nil
	case len(segments) == 1 && segments[0] == "token":
		return route{endpoint: endpointToken}, nil
	case len(segments) == 1 && segments[0] == "_catalog":
		return route{endpoint: endpointCatalog}, nil
	case fromEnd(2) == "tags" && fromEnd(1) == "list":
		parsed.endpoint = endpointTags
	case fromEnd(2) == "manifests":
		parsed.endpoint = endpointManifest
	case fromEnd(2) == "referrers":
		parsed.endpoint = endpointReferrers
	case fromEnd(2) == "blobs" && fromEnd(1) == "uploads":
		parsed.endpoint = endpointUploads
	case fromEnd(2) == "blobs":
		parsed.endpoint = endpointBlob
	case fromEnd(3) == "blobs" && fromEnd(2) == "uploads":
		parsed.endpoint, suffix = endpointUpload, 3
	default:
		return route{}, withCode(codeUnsupported, web.Refuse(http.StatusNotFound, "this registry has no such route"))
	}
	err = parsed.setName(segments[:len(segments)-suffix])
	return parsed, err
}

func (r *route) setName(components []string) error {
	const invalid = v1.ErrorReason_ERROR_REASON_INVALID_NAME
	name := strings.Join(components, "/")
	if len(name) > maxNameBytes {
		return web.Invalid(invalid, "the image name is too long: %d bytes, and the limit is %d", len(name), maxNameBytes)
	}
	for _, component := range components {
		isPlain := component != "" && !strings.ContainsFunc(component, func(c rune) bool { return (c < 'a' || c > 'z') && (c < '0' || c > '9') }) // That is quicker to see.
		if !isPlain && !componentPattern.MatchString(component) {
			return web.Invalid(invalid, "%q is not valid in an image name: use lower-case letters and digits, with '.', '_' or '-' between them", component)
		}
	}
	if len(components) < 3 {
		return web.Invalid(v1.ErrorReason_ERROR_REASON_REPOSITORY_NOT_FOUND,
			"%q is not a full image name: write NAMESPACE/REPOSITORY/IMAGE, such as main/oci/app", name)
	}
	split := len(components[0]) + 1 + len(components[1])
	r.repository, r.image = name[:split], name[split+1:]
	return nil
}

func parseDigest(text string) (digest.Digest, error) {
	name, sum, _ := strings.Cut(text, ":")
	algorithm := digest.Algorithm(name)
	// digest.Parse would spend a regular expression on each read.
	if algorithm != digest.SHA256 && algorithm != digest.SHA512 || len(sum) != 2*algorithm.Size() || strings.Trim(sum, "0123456789abcdef") != "" {
		return "", withCode(codeDigestInvalid, web.Refuse(http.StatusBadRequest,
			"%.140q is not a digest: write sha256: or sha512: and the lower-case hex", text))
	}
	return digest.Digest(text), nil
}

func isDigest(reference string) bool { return strings.Contains(reference, ":") }

func checkTag(tag string) error {
	if !tagPattern.MatchString(tag) {
		return web.Refuse(http.StatusBadRequest,
			"%.140q is not a valid tag: use up to 128 letters, digits and '._-', not starting with '.' or '-'", tag)
	}
	return nil
}

// expecting declares a digest to the backend.
func expecting(d digest.Digest) *v1.Checksums {
	if d.Algorithm() == digest.SHA512 {
		return &v1.Checksums{Sha512: d.Encoded()}
	}
	return &v1.Checksums{Sha256: d.Encoded()}
}

// extraChecksums is what an upload must compute beside SHA-256.
func extraChecksums(algorithm digest.Algorithm) []v1.ChecksumAlgorithm {
	if algorithm == digest.SHA512 {
		return []v1.ChecksumAlgorithm{v1.ChecksumAlgorithm_CHECKSUM_ALGORITHM_SHA512}
	}
	return nil
}

// digestOf gives a blob's digest in the algorithm that the client uses.
func digestOf(sums *v1.Checksums, algorithm digest.Algorithm) digest.Digest {
	if algorithm == digest.SHA512 {
		return digest.Digest("sha512:" + sums.GetSha512())
	}
	return digest.Digest("sha256:" + sums.GetSha256())
}
