// Package maven serves the Maven repository layout at /maven/NAMESPACE/REPOSITORY/.
package maven

import (
	"context"
	"net/http"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/internal/rendered"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

const plainText = "text/plain; charset=utf-8"

// Handler is the shim.
type Handler struct {
	kit.Config
	budget   *web.Budget
	metadata *rendered.Cache[*renderedMetadata]
}

// New returns the shim.
func New(config kit.Config) *Handler {
	return &Handler{
		Config:   config,
		budget:   web.NewBudget(config.Limits.ParseMemory),
		metadata: rendered.NewCache[*renderedMetadata](config.Limits.RenderCache),
	}
}

// request is one exchange with its path parsed.
type request struct {
	*Handler
	path
	w http.ResponseWriter
	r *http.Request
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := h.serve(w, r)
	if err == nil {
		return
	}
	problem := web.Explain(r.Context(), h.Log, err)
	if problem.Reason == v1.ErrorReason_ERROR_REASON_POLICY_VIOLATION {
		problem.Status = http.StatusBadRequest // Maven reports a 403 as a failed login.
	}
	if problem.Status == http.StatusUnauthorized {
		// Clients such as sbt key their credentials by this realm, so it never changes.
		w.Header().Set("WWW-Authenticate", `Basic realm="Stowage"`)
	} else if !web.IsRead(r) || explainsRead(problem) {
		// Maven and Gradle show a failure's status line and not its body.
		w.Header().Set(web.ReasonHeader, problem.Headline())
	}
	problem.Write(w, plainText, []byte(problem.Message+"\n"))
}

// explainsRead leaves out misses and shed load, since a reason phrase costs the connection.
func explainsRead(problem web.Problem) bool {
	return problem.Status == http.StatusForbidden || upstream.IsOutage(&problem) && problem.Reason != v1.ErrorReason_ERROR_REASON_BUSY
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request) error {
	parsed, err := parsePath(strings.TrimPrefix(r.URL.Path, Prefix))
	if err != nil {
		return err
	}
	ctx, err := web.AsCaller(r, v1.Format_FORMAT_MAVEN)
	if err != nil {
		return err
	}
	q := &request{h, parsed, w, r}
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		return q.get(ctx)
	case http.MethodPut:
		return q.put(ctx)
	case http.MethodDelete:
		return q.deleteVersion(ctx)
	default:
		return web.NotAllowed(w, r, "GET, HEAD, PUT, DELETE")
	}
}

// notFound is for a path that can name nothing. Access is still checked, since a
// client sends its credentials only after a 401.
func (q *request) notFound(ctx context.Context) error {
	if err := web.Authorize(ctx, q.Backend, q.repository, v1.Role_ROLE_READER); err != nil {
		return err
	}
	return web.NotFound("%.600s not found in %s", strings.Join(q.segments, "/"), q.repository)
}
