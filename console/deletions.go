package console

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	// maxNamed is how many things a question names before it only counts.
	maxNamed = 10
	// maxCounted is one page of the API.
	maxCounted = 1000

	undoable = "It goes to the trash, where it still counts as usage. You can restore it until it is purged."
)

// someOf returns the first names, and a line for the rest. With more there are others that were not listed.
func someOf(names []string, more bool) []string {
	named := slices.Clone(names[:min(len(names), maxNamed)])
	switch rest := int64(len(names) - len(named)); {
	case more:
		return append(named, "and over "+number(rest)+" more")
	case rest > 0:
		return append(named, "and "+number(rest)+" more")
	default:
		return named
	}
}

// hereAtRevision is where the answer to a question about a package goes. Call it before
// reading what the question lists, so that nothing goes that was not shown.
func (v *visit) hereAtRevision(ctx context.Context) (string, error) {
	found, err := v.Backend.Catalog.GetPackage(ctx, &v1.GetPackageRequest{Repository: v.scope, Package: v.field("name")})
	return v.here(revisionField, strconv.FormatInt(found.GetPackage().GetRevision(), 10)), err
}

// removeAsAsked asks again if the package has changed.
func (v *visit) removeAsAsked(ctx context.Context, ask action, remove func(revision int64) error) error {
	revision, err := strconv.ParseInt(v.field(revisionField), 10, 64)
	if err != nil || revision <= 0 {
		return ask(v, ctx)
	}
	if err = remove(revision); web.ReasonOf(err) == v1.ErrorReason_ERROR_REASON_CONCURRENT_CHANGE {
		err = web.Invalid(web.ReasonOf(err), "the package has changed since you were asked, and nothing was removed; this is what would go now")
	}
	if err != nil {
		return v.refuse(ctx, err, ask)
	}
	return v.redirect(v.to(v.scope, "trash", noticeField, trashed))
}

func (v *visit) askDeleteVersion(ctx context.Context) error {
	pkg := v.field("name")
	answer, err := v.hereAtRevision(ctx)
	if err != nil {
		return err
	}
	version, err := v.getVersion(ctx, pkg, v.field("version"))
	if err != nil {
		return err
	}
	var removes []string
	for _, tag := range version.GetTags() {
		if tag == v.repository.GetPolicy().GetRequiredTag() {
			tag += ", which moves to the highest version that is left"
		}
		removes = append(removes, "Its tag "+short(tag))
	}
	for _, file := range version.GetFiles() {
		removes = append(removes, short(file.GetName())+", "+size(file.GetSize()))
	}
	return v.ask(question{
		title: "Delete " + pkg + " " + short(version.GetName()) + "?", verb: "Delete version",
		lead:    fmt.Sprintf("Clients will no longer find this version, which has had %s. This removes:", count(version.GetDownloadsCount(), "download")),
		removes: someOf(removes, false), after: undoable, action: answer, back: v.toVersion(v.scope, pkg, version.GetName()),
	})
}

func (v *visit) deleteVersion(ctx context.Context) error {
	return v.removeAsAsked(ctx, (*visit).askDeleteVersion, func(revision int64) error {
		_, err := v.Backend.Catalog.DeleteVersions(ctx, &v1.DeleteVersionsRequest{
			Repository: v.scope, Package: v.field("name"), Versions: []string{v.field("version")}, ExpectedRevision: revision,
		})
		return err
	})
}

func (v *visit) askDeletePackage(ctx context.Context) error {
	pkg := v.field("name")
	answer, err := v.hereAtRevision(ctx)
	if err != nil {
		return err
	}
	listed, err := v.Backend.Catalog.ListVersions(ctx, &v1.ListVersionsRequest{Repository: v.scope, Package: pkg, Descending: true, PageSize: maxCounted})
	if err != nil {
		return err
	}
	var versions []string
	for _, version := range listed.GetVersions() {
		versions = append(versions, short(version.GetName()))
	}
	return v.ask(question{
		title: "Delete " + pkg + "?", verb: "Delete package", lead: "This removes the package with its tags and all its versions:",
		removes: someOf(versions, listed.GetNextPageToken() != ""), after: undoable,
		action: answer, back: v.to(v.scope, "versions", "name", pkg),
	})
}

func (v *visit) deletePackage(ctx context.Context) error {
	return v.removeAsAsked(ctx, (*visit).askDeletePackage, func(revision int64) error {
		_, err := v.Backend.Catalog.DeletePackage(ctx, &v1.DeletePackageRequest{Repository: v.scope, Package: v.field("name"), ExpectedRevision: revision})
		return err
	})
}

func (v *visit) askDeleteRepository(ctx context.Context) error {
	usage, err := v.Backend.Usage.GetRepositoryUsage(ctx, &v1.GetRepositoryUsageRequest{Repository: v.scope})
	if err != nil {
		return err
	}
	found, err := v.Backend.Repositories.GetRepository(ctx, &v1.GetRepositoryRequest{Repository: v.scope, WithDependents: true})
	if err != nil {
		return err
	}
	removes := []string{count(usage.GetArtifactsCount(), "version") + ", and " + size(usage.GetSizeBytes()) + " of files", "The roles that are granted on it"}
	for _, name := range found.GetDependents().GetRepositories() {
		removes = append(removes, "Its packages from the virtual repository "+name)
	}
	if others := found.GetDependents().GetOthersCount(); others > 0 {
		removes = append(removes, "Its packages from "+count(others, "virtual repository")+" that you cannot read")
	}
	return v.ask(question{
		title: "Delete " + v.scope + "?", verb: "Delete repository", lead: "Clients that use this repository will fail at once. This removes:",
		removes: removes,
		after:   "It goes to the trash, where it still counts as usage. An admin of " + namespaceOf(v.scope) + " can restore it until it is purged.",
		action:  v.here(), back: v.to(v.scope, "settings"), retype: true,
	})
}

func (v *visit) deleteRepository(ctx context.Context) error {
	err := v.checkRetyped()
	if err == nil {
		_, err = v.Backend.Repositories.DeleteRepository(ctx, &v1.DeleteRepositoryRequest{Repository: v.scope, Destructive: true})
	}
	switch namespace := namespaceOf(v.scope); {
	case err != nil:
		return v.refuse(ctx, err, (*visit).askDeleteRepository)
	case v.may(admin, namespace):
		return v.redirect(v.to(namespace, "trash", noticeField, trashed))
	default:
		return v.redirect(v.root)
	}
}
