package remote_test

import (
	"bytes"
	"cmp"
	"strings"
	"testing"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
	"github.com/stowage-registry/stowage/internal/wire"
)

const all = "main/all"

func put(t *testing.T, api *client.Client, repository, pkg string) error {
	return errorOf(api.Put(t.Context(),
		&v1.BeginUploadRequest{Repository: repository, Source: v1.AdmissionSource_ADMISSION_SOURCE_API_UPLOAD}, bytes.NewReader(Bytes(pkg, large)),
		&v1.UploadCommit{Publication: &v1.Publication{Package: pkg, Version: &v1.VersionSpec{Name: "1"}, Files: []*v1.FileSpec{{Name: "f"}}}}))
}

func (w world) publish(repository, pkg string) error { return put(w.t, w.Admin, repository, pkg) }

// route returns the sources that a shim is given for a caller, and after ">" who takes writes.
func (w world) route(token, pkg string) (string, error) {
	ctx := wire.WithCaller(w.t.Context(), wire.Caller{Token: token, ShimKey: ShimKey})
	resolved, err := w.Admin.Remotes.ResolveSources(ctx, &v1.ResolveSourcesRequest{Repository: all, Package: pkg})
	var words []string
	for _, source := range resolved.GetSources() {
		words = append(words, source.GetRepository())
	}
	return strings.Join(append(words, ">"+resolved.GetPublishRepository()), " "), err
}

func (w world) wantRoute(token, pkg, want string) {
	w.t.Helper()
	Equal(w.t, "route of "+pkg, Must(w.route(token, pkg))(w.t), want)
}

func TestANameThatWasEverHostedIsKeptFromUpstreams(t *testing.T) {
	w := newWorld(t, Options{Settings: Settings{"role": "all"}})
	w.CreateRepository(t, &v1.CreateRepositoryRequest{Repository: "team/jars", Format: v1.Format_FORMAT_MAVEN})
	w.CreateVirtual(t, all, v1.Format_FORMAT_MAVEN, &v1.Member{Repository: cache}, &v1.Member{Repository: "team/jars"})
	outsider := w.Token(t, "outsider", "reader:main")
	w.wantRoute(AdminToken, "secret", "main/cache team/jars >")
	Check(t, w.publish("team/jars", "Secret"))
	w.wantRoute(AdminToken, "secret", "team/jars >")
	w.wantRoute(outsider, "SECRET", ">")
	w.wantRoute(outsider, "other", "main/cache >")

	release := &v1.ReleaseNameRequest{Repository: "team/jars", Package: "secret"}
	wantReason(t, errorOf(w.Admin.Remotes.ReleaseName(t.Context(), release)), "IN_USE", "delete them first")
	remove := &v1.DeletePackageRequest{Repository: "team/jars", Package: "Secret"}
	Must(w.Admin.Catalog.DeletePackage(t.Context(), remove))(t)
	Must(w.Admin.Remotes.ReleaseName(t.Context(), release))(t)
	w.wantRoute(outsider, "secret", "main/cache >")
	Must(w.Admin.Lifecycle.RestorePackage(t.Context(), &v1.RestorePackageRequest{Repository: "team/jars", Package: "Secret"}))(t)
	w.wantRoute(outsider, "secret", ">")

	Must(w.Admin.Repositories.DeleteRepository(t.Context(), &v1.DeleteRepositoryRequest{Repository: "team/jars", Destructive: true}))(t)
	w.EmptyTrash(t, "team")
	w.CreateRepository(t, &v1.CreateRepositoryRequest{Repository: "team/jars", Format: v1.Format_FORMAT_MAVEN})
	settings := w.update(&v1.UpdateRepositoryRequest{Repository: all, Public: new(true)}).GetVirtual()
	w.update(&v1.UpdateRepositoryRequest{Repository: all, Virtual: settings})
	w.wantRoute(AdminToken, "secret", ">")
	wantReason(t, errorOf(w.route("", "other")), "UNAUTHENTICATED", "send a token")
}

