package generic_test

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestMain(m *testing.M) { Main(m) }

const (
	root   = "/generic/main/files/"
	format = v1.Format_FORMAT_GENERIC
)

func each(t *testing.T, options Options, test func(*testing.T, *Registry)) {
	t.Helper()
	t.Parallel()
	EachTransport(t, options, func(t *testing.T, r *Registry) {
		r.CreateRepository(t, &v1.CreateRepositoryRequest{Repository: "main/files", Format: format, Policy: &v1.RepositoryPolicy{MutableVersions: []string{"nightly"}}})
		test(t, r)
	})
}

// listed follows the Link header, and returns "REPOSITORY NAME" for each entry.
func listed(t *testing.T, r *Registry, path string) (entries []string) {
	t.Helper()
	type list []struct{ Name, Repository string }
	for query := "?page_size=2"; query != ""; {
		reply := r.Do(t, "GET", path+query, nil).Want(200)
		page := JSON[struct{ Packages, Versions, Files list }](reply)
		all := slices.Concat(page.Packages, page.Versions, page.Files)
		Equal(t, "the page is within its size", len(all) <= 2, true)
		for _, one := range all {
			entries = append(entries, one.Repository+" "+one.Name)
		}
		query, _, _ = strings.Cut(strings.TrimPrefix(reply.Header.Get("Link"), "<"), ">")
	}
	return entries
}

func TestPutAndGet(t *testing.T) {
	each(t, Options{}, func(t *testing.T, r *Registry) {
		for _, size := range []int{0, 100, 300_000} {
			path, content := fmt.Sprint(root, "app/1.0/dir/f", size), Bytes("f", size)
			sha256, sum := strings.TrimPrefix(Digest(content), "sha256:"), fmt.Sprintf("%x", md5.Sum(content))
			r.Do(t, "PUT", path, content, "X-Checksum-Sha256: "+strings.ToUpper(sha256), "X-Checksum-Md5: "+sum).Want(201, sha256)
			Must(r.Try(t, "PUT", path, io.MultiReader(bytes.NewReader(content))))(t).Want(201)
			r.Do(t, "PUT", path, []byte("other")).Want(409, "cannot be overwritten")

			got := r.Do(t, "GET", path, nil).Want(200)
			Equal(t, "content", Digest(got.Body), Digest(content))
			head := r.Do(t, "HEAD", path, nil).Want(200)
			Equal(t, "headers", []string{head.Header.Get("X-Checksum-Sha256"), head.Header.Get("X-Checksum-Md5"), head.Header.Get("Content-Length")},
				[]string{sha256, sum, fmt.Sprint(size)})
			r.Do(t, "GET", path, nil, "If-None-Match: "+got.Header.Get("ETag")).Want(304)
			r.Do(t, "GET", path, nil, "Range: bytes=400000-").Want(416)
			if size > 0 {
				Equal(t, "range", r.Do(t, "GET", path, nil, "Range: bytes=10-19").Want(206).Body, content[10:20])
			}
		}
		r.Do(t, "PUT", root+"app/nightly/f", []byte("one")).Want(201)
		r.Do(t, "PUT", root+"app/nightly/f", []byte("two")).Want(201)
		r.Do(t, "GET", root+"app/nightly/f", nil).Want(200, "two")

		page := root + "app/1.0/" + url.PathEscape(`é"; x=.html`)
		r.Do(t, "PUT", page, []byte("<script>1</script>"), "Content-Type: text/html").Want(201)
		header := r.Do(t, "GET", page, nil).Want(200).Header
		for name, want := range map[string]string{
			"Content-Type": "application/octet-stream", "X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox",
			"Content-Disposition": "attachment; filename*=utf-8''%C3%A9%22%3B%20x%3D.html",
		} {
			Equal(t, name, header.Get(name), want)
		}
	})
}

