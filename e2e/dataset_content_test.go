package e2e

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

// Committed sets hold what this file wrote at their time. So only add to it, and
// check an addition only for sets whose facts or schema say that they have it.

// dataSetFacts are what the writing release chose or answered.
type dataSetFacts struct {
	Token string `json:"token"`
	// Session is the path of an OCI upload that has all but its last bytes.
	Session string `json:"session"`
	// Files has the digest of what each path serves.
	Files map[string]string `json:"files"`
	// Stored has each repository's artifacts_count and size_bytes.
	Stored map[string][2]int64 `json:"stored"`
	// Extended is nil in the set of 0.1.
	Extended *extendedFacts `json:"extended,omitempty"`
}

const (
	// Blobs of these sizes live in a row, and in the store.
	rowSized, storeSized = 300, 9000

	dataSetQuota   = 1 << 20
	dataSetTrashed = "/npm/team/npm/lib/-/lib-0.9.0.tgz"
)

func dataSetSession() []byte { return Bytes("session", storeSized+rowSized) }

func fillDataSet(t *testing.T, r *Registry) dataSetFacts {
	t.Helper()
	admin := NewShell(t, r)
	admin.Run("stowage", "namespace", "create", "team", "--quota", fmt.Sprint(dataSetQuota))
	for _, format := range []string{"npm", "maven", "oci"} {
		admin.Run("stowage", "repo", "create", "team/"+format, "--format", format)
	}
	facts := dataSetFacts{Token: r.Token(t, "team-ci", "publisher:team"), Files: map[string]string{}, Stored: map[string][2]int64{}}
	facts.addNPM(t, r)
	facts.addMaven(t, r)
	facts.addOCI(t, r)
	facts.addRemote(t, r)
	admin.Run("stowage", "tag", "set", "team/npm", "lib", "stable", "1.0.0")
	admin.Run("stowage", "version", "delete", "team/npm", "lib", "0.9.0")
	delete(facts.Files, dataSetTrashed)
	admin.Run("stowage", "retention", "set", "team/oci", "--keep-newest", "20")

	session := r.Do(t, "POST", "/v2/team/oci/app/blobs/uploads/", nil, As(facts.Token)).Want(202).Header.Get("Location")
	facts.Session = Must(url.Parse(session))(t).RequestURI()
	r.Do(t, "PATCH", facts.Session, dataSetSession()[:storeSized], As(facts.Token)).Want(202)
	for _, repository := range []string{"team/npm", "team/maven", "team/oci", "team/cache"} {
		facts.Stored[repository] = r.Stored(t, repository)
	}
	return facts
}

func (f dataSetFacts) addNPM(t *testing.T, r *Registry) {
	t.Helper()
	for i, version := range []string{"0.9.0", "1.0.0", "2.0.0"} {
		tarball := Bytes(version, []int{storeSized, rowSized, storeSized}[i])
		r.Do(t, "PUT", "/npm/team/npm/lib", fmt.Appendf(nil,
			`{"name":"lib","dist-tags":{"latest":%q},"versions":{%[1]q:{"dependencies":{"other":"^1"}}},"_attachments":{"lib.tgz":{"data":%q}}}`,
			version, base64.StdEncoding.EncodeToString(tarball)), As(f.Token)).Want(201)
		f.Files["/npm/team/npm/lib/-/lib-"+version+".tgz"] = Digest(tarball)
	}
}

func (f dataSetFacts) addMaven(t *testing.T, r *Registry) {
	t.Helper()
	for name, content := range map[string][]byte{
		"1.0/lib-1.0.pom": []byte("<project><groupId>g</groupId><artifactId>lib</artifactId><version>1.0</version></project>"),
		"1.0/lib-1.0.jar": Bytes("jar", storeSized),
		"2.0-SNAPSHOT/lib-2.0-20200101.120000-1.jar": Bytes("snapshot", rowSized),
		"2.0-SNAPSHOT/lib-2.0-20200101.120000-1.pom": []byte("<project><groupId>g</groupId><artifactId>lib</artifactId><version>2.0-SNAPSHOT</version></project>"),
	} {
		r.Do(t, "PUT", "/maven/team/maven/g/lib/"+name, content, As(f.Token)).Want(201)
		f.Files["/maven/team/maven/g/lib/"+name] = Digest(content)
	}
}

func (f dataSetFacts) addOCI(t *testing.T, r *Registry) {
	t.Helper()
	const image = "/v2/team/oci/app/"
	describe := func(mediaType string, content []byte) string {
		return fmt.Sprintf(`{"mediaType":%q,"digest":%q,"size":%d}`, mediaType, Digest(content), len(content))
	}
	blob := func(content []byte) string {
		r.Do(t, "POST", image+"blobs/uploads/?digest="+Digest(content), content, As(f.Token)).Want(201)
		f.Files[image+"blobs/"+Digest(content)] = Digest(content)
		return describe("application/octet-stream", content)
	}
	manifest := func(tag, kind, fields string) string {
		mediaType := "application/vnd.oci.image." + kind + ".v1+json"
		content := fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":%q,%s}`, mediaType, fields)
		r.Do(t, "PUT", image+"manifests/"+tag, content, As(f.Token), "Content-Type: "+mediaType).Want(201)
		f.Files[image+"manifests/"+tag], f.Files[image+"manifests/"+Digest(content)] = Digest(content), Digest(content)
		return describe(mediaType, content)
	}
	child := manifest("v1-amd64", "manifest", `"config":`+blob(Bytes("config", rowSized))+`,"layers":[`+blob(Bytes("layer", storeSized))+`]`)
	manifest("v1", "index", `"manifests":[`+child+`]`)
}

