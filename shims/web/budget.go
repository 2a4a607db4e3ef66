package web

import (
	"bytes"
	"sync/atomic"
)

// freeBytes is what a request may hold uncharged, so that large documents cannot
// crowd out ordinary ones.
const freeBytes = 64 << 10

// maxOverdraft is how many times its budget a LargeLease may hold.
const maxOverdraft = 3

// Budget bounds the bytes that a shim parses or renders at once. Bytes are
// charged as they arrive and nobody waits, so a slow client holds only what it
// has sent, and two growing requests cannot deadlock.
type Budget struct {
	size int64
	left atomic.Int64
	// overdrawn is set while one LargeLease goes on outside the budget.
	overdrawn atomic.Bool
}

// NewBudget returns a Budget of this many bytes.
func NewBudget(bytes int64) *Budget {
	b := &Budget{size: bytes}
	b.left.Store(bytes)
	return b
}

// Lease is one request's share of a Budget. Defer its Release.
type Lease struct {
	budget                 *Budget
	size, charged          int64
	mayOverdraw, overdraws bool
}

// Lease starts an empty share.
func (b *Budget) Lease() *Lease { return &Lease{budget: b} }

// LargeLease is Lease for work that must succeed even if it is larger than the whole
// budget. One at a time may go on outside it.
func (b *Budget) LargeLease() *Lease { return &Lease{budget: b, mayOverdraw: true} }

// Grow charges n more bytes, or fails with a retryable Problem.
func (l *Lease) Grow(n int) error {
	l.size += int64(n)
	if !l.overdraws {
		due := l.size - freeBytes - l.charged
		if due <= 0 {
			return nil
		}
		if l.charged += due; l.budget.left.Add(-due) >= 0 {
			return nil
		}
		if l.overdraws = l.mayOverdraw && l.budget.overdrawn.CompareAndSwap(false, true); l.overdraws {
			l.budget.left.Add(l.charged)
			l.charged = 0
		}
	}
	if l.overdraws && l.size/maxOverdraft <= l.budget.size {
		return nil
	}
	return Unavailable("the registry is busy: large documents fill its max_parse_memory")
}

// Release gives everything back.
func (l *Lease) Release() {
	if l.overdraws {
		l.budget.overdrawn.Store(false)
	}
	l.budget.left.Add(l.charged)
	l.size, l.charged, l.overdraws = 0, 0, false
}

// Buffer is a writer to memory that charges a Lease.
type Buffer struct {
	lease *Lease
	bytes bytes.Buffer
}

// Buffer returns an empty Buffer.
func (l *Lease) Buffer() *Buffer { return &Buffer{lease: l} }

func (b *Buffer) Write(p []byte) (int, error) {
	if err := b.lease.Grow(len(p)); err != nil {
		return 0, err
	}
	return b.bytes.Write(p)
}

// Bytes returns what was written.
func (b *Buffer) Bytes() []byte { return b.bytes.Bytes() }
