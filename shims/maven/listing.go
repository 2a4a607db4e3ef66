package maven

import (
	"bytes"
	"context"
	"fmt"
	"html"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/transfer"
	"github.com/stowage-registry/stowage/shims/web"
)

// listingPage is the plain index that Ivy, Coursier and people read. Ivy decodes no
// entities, which rules out html/template: it would write the + of 1.0+2 as one.
func listingPage(title string, entries []string) []byte {
	var page bytes.Buffer
	fmt.Fprintf(&page, `<!DOCTYPE html>
<html><head><meta charset="utf-8"><title>%[1]s</title></head><body>
<h1>%[1]s</h1>
<pre>
`, html.EscapeString(title))
	for _, entry := range entries {
		fmt.Fprintf(&page, "<a href=\"%s\">%s</a>\n", html.EscapeString(link(entry)), html.EscapeString(entry))
	}
	page.WriteString("</pre>\n</body></html>\n")
	return page.Bytes()
}

// link escapes the colon too, which would otherwise start a scheme.
func link(entry string) string {
	name, isDirectory := strings.CutSuffix(entry, "/")
	escaped := strings.ReplaceAll(url.PathEscape(name), ":", "%3A")
	if isDirectory {
		return escaped + "/"
	}
	return escaped
}

func (q *request) listDirectory(ctx context.Context) error {
	if len(q.segments) == 0 && !strings.HasSuffix(web.AskedURL(q.r).Path, "/") {
		return q.redirectToDirectory(ctx)
	}
	entries, err := q.entries(ctx)
	if err != nil {
		return err
	}
	if len(q.segments) > 0 {
		entries = append([]string{"../"}, entries...)
	}
	title := strings.Join(append([]string{q.repository}, q.segments...), "/") + "/"
	transfer.Confine(q.w.Header()) // It has users' names in it, and shares the console's origin.
	web.Write(q.w, http.StatusOK, "text/html; charset=utf-8", listingPage(title, entries))
	return nil
}

// redirectToDirectory adds the slash that a listing's relative links need.
func (q *request) redirectToDirectory(ctx context.Context) error {
	if _, err := q.entries(ctx); err != nil {
		return err
	}
	asked := web.AskedURL(q.r).Path
	q.w.Header().Set("Location", link(asked[strings.LastIndexByte(asked, '/')+1:]+"/"))
	q.w.WriteHeader(http.StatusFound)
	return nil
}

// entries treats the directory as a group, an artifact and a version at once,
// since it can be all three.
func (q *request) entries(ctx context.Context) ([]string, error) {
	entries, err := gather(ctx, q.groupEntries, q.artifactEntries, q.versionEntries)
	if upstream.IsNotHosted(err) {
		entries, err = gather(ctx, q.groupEntriesOfSources, q.artifactEntriesOfSources, q.versionEntriesOfSources)
	}
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 && len(q.segments) > 0 {
		return nil, q.notFound(ctx)
	}
	slices.Sort(entries)
	return slices.Compact(entries), nil
}

func gather(ctx context.Context, lists ...func(context.Context) ([]string, error)) (entries []string, err error) {
	for _, list := range lists {
		found, err := list(ctx)
		if err != nil && !web.IsNotFound(err) && !web.IsBlocked(err) {
			return nil, err
		}
		entries = append(entries, found...)
	}
	return entries, nil
}

func (q *request) groupEntries(ctx context.Context) ([]string, error) {
	if len(q.segments) == 0 {
		return q.childrenOf(ctx, "", ".:")
	}
	group := strings.Join(q.segments, ".")
	if strings.ContainsAny(strings.Join(q.segments, ""), ".:") || len(group) >= maxPackageBytes {
		return nil, nil
	}
	subgroups, err := q.childrenOf(ctx, group+".", ".:")
	if err != nil {
		return nil, err
	}
	artifacts, err := q.childrenOf(ctx, group+":", "")
	return append(subgroups, artifacts...), err
}

// childrenOf lists what follows the prefix in package names, up to a separator.
// Between pages it jumps over the rest of the child it is in.
func (q *request) childrenOf(ctx context.Context, prefix, separators string) (children []string, err error) {
	list := &v1.ListPackagesRequest{Repository: q.repository, Prefix: prefix, PageSize: pageSize}
	for {
		page, err := q.Backend.Catalog.ListPackages(ctx, list)
		if err != nil {
			return nil, err
		}
		for _, pkg := range page.GetPackages() {
			child := pkg.GetName()[len(prefix):]
			list.StartAfter = pkg.GetName()
			if end := strings.IndexAny(child, separators); end >= 0 {
				child, list.StartAfter = child[:end], prefix+child[:end]+string(rune(child[end]))+string(unicode.MaxRune)
			}
			if child != "" {
				children = append(children, child+"/")
			}
		}
		if children = slices.Compact(children); page.GetNextPageToken() == "" {
			return children, nil
		}
	}
}

func (q *request) artifactEntries(ctx context.Context) (entries []string, err error) {
	pkg, ok := packageAt(q.segments)
	if !ok {
		return nil, nil
	}
	for version, err := range q.versions(ctx, pkg) {
		if err != nil {
			return nil, err
		}
		entries = append(entries, version.GetName()+"/")
	}
	if _, err = q.cachedMetadata(ctx, pkg, "", q.artifactMetadata); err == nil {
		entries = append(entries, metadataName)
	}
	return entries, err
}

func (q *request) versions(ctx context.Context, pkg string) iter.Seq2[*v1.Version, error] {
	list := &v1.ListVersionsRequest{Repository: q.repository, Package: pkg, PageSize: pageSize}
	return client.All(ctx, q.Backend.Catalog.ListVersions, list, (*v1.ListVersionsResponse).GetVersions)
}

func (q *request) versionEntries(ctx context.Context) (entries []string, err error) {
	at, ok := coordinatesAt(q.segments)
	if !ok {
		return nil, nil
	}
	for file, err := range q.files(ctx, at.pkg, at.version) {
		if err != nil {
			return nil, err
		}
		entries = append(entries, file.GetName())
	}
	if len(entries) > 0 && isSnapshot(at.version) {
		entries = append(entries, metadataName)
	}
	return entries, nil
}
