package npm

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/web"
)

const maxSmallBody = 16 << 10

// tags lists them all, or the one that the route names.
func (q *request) tags(ctx context.Context, plan kit.Plan) error {
	l, err := q.findListing(ctx, plan)
	if err != nil {
		return err
	}
	if q.subject == "" {
		return web.WriteJSON(q.W, http.StatusOK, l.tagVersions())
	}
	o, err := l.tagged(q.subject)
	if err != nil {
		return err
	}
	return web.WriteJSON(q.W, http.StatusOK, o.name)
}

func (q *request) setTag(ctx context.Context) error {
	if err := checkTag(q.subject); err != nil {
		return err
	}
	var text string
	if err := readSmallJSON(q, &text, `a version as a JSON string, such as "1.2.3"`); err != nil {
		return err
	}
	target, err := parseVersion(text)
	if err != nil {
		return err
	}
	_, err = q.Backend.Catalog.SetTag(ctx, &v1.SetTagRequest{Repository: q.Repository, Package: q.Package, Tag: q.subject, Version: target.String()})
	if err != nil {
		return err
	}
	return q.ok(http.StatusOK)
}

func (q *request) deleteTag(ctx context.Context) error {
	if _, err := q.Backend.Catalog.DeleteTag(ctx, &v1.DeleteTagRequest{Repository: q.Repository, Package: q.Package, Tag: q.subject}); err != nil {
		return err
	}
	return q.ok(http.StatusOK)
}

func readSmallJSON[T any](q *request, into *T, expected string) error {
	body, err := io.ReadAll(io.LimitReader(web.Body(q.R), maxSmallBody))
	if err != nil {
		return err
	}
	if json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), into) != nil {
		return web.Refuse(http.StatusBadRequest, "malformed JSON: the body must be %s", expected)
	}
	return nil
}