func (f dataSetFacts) addRemote(t *testing.T, r *Registry) {
	t.Helper()
	const cached = "/public/dep/1/dep-1.jar"
	upstream, jar := NewUpstream(t), Bytes("cached", storeSized)
	upstream.Put(cached, jar)
	admin := NewShell(t, r).In(".", map[string]string{"secret": "the upstream's token"})
	admin.Run("stowage", "repo", "create", "team/cache", "--format", "maven", "--kind", "remote", "--upstream", upstream.URL, "--upstream-secret-file", "secret")
	admin.Run("stowage", "repo", "create", "team/all", "--format", "maven", "--kind", "virtual", "--member", "maven", "--member", "cache")
	r.Do(t, "GET", "/maven/team/cache"+cached, nil).Want(200)
	Eventually(t, "the file is cached", func() bool { return r.Stored(t, "team/cache")[1] >= storeSized })
	// Whoever opens the set must not call the port that this upstream had.
	admin.Run("stowage", "repo", "update", "team/cache", "--offline")
	f.Files["/maven/team/cache"+cached], f.Files["/maven/team/all"+cached] = Digest(jar), Digest(jar)
	f.Files["/maven/team/all/g/lib/1.0/lib-1.0.jar"] = f.Files["/maven/team/maven/g/lib/1.0/lib-1.0.jar"]
}

// wantContent reads every file and index with the set's own token.
func (f dataSetFacts) wantContent(t *testing.T, r *Registry) {
	t.Helper()
	if len(f.Files) == 0 {
		t.Fatal("the set names no file")
	}
	get := func(path string) Reply { return r.Do(t, "GET", path, nil, As(f.Token)) }
	for path, digest := range f.Files {
		Equal(t, path, Digest(get(path).Want(200).Body), digest)
	}
	packument := JSON[struct {
		Tags     map[string]string `json:"dist-tags"`
		Versions map[string]struct{ Dependencies map[string]string }
	}](get("/npm/team/npm/lib").Want(200))
	Equal(t, "npm tags", packument.Tags, map[string]string{"latest": "2.0.0", "stable": "1.0.0"})
	Equal(t, "npm versions", len(packument.Versions), 2)
	Equal(t, "npm dependencies", packument.Versions["1.0.0"].Dependencies, map[string]string{"other": "^1"})
	get("/maven/team/maven/g/lib/maven-metadata.xml").Want(200, "<release>1.0</release>")
	get("/maven/team/maven/g/lib/2.0-SNAPSHOT/maven-metadata.xml").Want(200, "2.0-20200101.120000-1")
	get("/v2/team/oci/app/tags/list").Want(200, `["v1","v1-amd64"]`)
	get(dataSetTrashed).Want(404)
	get("/npm/main/npm/lib").Want(403)
}

func (f dataSetFacts) wantSettings(t *testing.T, r *Registry) {
	t.Helper()
	for repository, stored := range f.Stored {
		Equal(t, "usage of "+repository, r.Stored(t, repository), stored)
	}
	usage := Must(r.Admin.Usage.GetNamespaceUsage(t.Context(), &v1.GetNamespaceUsageRequest{Namespace: "team"}))(t)
	Equal(t, "quota", usage.GetQuotaBytes(), dataSetQuota)
	retention := Must(r.Admin.Lifecycle.GetRetention(t.Context(), &v1.GetRetentionRequest{Repository: "team/oci"}))(t)
	Equal(t, "retention", retention.GetPolicy().GetRules(), []*v1.RetentionRule{{
		Target: v1.RetentionTarget_RETENTION_TARGET_VERSIONS, KeepNewest: 20, KeepUsedWithin: durationpb.New(0), KeepPublishedWithin: durationpb.New(0),
	}})
	cache := Must(r.Admin.Repositories.GetRepository(t.Context(), &v1.GetRepositoryRequest{Repository: "team/cache"}))(t)
	Equal(t, "the remote has its credential", cache.GetRepository().GetRemote().GetHasCredential(), true)
}

// goOn takes up what the writing release left unfinished, and writes more.
func (f dataSetFacts) goOn(t *testing.T, r *Registry) {
	t.Helper()
	whole := dataSetSession()
	r.Do(t, "PUT", f.Session+"?digest="+Digest(whole), whole[storeSized:], As(f.Token)).Want(201)
	wantWhole(t, r, "/v2/team/oci/app/blobs/"+Digest(whole), whole)
	NewShell(t, r).Run("stowage", "trash", "restore", "team/npm", "lib", "0.9.0")
	wantWhole(t, r, dataSetTrashed, Bytes("0.9.0", storeSized))
	r.Do(t, "PUT", "/maven/team/maven/g/new/1/new-1.jar", Bytes("new", storeSized), As(f.Token)).Want(201)
	r.Do(t, "PUT", "/maven/team/maven/g/new/2/new-2.jar", Bytes("large", dataSetQuota), As(f.Token)).Want(403, "quota")
}
