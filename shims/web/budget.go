package web

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// freeBytes is what a request may hold uncharged, so that large documents cannot
	// crowd out ordinary ones.
	freeBytes = 64 << 10
	// maxOverdraft is how many times its budget a LargeShare may hold.
	maxOverdraft = 3
)

// Budget bounds the bytes that a shim parses or renders at once. Bytes are charged as
// they arrive, so a slow client holds only what it has sent. Nobody waits while holding
// a share, so two growing requests cannot deadlock.
type Budget struct {
	size int64
	left atomic.Int64
	// overdrawn is set while one LargeShare goes on outside the budget.
	overdrawn atomic.Bool

	mu       sync.Mutex
	reserved int64
	// waiting is in order of arrival. overtaken is what has been reserved ahead of an earlier one.
	waiting   []*Share
	overtaken int64
	// released is closed, and replaced, when a reservation ends or the first of those waiting changes.
	released chan struct{}
}

// NewBudget returns a Budget of this many bytes.
func NewBudget(bytes int64) *Budget {
	b := &Budget{size: bytes, released: make(chan struct{})}
	b.left.Store(bytes)
	return b
}

// Share is what one request holds of a Budget. Defer its Release.
type Share struct {
	budget                 *Budget
	size, charged          int64
	reserved, overtook     bool
	mayOverdraw, overdraws bool
}

// Share starts an empty share.
func (b *Budget) Share() *Share { return &Share{budget: b} }

// LargeShare is Share for work that must succeed even if it is larger than the whole
// budget. One at a time may go on outside it.
func (b *Budget) LargeShare() *Share { return &Share{budget: b, mayOverdraw: true} }

// Reserve waits for a share whose size is known beforehand, and which then grows for free.
// It counts as half the budget at most, so that small ones fit beside any other. Together
// they leave a quarter to the shares that cannot wait. Only a quarter can go to those that
// overtake, so that a stream of small ones never keeps a large one out.
func (b *Budget) Reserve(ctx context.Context, bytes int64) (*Share, error) {
	s := &Share{budget: b, charged: min(bytes, b.size/2), reserved: true}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = append(b.waiting, s)
	defer func() {
		if b.waiting[0] == s && len(b.waiting) > 1 {
			b.wake()
		}
		b.waiting = slices.DeleteFunc(b.waiting, func(other *Share) bool { return other == s })
	}()
	for {
		s.overtook = b.waiting[0] != s
		fits := b.reserved == 0 || b.reserved+s.charged <= b.size/4*3 && s.charged <= b.left.Load()
		if fits && (!s.overtook || b.overtaken+s.charged <= b.size/4) {
			break
		}
		if ctx.Err() != nil {
			return nil, errFull()
		}
		released := b.released
		b.mu.Unlock()
		select {
		case <-released:
		case <-ctx.Done():
		}
		b.mu.Lock()
	}
	b.reserved += s.charged
	b.left.Add(-s.charged)
	if s.overtook {
		b.overtaken += s.charged
	}
	return s, nil
}

func (b *Budget) wake() {
	close(b.released)
	b.released = make(chan struct{})
}

func errFull() error {
	return Unavailable("the registry is busy: large documents fill its max_parse_memory")
}

// Grow charges n more bytes, or fails with a retryable Problem.
func (s *Share) Grow(n int) error {
	s.size += int64(n)
	if !s.overdraws {
		due := s.size - freeBytes - s.charged
		if due <= 0 || s.reserved {
			return nil
		}
		if s.charged += due; s.budget.left.Add(-due) >= 0 {
			return nil
		}
		if s.overdraws = s.mayOverdraw && s.budget.overdrawn.CompareAndSwap(false, true); s.overdraws {
			s.budget.left.Add(s.charged)
			s.charged = 0
		}
	}
	if s.overdraws && s.size/maxOverdraft <= s.budget.size {
		return nil
	}
	return errFull()
}

// Release gives everything back.
func (s *Share) Release() {
	b := s.budget
	if s.overdraws {
		b.overdrawn.Store(false)
	}
	b.left.Add(s.charged)
	if s.reserved {
		b.mu.Lock()
		b.reserved -= s.charged
		if s.overtook {
			b.overtaken -= s.charged
		}
		b.wake()
		b.mu.Unlock()
	}
	s.size, s.charged, s.overdraws, s.reserved = 0, 0, false, false
}

// Buffer is a writer to memory that charges a Share.
type Buffer struct {
	share *Share
	bytes bytes.Buffer
}

// Buffer returns an empty Buffer.
func (s *Share) Buffer() *Buffer { return &Buffer{share: s} }

func (b *Buffer) Write(p []byte) (int, error) {
	if err := b.share.Grow(len(p)); err != nil {
		return 0, err
	}
	return b.bytes.Write(p)
}

// Bytes returns what was written.
func (b *Buffer) Bytes() []byte { return b.bytes.Bytes() }
