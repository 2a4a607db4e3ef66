package kit

import (
	"context"
	"math"
	"runtime"
	"strconv"
	"sync"
	"time"
	"weak"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const (
	buildTimeout = time.Minute
	entryBytes   = 512
)

// Cache builds a value once for each state of what it is made from. The caller must have just
// read that state from the backend, which is what authorizes a hit. Dropping the cache changes no answer.
type Cache[T any] struct {
	// entries are keyed by name alone, so that a new state replaces the old.
	entries *otter.Cache[string, entry[T]]
	builds  singleflight.Group
	// inUse finds a value that was too large to keep, while any request still has it. It maps
	// a name and a state to a weak.Pointer[T].
	inUse sync.Map
}

type entry[T any] struct {
	state string
	value *T
}

// NewCache returns a Cache that holds about maxBytes.
func NewCache[T any](maxBytes int64, weigh func(*T) int) *Cache[T] {
	return &Cache[T]{entries: otter.Must(&otter.Options[string, entry[T]]{
		MaximumWeight: uint64(max(maxBytes, 1)),
		Weigher: func(name string, e entry[T]) uint32 {
			return uint32(min(entryBytes+len(name)+len(e.state)+weigh(e.value), math.MaxUint32))
		},
	})}
}

// StateOf tells a revision of a package from every other. It has the time too, since a
// restored database repeats ids and revisions.
func StateOf(pkg *v1.Package) string {
	state := make([]byte, 0, 96)
	for _, number := range [...]int64{pkg.GetId(), pkg.GetRevision(), pkg.GetUpdateTime().AsTime().UnixNano()} {
		state = append(strconv.AppendInt(state, number, 16), ' ')
	}
	return string(append(state, pkg.GetPolicyRevision()...))
}

// Get returns the value for the state. Concurrent misses share one build, which outlives the caller that began it.
func (c *Cache[T]) Get(ctx context.Context, name, state string, build func(context.Context) (*T, error)) (*T, error) {
	if found, ok := c.entries.GetIfPresent(name); ok && found.state == state {
		return found.value, nil
	}
	key := strconv.Quote(name) + state
	load := func(ctx context.Context) (*T, error) {
		value, err := c.findOrBuild(ctx, key, build)
		if err == nil {
			c.entries.Set(name, entry[T]{state, value})
		}
		return value, err
	}
	var ours bool
	shared, err, _ := c.builds.Do(key, func() (any, error) {
		ours = true
		return load(context.WithoutCancel(ctx))
	})
	// The build ran with another caller's token and limits, so its refusal is not ours.
	if err != nil && !ours {
		return load(ctx)
	}
	return shared.(*T), err
}

func (c *Cache[T]) findOrBuild(ctx context.Context, key string, build func(context.Context) (*T, error)) (*T, error) {
	if known, ok := c.inUse.Load(key); ok {
		if value := known.(weak.Pointer[T]).Value(); value != nil {
			return value, nil
		}
	}
	ctx, cancel := context.WithTimeout(ctx, buildTimeout)
	defer cancel()
	value, err := build(ctx)
	if err == nil {
		pointer := weak.Make(value)
		c.inUse.Store(key, pointer)
		runtime.AddCleanup(value, func(key string) { c.inUse.CompareAndDelete(key, pointer) }, key)
	}
	return value, err
}
