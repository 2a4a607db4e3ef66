package catalog

import (
	"cmp"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/checksum"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const (
	maxSortKeyBytes      = 1 << 10
	maxDescriptionBytes  = 4 << 10
	maxKeywords          = 100
	maxShortTextBytes    = 256
	maxFileMetadataBytes = 4 << 10
	// maxItems bounds each of a publication's lists.
	maxItems = 10_000
)

// Publication is everything that one transaction adds to a package.
type Publication struct {
	Package string
	// Version is nil when the files are leases.
	Version *VersionSpec
	Files   []FileSpec
	Tags    []string
	Links   []Link
	// Condition is nil for none.
	Condition *v1.Condition
}

// VersionSpec describes a version to create.
type VersionSpec struct {
	Name, AltName string
	SortKey       []byte
	Metadata      []byte
	Description   string
	Keywords      []string
	Deprecation   string
	Publisher     string
	// PublishedAt is zero for now.
	PublishedAt time.Time
	Prerelease  bool
	// UnindexedBytes is how much of the metadata the package's index leaves out.
	UnindexedBytes int64
	// These are set by an import.
	PromotedFrom, Upstream string
	// ReplacesDescription gives the description and keywords to a version that exists, too.
	ReplacesDescription bool
}

// bytes is the SQL function version_bytes.
func (v *VersionSpec) bytes() int64 {
	return int64(len(v.Metadata) + len(v.Description) + len(v.Deprecation) + len(strings.Join(v.Keywords, "")))
}

func (v *VersionSpec) searchText(pkg string) string {
	return strings.Join(append([]string{pkg, v.Description}, v.Keywords...), " ")
}

func (v *VersionSpec) indexBytes() int64 {
	return int64(len(v.Metadata)+len(v.Deprecation)) - v.UnindexedBytes
}

// FileSpec describes a file whose bytes are either Staged or, by Digest, held by
// the package already.
type FileSpec struct {
	Name   string
	Staged *Staged
	Digest checksum.Digest
	// Shared is in place of those for a promotion: the SHA-256 of a blob that the namespace has.
	Shared           []byte
	Size             *int64
	MediaType        string
	BuildGroup       string
	Metadata         []byte
	CountsAsDownload bool
	OutlivesVersion  bool
	Essential        bool
	// CreatedAt is zero for now.
	CreatedAt time.Time
	// Unverified says that the bytes came with no checksum.
	Unverified bool
	// These are for what a remote repository caches. The document that this one replaces gets the
	// name KeepReplacedAs, if that is set and free.
	IsDocument     bool
	KeepReplacedAs string
	ModifiedAt     *time.Time
}

// Staged is the content of a sealed upload.
type Staged struct {
	Blob
	// Session is the upload session that owns the bytes until they are
	// published, or uuid.Nil for inline content that never had one.
	Session uuid.UUID
	// HasLeftovers asks for a job that clears the store of the upload's pieces.
	HasLeftovers bool
	// Remember says how long to keep the session afterwards, for retries.
	Remember time.Duration
	// Open is set if the session still takes bytes. The publish then closes it, or fails with blobstore.ErrSuperseded.
	Open *OpenSession
}

// OpenSession is a session's row as its writer knows it, and the hash states that go with all its bytes.
type OpenSession struct {
	Generation, KnownSize int64
	HashStates            []byte
}

// Link points from the version being published to another.
type Link struct {
	Kind   v1.LinkKind
	Target string
}

const (
	linkContains    = v1.LinkKind_LINK_KIND_CONTAINS
	linkRefersTo    = v1.LinkKind_LINK_KIND_REFERS_TO
	linkAccompanies = v1.LinkKind_LINK_KIND_ACCOMPANIES
)

// Check refuses a publication that is malformed whatever the catalog holds.
func (p *Publication) Check() error {
	if len(p.Files) == 0 {
		return fault.New(fault.InvalidArgument, "a publication needs at least one file")
	}
	if p.Version == nil && (len(p.Tags)+len(p.Links) > 0 || p.Condition != nil) {
		return fault.New(fault.InvalidArgument, "tags, links and a condition need a version")
	}
	err := cmp.Or(
		names.CheckEntry("package", p.Package),
		names.CheckSize("the list of files", len(p.Files), maxItems),
		names.CheckSize("the list of tags", len(p.Tags), maxItems),
		names.CheckSize("the list of links", len(p.Links), maxItems),
		names.CheckOptionalEntry("tag", p.Condition.GetTag()),
		p.Version.check())
	seen := map[string]bool{}
	for _, file := range p.Files {
		err = cmp.Or(err, file.check())
		if p.Version != nil {
			err = cmp.Or(err, names.CheckEntry("file", file.Name))
			if seen[file.Name] {
				err = cmp.Or(err, error(fault.New(fault.InvalidArgument, "file %s is listed twice", file.Name)))
			}
			seen[file.Name] = true
		}
	}
	for _, tag := range p.Tags {
		err = cmp.Or(err, names.CheckEntry("tag", tag))
	}
	for _, link := range p.Links {
		err = cmp.Or(err, link.check())
	}
	return err
}

func (p *Publication) fileNames() []string {
	fileNames := make([]string, len(p.Files))
	for i, file := range p.Files {
		fileNames[i] = file.Name
	}
	return fileNames
}

func (v *VersionSpec) check() error {
	if v == nil {
		return nil
	}
	if v.UnindexedBytes < 0 || v.UnindexedBytes > int64(len(v.Metadata)) {
		return fault.New(fault.InvalidArgument, "unindexed_bytes must be from 0 to the size of the metadata")
	}
	err := cmp.Or(
		names.CheckEntry("version", v.Name),
		names.CheckOptionalEntry("version", v.AltName),
		names.CheckSize("the sort key", len(v.SortKey), maxSortKeyBytes),
		names.CheckText("the description", v.Description, maxDescriptionBytes),
		names.CheckText("the deprecation message", v.Deprecation, maxDescriptionBytes),
		names.CheckText("the publisher", v.Publisher, maxShortTextBytes),
		names.CheckText("promoted_from", v.PromotedFrom, maxShortTextBytes),
		names.CheckText("the upstream", v.Upstream, maxShortTextBytes),
		names.CheckSize("the list of keywords", len(v.Keywords), maxKeywords))
	for _, keyword := range v.Keywords {
		err = cmp.Or(err, names.CheckText("a keyword", keyword, maxShortTextBytes))
	}
	return err
}

func (f *FileSpec) check() error {
	return cmp.Or(
		names.CheckOptionalEntry("media type", f.MediaType),
		names.CheckOptionalEntry("build group", f.BuildGroup),
		names.CheckSize("a file's metadata", len(f.Metadata), maxFileMetadataBytes))
}

func (l Link) check() error {
	if _, known := v1.LinkKind_name[int32(l.Kind)]; !known || l.Kind == v1.LinkKind_LINK_KIND_UNSPECIFIED {
		return fault.New(fault.InvalidArgument, "a link needs a known kind")
	}
	return names.CheckEntry("version", l.Target)
}
