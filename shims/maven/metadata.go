package maven

import (
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	naming "github.com/stowage-registry/stowage/internal/ecosystem/maven"
	"github.com/stowage-registry/stowage/shims/internal/rendered"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	pageSize   = 1000
	timeLayout = "20060102150405"
)

// metadata is maven-metadata.xml in all three of its kinds: of a group, of an
// artifact and of a snapshot.
type metadata struct {
	XMLName      xml.Name    `xml:"metadata"`
	ModelVersion string      `xml:"modelVersion,attr,omitempty"`
	GroupID      string      `xml:"groupId,omitempty"`
	ArtifactID   string      `xml:"artifactId,omitempty"`
	Version      string      `xml:"version,omitempty"`
	Versioning   *versioning `xml:"versioning"`
	Plugins      *[]plugin   `xml:"plugins>plugin"`
}

type versioning struct {
	Latest           string             `xml:"latest,omitempty"`
	Release          string             `xml:"release,omitempty"`
	Snapshot         *snapshot          `xml:"snapshot"`
	Versions         *[]string          `xml:"versions>version"`
	LastUpdated      string             `xml:"lastUpdated,omitempty"`
	SnapshotVersions *[]snapshotVersion `xml:"snapshotVersions>snapshotVersion"`
}

func (m *metadata) versions() []string {
	if m.Versioning == nil || m.Versioning.Versions == nil {
		return nil
	}
	return *m.Versioning.Versions
}

func (m *metadata) plugins() []plugin {
	if m.Plugins == nil {
		return nil
	}
	return *m.Plugins
}

func (m *metadata) lastUpdated() string {
	if m.Versioning == nil {
		return ""
	}
	return m.Versioning.LastUpdated
}

type renderedMetadata struct {
	*rendered.Document
	sums *v1.Checksums
	// content is for merging, and is shared: nobody changes it.
	content *metadata
	size    int
}

// Weight takes the content to be as large as its text.
func (m *renderedMetadata) Weight() int { return m.Document.Weight() + m.size }

var errNoMetadata = web.Invalid(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "%s not found: nothing is published here", metadataName)

// getMetadata tries the directory as a snapshot first. The path alone cannot tell
// that from an artifact whose name ends in -SNAPSHOT.
func (q *request) getMetadata(ctx context.Context) error {
	var found *renderedMetadata
	var err error = errNoMetadata
	if at, ok := coordinatesAt(q.directory()); ok && isSnapshot(at.version) {
		if found, err = q.hostedSnapshot(ctx, at); upstream.IsNotHosted(err) {
			found, err = q.firstSnapshot(ctx, at)
		}
	}
	if pkg, ok := packageAt(q.directory()); ok && web.IsNotFound(err) {
		if found, err = q.cachedMetadata(ctx, pkg, "", q.artifactMetadata); upstream.IsNotHosted(err) {
			found, err = q.mergedMetadata(ctx, pkg)
		}
	}
	switch {
	case web.IsNotFound(err):
		return q.notFound(ctx)
	case err != nil:
		return err
	case q.checksum != nil:
		q.w.Header().Set("Cache-Control", "no-cache")
		web.Write(q.w, http.StatusOK, plainText, []byte(q.checksum.of(found.sums)))
		return nil
	}
	setChecksumHeaders(q.w.Header(), found.sums)
	return found.Serve(q.w, q.r, mediaTypeOf(metadataName))
}

func (q *request) hostedSnapshot(ctx context.Context, at coordinates) (*renderedMetadata, error) {
	return q.cachedMetadata(ctx, at.pkg, at.version, func(ctx context.Context, _ *v1.Package) (*metadata, error) {
		return q.snapshotMetadata(ctx, at)
	})
}

func (q *request) cachedMetadata(ctx context.Context, pkg, version string, build func(context.Context, *v1.Package) (*metadata, error)) (*renderedMetadata, error) {
	found, err := q.Backend.Catalog.GetPackage(ctx, &v1.GetPackageRequest{Repository: q.repository, Package: pkg})
	if err != nil {
		return nil, err
	}
	return q.metadata.Get(ctx, found.GetPackage(), version, func(ctx context.Context) (*renderedMetadata, error) {
		document, err := build(ctx, found.GetPackage())
		if err != nil {
			return nil, err
		}
		return document.render(q.budget)
	})
}

