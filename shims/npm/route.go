package npm

import (
	"net/http"
	"strings"

	"github.com/stowage-registry/stowage/shims/web"
)

type endpoint int

const (
	endpointRoot endpoint = iota + 1
	endpointPing
	endpointWhoAmI
	endpointLogin
	endpointLogout
	endpointSearch
	endpointAudit
	endpointVisibility
	endpointAttestations
	endpointTags
	endpointTag
	endpointPackage
	endpointPackageRevision
	endpointVersion
	endpointTarball
	endpointTarballRevision
)

type route struct {
	repository string
	endpoint   endpoint
	pkg        string
	// subject is the version, tag, file name or kind of audit that the endpoint is about.
	subject  string
	revision string
}

// parseRoute reads a decoded path, in which every spelling of a scoped name has
// become two segments.
func parseRoute(path string) (route, error) {
	segments, err := web.Segments(path)
	if err != nil {
		return route{}, err
	}
	if len(segments) < 2 {
		return route{}, web.Refuse(http.StatusNotFound, "a registry's URL is %sNAMESPACE/REPOSITORY/", Prefix)
	}
	parsed, rest := route{repository: segments[0] + "/" + segments[1]}, segments[2:]
	switch {
	case len(rest) == 0:
		parsed.endpoint = endpointRoot
	case rest[0] == "-":
		parsed.parseService(rest[1:])
	default:
		parsed.parsePackage(rest)
	}
	if parsed.endpoint == 0 {
		return route{}, web.Refuse(http.StatusNotFound, "this registry has no such route")
	}
	return parsed, nil
}

func (r *route) parseService(rest []string) {
	path := strings.Join(rest, "/")
	switch {
	case path == "ping":
		r.endpoint = endpointPing
	case path == "whoami":
		r.endpoint = endpointWhoAmI
	case path == "v1/search":
		r.endpoint = endpointSearch
	case strings.HasPrefix(path, "user/org.couchdb.user:"):
		r.endpoint = endpointLogin
	case strings.HasPrefix(path, "user/token/"):
		r.endpoint = endpointLogout
	case strings.HasPrefix(path, securityPath):
		r.endpoint, r.subject = endpointAudit, strings.TrimPrefix(path, securityPath)
	case strings.HasPrefix(path, attestationsPath):
		spec := strings.TrimPrefix(path, attestationsPath)
		if at := strings.LastIndexByte(spec, '@'); at > 0 {
			r.endpoint, r.pkg, r.subject = endpointAttestations, spec[:at], spec[at+1:]
		}
	case strings.HasPrefix(path, "package/"):
		switch r.pkg, rest = cutName(rest[1:]); {
		case len(rest) == 1 && rest[0] == "visibility":
			r.endpoint = endpointVisibility
		case len(rest) == 1 && rest[0] == "dist-tags":
			r.endpoint = endpointTags
		case len(rest) >= 2 && rest[0] == "dist-tags":
			r.endpoint, r.subject = endpointTag, strings.Join(rest[1:], "/")
		}
	}
}

func (r *route) parsePackage(rest []string) {
	r.pkg, rest = cutName(rest)
	revised := len(rest) >= 2 && rest[len(rest)-2] == "-rev"
	if revised {
		r.revision, rest = rest[len(rest)-1], rest[:len(rest)-2]
	}
	// Some clients repeat the scope in front of the file name.
	isTarball := len(rest) >= 2 && rest[0] == "-" && (len(rest) == 2 || len(rest) == 3 && strings.HasPrefix(r.pkg, rest[1]+"/"))
	switch {
	case len(rest) == 0 && revised:
		r.endpoint = endpointPackageRevision
	case len(rest) == 0:
		r.endpoint = endpointPackage
	case isTarball && revised:
		r.endpoint, r.subject = endpointTarballRevision, rest[len(rest)-1]
	case isTarball:
		r.endpoint, r.subject = endpointTarball, rest[len(rest)-1]
	case len(rest) == 1 && !revised:
		r.endpoint, r.subject = endpointVersion, rest[0]
	}
}

func cutName(segments []string) (name string, rest []string) {
	if len(segments) >= 2 && strings.HasPrefix(segments[0], "@") {
		return segments[0] + "/" + segments[1], segments[2:]
	}
	return segments[0], segments[1:]
}
