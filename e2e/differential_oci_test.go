package e2e

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

// makeRegistry has the upstream keep its images in a hosted repository of its own, and returns its host.
// It has no referrers API, and the image "many" has 10,100 tags at 100 to a page.
func makeRegistry(t *testing.T, r *Registry, upstream *Upstream, repository string) (host string) {
	r.CreateRepository(t, &v1.CreateRepositoryRequest{Repository: repository, Format: v1.Format_FORMAT_OCI})
	root := "/v2/" + repository + "/"
	store := &httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) {
			request.SetURL(Must(url.Parse(r.URL))(t))
			request.Out.URL.Path = root + strings.TrimPrefix(strings.TrimPrefix(request.In.URL.Path, root), "/v2/")
			request.Out.Header.Set("Authorization", "Bearer "+AdminToken)
		},
		ModifyResponse: func(response *http.Response) error {
			response.Header.Del("Oci-Subject")
			return nil
		},
	}
	upstream.Put("/v2/", []byte("{}"))
	upstream.Handle("*", func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/referrers/") {
			http.NotFound(w, r)
		} else {
			store.ServeHTTP(w, r)
		}
	})
	upstream.Handle("/v2/team/many/tags/list", func(w http.ResponseWriter, r *http.Request) {
		page, _ := strconv.Atoi(r.FormValue("page"))
		if page < 100 {
			w.Header().Set("Link", fmt.Sprintf(`</v2/team/many/tags/list?page=%d>; rel="next"`, page+1))
		}
		var tags []string
		for number := range 100 {
			tags = append(tags, fmt.Sprintf(`"t%05d"`, 100*page+number))
		}
		_, _ = fmt.Fprintf(w, `{"name":"team/many","tags":[%s]}`, strings.Join(tags, ","))
	})
	return strings.TrimPrefix(upstream.URL, "http://")
}

func TestImageClientsAgreeWithTheUpstream(t *testing.T) {
	t.Parallel()
	s := newOddSite(t, v1.Format_FORMAT_OCI)
	straight, through := makeRegistry(t, s.Registry, s.upstream, "behind/odd"), s.Host()+"/odd/all"
	shell := ociShell(t, "crane", "oras", "cosign").With("COSIGN_PASSWORD=").In(".", map[string]string{
		"signing.json": `{"mediaType":"application/vnd.dev.sigstore.signingconfig.v0.2+json"}`,
		"root.json":    `{"mediaType":"application/vnd.dev.sigstore.trustedroot+json;version=0.1"}`,
	})
	image := "/team/app@" + ociWriteImage(t, shell, "image", "amd64", "arm64")
	shell.Run("crane", "push", "image", straight+"/team/app:1")
	shell.Run("cosign", "generate-key-pair")
	shell.Run("cosign", "sign", "--yes", "--key=cosign.key", "--signing-config=signing.json", "--trusted-root=root.json", straight+image)
	// As Docker does with a mirror, every client now sends a login that is for another registry.
	shell.Run("crane", "auth", "login", s.Host(), "--username=me", "--password=dckr_pat_for_the_hub")

	pulls := 0
	reads := map[string]func(host string) string{
		"amd64": func(host string) string {
			pulls++
			shell.Run("crane", "pull", "--format=oci", host+"/team/app:1", fmt.Sprint("pulled", pulls))
			ociSameBlobs(t, shell, fmt.Sprint("pulled", pulls), "image")
			return shell.Run("crane", "manifest", host+"/team/app:1")
		},
		"t10099": func(host string) string { return shell.Run("crane", "ls", host+"/team/many") },
		"t00000": func(host string) string { return shell.Run("oras", "repo", "tags", "--plain-http", host+"/team/many") },
		"sha256:": func(host string) string {
			return shell.Run("oras", "discover", "--plain-http", "--format=go-template={{range .manifests}}{{.digest}}{{end}}", host+image)
		},
		"cosign": func(host string) string {
			return strings.ReplaceAll(shell.Run("cosign", "verify", "--insecure-ignore-tlog", "--trusted-root=root.json", "--key=cosign.pub", host+image), host, "")
		},
	}
	wanted := map[string]string{}
	for text, read := range reads {
		wanted[text] = agree(t, "the read that has "+text, text, straight, through, read)
	}

	s.expire()
	tagGets := func() int {
		return len(slices.DeleteFunc(s.upstream.Requests("manifests/1?"), func(r *http.Request) bool { return r.Method != http.MethodGet }))
	}
	before := tagGets()
	reads["amd64"](through)
	Equal(t, "pulls that the upstream would count for an unchanged tag", tagGets()-before, 0)

	// crane leaves out whatever it finds, and here that is all but the new configs and manifests.
	pusher := ociShell(t, "crane")
	pusher.Run("crane", "push", filepath.Join(shell.Dir, "image"), straight+"/team/base:1")
	pusher.Run("crane", "auth", "login", s.Host(), "--username=me", "--password="+AdminToken)
	pushed := map[string]string{}
	for _, host := range []string{through, straight} {
		pusher.Run("crane", "mutate", "--platform=linux/amd64", "--label=kind=derived", straight+"/team/base:1", "--tag="+host+"/team/base:2")
		pushed[host] = pusher.Run("crane", "digest", host+"/team/base:2")
	}
	Equal(t, "a push of layers that only the upstream has", pushed[through], pushed[straight])
	pusher.Run("crane", "pull", s.Host()+"/odd/own/team/base:2", "whole.tar")

	s.upstream.Behave(Answers(http.StatusServiceUnavailable, ""))
	for text, read := range reads {
		Equal(t, "in an outage, the read that has "+text, read(through), wanted[text])
	}
}