func (m *metadata) render(budget *web.Budget) (*renderedMetadata, error) {
	body, err := xml.MarshalIndent(m, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("render %s: %w", metadataName, err)
	}
	text := slices.Concat([]byte(xml.Header), body, []byte("\n"))
	memory := budget.Share()
	defer memory.Release()
	builder := rendered.NewBuilder(memory)
	_, _ = builder.Write(text)
	document, err := builder.Finish()
	return &renderedMetadata{document, &v1.Checksums{
		Md5: fmt.Sprintf("%x", md5.Sum(text)), Sha1: fmt.Sprintf("%x", sha1.Sum(text)),
		Sha256: fmt.Sprintf("%x", sha256.Sum256(text)), Sha512: fmt.Sprintf("%x", sha512.Sum512(text)),
	}, m, len(text)}, err
}

// completeness is what decides whether a version is listed: its POM, and a main
// file unless the POM says that there is none or its deploy has ended.
type completeness struct {
	hasPOM, hasMain, needsNoMain bool
	updated                      time.Time
}

func (q *request) artifactMetadata(ctx context.Context, pkg *v1.Package) (*metadata, error) {
	versions, updated, err := q.listedVersions(ctx, pkg.GetName())
	if err != nil {
		return nil, err
	}
	return newIndex(pkg.GetName(), versions, pluginsOf(pkg), updated.Format(timeLayout))
}

// newIndex is the metadata of an artifact, of a group or of both. The versions are in order.
func newIndex(pkg string, versions []string, plugins []plugin, updated string) (*metadata, error) {
	if len(versions) == 0 && len(plugins) == 0 {
		return nil, errNoMetadata
	}
	document := &metadata{}
	if len(plugins) > 0 {
		document.Plugins = &plugins
	}
	if len(versions) > 0 {
		document.GroupID, document.ArtifactID, _ = strings.Cut(pkg, ":")
		document.Versioning = &versioning{Versions: &versions, Latest: versions[len(versions)-1], LastUpdated: updated}
		for _, version := range versions {
			if !isSnapshot(version) {
				document.Versioning.Release = version
			}
		}
	}
	return document, nil
}

// listedVersions returns the complete versions in Maven's order.
func (q *request) listedVersions(ctx context.Context, pkg string) (listed []string, updated time.Time, err error) {
	states := map[string]completeness{}
	for file, err := range q.files(ctx, pkg, "") {
		if err != nil {
			return nil, updated, err
		}
		state := states[file.GetVersion()]
		if name, ok := (coordinates{pkg, file.GetVersion()}).parseName(file.GetName()); ok && name.isPOM() {
			state.hasPOM, state.needsNoMain = true, state.needsNoMain || string(file.GetMetadata()) == "pom"
		} else if ok && name.classifier == "" && name.isArchive() {
			state.hasMain = true
		}
		state.updated = latest(state.updated, file.GetCreateTime().AsTime())
		states[file.GetVersion()] = state
	}
	if err := q.noteEndedDeploys(ctx, pkg, states); err != nil {
		return nil, updated, err
	}
	for version, state := range states {
		if state.hasPOM && (state.hasMain || state.needsNoMain) {
			listed, updated = append(listed, version), latest(updated, state.updated)
		}
	}
	naming.SortVersions(listed)
	return listed, updated, nil
}

func (q *request) noteEndedDeploys(ctx context.Context, pkg string, states map[string]completeness) error {
	lacksMain := func(state completeness) bool { return state.hasPOM && !state.hasMain && !state.needsNoMain }
	if !slices.ContainsFunc(slices.Collect(maps.Values(states)), lacksMain) {
		return nil
	}
	for version, err := range q.versions(ctx, pkg) {
		if err != nil {
			return err
		}
		if state := states[version.GetName()]; version.GetComplete() {
			state.needsNoMain = true
			states[version.GetName()] = state
		}
	}
	return nil
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
