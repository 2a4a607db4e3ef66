package npm

import (
	"context"
	"runtime"
	"sync"
	"weak"

	"golang.org/x/sync/semaphore"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/rendered"
	"github.com/stowage-registry/stowage/shims/web"
)

// passBytes is what a pass over any document needs, mostly for its compressors.
const passBytes = 2 << 20

// parseLimiter bounds the upstream documents that are read at once. Their sizes are known
// beforehand, so unlike a web.Budget it can let a request wait.
type parseLimiter struct {
	room    *semaphore.Weighted
	largest int64
}

func newParseLimiter(bytes int64) *parseLimiter {
	// A document of any size is let in, and leaves room for small ones beside it.
	return &parseLimiter{room: semaphore.NewWeighted(bytes), largest: bytes - bytes/4}
}

func (t *parseLimiter) take(ctx context.Context, documentBytes int64) (release func(), err error) {
	weight := min(documentBytes+passBytes, t.largest)
	if t.room.Acquire(ctx, weight) != nil {
		return nil, web.Unavailable("the registry is busy: packuments wait for its max_parse_memory")
	}
	return func() { t.room.Release(weight) }, nil
}

// sharedCache also finds a value that was too large to keep, while any request still uses it.
type sharedCache[T interface{ Weight() int }] struct {
	kept *rendered.Cache[weighed[T]]
	// inUse maps a name and a state to a weak.Pointer[T].
	inUse sync.Map
}

type weighed[T interface{ Weight() int }] struct{ value *T }

func (w weighed[T]) Weight() int { return (*w.value).Weight() }

func newSharedCache[T interface{ Weight() int }](maxBytes int64) *sharedCache[T] {
	return &sharedCache[T]{kept: rendered.NewCache[weighed[T]](maxBytes)}
}

// ofPackage is rendered.Cache.Get.
func (c *sharedCache[T]) ofPackage(ctx context.Context, pkg *v1.Package, variant string, build func(context.Context) (*T, error)) (*T, error) {
	found, err := c.kept.Get(ctx, pkg, variant, func(ctx context.Context) (weighed[T], error) {
		value, err := build(ctx)
		return weighed[T]{value}, err
	})
	return found.value, err
}

// get is rendered.Cache.GetMerged.
func (c *sharedCache[T]) get(ctx context.Context, name, state string, build func(context.Context) (*T, error)) (*T, error) {
	found, err := c.kept.GetMerged(ctx, name, state, func(ctx context.Context) (weighed[T], error) {
		key := [2]string{name, state}
		if known, ok := c.inUse.Load(key); ok {
			if value := known.(weak.Pointer[T]).Value(); value != nil {
				return weighed[T]{value}, nil
			}
		}
		value, err := build(ctx)
		if err == nil {
			pointer := weak.Make(value)
			c.inUse.Store(key, pointer)
			runtime.AddCleanup(value, func(key [2]string) { c.inUse.CompareAndDelete(key, pointer) }, key)
		}
		return weighed[T]{value}, err
	})
	return found.value, err
}
