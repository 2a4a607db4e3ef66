package cli_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stowage-registry/stowage/client"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestUploadAndDownload(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	admin, from, to := adminOf(t, r), t.TempDir()+"/", t.TempDir()+"/"
	big := Bytes("big", 2<<20)
	Check(t, os.WriteFile(from+"big", big, 0o600))
	Check(t, os.WriteFile(from+"small", []byte("small"), 0o600))
	admin.run("repo create main/files --format generic --mutable-versions nightly* --json", `"format": "generic"`, `"nightly*"`)
	admin.run("repo create main/all --format generic --kind virtual --member files --publish-to files")

	admin.run("upload main/files app 1 "+from+"big "+from+"small", "2.0 MiB", strings.TrimPrefix(Digest(big), "sha256:"))
	admin.run("upload main/files app 1 "+from+"big --json", `"resumed_bytes": 2097152`)
	admin.run("upload main/all app 1 "+from+"small --name docs/a --json", `"name": "docs/a"`, `"resumed_bytes": 0`)
	admin.run("upload main/files app nightly " + from + "small")
	admin.run("upload main/files app nightly " + from + "big --name small")
	admin.fail("upload main/files app 1 "+from+"big --name small", "cannot be overwritten")
	Equal(t, "notes left", Must(filepath.Glob(admin.variables["HOME"]+"/.cache/stowage/uploads/*"))(t), nil)

	Equal(t, "files", len(decoded[[]struct{}](t, admin.run("download main/all app 1 --json -d "+to))), 3)
	Equal(t, "big", Digest(Must(os.ReadFile(to+"big"))(t)), Digest(big))
	Equal(t, "nested", string(Must(os.ReadFile(to+"docs/a"))(t)), "small")
	admin.run("download main/files app 1 big --json -d "+to, `"resumed_bytes": 2097152`)
	admin.fail("download main/files app 1 small -o "+to+"big", "--overwrite")
	admin.run("download main/files app 1 small --overwrite -o " + to + "big")
	Equal(t, "overwritten", string(Must(os.ReadFile(to+"big"))(t)), "small")

	// The API takes a name that is an absolute path.
	Must(r.Admin.UploadFile(t.Context(), client.FileRef{Repository: "main/files", Package: "app", Version: "2", Name: from + "escaped"}, from+"small", nil))(t)
	for line, cause := range map[string]string{
		"download main/files app 2 -d " + to:                           "not a plain path",
		"download main/files app 9 -d " + to:                           "not found",
		"download main/files app 1 none -d " + to:                      "not found",
		"download main/files app 1 -o " + to + "x":                     "one FILE",
		"download main/files app 1 big -o " + to + "docs":              "not a regular file",
		"upload main/files app 1":                                      "usage",
		"upload main/npm app 1 " + from + "small":                      "--format generic",
		"upload main/files a/b 1 " + from + "small":                    "slash",
		"upload main/files app 3 " + from:                              "not a regular file",
		"upload main/files app 3 " + from + "small " + from + "none":   "no such file",
		"upload main/files app 3 " + from + "small --name ../x":        "plain relative path",
		"upload main/files app 3 " + from + "big " + to + "big":        "would both be stored",
		"upload main/files app 3 --name x " + from + "big " + to + "x": "one file",
	} {
		admin.fail(line, cause)
	}
	Equal(t, "files in the source folder", len(Must(os.ReadDir(from))(t)), 2)
	r.Do(t, "GET", "/generic/main/files/app/3", nil).Want(404)
	admin.with("STOWAGE_TOKEN", r.Token(t, "reader", "reader:main")).fail("upload main/files app 1 "+from+"big", "publisher")
}

func TestAnUploadOutlastsAnOutageBetweenTwoFiles(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	admin, proxy, from := adminOf(t, r), NewFaultProxy(t, r.BackendURL), t.TempDir()+"/"
	admin.run("repo create main/files --format generic")
	admin.run("repo create main/all --format generic --kind virtual --member files --publish-to files")
	for _, name := range []string{"a", "b"} {
		Check(t, os.WriteFile(from+name, []byte(name), 0o600))
	}
	proxy.Inject("PutUpload", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		for _, call := range []string{"GetRepository", "ResolveSources", "CheckAccess", "OpenFile", "PutUpload"} {
			proxy.Inject(call, BadGateway)
		}
		forward.ServeHTTP(w, r)
	})
	admin.with("STOWAGE_URL", proxy.URL).run("upload main/all app 1 " + from + "a " + from + "b")
	r.Do(t, "GET", "/generic/main/files/app/1/b", nil).Want(200, "b")
	Equal(t, "PutUpload calls", proxy.Calls("PutUpload"), 3)
}
