package db

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// maxGathered is low enough that some callers are being answered while the next statement runs.
	maxGathered = 16
	// laneTimeout is how long a statement may hold up the next, on a cold disk or a dead connection.
	laneTimeout = 10 * time.Millisecond
)

// Gatherer lets lookups share a statement, which costs little more for ten keys
// than for one. A lookup runs at once while there is a free lane, and otherwise joins
// the next statement. It never joins one under way, so it sees every earlier commit.
type Gatherer[K, V any] struct {
	lookUp  func(context.Context, []K) ([]V, error)
	maxKeys int
	// serial keeps a slow statement from handing its lane on.
	serial bool

	mu        sync.Mutex
	freeLanes int
	waiting   []*gathering[K, V]
}

// gathering is the lookups of one statement.
type gathering[K, V any] struct {
	// ctx is the first caller's, whose trace gets the statement.
	ctx    context.Context
	cancel context.CancelFunc
	keys   []K
	// callers counts those that still wait.
	callers int

	done   chan struct{}
	values []V
	err    error
}

// NewGatherer runs at most lanes statements at once, not counting slow ones. lookUp
// returns a value for each key, in order.
func NewGatherer[K, V any](lanes int, lookUp func(context.Context, []K) ([]V, error)) *Gatherer[K, V] {
	return &Gatherer[K, V]{lookUp: lookUp, freeLanes: lanes, maxKeys: maxGathered}
}

// NewSerialGatherer runs one statement at a time, however slow, for up to maxKeys keys.
func NewSerialGatherer[K, V any](maxKeys int, lookUp func(context.Context, []K) ([]V, error)) *Gatherer[K, V] {
	return &Gatherer[K, V]{lookUp: lookUp, freeLanes: 1, maxKeys: maxKeys, serial: true}
}

// Get looks one key up. A caller that gives up fails no other.
func (g *Gatherer[K, V]) Get(ctx context.Context, key K) (none V, err error) {
	joined, position := g.join(ctx, key)
	select {
	case <-joined.done:
		if joined.err != nil {
			return none, joined.err
		}
		return joined.values[position], nil
	case <-ctx.Done():
		g.leave(joined)
		return none, ctx.Err()
	}
}

func (g *Gatherer[K, V]) join(ctx context.Context, key K) (_ *gathering[K, V], position int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.waiting) == 0 || len(g.waiting[len(g.waiting)-1].keys) == g.maxKeys {
		next := &gathering[K, V]{done: make(chan struct{})}
		next.ctx, next.cancel = context.WithCancel(context.WithoutCancel(ctx))
		g.waiting = append(g.waiting, next)
		if g.freeLanes > 0 {
			g.freeLanes--
			go g.runLane()
		}
	}
	last := g.waiting[len(g.waiting)-1]
	last.keys, last.callers = append(last.keys, key), last.callers+1
	return last, len(last.keys) - 1
}

// leave ends a statement that nobody waits for, since it may hang on a dead connection.
func (g *Gatherer[K, V]) leave(left *gathering[K, V]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if left.callers--; left.callers == 0 {
		left.cancel()
		g.waiting = slices.DeleteFunc(g.waiting, func(one *gathering[K, V]) bool { return one == left })
	}
}

func (g *Gatherer[K, V]) runLane() {
	for next := g.take(); next != nil; next = g.take() {
		var handover *time.Timer
		if !g.serial {
			handover = time.AfterFunc(laneTimeout, g.runLane)
		}
		next.values, next.err = g.lookUp(next.ctx, next.keys)
		next.cancel()
		close(next.done)
		if handover != nil && !handover.Stop() {
			return
		}
	}
}

// take frees the lane when nothing waits.
func (g *Gatherer[K, V]) take() *gathering[K, V] {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.waiting) == 0 {
		g.freeLanes++
		return nil
	}
	next := g.waiting[0]
	g.waiting = slices.Delete(g.waiting, 0, 1)
	return next
}
