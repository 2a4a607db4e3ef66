// Package oci serves the OCI distribution protocol at
// /v2/NAMESPACE/REPOSITORY/IMAGE/.
package oci

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	naming "github.com/stowage-registry/stowage/internal/ecosystem/oci"
	"github.com/stowage-registry/stowage/internal/wire"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

// Handler is the shim.
type Handler struct {
	kit.Config
	budget *web.Budget
}

// New returns the shim.
func New(config kit.Config) *Handler {
	return &Handler{Config: config, budget: web.NewBudget(config.Limits.ParseMemory)}
}

// request is one exchange with its route parsed.
type request struct {
	*Handler
	route
	w http.ResponseWriter
	r *http.Request
	// askedName is the image's full name as the client wrote it, whichever repository serves it.
	askedName string
}

var endpoints = map[endpoint]map[string]func(*request, context.Context) error{
	endpointPing:      {http.MethodGet: (*request).ping},
	endpointToken:     {http.MethodGet: (*request).token, http.MethodPost: (*request).token},
	endpointCatalog:   {http.MethodGet: (*request).catalog},
	endpointTags:      {http.MethodGet: (*request).tags},
	endpointReferrers: {http.MethodGet: (*request).referrers},
	endpointBlob:      {http.MethodGet: (*request).getBlob, http.MethodDelete: (*request).deleteBlob},
	endpointManifest:  {http.MethodGet: (*request).getManifest, http.MethodPut: (*request).putManifest, http.MethodDelete: (*request).deleteManifest},
	endpointUploads:   {http.MethodPost: (*request).startUpload},
	endpointUpload: {
		http.MethodGet: (*request).uploadStatus, http.MethodPatch: (*request).appendChunk,
		http.MethodPut: (*request).finishUpload, http.MethodDelete: (*request).cancelUpload,
	},
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header()["Docker-Distribution-Api-Version"] = []string{"registry/2.0"}
	q := &request{Handler: h, w: w, r: r}
	if err := q.serve(); err != nil {
		q.fail(err)
	}
}

func (q *request) serve() (err error) {
	if q.route, err = parseRoute(strings.TrimPrefix(q.r.URL.Path, "/v2")); err != nil {
		return err
	}
	q.askedName = strings.TrimPrefix(web.RepositoryPath(q.r, Prefix+q.repository)+"/"+q.image, Prefix)
	token, err := web.Token(q.r)
	if err != nil && q.endpoint != endpointToken {
		return err
	}
	if token == anonymousToken {
		token = ""
	}
	method := q.r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	methods := endpoints[q.endpoint]
	handle, ok := methods[method]
	if !ok {
		return web.NotAllowed(q.w, q.r, strings.Join(slices.Sorted(maps.Keys(methods)), ", "))
	}
	ctx := wire.WithCaller(q.r.Context(), wire.Caller{Token: token, Format: v1.Format_FORMAT_OCI})
	if !q.isWrite() {
		return handle(q, ctx)
	}
	ctx, targets, err := upstream.ForWriting(ctx, q.Backend, upstream.Write{
		Repository: q.repository, Package: q.image, OtherNames: naming.OtherNames(q.image),
	})
	if err != nil {
		return err
	}
	return handle(q.in(targets[0]), ctx)
}

func (q *request) isWrite() bool {
	return q.image != "" && (!web.IsRead(q.r) || q.endpoint == endpointUpload)
}

// in returns the request as another repository serves it.
func (q *request) in(repository string) *request {
	moved := *q
	moved.repository = repository
	return &moved
}

// resolve is for a repository that is not hosted.
func (q *request) resolve(ctx context.Context) (context.Context, upstream.Plan, error) {
	return upstream.Resolve(ctx, q.Config, q.repository, q.image, naming.OtherNames(q.image)...)
}

// location is relative, so that it is right behind any proxy.
func (q *request) location(rest string) string { return Prefix + q.askedName + "/" + rest }

func (q *request) status(code int) error {
	q.w.WriteHeader(code)
	return nil
}
