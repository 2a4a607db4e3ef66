package console

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

var (
	formatChoices = []choice{
		{v1.Format_FORMAT_NPM.String(), "npm"}, {v1.Format_FORMAT_MAVEN.String(), "Maven"},
		{v1.Format_FORMAT_OCI.String(), "OCI"}, {v1.Format_FORMAT_GENERIC.String(), "Generic files"},
	}
	kindChoices = []choice{
		{v1.RepositoryKind_REPOSITORY_KIND_HOSTED.String(), "Hosted: you publish to it"},
		{v1.RepositoryKind_REPOSITORY_KIND_REMOTE.String(), "Remote: it caches an upstream registry"},
		{v1.RepositoryKind_REPOSITORY_KIND_VIRTUAL.String(), "Virtual: it serves other repositories under one URL"},
	}
)

func (v *visit) repositoryForm(context.Context) error {
	return v.show(frame{title: "New repository", trail: v.trailTo(v.scope), narrow: true}, newRepositoryPage(v))
}

func (v *visit) createRepository(ctx context.Context) error {
	f := &form{visit: v}
	request := &v1.CreateRepositoryRequest{
		Repository: v.scope + "/" + v.typed("name"), Public: f.checked("public"),
		Format: chosen[v1.Format](f, "format", v1.Format_value), Kind: chosen[v1.RepositoryKind](f, "kind", v1.RepositoryKind_value),
	}
	switch request.GetKind() {
	case v1.RepositoryKind_REPOSITORY_KIND_REMOTE:
		request.Remote, request.Credential = f.remote(&v1.RemoteSettings{})
	case v1.RepositoryKind_REPOSITORY_KIND_VIRTUAL:
		request.Virtual = f.virtual(nil)
	}
	if f.err == nil {
		_, f.err = v.Backend.Repositories.CreateRepository(ctx, request)
	}
	if f.err != nil {
		return v.refuse(ctx, f.err, (*visit).repositoryForm)
	}
	return v.redirect(v.to(request.GetRepository(), "setup", noticeField, created))
}

func (v *visit) settings(context.Context) error {
	return v.show(v.scopeFrame("Settings"), settingsPage(v))
}

// saveSettings keeps the settings that the form does not show.
func (v *visit) saveSettings(ctx context.Context) error {
	f := &form{visit: v}
	request := &v1.UpdateRepositoryRequest{Repository: v.scope, Public: new(f.checked("public"))}
	switch v.repository.GetKind() {
	case v1.RepositoryKind_REPOSITORY_KIND_REMOTE:
		request.Remote, request.Credential = f.remote(proto.CloneOf(v.repository.GetRemote()))
	case v1.RepositoryKind_REPOSITORY_KIND_VIRTUAL:
		request.Virtual = f.virtual(v.repository.GetVirtual())
	default:
		request.Policy = &v1.RepositoryPolicy{
			MutableVersions: f.lines("mutable"), AllowedVersions: f.lines("allowed"), DeniedVersions: f.lines("denied"),
			ImmutableTags: f.lines("immutable"), RequiredTag: v.repository.GetPolicy().GetRequiredTag(),
		}
	}
	if f.err == nil {
		_, f.err = v.Backend.Repositories.UpdateRepository(ctx, request)
	}
	if f.err != nil {
		return v.refuse(ctx, f.err, (*visit).settings)
	}
	return v.redirect(v.to(v.scope, "settings", noticeField, saved))
}

// remote returns a nil credential to leave the stored one alone.
func (f *form) remote(settings *v1.RemoteSettings) (_ *v1.RemoteSettings, credential *v1.UpstreamCredential) {
	settings.UpstreamUrl, settings.MetadataTtl, settings.MinAge, settings.Offline = f.typed("upstream"), f.span("ttl"), f.span("min_age"), f.checked("offline")
	switch {
	case f.typed("secret") != "":
		credential = &v1.UpstreamCredential{Username: f.typed("username"), Secret: f.typed("secret")}
	case f.typed("username") != "":
		f.complain("username", "a credential without its password or token")
	case f.checked("forget"):
		credential = &v1.UpstreamCredential{}
	}
	return settings, credential
}

func (f *form) virtual(current *v1.VirtualSettings) *v1.VirtualSettings {
	whole := func(name string) string {
		if name == "" || strings.Contains(name, "/") {
			return name
		}
		return namespaceOf(f.scope) + "/" + name
	}
	settings, publishTo := &v1.VirtualSettings{MergedNames: current.GetMergedNames()}, whole(f.typed("publish_to"))
	for _, line := range f.lines("members") {
		member := &v1.Member{Repository: whole(line)}
		if at := slices.IndexFunc(current.GetMembers(), func(old *v1.Member) bool { return old.GetRepository() == whole(line) }); at >= 0 {
			member = proto.CloneOf(current.GetMembers()[at])
		}
		member.TakesPublishes = member.GetRepository() == publishTo
		settings.Members = append(settings.Members, member)
	}
	if publishTo != "" && !slices.ContainsFunc(settings.GetMembers(), (*v1.Member).GetTakesPublishes) {
		f.complain("publish_to", "among the members")
	}
	return settings
}

func describeMembers(settings *v1.VirtualSettings) (lines, publishTo string) {
	for _, member := range settings.GetMembers() {
		if lines += member.GetRepository() + "\n"; member.GetTakesPublishes() {
			publishTo = member.GetRepository()
		}
	}
	return lines, publishTo
}