func TestMergingOneNameLiftsNoHoldOnAnother(t *testing.T) {
	w := newWorld(t, Options{})
	w.CreateVirtual(t, all, v1.Format_FORMAT_MAVEN, &v1.Member{Repository: cache}, &v1.Member{Repository: "main/maven"})
	settings := w.update(&v1.UpdateRepositoryRequest{Repository: all}).GetVirtual()
	settings.MergedNames = []string{"acme:*"}
	w.update(&v1.UpdateRepositoryRequest{Repository: all, Virtual: settings})
	Check(t, cmp.Or(w.publish("main/maven", "acme.secret:lib"), w.publish("main/maven", "acme:fork")))
	for other, sources := range map[string]int{"acme.secret:lib": 1, "acme.public:lib": 2} {
		resolved := Must(w.Admin.Remotes.ResolveSources(t.Context(), &v1.ResolveSourcesRequest{Repository: all, Package: "acme:fork", OtherNames: []string{other}}))(t)
		Equal(t, "sources beside "+other, len(resolved.GetSources()), sources)
	}
}

func TestReservedMergedAndTrustedNames(t *testing.T) {
	w := newWorld(t, Options{})
	w.CreateRepository(t, &v1.CreateRepositoryRequest{Repository: "team/jars", Format: v1.Format_FORMAT_MAVEN})
	w.CreateRemote(t, "main/old", v1.Format_FORMAT_MAVEN, &v1.RemoteSettings{UpstreamUrl: w.upstream.URL})
	settings := &v1.VirtualSettings{MergedNames: []string{"fork"}, Members: []*v1.Member{
		{Repository: cache}, {Repository: "main/maven", TakesPublishes: true}, {Repository: "team/jars", ReservedNames: []string{"@Team/*"}},
		{Repository: "main/old", ReservedNames: []string{"vendor*"}},
	}}
	w.CreateRepository(t, &v1.CreateRepositoryRequest{Repository: all, Format: v1.Format_FORMAT_MAVEN, Kind: v1.RepositoryKind_REPOSITORY_KIND_VIRTUAL, Virtual: settings})
	for _, name := range []string{"fork", "ours", "@team/squatted"} {
		Check(t, w.publish("main/maven", name))
	}
	w.wantRoute(AdminToken, "fork", "main/cache main/maven team/jars main/old >main/maven")
	w.wantRoute(AdminToken, "ours", "main/maven team/jars >main/maven")
	w.wantRoute(AdminToken, "@team/unpublished", "team/jars >team/jars")
	w.wantRoute(AdminToken, "@team/squatted", "team/jars >team/jars")
	w.wantRoute(AdminToken, "vendor-sdk", "main/old >")
	filtered := Must(w.Admin.Remotes.FilterNames(t.Context(), &v1.FilterNamesRequest{Repository: all, Names: []string{"fork", "OURS", "@team/x", "vendor", "\x00", "public"}}))(t)
	Equal(t, "shown to "+filtered.GetSource().GetRepository(), filtered.GetNames(), []string{"fork", "public"})

	settings.Members[3].Trusted = true
	w.update(&v1.UpdateRepositoryRequest{Repository: all, Virtual: settings})
	w.wantRoute(AdminToken, "ours", "main/maven team/jars main/old >main/maven")
	w.wantRoute(AdminToken, "@team/x", "team/jars main/old >team/jars")
}