func TestReferrersNeverFailAPull(t *testing.T) {
	t.Parallel()
	s := newOddSite(t, v1.Format_FORMAT_OCI)
	straight, through := makeRegistry(t, s.Registry, s.upstream, "behind/odd"), s.Host()+"/odd/all"
	shell, pulls := ociShell(t, "crane", "oras"), 0
	digests := map[string]string{}
	for _, architecture := range []string{"amd64", "arm64"} {
		digests[architecture] = ociWriteImage(t, shell, architecture, architecture)
		shell.Run("crane", "push", architecture, straight+"/team/app:"+architecture)
	}
	// With --recursive, oras asks for the referrers of all that it copies, as Docker 29 does.
	pull := func(architecture string, flags ...string) func(string) string {
		return func(host string) string {
			pulls++
			dir := fmt.Sprint("pulled", pulls)
			shell.Run("oras", slices.Concat([]string{"cp", "--from-plain-http", "--to-oci-layout"}, flags, []string{host + "/team/app:" + architecture, dir + ":it"})...)
			ociSameBlobs(t, shell, dir, architecture)
			return shell.Run("oras", "resolve", "--oci-layout", dir+":it")
		}
	}
	agree(t, "a first pull", digests["amd64"], straight, through, pull("amd64"))

	s.upstream.Behave(func(w http.ResponseWriter, r *http.Request, usual http.HandlerFunc) {
		if !strings.Contains(r.URL.Path, "/referrers/") {
			usual(w, r)
			return
		}
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	shell.Run("oras", "discover", "--plain-http", through+"/team/app@"+digests["amd64"])
	Equal(t, "the upstream throttled a request for referrers", len(s.upstream.Requests("/referrers/")) > 0, true)
	agree(t, "a first pull while referrers are throttled", digests["arm64"], straight, through, pull("arm64"))

	s.upstream.Behave(Answers(http.StatusServiceUnavailable, ""))
	Equal(t, "a pull in an outage, with referrers that were never asked for", pull("arm64", "--recursive")(through), digests["arm64"]+"\n")
}

// startContainerd returns a function that fetches an image into empty storage, and says what it got.
func startContainerd(t *testing.T) (fetch func(image string, flags ...string) string) {
	Program(t, "containerd", "apt-get install containerd")
	// A socket's path must be short.
	dir := Must(os.MkdirTemp("", "ctr"))(t) //nolint:usetesting // See above.
	t.Cleanup(func() { Check(t, os.RemoveAll(dir)) })
	socket := filepath.Join(dir, "socket")
	shell := ociShell(t).In(".", map[string]string{"config.toml": fmt.Sprintf(`version = 2
root = "%s/root"
state = "%[1]s/state"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[grpc]
address = %q
uid = %d
gid = %d
[ttrpc]
address = "%[1]s/ttrpc"
uid = %[3]d
gid = %[4]d
[plugins."io.containerd.metadata.v1.bolt"]
content_sharing_policy = "isolated"
`, dir, socket, os.Getuid(), os.Getgid())})
	Background(t, shell.Command("containerd", "--config", "config.toml")).Await(t, "successfully booted")
	fetches := 0
	return func(image string, flags ...string) string {
		fetches++
		ctr := []string{"--address", socket, "--namespace", fmt.Sprint("fetch", fetches)}
		shell.Run("ctr", slices.Concat(ctr, []string{"content", "fetch", "--all-platforms"}, flags, []string{image})...)
		return strings.Join(slices.Sorted(strings.FieldsSeq(shell.Run("ctr", append(ctr, "content", "list", "--quiet")...))), "\n")
	}
}

func TestContainerdPullsFromTheUpstreamThatItNames(t *testing.T) {
	t.Parallel()
	r, shell, fetch := Start(t, Options{Binary: true}), ociShell(t, "crane"), startContainerd(t)
	var members []*v1.Member
	var upstreams []*Upstream
	wanted := map[string]string{}
	for _, architecture := range []string{"amd64", "arm64"} {
		upstream := NewUpstream(t)
		image := makeRegistry(t, r, upstream, "behind/"+architecture) + "/team/app:1"
		digest := ociWriteImage(t, shell, architecture, architecture, "riscv64")
		shell.Run("crane", "push", architecture, image)
		if wanted[image] = fetch(image, "--plain-http"); !strings.Contains(wanted[image], digest) {
			t.Fatalf("straight from the upstream, %s lacks %s", wanted[image], digest)
		}
		NewShell(t, r).Run("stowage", "repo", "create", "main/"+architecture, "--format=oci", "--kind=remote", "--upstream", upstream.URL, "--metadata-ttl=1ns")
		members, upstreams = append(members, &v1.Member{Repository: "main/" + architecture}), append(upstreams, upstream)
	}
	r.CreateVirtual(t, "main/all", v1.Format_FORMAT_OCI, members...)
	for image := range wanted {
		host, _, _ := strings.Cut(image, "/")
		shell.In("certs.d/"+host, map[string]string{"hosts.toml": r.Setup(t, "containerd", "main/all")})
	}
	for _, state := range []string{"running", "stopped"} {
		for image, want := range wanted {
			Equal(t, image+" with the upstreams "+state, fetch(image, "--hosts-dir", filepath.Join(shell.Dir, "certs.d")), want)
		}
		for _, upstream := range upstreams {
			upstream.Close()
		}
	}
	Equal(t, "manifests cached", r.Stored(t, "main/amd64")[0]+r.Stored(t, "main/arm64")[0], 6)
}
