package ui

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"

	"github.com/stowage-registry/stowage/shims/web"
)

var (
	//go:embed assets/styles
	styleFiles embed.FS
	//go:embed assets/console.js
	scriptText []byte
	//go:embed assets/icon.svg
	iconText []byte

	styles = newAsset("console.css", "text/css; charset=utf-8", joinStyles())
	script = newAsset("console.js", "text/javascript; charset=utf-8", scriptText)
	icon   = newAsset("icon.svg", "image/svg+xml", iconText)
)

type asset struct {
	name, contentType string
	content           []byte
	// version changes with the content, and so lets browsers keep it.
	version, integrity string
}

func newAsset(name, contentType string, content []byte) asset {
	sum := sha256.Sum256(content)
	return asset{name, contentType, content, fmt.Sprintf("%x", sum[:6]), "sha256-" + base64.StdEncoding.EncodeToString(sum[:])}
}

// joinStyles goes by the files' names, since later rules win.
func joinStyles() (joined []byte) {
	names, _ := fs.Glob(styleFiles, "assets/styles/*.css") // What is embedded cannot fail to be read.
	for _, name := range names {
		text, _ := styleFiles.ReadFile(name)
		joined = append(joined, text...)
	}
	return joined
}

func (h *Handler) urlOf(a asset) string { return h.Root + "assets/" + a.name + "?v=" + a.version }

func serveAsset(w http.ResponseWriter, r *http.Request) {
	for _, a := range []asset{styles, script, icon} {
		if a.name != r.PathValue("name") {
			continue
		}
		// During an upgrade, a page from another replica may ask for another version.
		if r.URL.Query().Get("v") == a.version {
			w.Header().Set("Cache-Control", "max-age=31536000, immutable")
		}
		web.Write(w, http.StatusOK, a.contentType, a.content)
		return
	}
	http.NotFound(w, r)
}
