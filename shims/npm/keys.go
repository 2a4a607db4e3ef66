package npm

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/web"
)

const maxKeysBytes = 256 << 10

// keySet is the public keys that a registry signs versions with. Each stays as it was sent.
type keySet struct {
	Keys []json.RawMessage `json:"keys"`
}

// signingKeys serves those of all upstreams, for `npm audit signatures`, and beside them ours for hosted
// members. Signatures do not cover a tarball's URL, so they hold for the packuments that we serve.
func (q *request) signingKeys(ctx context.Context, plan kit.Plan) error {
	none := web.NotFound("%s has no upstream that signs its packages", q.Asked)
	sets, incomplete, err := kit.Gather(plan, func(source *kit.Request) (keySet, error) {
		if !source.IsRemote() {
			return keySet{}, none
		}
		keys, err := q.in(source.About("-", "")).upstreamKeys(ctx)
		if web.ReasonOf(err) == v1.ErrorReason_ERROR_REASON_UPSTREAM_INVALID {
			err = none // Some answer any path that they do not know with a page.
		}
		return keys, err
	})
	switch {
	case web.IsNotFound(err):
		return none
	case err != nil:
		return err
	case incomplete != nil:
		return incomplete // npm would report a sound signature as one with an unknown key.
	}
	all := keySet{Keys: []json.RawMessage{}}
	for _, set := range sets {
		all.Keys = append(all.Keys, set.Keys...)
	}
	if len(all.Keys) > 0 && slices.ContainsFunc(plan.Sources, func(source *kit.Request) bool { return !source.IsRemote() }) {
		own, err := loadSigner(ctx, q.Request)
		if err != nil {
			return err
		}
		all.Keys = append(all.Keys, own.publicKey())
	}
	return web.WriteJSON(q.W, http.StatusOK, all)
}

func (q *request) upstreamKeys(ctx context.Context) (keys keySet, _ error) {
	memory := q.Resources.Documents.Share(ctx)
	defer memory.Release()
	fetch := q.fetchExtra("keys", q.UpstreamURL()+"/-/"+keysPath, "keys")
	fetch.Checks.MaxSize = maxKeysBytes
	err := q.ReadDocument(ctx, fetch, func(d *kit.Document) error {
		text, err := d.ReadAll(ctx, memory)
		if keys = (keySet{}); err == nil && json.Unmarshal(text, &keys) != nil {
			return d.BadUpstream("sent signing keys that cannot be read")
		}
		return err
	})
	return keys, err
}