func TestRefusalsNameTheirCauseAndStoreNothing(t *testing.T) {
	each(t, Options{Settings: Settings{"max_package_file_size": "64KiB"}}, func(t *testing.T, r *Registry) {
		const file = root + "app/1/f"
		reader := As(r.Token(t, "reader", "reader:main"))
		// No body is sent, so each of these is refused before it is read.
		for _, c := range []struct {
			path, header string
			status       int
			cause        string
		}{
			{file, "Authorization: Bearer wrong", 401, "token"},
			{file, reader, 403, "publisher"},
			{file, "X-Checksum-Sha1: abc", 400, "X-Checksum-Sha1"},
			{file, "Content-Range: bytes 5-9/10", 400, "whole file"},
			{file, "Content-Type: multipart/form-data; boundary=x", 415, "curl -T"},
			{root + "app/1", "A: b", 400, "PACKAGE/VERSION/FILE"},
			{file + "/", "A: b", 400, "slash"},
			{root + "app/1/../f", "A: b", 400, `".."`},
			{root + "app/1/a%0Ab", "A: b", 400, "control character"},
			{file + strings.Repeat("x", 512), "A: b", 400, "512"},
			{"/generic/main/npm/app/1/f", "A: b", 404, "main/npm"},
			{"/generic/main", "A: b", 404, "names no repository"},
		} {
			r.DoRaw(t, "PUT", c.path, nil, false, "Content-Length: 5", "Expect: 100-continue", c.header).Want(c.status, c.cause)
		}
		r.DoRaw(t, "PUT", file, nil, false, "Content-Length: 70000", "Expect: 100-continue").Want(413, "max_package_file_size")
		Must(r.Try(t, "PUT", file, io.LimitReader(Stream("big"), 70000)))(t).Want(413, "max_package_file_size")
		r.DoRaw(t, "PUT", file, []byte("ab"), true, "Content-Length: 5").Want(400, "truncated")
		r.Do(t, "PUT", file, []byte("x"), "X-Checksum-Sha512: "+strings.Repeat("0", 128)).Want(400, "mismatch")
		r.Do(t, "POST", file, nil).Want(405, "PUT")
		for _, method := range []string{"GET", "PUT", "DELETE"} {
			Equal(t, "challenge", r.Do(t, method, file, nil, Anonymous).Want(401).Header.Get("WWW-Authenticate"), `Basic realm="Stowage"`)
		}
		r.Do(t, "GET", root, nil, Anonymous).Want(401)
		r.Do(t, "GET", file, nil).Want(404)
		Equal(t, "stored", r.Stored(t, "main/files"), [2]int64{})
	})
}

func TestListAndDelete(t *testing.T) {
	each(t, Options{}, func(t *testing.T, r *Registry) {
		r.Do(t, "GET", root, nil).Want(200, `{"packages":[]}`)
		for _, path := range []string{"c/1/f", "b/1/f", "a/9/x", "a/9/y", "a/9/z/z", "a/10/f", "a/abc/f"} {
			r.Do(t, "PUT", root+path, []byte(path)).Want(201)
		}
		Equal(t, "packages", listed(t, r, root), []string{"main/files a", "main/files b", "main/files c"})
		Equal(t, "versions", listed(t, r, root+"a"), []string{"main/files 9", "main/files 10", "main/files abc"})
		Equal(t, "files", listed(t, r, root+"a/9/"), []string{"main/files x", "main/files y", "main/files z/z"})
		r.Do(t, "GET", root, nil).Want(200, `"newest_version":"abc"`)
		r.Do(t, "GET", root+"b/1", nil).Want(200, `"size_bytes":5`, strings.TrimPrefix(Digest([]byte("b/1/f")), "sha256:"))
		for _, query := range []string{"page_size=0", "page_size=x", "page_token=%21", "page_token=%ff"} {
			r.Do(t, "GET", root+"?"+query, nil).Want(400, query[:9])
		}

		r.Do(t, "DELETE", root+"a/9/x", nil, As(r.Token(t, "ci", "publisher:main"))).Want(403, "admin")
		r.Do(t, "DELETE", root, nil).Want(400, "stowage repo delete")
		for _, path := range []string{"b/", "b/1/", "b//", "b/1//", "b//1"} {
			r.Do(t, "DELETE", root+path, nil).Want(400, "empty name")
		}
		r.Do(t, "DELETE", root+"b/1/other", nil).Want(404)
		for _, path := range []string{"a/9/x", "a/10", "a/abc/f", "c"} {
			r.Do(t, "DELETE", root+path, nil).Want(204)
			r.Do(t, "GET", root+path, nil).Want(404)
			r.Do(t, "DELETE", root+path, nil).Want(404)
		}
		Equal(t, "packages", listed(t, r, root), []string{"main/files a", "main/files b"})
		Equal(t, "versions", listed(t, r, root+"a"), []string{"main/files 9"})
		Equal(t, "files", listed(t, r, root+"a/9"), []string{"main/files y", "main/files z/z"})
	})
}

