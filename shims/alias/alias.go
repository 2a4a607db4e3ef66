// Package alias serves repositories under other host names and path prefixes, by
// rewriting requests to the repositories' own routes.
package alias

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jonboulle/clockwork"
	"golang.org/x/sync/singleflight"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/wire"
	"github.com/stowage-registry/stowage/shims"
	"github.com/stowage-registry/stowage/shims/web"
)

// maxAge is how long ListAliases lets its answer be used, and the most that a
// request waits for one.
const maxAge = time.Second

type table struct {
	loaded time.Time
	// aliases has those of one host first, and then the longer prefixes.
	aliases []*v1.Alias
}

type rewriter struct {
	shims.Config
	clock   clockwork.Clock
	next    http.Handler
	table   atomic.Pointer[table]
	loading singleflight.Group
}

// Rewrite applies the aliases ahead of next. They need the shim key.
func Rewrite(config shims.Config, clock clockwork.Clock, next http.Handler) http.Handler {
	if config.ShimKey == "" {
		return next
	}
	r := &rewriter{Config: config, clock: clock, next: next}
	r.table.Store(&table{})
	return r
}

func (h *rewriter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The API stays on every host, so that no alias can lock an admin out.
	if path := r.URL.Path; !strings.HasPrefix(path, "/stowage.") {
		known := h.table.Load()
		if h.clock.Since(known.loaded) >= maxAge && path != "/healthz" && path != "/readyz" {
			known = h.reload()
		}
		r = known.apply(r)
	}
	h.next.ServeHTTP(w, r)
}

// reload keeps the aliases that it has while the backend does not answer.
func (h *rewriter) reload() *table {
	_, _, _ = h.loading.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(wire.WithCaller(context.Background(), wire.Caller{ShimKey: h.ShimKey}), maxAge)
		defer cancel()
		started := h.clock.Now()
		listed, err := h.Backend.Remotes.ListAliases(ctx, &v1.ListAliasesRequest{})
		if err != nil {
			h.Log.WarnContext(ctx, "the aliases could not be read: check the backend and shim_key", "error", err)
			h.table.Store(&table{h.clock.Now(), h.table.Load().aliases})
			return nil, err
		}
		h.table.Store(&table{started, slices.SortedFunc(slices.Values(listed.GetAliases()), func(a, b *v1.Alias) int {
			return cmp.Or(cmp.Compare(len(b.GetHost()), len(a.GetHost())), cmp.Compare(len(b.GetPathPrefix()), len(a.GetPathPrefix())))
		})})
		return nil, nil
	})
	return h.table.Load()
}

func (t *table) apply(r *http.Request) *http.Request {
	if len(t.aliases) == 0 {
		return r
	}
	host := strings.ToLower(strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), "."))
	path := "/" + strings.TrimLeft(r.URL.Path, "/")
	for _, alias := range t.aliases {
		prefix, byHost, format := alias.GetPathPrefix(), alias.GetHost() != "", shims.Find(alias.GetFormat())
		rest, below := strings.CutPrefix(path, prefix)
		switch {
		case byHost && alias.GetHost() != host, !below, rest != "" && rest[0] != '/', format.Prefix == "":
		case format.Aliasable != nil && prefix+"/" == format.Prefix && !format.Aliasable(path, byHost):
			return r
		default:
			return web.WithAlias(r, web.Alias{Prefix: prefix, ByHost: byHost}, format.Prefix+alias.GetRepository()+rest)
		}
	}
	return r
}
