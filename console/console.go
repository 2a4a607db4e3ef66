// Package console serves the web console: pages rendered from calls on the API,
// made with the visitor's own token.
package console

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/jonboulle/clockwork"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims"
	"github.com/stowage-registry/stowage/shims/web"
)

// Prefix is where the console is served.
const Prefix = "/ui/"

const (
	pageSize    = 50
	pageTimeout = time.Minute
	// instance is the scope that holds all namespaces.
	instance = "*"

	reader    = v1.Role_ROLE_READER
	publisher = v1.Role_ROLE_PUBLISHER
	admin     = v1.Role_ROLE_ADMIN
)

// Handler serves everything below Prefix.
type Handler struct {
	shims.Config
	clock clockwork.Clock
	// root is Prefix as browsers see it.
	root    string
	mux     *http.ServeMux
	origins *http.CrossOriginProtection
	budget  *web.Budget
}

// action answers a request, or returns an error before it has sent anything.
type action func(*visit, context.Context) error

// Root returns the path of the console's first page, as browsers see it.
func Root(externalURL string) string {
	external, err := url.Parse(externalURL)
	if err != nil {
		return Prefix
	}
	return external.EscapedPath() + Prefix
}

// New returns the console.
func New(config shims.Config, clock clockwork.Clock) *Handler {
	h := &Handler{
		Config: config, clock: clock, root: Root(config.ExternalURL), mux: http.NewServeMux(),
		origins: crossOriginProtection(config.ExternalURL), budget: web.NewBudget(config.Limits.ParseMemory),
	}
	h.mux.Handle("GET "+Prefix+"assets/{name}", http.HandlerFunc(serveAsset))
	h.mux.Handle(strings.TrimSuffix(Prefix, "/"), http.RedirectHandler(h.root, http.StatusFound))
	for route, act := range routes {
		method, path, _ := strings.Cut(route, " /")
		h.mux.Handle(method+" "+Prefix+path, h.serve(act))
	}
	h.mux.Handle(Prefix, h.serve(func(*visit, context.Context) error {
		return web.Refuse(http.StatusNotFound, "there is no such page")
	}))
	return h
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	protect(w.Header())
	h.mux.ServeHTTP(w, r)
}

func (h *Handler) serve(act action) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Handler: h, w: w, r: r, scope: instance}
		ctx, cancel := context.WithTimeout(r.Context(), pageTimeout)
		defer cancel()
		ctx, err := v.begin(ctx)
		if err == nil {
			err = act(v, ctx)
		}
		if err != nil {
			v.fail(err)
		}
	})
}
