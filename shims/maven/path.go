package maven

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	naming "github.com/stowage-registry/stowage/internal/ecosystem/maven"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	metadataName = "maven-metadata.xml"
	// snapshotSuffix needs no hyphen before it: Maven takes a bare SNAPSHOT too.
	snapshotSuffix = "SNAPSHOT"
	// maxSegmentBytes is what the file system of a local repository can hold.
	maxSegmentBytes = 255
	// maxPackageBytes is the catalog's limit on a name.
	maxPackageBytes = 512
	// maxSortKeyBytes is the catalog's limit on a sort key.
	maxSortKeyBytes = 1024
)

// path is a request's path within a repository.
type path struct {
	// segments are all that follow the repository.
	segments []string
	// isDirectory says that the path ends with a slash, or is the root.
	isDirectory bool
	// checksum is set when the last segment is that sidecar of another file.
	checksum *kit.Algorithm
}

func parsePath(segments []string, endsInSlash bool) (path, error) {
	for _, segment := range segments {
		if strings.Contains(segment, `\`) {
			return path{}, web.Invalid(v1.ErrorReason_ERROR_REASON_INVALID_NAME, "the path has a backslash, which Windows would read as a separator")
		}
		if len(segment) > maxSegmentBytes {
			return path{}, web.Invalid(v1.ErrorReason_ERROR_REASON_INVALID_NAME,
				"a name in the path is too long: %d bytes, and the limit is %d", len(segment), maxSegmentBytes)
		}
	}
	parsed := path{segments: segments, isDirectory: len(segments) == 0 || endsInSlash}
	if !parsed.isDirectory {
		parsed.checksum = sidecarOf(segments[len(segments)-1])
	}
	return parsed, nil
}

// directory is the segments before the file's name.
func (p path) directory() []string { return p.segments[:len(p.segments)-1] }

// fileName is the last segment without a checksum's suffix.
func (p path) fileName() string {
	name := p.segments[len(p.segments)-1]
	if p.checksum != nil {
		return strings.TrimSuffix(name, "."+p.checksum.Name)
	}
	return name
}

func (p path) isMetadata() bool {
	return !p.isDirectory && (p.fileName() == metadataName || p.fileName() == metadataName+".asc")
}

// readings are the names that a path of metadata could be about: a group, an
// artifact, or one of its versions.
func (p path) readings() []string {
	directory := p.directory()
	names := []string{groupAt(directory)}
	if pkg, ok := packageAt(directory); ok {
		names = append(names, pkg)
	}
	if at, ok := coordinatesAt(directory); ok && (isSnapshot(at.version) || unicode.IsDigit(rune(at.version[0]))) {
		names = append(names, at.pkg)
	}
	return slices.DeleteFunc(names, func(name string) bool { return len(name) > maxPackageBytes })
}

// packageAt names a directory as group:artifact. Every directory has such a name,
// even one that is only a group, unless the name would be ambiguous.
func packageAt(directory []string) (string, bool) {
	if len(directory) == 0 {
		return "", false
	}
	group, artifact := directory[:len(directory)-1], directory[len(directory)-1]
	for _, part := range group {
		if strings.ContainsAny(part, ".:") {
			return "", false
		}
	}
	return strings.Join(group, ".") + ":" + artifact, !strings.Contains(artifact, ":")
}

// groupAt is a name that a pattern for all of a group's artifacts matches.
func groupAt(directory []string) string { return strings.Join(directory, ".") + ":" }

// coordinates name a version. They come from the path alone, never from a POM.
type coordinates struct{ pkg, version string }

func coordinatesAt(directory []string) (coordinates, bool) {
	if len(directory) < 3 {
		return coordinates{}, false
	}
	pkg, ok := packageAt(directory[:len(directory)-1])
	return coordinates{pkg, directory[len(directory)-1]}, ok
}

func (c coordinates) artifact() string { return c.pkg[strings.IndexByte(c.pkg, ':')+1:] }

// directory is the inverse of coordinatesAt, or with no version of packageAt.
func (c coordinates) directory() []string {
	group, artifact, _ := strings.Cut(c.pkg, ":")
	return slices.DeleteFunc(append(strings.Split(group, "."), artifact, c.version), func(segment string) bool { return segment == "" })
}

func (c coordinates) String() string { return strings.TrimSuffix(c.pkg+":"+c.version, ":") }

// isPlainSnapshot is true of a name whose content changes.
func (c coordinates) isPlainSnapshot(name artifactName) bool {
	return isSnapshot(c.version) && name.build == build{}
}

// versionSpec cuts the key, which changes only the API's lists: metadata is sorted by the whole.
func (c coordinates) versionSpec() *v1.VersionSpec {
	key := naming.SortKey(c.version)
	return &v1.VersionSpec{Name: c.version, SortKey: key[:min(len(key), maxSortKeyBytes)]}
}

func (c coordinates) fileSpec(fileName string) *v1.FileSpec {
	name, _ := c.parseName(fileName)
	return &v1.FileSpec{Name: fileName, MediaType: mediaTypeOf(fileName), BuildGroup: name.buildGroup(), CountsAsDownload: name.isArchive()}
}

func isSnapshot(version string) bool { return strings.HasSuffix(version, snapshotSuffix) }

// build is one timestamped deployment of a snapshot. The zero value is none.
type build struct {
	timestamp string
	number    int
}

var buildPattern = regexp.MustCompile(`^(\d{8}\.\d{6})-(\d{1,9})`)

// artifactName is a file name of the form ARTIFACT-VERSION[-CLASSIFIER].EXTENSION.
type artifactName struct {
	// stem is what precedes the version, which is usually the artifact.
	stem string
	// value is the version as the name spells it.
	value                 string
	build                 build
	classifier, extension string
}

// parseName looks for the version after the artifact first. Failing that it takes
// any prefix, as sbt plugins have names that differ from their directory's.
func (c coordinates) parseName(name string) (artifactName, bool) {
	if rest, ok := strings.CutPrefix(name, c.artifact()+"-"); ok {
		if parsed, ok := c.parseFromVersion(rest); ok {
			parsed.stem = c.artifact()
			return parsed, true
		}
	}
	for i := 1; i < len(name); i++ {
		if name[i] == '-' {
			if parsed, ok := c.parseFromVersion(name[i+1:]); ok {
				parsed.stem = name[:i]
				return parsed, true
			}
		}
	}
	return artifactName{}, false
}

func (c coordinates) parseFromVersion(text string) (parsed artifactName, ok bool) {
	parsed.value = c.version
	if base := strings.TrimSuffix(c.version, snapshotSuffix); isSnapshot(c.version) && strings.HasPrefix(text, base) {
		if match := buildPattern.FindStringSubmatch(text[len(base):]); match != nil {
			number, _ := strconv.Atoi(match[2])
			parsed.value, parsed.build = base+match[0], build{match[1], number}
		}
	}
	rest, ok := strings.CutPrefix(text, parsed.value)
	if extension, plain := strings.CutPrefix(rest, "."); plain {
		parsed.extension = extension
	} else if both, classified := strings.CutPrefix(rest, "-"); classified {
		parsed.classifier, parsed.extension = splitExtension(both)
	}
	return parsed, ok && parsed.extension != ""
}

var signatureSuffixes = []string{".asc", ".sigstore", ".sigstore.json"}

// splitExtension reads from the right, since classifiers such as jdk1.8 have dots too.
func splitExtension(text string) (classifier, extension string) {
	signed := text
	for _, suffix := range signatureSuffixes {
		if before, ok := strings.CutSuffix(text, suffix); ok && strings.Contains(before, ".") {
			signed = before
		}
	}
	classifier = strings.TrimSuffix(signed[:max(strings.LastIndexByte(signed, '.'), 0)], ".tar")
	if classifier == "" {
		return "", ""
	}
	return classifier, text[len(classifier)+1:]
}

// buildGroup is what the files of one timestamped build share.
func (n artifactName) buildGroup() string {
	if n.build == (build{}) {
		return ""
	}
	return n.build.timestamp + "-" + strconv.Itoa(n.build.number)
}

func (n artifactName) isPOM() bool { return n.classifier == "" && n.extension == "pom" }

// isArchive is true of what a build uses, as opposed to what describes or signs it.
func (n artifactName) isArchive() bool {
	for _, suffix := range append([]string{".pom", ".module"}, signatureSuffixes...) {
		if strings.HasSuffix("."+n.extension, suffix) {
			return false
		}
	}
	return n.extension != ""
}

var mediaTypes = map[string]string{
	".jar": "application/java-archive", ".war": "application/java-archive", ".ear": "application/java-archive",
	".pom": "application/xml", ".xml": "application/xml", ".module": "application/json", ".json": "application/json",
	".zip": "application/zip", ".gz": "application/gzip", ".tgz": "application/gzip", ".asc": "application/pgp-signature",
}

func mediaTypeOf(name string) string {
	return cmp.Or(mediaTypes[name[max(strings.LastIndexByte(name, '.'), 0):]], "application/octet-stream")
}
