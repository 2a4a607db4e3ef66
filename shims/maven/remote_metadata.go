package maven

import (
	"context"
	"encoding/xml"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	naming "github.com/stowage-registry/stowage/internal/ecosystem/maven"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

// metadataEnds are what whole metadata has, in an encoding that extends ASCII.
var metadataEnds = []string{"</metadata", "<metadata/>", "<metadata />"}

// fetchMetadata returns a snapshot's metadata, or with no version the package's.
// Nothing is left out for blocks or age.
func (r remote) fetchMetadata(ctx context.Context, at coordinates) (*renderedMetadata, error) {
	name := strings.TrimPrefix(at.version+"/"+metadataName, "/")
	body, err := upstream.Open(ctx, r.Backend, &v1.FetchRequest{
		Repository: r.repository, Package: at.pkg, Urls: []string{r.urlOf(at, metadataName)},
		Target: &v1.FetchRequest_Document{Document: name}, DocumentVersion: at.version,
		Checks: &v1.BodyChecks{MaxSize: r.Limits.XML, ContainsAny: metadataEnds},
	})
	if err != nil {
		return nil, err
	}
	defer body.Close()
	key := strings.Join([]string{"upstream", r.repository, at.pkg, at.version}, "\n")
	return r.metadata.GetMerged(ctx, key, body.File.GetChecksums().GetSha256(), func(context.Context) (*renderedMetadata, error) {
		memory := r.budget.Share()
		defer memory.Release()
		text := memory.Buffer()
		if _, err := io.Copy(text, body); err != nil {
			return nil, err
		}
		foreign, err := parseForeign(text.Bytes(), r.Limits.Nesting)
		if err != nil {
			return nil, upstream.Invalid(r.source, "sent metadata of %s that cannot be read: %s", at, err)
		}
		document, err := foreign.asMetadata(at)
		if err != nil {
			return nil, err
		}
		return document.render(r.budget)
	})
}

// foreignMetadata is an upstream's, of which nothing is checked yet.
type foreignMetadata struct {
	XMLName     xml.Name          `xml:"metadata"`
	Versions    []string          `xml:"versioning>versions>version"`
	LastUpdated string            `xml:"versioning>lastUpdated"`
	Timestamp   string            `xml:"versioning>snapshot>timestamp"`
	BuildNumber string            `xml:"versioning>snapshot>buildNumber"`
	Files       []snapshotVersion `xml:"versioning>snapshotVersions>snapshotVersion"`
	plugins     []plugin
}

func parseForeign(text []byte, maxDepth int) (*foreignMetadata, error) {
	facts, err := parseXML(text, metadataName, maxDepth)
	if err != nil {
		return nil, err
	}
	foreign := &foreignMetadata{plugins: facts.plugins}
	return foreign, newDecoder(text).Decode(foreign)
}

// asMetadata drops the entries that name nothing which we could serve.
func (f *foreignMetadata) asMetadata(at coordinates) (*metadata, error) {
	if at.version != "" {
		return f.asSnapshot(at)
	}
	var versions []string
	for _, version := range f.Versions {
		if version = strings.TrimSpace(version); isSegment(version) {
			versions = append(versions, version)
		}
	}
	naming.SortVersions(versions)
	plugins := slices.DeleteFunc(f.plugins, func(one plugin) bool { return one.Prefix == "" || one.ArtifactID == "" })
	return newIndex(at.pkg, slices.Compact(versions), plugins, validTime(f.LastUpdated))
}

func (f *foreignMetadata) asSnapshot(at coordinates) (*metadata, error) {
	found := &versioning{LastUpdated: validTime(f.LastUpdated)}
	var entries []snapshotVersion
	for _, file := range f.Files {
		entry := snapshotVersion{strings.TrimSpace(file.Classifier), strings.TrimSpace(file.Extension), strings.TrimSpace(file.Value), validTime(file.Updated)}
		if name, ok := at.parseFromVersion(entry.Value + "." + entry.Extension); ok && name.value == entry.Value && isSegment(entry.fileName(at.artifact())) {
			entries = append(entries, entry)
			found.SnapshotVersions = &entries
		}
	}
	if top := buildPattern.FindStringSubmatch(strings.TrimSpace(f.Timestamp) + "-" + strings.TrimSpace(f.BuildNumber)); top != nil {
		number, _ := strconv.Atoi(top[2])
		found.Snapshot = &snapshot{Timestamp: top[1], BuildNumber: number}
	}
	if found.Snapshot == nil && found.SnapshotVersions == nil {
		return nil, errNoMetadata
	}
	document := &metadata{ModelVersion: "1.1.0", Version: at.version, Versioning: found}
	document.GroupID, document.ArtifactID, _ = strings.Cut(at.pkg, ":")
	return document, nil
}

func isSegment(text string) bool {
	_, err := web.Segments(text)
	return err == nil && text != "" && len(text) <= maxSegmentBytes && !strings.ContainsAny(text, `/\`)
}

// validTime is empty for a text that is no time.
func validTime(text string) string {
	parsed, err := time.Parse(timeLayout, strings.TrimSpace(text))
	if err != nil {
		return ""
	}
	return parsed.Format(timeLayout)
}
