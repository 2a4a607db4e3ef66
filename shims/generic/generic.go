// Package generic serves plain files to any HTTP client, at
// /generic/NAMESPACE/REPOSITORY/PACKAGE/VERSION/FILE.
package generic

import (
	"net/http"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

// Handler is the shim.
type Handler struct{ kit.Config }

// New returns the shim.
func New(config kit.Config) *Handler { return &Handler{config} }

// request is one exchange with its path parsed.
type request struct {
	*Handler
	location
	w http.ResponseWriter
	r *http.Request
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := h.serve(w, r)
	if err == nil {
		return
	}
	problem := web.Explain(r.Context(), h.Log, err)
	if problem.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="Stowage"`)
	}
	problem.Write(w, "text/plain; charset=utf-8", []byte(problem.Message+"\n"))
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request) error {
	at, err := parseLocation(strings.TrimPrefix(r.URL.Path, Prefix))
	if err != nil {
		return err
	}
	ctx, err := web.AsCaller(r, v1.Format_FORMAT_GENERIC)
	if err != nil {
		return err
	}
	q := &request{h, at, w, r}
	switch {
	case web.IsRead(r) && at.file == "":
		return q.list(ctx)
	case web.IsRead(r):
		return q.get(ctx)
	case r.Method == http.MethodPut:
		return q.put(ctx)
	case r.Method == http.MethodDelete:
		return q.delete(ctx)
	default:
		return web.NotAllowed(w, r, "GET, HEAD, PUT, DELETE")
	}
}

func (q *request) write() upstream.Write {
	return upstream.Write{Repository: q.repository, Package: q.pkg, Version: q.version}
}
