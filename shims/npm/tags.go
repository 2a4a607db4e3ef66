package npm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

const maxSmallBody = 16 << 10

func (q *request) listTags(ctx context.Context) error {
	versions := map[string]string{}
	list := &v1.ListTagsRequest{Repository: q.repository, Package: q.pkg, PageSize: 1000}
	for tag, err := range client.All(ctx, q.Backend.Catalog.ListTags, list, (*v1.ListTagsResponse).GetTags) {
		if err != nil {
			return err
		}
		versions[tag.GetName()] = tag.GetVersion()
	}
	return web.WriteJSON(q.w, http.StatusOK, versions)
}

func (q *request) getTag(ctx context.Context) error {
	found, err := q.Backend.Catalog.GetVersion(ctx, &v1.GetVersionRequest{
		Repository: q.repository, Package: q.pkg, Selector: &v1.GetVersionRequest_Tag{Tag: q.subject},
	})
	if err != nil {
		return err
	}
	return web.WriteJSON(q.w, http.StatusOK, found.GetVersion().GetName())
}

func (q *request) setTag(ctx context.Context) error {
	if err := cmp.Or(web.Authorize(ctx, q.Backend, q.repository, v1.Role_ROLE_PUBLISHER), checkTag(q.subject)); err != nil {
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
	_, err = q.Backend.Catalog.SetTag(ctx, &v1.SetTagRequest{Repository: q.repository, Package: q.pkg, Tag: q.subject, Version: target.String()})
	if err != nil {
		return err
	}
	return q.ok(http.StatusOK)
}

func (q *request) deleteTag(ctx context.Context) error {
	if _, err := q.Backend.Catalog.DeleteTag(ctx, &v1.DeleteTagRequest{Repository: q.repository, Package: q.pkg, Tag: q.subject}); err != nil {
		return err
	}
	return q.ok(http.StatusOK)
}

func readSmallJSON[T any](q *request, into *T, expected string) error {
	body, err := io.ReadAll(io.LimitReader(web.Body(q.r), maxSmallBody))
	if err != nil {
		return err
	}
	if json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), into) != nil {
		return web.Refuse(http.StatusBadRequest, "malformed JSON: the body must be %s", expected)
	}
	return nil
}
