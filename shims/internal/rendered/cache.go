package rendered

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const (
	renderTimeout = time.Minute
	entryBytes    = 512
)

// Cache renders once per package, revision and variant. The caller must have
// just read the package from the backend, which is what authorizes a hit.
// Dropping the cache changes no answer.
type Cache[V interface{ Weight() int }] struct {
	entries *otter.Cache[key, entry[V]]
	flights singleflight.Group
}

// key leaves the revision out, so that a new one replaces the old.
type key struct {
	pkg     int64
	variant string
}

// stamp has the time too, since a restored database repeats ids and revisions.
type stamp struct {
	revision, seconds, nanos int64
	text                     string
}

// StampOf tells a revision of a package from every other, for GetMerged.
func StampOf(pkg *v1.Package) string {
	return fmt.Sprint(pkg.GetId(), stampOf(pkg))
}

func stampOf(pkg *v1.Package) stamp {
	return stamp{pkg.GetRevision(), pkg.GetUpdateTime().GetSeconds(), int64(pkg.GetUpdateTime().GetNanos()), pkg.GetPolicyRevision()}
}

type entry[V any] struct {
	stamp stamp
	value V
}

// NewCache returns a Cache that holds about maxBytes.
func NewCache[V interface{ Weight() int }](maxBytes int64) *Cache[V] {
	return &Cache[V]{entries: otter.Must(&otter.Options[key, entry[V]]{
		MaximumWeight: uint64(max(maxBytes, 1)),
		Weigher: func(k key, e entry[V]) uint32 {
			return uint32(min(entryBytes+len(k.variant)+len(e.stamp.text)+e.value.Weight(), math.MaxUint32))
		},
	})}
}

// Get returns the rendering of the package's revision, or of a later one.
// Concurrent misses share one render, which outlives the caller that began it.
func (c *Cache[V]) Get(ctx context.Context, pkg *v1.Package, variant string, render func(context.Context) (V, error)) (V, error) {
	return c.get(ctx, key{pkg.GetId(), variant}, stampOf(pkg), render)
}

// GetMerged is Get for what is made from upstreams or from several packages. The
// name must tell which sources, and the state what the caller has just read of each.
func (c *Cache[V]) GetMerged(ctx context.Context, name, state string, render func(context.Context) (V, error)) (V, error) {
	return c.get(ctx, key{variant: name}, stamp{text: state}, render)
}

func (c *Cache[V]) get(ctx context.Context, k key, wanted stamp, render func(context.Context) (V, error)) (V, error) {
	if found, ok := c.entries.GetIfPresent(k); ok && found.stamp == wanted {
		return found.value, nil
	}
	load := func(ctx context.Context) (V, error) {
		ctx, cancel := context.WithTimeout(ctx, renderTimeout)
		defer cancel()
		value, err := render(ctx)
		if err == nil {
			c.entries.Set(k, entry[V]{wanted, value})
		}
		return value, err
	}
	var ours bool
	shared, err, _ := c.flights.Do(fmt.Sprint(k, wanted), func() (any, error) {
		ours = true
		return load(context.WithoutCancel(ctx))
	})
	// The render ran with another caller's token and limits, so its refusal is not ours.
	if err != nil && !ours {
		return load(ctx)
	}
	return shared.(V), err
}
