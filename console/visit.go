package console

import (
	"bytes"
	"context"
	"net/http"
	"strings"

	"github.com/a-h/templ"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

const htmlType = "text/html; charset=utf-8"

// visit is one request.
type visit struct {
	*Handler
	w http.ResponseWriter
	r *http.Request
	// caller is nil for a visitor who has not signed in.
	caller *v1.Principal
	// scope is what the path names, and repository is set if that is one.
	scope      string
	repository *v1.Repository
	// refusal is why a form is shown again.
	refusal *web.Problem
	// showsStored makes that form drop what was entered.
	showsStored bool
}

func (v *visit) begin(ctx context.Context) (context.Context, error) {
	if err := v.readForm(); err != nil {
		return ctx, err
	}
	return v.identify(ctx)
}

// field returns a value of the address exactly, as a name needs.
func (v *visit) field(name string) string { return v.r.URL.Query().Get(name) }

// entered returns what a form's control held. For a change that is never in the address,
// or a link could tick a box unseen.
func (v *visit) entered(name string) string {
	if v.r.Method == http.MethodPost {
		return v.r.PostForm.Get(name)
	}
	return v.field(name)
}

func (v *visit) typed(name string) string { return strings.TrimSpace(v.entered(name)) }

func (v *visit) origin() string { return web.Origin(v.r, v.ExternalURL) }

func (v *visit) render(f frame, content templ.Component) ([]byte, error) {
	var page bytes.Buffer
	// A page that says that time ran out must still render.
	err := layout(v, f, content).Render(context.WithoutCancel(v.r.Context()), &page)
	return page.Bytes(), err
}

func (v *visit) show(f frame, content templ.Component) error {
	page, err := v.render(f, content)
	switch {
	case err != nil:
		return err
	case v.refusal != nil:
		v.refusal.Write(v.w, htmlType, page)
	default:
		web.Write(v.w, http.StatusOK, htmlType, page)
	}
	return nil
}

// refuse shows a form again, with what was entered and why it was not taken.
func (v *visit) refuse(ctx context.Context, cause error, form action) error {
	v.refusal = new(web.Explain(v.r.Context(), v.Log, cause))
	return form(v, ctx)
}

func (v *visit) redirect(to string) error {
	v.w.Header().Set("Location", to)
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}

func (v *visit) fail(cause error) {
	if isUnauthenticated(cause) && v.r.Header.Get("Authorization") == "" {
		_ = v.redirect(v.signInLink())
		return
	}
	problem := web.Explain(v.r.Context(), v.Log, cause)
	v.refusal = nil
	page, err := v.render(frame{title: headline(problem.Status), narrow: true}, errorPage(v, problem))
	if err != nil {
		problem.Write(v.w, "text/plain; charset=utf-8", []byte(problem.Message))
		return
	}
	problem.Write(v.w, htmlType, page)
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
func (v *visit) names() []string { return []string{v.caller.GetName(), v.scope, v.r.Form.Get("name")} }