func TestRemoteAndVirtual(t *testing.T) {
	each(t, Options{}, func(t *testing.T, r *Registry) {
		const all, cache = "/generic/main/all/", "/generic/main/cache/"
		up := NewUpstream(t)
		for _, path := range []string{"/tool/1.0/a b", "/tool/2.0/a", "/app/1/public"} {
			up.Put(path, []byte("from "+path))
		}
		r.CreateRemote(t, "main/cache", format, &v1.RemoteSettings{UpstreamUrl: up.URL})
		r.CreateRepository(t, &v1.CreateRepositoryRequest{Repository: "main/old", Format: format})
		r.CreateVirtual(t, "main/all", format, &v1.Member{Repository: "main/cache"}, &v1.Member{Repository: "main/files", TakesPublishes: true}, &v1.Member{Repository: "main/old"})

		for _, path := range []string{all + "app/1/a", all + "app/1/b", all + "app/1/c", "/generic/main/old/app/1/a", "/generic/main/old/app/1/d"} {
			r.Do(t, "PUT", path, []byte(path)).Want(201)
		}
		r.Do(t, "GET", all+"app/1/a", nil).Want(200, "main/all")
		r.Do(t, "GET", all+"app/1/d", nil).Want(200, "main/old")
		r.Do(t, "GET", all+"app/1/public", nil).Want(404)
		Equal(t, "requests upstream for a private name", len(up.Requests("app")), 0)
		Equal(t, "files", listed(t, r, all+"app/1"), []string{"main/files a", "main/files b", "main/files c", "main/old a", "main/old d"})
		Equal(t, "packages", listed(t, r, all), []string{"main/files app", "main/old app"})
		r.Do(t, "GET", all+"?page_token=main/npm:", nil).Want(400, "page_token")
		r.Do(t, "DELETE", all+"app/1/a", nil).Want(204)
		r.Do(t, "GET", all+"app/1/a", nil).Want(200, "main/old")
		r.Do(t, "GET", all+"app/1/d", nil, As(r.Token(t, "partial", "reader:main/all", "reader:main/files"))).Want(404)

		r.Do(t, "GET", all+"tool/1.0/a%20b", nil).Want(200, "from /tool/1.0/a b")
		r.Do(t, "GET", cache+"tool", nil).Want(404, "cannot be listed")
		Must(r.Admin.Remotes.SetBlock(t.Context(), &v1.SetBlockRequest{Repository: "main/cache", Block: &v1.Block{Package: "tool", Versions: "1.*", Reason: "unsafe"}}))(t)
		r.Do(t, "GET", all+"tool/1.0/a%20b", nil).Want(403, "unsafe")
		r.Do(t, "GET", all+"tool/2.0/a", nil).Want(200)
		r.StoreUncheckedBlock(t, "main/cache", &v1.Block{Package: "tool", Versions: "<1", Reason: "unsafe"})
		r.Do(t, "GET", all+"tool/2.0/a", nil).Want(403, "unsafe")
	})
}

func TestAnAliasServesTheRepository(t *testing.T) {
	clock := clockwork.NewFakeClockAt(time.Now())
	each(t, Options{Clock: clock}, func(t *testing.T, r *Registry) {
		Must(r.Admin.Remotes.SetAlias(t.Context(), &v1.SetAliasRequest{Alias: &v1.Alias{PathPrefix: "/raw", Repository: "main/files"}}))(t)
		clock.Advance(time.Second)
		for _, name := range []string{"a", "b", "c"} {
			r.Do(t, "PUT", "/raw/app/1/"+name, []byte(name)).Want(201)
		}
		r.Do(t, "GET", root+"app/1/b", nil).Want(200, "b")
		Equal(t, "files", len(listed(t, r, "/raw/app/1")), 3)
	})
}
