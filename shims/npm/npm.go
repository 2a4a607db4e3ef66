// Package npm serves the npm registry protocol at /npm/NAMESPACE/REPOSITORY/.
package npm

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/wire"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/internal/rendered"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

// Handler is the shim.
type Handler struct {
	kit.Config
	budget       *web.Budget
	parseLimiter *parseLimiter
	packuments   *sharedCache[packuments]
	indexes      *sharedCache[index]
	manifests    *rendered.Cache[*rendered.Document]
}

// New returns the shim.
func New(config kit.Config) *Handler {
	return &Handler{
		Config:       config,
		budget:       web.NewBudget(config.Limits.ParseMemory),
		parseLimiter: newParseLimiter(config.Limits.ParseMemory),
		packuments:   newSharedCache[packuments](config.Limits.RenderCache),
		indexes:      newSharedCache[index](config.Limits.RenderCache / 2),
		manifests:    rendered.NewCache[*rendered.Document](config.Limits.RenderCache / 8),
	}
}

// request is one exchange with its route parsed.
type request struct {
	*Handler
	route
	// asked is the repository that the client named. The route's may be a member of it.
	asked string
	w     http.ResponseWriter
	r     *http.Request
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h.serve(w, r); err != nil {
		problem := web.Explain(r.Context(), h.Log, err)
		if problem.Status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", `Bearer realm="Stowage"`)
			// npm drops the body of a 401, but prints this header.
			w.Header().Set("Npm-Notice", problem.Headline())
		}
		body, _ := json.Marshal(struct {
			Error string `json:"error"`
		}{problem.Message})
		problem.Write(w, web.JSON, body)
	}
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request) error {
	parsed, err := parseRoute(strings.TrimPrefix(r.URL.Path, Prefix))
	if err != nil {
		return err
	}
	ctx, err := web.AsCaller(r, v1.Format_FORMAT_NPM)
	if err != nil {
		return err
	}
	method := r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	methods := endpoints[parsed.endpoint]
	handle, ok := methods[method]
	if !ok {
		return web.NotAllowed(w, r, strings.Join(slices.Sorted(maps.Keys(methods)), ", "))
	}
	return handle(&request{Handler: h, route: parsed, asked: parsed.repository, w: w, r: r}, ctx)
}

type action func(*request, context.Context) error

var endpoints = map[endpoint]map[string]action{
	endpointRoot:         {http.MethodGet: (*request).ping},
	endpointPing:         {http.MethodGet: (*request).ping},
	endpointWhoAmI:       {http.MethodGet: (*request).whoAmI},
	endpointLogin:        {http.MethodPut: (*request).login},
	endpointLogout:       {http.MethodDelete: (*request).logout},
	endpointSearch:       {http.MethodGet: reading((*request).search, (*request).searchSources)},
	endpointAudit:        {http.MethodPost: (*request).audit},
	endpointVisibility:   {http.MethodGet: (*request).visibility},
	endpointAttestations: {http.MethodGet: reading((*request).attestations, (*request).mergedAttestations)},
	endpointTags:         {http.MethodGet: reading((*request).listTags, (*request).mergedTags)},
	endpointTag: {
		http.MethodGet: reading((*request).getTag, (*request).mergedTag), http.MethodDelete: writing((*request).deleteTag),
		http.MethodPut: writing((*request).setTag), http.MethodPost: writing((*request).setTag),
	},
	endpointPackage:         {http.MethodGet: (*request).getPackage, http.MethodPut: writing((*request).put)},
	endpointPackageRevision: {http.MethodPut: writing((*request).put), http.MethodDelete: writing((*request).unpublishPackage)},
	endpointVersion:         {http.MethodGet: reading((*request).version, (*request).mergedVersion)},
	endpointTarball:         {http.MethodGet: reading((*request).tarball, (*request).sourcedTarball)},
	endpointTarballRevision: {http.MethodDelete: writing((*request).unpublishTarball)},
}

// reading serves a repository as hosted, or else from its sources.
func reading(hosted action, sourced func(*request, context.Context, upstream.Plan) error) action {
	return func(q *request, ctx context.Context) error {
		if err := hosted(q, ctx); !upstream.IsNotHosted(err) {
			return err
		}
		ctx, plan, err := upstream.Resolve(ctx, q.Config, q.repository, q.pkg)
		if err != nil {
			return err
		}
		for range streamAttempts {
			if err := sourced(q, ctx, plan); !errors.Is(err, errChanged) {
				return err
			}
		}
		return keepsChanging()
	}
}

// writing acts on the repository that takes the package's writes.
func writing(hosted action) action {
	return func(q *request, ctx context.Context) error {
		ctx, targets, err := upstream.ForWriting(ctx, q.Backend, upstream.Write{Repository: q.repository, Package: q.pkg})
		if err != nil {
			return err
		}
		// An admin must see a blocked version to unpublish it.
		return hosted(q.in(targets[0]), wire.IncludeBlocked(ctx))
	}
}

// in returns the request as one to a member, whose answer still has the asked URLs.
func (q *request) in(repository string) *request {
	moved := *q
	moved.repository = repository
	return &moved
}

// repositoryURL has no trailing slash.
func (q *request) repositoryURL() string {
	return web.Origin(q.r, q.ExternalURL) + web.RepositoryPath(q.r, Prefix+q.asked)
}

func (q *request) ok(status int) error {
	web.Write(q.w, status, web.JSON, []byte(`{"ok":true,"success":true}`))
	return nil
}