func TestAReaderCanNeitherPlantNorReadPastABlock(t *testing.T) {
	w, content := newWorld(t, Options{}), Bytes("blocked", large)
	w.upstream.Put("/f", content)
	w.want(w.file("/f"), content)
	w.CreateVirtual(t, all, v1.Format_FORMAT_MAVEN, &v1.Member{Repository: cache})
	token := w.Token(t, "builder", "publisher:main")
	Must(w.Admin.Remotes.SetBlock(t.Context(), &v1.SetBlockRequest{Repository: cache, Block: &v1.Block{Package: "p*", Reason: "unsafe"}}))(t)
	withKey := wire.IncludeBlocked(wire.WithCaller(t.Context(), wire.Caller{Token: token, ShimKey: ShimKey}))
	wantReason(t, errorOf(w.open(withKey, w.file("/f"))), "BLOCKED", "unsafe")
	for _, key := range []string{"", "a guess"} {
		caller, ctx := w, wire.WithCaller(t.Context(), wire.Caller{Token: token, ShimKey: key})
		file := &v1.FileSelector{Package: "p", By: &v1.FileSelector_Digest{Digest: Digest(content)}}
		reading := Must(w.Admin.Blobs.ReadBlob(ctx, &v1.ReadBlobRequest{Repository: cache, File: file}))(t)
		wantReason(t, errorOf(reading.Receive()), "BLOCKED", "unsafe")
		wantReason(t, errorOf(w.Admin.Blobs.OpenFile(ctx, &v1.OpenFileRequest{Repository: cache, File: file})), "BLOCKED", "unsafe")
		resolved := Must(w.Admin.Remotes.ResolveSources(ctx, &v1.ResolveSourcesRequest{Repository: all, Package: "p"}))(t)
		Equal(t, "the upstream that a reader is shown", resolved.GetSources()[0].GetUpstreamUrl(), "")
		for _, err := range []error{
			errorOf(caller.open(ctx, w.file("/planted"))),
			errorOf(w.Admin.Remotes.CacheVersion(ctx, &v1.CacheVersionRequest{Repository: cache})),
			errorOf(w.Admin.Remotes.Forward(ctx, &v1.ForwardRequest{Repository: cache, Url: w.upstream.URL + "/planted"})),
		} {
			wantReason(t, err, "PERMISSION_DENIED", "shim_key")
		}
		Check(t, reading.Close())
		wantReason(t, errorOf(w.Admin.Blobs.OpenFile(ctx, &v1.OpenFileRequest{Repository: all, File: file})), "NOT_HOSTED", "virtual")
		wantReason(t, errorOf(w.Admin.Blobs.MountBlob(ctx, &v1.MountBlobRequest{Repository: "main/maven", Package: "p", Digest: Digest(content)})), "NOT_FOUND", "blob")
	}
	for _, repository := range []string{cache, all} {
		wantReason(t, put(t, w.Client(t, token), repository, "p"), "NOT_HOSTED", "hosted")
	}
	Equal(t, "requests", len(w.upstream.Requests("/planted")), 0)

	// The key is no token.
	wantReason(t, errorOf(w.open(wire.WithCaller(t.Context(), wire.Caller{ShimKey: ShimKey}), w.file("/f"))), "UNAUTHENTICATED", "reader")
	shown := Must(w.Client(t, token).Repositories.GetRepository(t.Context(), &v1.GetRepositoryRequest{Repository: all}))(t)
	Equal(t, "members shown to one who is no admin", shown.GetRepository().GetVirtual(), nil)
}

func TestSettingsThatMakeNoSenseAreRefused(t *testing.T) {
	w := newWorld(t, Options{})
	w.CreateVirtual(t, all, v1.Format_FORMAT_MAVEN, &v1.Member{Repository: cache})
	w.CreateRepository(t, &v1.CreateRepositoryRequest{Repository: "team/jars", Format: v1.Format_FORMAT_MAVEN})
	api := w.Client(t, w.Token(t, "boss", "admin:main"))
	virtual := func(members ...*v1.Member) *v1.CreateRepositoryRequest {
		return &v1.CreateRepositoryRequest{Kind: v1.RepositoryKind_REPOSITORY_KIND_VIRTUAL, Virtual: &v1.VirtualSettings{Members: members}}
	}
	remote := func(url string) *v1.CreateRepositoryRequest {
		return &v1.CreateRepositoryRequest{Kind: v1.RepositoryKind_REPOSITORY_KIND_REMOTE, Remote: &v1.RemoteSettings{UpstreamUrl: url}}
	}
	for want, request := range map[string]*v1.CreateRepositoryRequest{
		"1 to 100 members":         virtual(),
		"another format":           virtual(&v1.Member{Repository: "main/npm"}),
		"virtual itself":           virtual(&v1.Member{Repository: all}),
		"listed twice":             virtual(&v1.Member{Repository: cache}, &v1.Member{Repository: cache}),
		"is not hosted":            virtual(&v1.Member{Repository: cache, TakesPublishes: true}),
		"cannot be trusted":        virtual(&v1.Member{Repository: "main/maven", Trusted: true}),
		"role reader on team/jars": virtual(&v1.Member{Repository: "team/jars"}),
		"role reader on team/none": virtual(&v1.Member{Repository: "team/none"}),
		"needs an upstream URL":    remote("registry.test"),
		"no credentials":           remote("https://user:hunter2@registry.test"),
		"only a remote repository": {Remote: &v1.RemoteSettings{}},
	} {
		request.Repository, request.Format = "main/new", v1.Format_FORMAT_MAVEN
		if _, err := api.Repositories.CreateRepository(t.Context(), request); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
