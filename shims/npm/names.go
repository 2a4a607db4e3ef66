package npm

import (
	"encoding/binary"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	maxNameLength    = 214
	maxVersionLength = 256
	// maxVersionNumber is JavaScript's largest safe integer. Clients throw on a
	// larger one, even while they look for another version of the package.
	maxVersionNumber = 1<<53 - 1

	tarballSuffix    = ".tgz"
	provenanceSuffix = ".sigstore"
	attestationsPath = "npm/v1/attestations/"
	securityPath     = "npm/v1/security/"
	latestTag        = "latest"

	invalidName = v1.ErrorReason_ERROR_REASON_INVALID_NAME
)

// namePattern is what needs no escaping in a URL. It allows the capitals and the
// punctuation of older public packages, so that they can be republished.
var namePattern = regexp.MustCompile(`^(@[A-Za-z0-9._~!*'()-]+/[A-Za-z0-9_~!*'()-]|[A-Za-z0-9~!*'()-])[A-Za-z0-9._~!*'()-]*$`)

func checkName(name string) error {
	if len(name) > maxNameLength {
		return web.Invalid(invalidName, "the package name is too long: %d characters, and npm's limit is %d", len(name), maxNameLength)
	}
	if !namePattern.MatchString(name) || name == "-" {
		return web.Invalid(invalidName, "%q is not a valid package name: it must be NAME or @SCOPE/NAME, URL-safe, and not start with '.' or '_'", name)
	}
	return nil
}

// version is a semantic version without its build suffix, which npm ignores.
type version struct{ parsed *semver.Version }

func parseVersion(text string) (version, error) {
	if len(text) > maxVersionLength {
		return version{}, web.Invalid(invalidName, "the version is too long: %d characters, and npm's limit is %d", len(text), maxVersionLength)
	}
	bare, _, _ := strings.Cut(strings.TrimLeft(strings.TrimSpace(text), "=v"), "+")
	parsed, err := semver.StrictNewVersion(bare)
	if err != nil {
		return version{}, web.Invalid(invalidName, "%q is not a semantic version such as 1.2.3", text)
	}
	if max(parsed.Major(), parsed.Minor(), parsed.Patch()) > maxVersionNumber {
		return version{}, web.Invalid(invalidName, "version %s has a number above npm's limit, %d", bare, uint64(maxVersionNumber))
	}
	return version{parsed}, nil
}

// legacyVersion is a spelling that old packages have and npm still reads, such as 1.02.3beta.
var legacyVersion = regexp.MustCompile(`^[=v\s]*0*(\d+)\.0*(\d+)\.0*(\d+)(?:-?([A-Za-z0-9.-]+))?(?:\+.*)?$`)

func parseLoosely(text string) (version, bool) {
	parsed, err := parseVersion(text)
	if err == nil {
		return parsed, true
	}
	if parts := legacyVersion.FindStringSubmatch(text); parts != nil {
		parsed, err = parseVersion(strings.TrimSuffix(strings.Join(parts[1:4], ".")+"-"+parts[4], "-"))
	}
	return parsed, err == nil
}

// identityOf is the same for all spellings of a version.
func identityOf(text string) string {
	if parsed, ok := parseLoosely(text); ok {
		return parsed.String()
	}
	return text
}

func (v version) String() string { return v.parsed.String() }

func (v version) isPrerelease() bool { return v.parsed.Prerelease() != "" }

// is reports whether text is a spelling of this version.
func (v version) is(text string) bool {
	other, err := parseVersion(text)
	return err == nil && other.String() == v.String()
}

// sortKey orders as semver does when compared byte by byte.
func (v version) sortKey() []byte {
	const numeric, textual, release = 1, 2, 3
	var key []byte
	for _, number := range []uint64{v.parsed.Major(), v.parsed.Minor(), v.parsed.Patch()} {
		key = binary.BigEndian.AppendUint64(key, number)
	}
	if v.parsed.Prerelease() == "" {
		return append(key, release)
	}
	for identifier := range strings.SplitSeq(v.parsed.Prerelease(), ".") {
		if strings.Trim(identifier, "0123456789") == "" {
			key = append(append(key, numeric, byte(len(identifier))), identifier...)
		} else {
			key = append(append(append(key, textual), identifier...), 0)
		}
	}
	return key
}

func checkTag(tag string) error {
	if _, err := parseVersion(tag); err == nil {
		return web.Invalid(invalidName, "the tag %q would be taken for a version", tag)
	}
	return nil
}

// fileStem is a version's file name without its suffix. It has no scope.
func fileStem(pkg, version string) string { return pkg[strings.IndexByte(pkg, '/')+1:] + "-" + version }

// versionOfTarball is the inverse of fileStem with tarballSuffix.
func versionOfTarball(pkg, file string) (string, bool) {
	text, ok := spellingInTarball(pkg, file)
	text, _, _ = strings.Cut(text, "+")
	return text, ok && text != ""
}

// spellingInTarball keeps a build suffix, which an upstream's version may have.
func spellingInTarball(pkg, file string) (string, bool) {
	stem, isTarball := strings.CutSuffix(file, tarballSuffix)
	text, isOurs := strings.CutPrefix(stem, fileStem(pkg, ""))
	return text, isTarball && isOurs && text != ""
}
