package generic

import (
	"net/url"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	layout = Prefix + "NAMESPACE/REPOSITORY/PACKAGE/VERSION/FILE"
	// maxNameBytes is the catalog's limit, checked here so that no body is read in vain.
	maxNameBytes = 512
)

// location is a repository, or a package, version or file in it. What the path
// does not reach is empty. Only file may have slashes.
type location struct {
	repository, pkg, version, file string
}

func parseLocation(path string) (location, error) {
	segments, err := web.Segments(path)
	if err != nil {
		return location{}, err
	}
	if len(segments) < 2 {
		return location{}, web.Invalid(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "the path names no repository: files are at %s", layout)
	}
	var names [3]string
	copy(names[:], strings.SplitN(strings.Join(segments[2:], "/"), "/", len(names)))
	for i, what := range []string{"package", "version", "file"} {
		if len(names[i]) > maxNameBytes {
			return location{}, web.Invalid(v1.ErrorReason_ERROR_REASON_INVALID_NAME, "the %s's name is longer than the limit of %d bytes", what, maxNameBytes)
		}
	}
	if names[2] != "" && strings.HasSuffix(path, "/") {
		return location{}, web.Invalid(v1.ErrorReason_ERROR_REASON_INVALID_NAME, "a file's name cannot end with a slash: files are at %s", layout)
	}
	return location{segments[0] + "/" + segments[1], names[0], names[1], names[2]}, nil
}

// String is the path below the repository.
func (l location) String() string { return strings.TrimRight(l.pkg+"/"+l.version+"/"+l.file, "/") }

// below is the location's URL under that of a repository.
func (l location) below(address string) string {
	for segment := range strings.SplitSeq(l.String(), "/") {
		address += "/" + url.PathEscape(segment)
	}
	return address
}

func (l location) open(repository string) *v1.OpenFileRequest {
	return &v1.OpenFileRequest{
		Repository: repository, AcceptSignedUrl: true,
		File: &v1.FileSelector{Package: l.pkg, By: &v1.FileSelector_Version{Version: l.version}, Name: l.file},
	}
}

// versionSpec has no sort key: a name may be a commit or a date, so age is the only order.
func (l location) versionSpec() *v1.VersionSpec { return &v1.VersionSpec{Name: l.version} }

func (l location) fileSpec() *v1.FileSpec { return &v1.FileSpec{Name: l.file, CountsAsDownload: true} }
