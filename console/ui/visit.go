package ui

import (
	"bytes"
	"context"
	"net/http"
	"strings"

	"github.com/a-h/templ"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/fair"
	"github.com/stowage-registry/stowage/shims/web"
)

const htmlType = "text/html; charset=utf-8"

// Visit is one request.
type Visit struct {
	*Handler
	W http.ResponseWriter
	R *http.Request
	// Caller is nil for a visitor who has not signed in.
	Caller *v1.Principal
	// Scope is what the path names, and repository is set if that is one.
	Scope      string
	Repository *v1.Repository
	// Refusal is why a form is shown again.
	Refusal *web.Problem
	// ShowsStored makes that form drop what was entered.
	ShowsStored bool

	sessionEnded bool
}

func (v *Visit) begin(ctx context.Context) (context.Context, error) {
	if err := v.readForm(); err != nil {
		return ctx, err
	}
	return v.identify(ctx)
}

// Field returns a value of the address exactly, as a name needs.
func (v *Visit) Field(name string) string { return v.R.URL.Query().Get(name) }

// Entered returns what a form's control held. For a change that is never in the address,
// or a link could tick a box unseen.
func (v *Visit) Entered(name string) string {
	if v.R.Method == http.MethodPost {
		return v.R.PostForm.Get(name)
	}
	return v.Field(name)
}

// Typed is Entered without the spaces around it.
func (v *Visit) Typed(name string) string { return strings.TrimSpace(v.Entered(name)) }

// Memory returns an empty share of the visitor's, for a large document. Defer its Release.
func (v *Visit) Memory(ctx context.Context) *web.Share {
	return v.Resources.Documents.Share(fair.WithTenant(ctx, &fair.Tenant{Namespace: NamespaceOf(v.Scope), Principal: v.Caller.GetName()}))
}

// Origin is the registry's URL as the visitor reaches it.
func (v *Visit) Origin() string { return web.Origin(v.R, v.ExternalURL) }

func (v *Visit) render(f Frame, content templ.Component) ([]byte, error) {
	var page bytes.Buffer
	// A page that says that time ran out must still render.
	err := layout(v, f, content).Render(context.WithoutCancel(v.R.Context()), &page)
	return page.Bytes(), err
}

// Show sends a page, with the status of any refusal.
func (v *Visit) Show(f Frame, content templ.Component) error {
	page, err := v.render(f, content)
	switch {
	case err != nil:
		return err
	case v.Refusal != nil:
		v.Refusal.Write(v.W, htmlType, page)
	default:
		web.Write(v.W, http.StatusOK, htmlType, page)
	}
	return nil
}

// Refuse shows a form again, with what was entered and why it was not taken.
func (v *Visit) Refuse(ctx context.Context, cause error, form Action) error {
	v.Refusal = new(web.Explain(v.R.Context(), v.Log, cause))
	return form(ctx, v)
}

// Redirect ends a change, so that a reload does not repeat it.
func (v *Visit) Redirect(to string) error {
	v.W.Header().Set("Location", to)
	v.W.WriteHeader(http.StatusSeeOther)
	return nil
}

func (v *Visit) fail(cause error) {
	if isUnauthenticated(cause) && v.R.Header.Get("Authorization") == "" {
		_ = v.Redirect(v.SignInLink())
		return
	}
	problem := web.Explain(v.R.Context(), v.Log, cause)
	v.Refusal = nil
	page, err := v.render(Frame{Title: headline(problem.Status), Narrow: true}, errorPage(v, problem))
	if err != nil {
		problem.Write(v.W, "text/plain; charset=utf-8", []byte(problem.Message))
		return
	}
	problem.Write(v.W, htmlType, page)
}

func headline(status int) string {
	switch {
	case status == http.StatusNotFound:
		return "Not found"
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return "Not allowed"
	case status < http.StatusInternalServerError:
		return "That did not work"
	default:
		return "The registry could not answer"
	}
}

// names are those that an error's message may start with.
func (v *Visit) names() []string { return []string{v.Caller.GetName(), v.Scope, v.R.Form.Get("name")} }
