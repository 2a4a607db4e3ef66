package console

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims"
	"github.com/stowage-registry/stowage/shims/web"
)

const revisionField = "revision"

var (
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
		// A credential never goes to a registry that was not named.
		if request.GetRemote().GetUpstreamUrl() == "" && request.GetCredential() == nil {
			request.Remote.UpstreamUrl = shims.Find(request.GetFormat()).DefaultUpstream
		}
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
	if seen := v.field(revisionField); seen != "" && seen != v.revision() {
		return v.refuseStaleSettings(ctx)
	}
	// The settings that the form does not show are those of this revision.
	request.ExpectedRevision = v.repository.GetRevision()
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
	switch {
	case web.ReasonOf(f.err) == v1.ErrorReason_ERROR_REASON_CONCURRENT_CHANGE:
		return inRepository((*visit).refuseStaleSettings)(v, ctx)
	case f.err != nil:
		return v.refuse(ctx, f.err, (*visit).settings)
	}
	return v.redirect(v.to(v.scope, "settings", noticeField, saved))
}

func (v *visit) revision() string { return strconv.FormatInt(v.repository.GetRevision(), 10) }

// refuseStaleSettings shows the present settings, since saving the entered ones again would undo them.
func (v *visit) refuseStaleSettings(ctx context.Context) error {
	v.showsStored = true
	return v.refuse(ctx, web.Invalid(v1.ErrorReason_ERROR_REASON_CONCURRENT_CHANGE,
		"the settings have changed since you opened them, and nothing was saved; these are the present ones"), (*visit).settings)
}

// remote returns a nil credential to leave the stored one alone.
func (f *form) remote(settings *v1.RemoteSettings) (_ *v1.RemoteSettings, credential *v1.UpstreamCredential) {
	movesCredential := settings.GetHasCredential() && originOf(settings.GetUpstreamUrl()) != originOf(f.typed("upstream"))
	settings.UpstreamUrl, settings.MetadataTtl, settings.MinAge, settings.Offline = f.typed("upstream"), f.span("ttl"), f.span("min_age"), f.checked("offline")
	switch username := f.typed("username"); {
	case f.typed("secret") != "":
		credential = &v1.UpstreamCredential{Username: username, Secret: f.typed("secret"), KeepUsername: username == "" && !f.checked("forget")}
	case username != "":
		f.complain("username", "a credential without its password or token")
	case f.checked("forget"):
		credential = &v1.UpstreamCredential{}
	case movesCredential:
		f.err = web.Refuse(http.StatusBadRequest, "the stored credential is for another host: enter one for this host, or choose to remove it")
	}
	return settings, credential
}

// originOf is a URL's scheme, host and port as they are written.
func originOf(address string) string {
	parsed, err := url.Parse(strings.ToLower(address))
	if err != nil {
		return ""
	}
	return parsed.Scheme + "://" + parsed.Host
}

func (f *form) virtual(current *v1.VirtualSettings) *v1.VirtualSettings {
	whole := func(name string) string {
		if name == "" || strings.Contains(name, "/") {
			return name
		}
		return namespaceOf(f.scope) + "/" + name
	}
	settings := &v1.VirtualSettings{MergedNames: current.GetMergedNames()}
	for _, line := range f.lines("members") {
		member := &v1.Member{Repository: whole(line)}
		if at := slices.IndexFunc(current.GetMembers(), func(old *v1.Member) bool { return old.GetRepository() == whole(line) }); at >= 0 {
			member = proto.CloneOf(current.GetMembers()[at])
		}
		// The backend takes the live repository of that name, if there is one.
		member.TakesPublishes, member.Deleted = false, false
		settings.Members = append(settings.Members, member)
	}
	for _, name := range strings.Fields(strings.ReplaceAll(f.entered("publish_to"), ",", " ")) {
		at := slices.IndexFunc(settings.GetMembers(), func(member *v1.Member) bool { return member.GetRepository() == whole(name) })
		if at < 0 {
			f.complain("publish_to", "among the members")
			break
		}
		settings.Members[at].TakesPublishes = true
	}
	return settings
}

// membersWhere returns the names of the members that meet a condition.
func membersWhere(settings *v1.VirtualSettings, condition func(*v1.Member) bool) (names []string) {
	for _, member := range settings.GetMembers() {
		if condition(member) {
			names = append(names, member.GetRepository())
		}
	}
	return names
}

func anyMember(*v1.Member) bool { return true }

func formatChoices() (choices []choice) {
	for _, format := range shims.Formats {
		choices = append(choices, choice{format.Format.String(), format.Console.Title})
	}
	return choices
}

func upstreamHint(stored *v1.RemoteSettings) string {
	if stored != nil {
		return ""
	}
	return "Empty means the format's public registry, such as " + shims.Formats[0].DefaultUpstream + "."
}
