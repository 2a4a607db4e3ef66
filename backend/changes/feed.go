// Package changes lets a replica cache what it reads from the database, and still
// show every write that any replica has acknowledged.
//
// Triggers leave a record of each write in its transaction. A call first waits for
// one query, shared by all who arrived before it began, for the records that are
// new. That invalidates what they name, and the call may then trust every Cache.
package changes

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
)

const (
	// PruneInterval is how often Prune should run. A record lasts at least this long.
	PruneInterval = 30 * time.Second
	// SoleDelay is how long a sole backend can miss a write of another process. A
	// command that writes beside one waits this long before it reports success.
	SoleDelay = 250 * time.Millisecond

	checkTimeout = 5 * time.Second
	// After a check for busyCallers or more, the next waits until enoughCallers share it, or for busyPause.
	busyCallers, enoughCallers = 4, 20
	busyPause                  = 300 * time.Microsecond
	// maxRecords is the number of changes from which it is quicker to drop everything.
	maxRecords = 5000
	// Snapshots in which no transaction has ended, and in which all have.
	firstSnapshot = "1:1:"
	lastSnapshot  = "9223372036854775807:9223372036854775807:"
)

// Feed follows the database's changes. It is safe for concurrent use.
type Feed struct {
	db       *db.DB
	sole     bool
	subjects subjects
	// last is nil until a check has succeeded.
	last atomic.Pointer[position]

	mu       sync.Mutex
	next     *check
	checking bool
	// enough gets one value when next has enoughCallers, and is emptied when that is taken.
	enough chan struct{}

	// settled is the snapshot of the last Prune.
	settled string
}

// position is what a check saw.
type position struct {
	snapshot        string
	connection      int32
	serverStartedAt time.Time
	// began and writes, this process's count, are from before its query.
	began  time.Time
	writes uint64
}

// check is one query, and all who wait for it.
type check struct {
	callers int
	done    chan struct{}
	err     error
}

// NewFeed returns a Feed. Sole says that no other backend uses the database, so
// that most calls need no query.
func NewFeed(database *db.DB, sole bool) *Feed {
	f := &Feed{db: database, sole: sole, subjects: newSubjects(), enough: make(chan struct{}, 1), settled: firstSnapshot}
	if sole {
		database.OnCommit(func(own query.OwnChangesRow) {
			f.subjects.invalidate(query.ChangesSinceRow{Topic: own.Topic, RepositoryID: own.RepositoryID, Package: own.Package})
		})
	}
	return f
}

// CatchUp returns once no cache holds anything from before a write that was
// acknowledged when it was called.
func (f *Feed) CatchUp(ctx context.Context) error { return f.CatchUpTo(ctx, time.Now()) }

// CatchUpTo is CatchUp for the writes from before a time, which a recent check may have seen already.
func (f *Feed) CatchUpTo(ctx context.Context, since time.Time) error {
	if last := f.last.Load(); last != nil && time.Since(last.began) < SoleDelay && (last.began.After(since) || f.sole && last.writes == f.db.Writes()) {
		return nil
	}
	joined := f.join()
	select {
	case <-joined.done:
		return joined.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *Feed) hasSeenOwnWrites() bool {
	last := f.last.Load()
	return last != nil && last.writes == f.db.Writes()
}

// join never picks the check under way, whose snapshot may be too old.
func (f *Feed) join() *check {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.next == nil {
		f.next = &check{done: make(chan struct{})}
	}
	if f.next.callers++; f.next.callers == enoughCallers {
		f.enough <- struct{}{}
	}
	if !f.checking {
		f.checking = true
		go f.checkWhileAsked()
	}
	return f.next
}

func (f *Feed) checkWhileAsked() {
	for next := f.take(); next != nil; next = f.take() {
		next.err = f.check()
		close(next.done)
		if next.callers >= busyCallers {
			select {
			case <-f.enough:
			case <-time.After(busyPause):
			}
		}
	}
}

func (f *Feed) take() (next *check) {
	f.mu.Lock()
	defer f.mu.Unlock()
	next, f.next = f.next, nil
	f.checking = next != nil
	select {
	case <-f.enough:
	default:
	}
	return next
}

func (f *Feed) check() error {
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	last, now := f.last.Load(), position{began: time.Now(), writes: f.db.Writes()}
	if last == nil {
		last = &position{snapshot: lastSnapshot}
	}
	rows, err := f.db.Changes.ChangesSince(ctx, query.ChangesSinceParams{Since: last.snapshot, MaxRows: maxRecords})
	if err != nil {
		return fmt.Errorf("ask the database what has changed: %w", err)
	}
	now.snapshot, now.connection, now.serverStartedAt = rows[0].Snapshot, rows[0].Connection, rows[0].ServerStartedAt

	otherServer := !now.serverStartedAt.Equal(last.serverStartedAt)
	if otherServer && last.connection != 0 {
		f.db.Reconnect()
	}
	if otherServer || now.connection != last.connection || len(rows) == maxRecords {
		f.subjects.invalidateAll()
	}
	for _, row := range rows {
		f.subjects.invalidate(row)
	}
	f.last.Store(&now)
	return nil
}

// Prune deletes the records that were there at its last call. A replica that has
// not seen them yet drops its caches. Calls must not overlap.
func (f *Feed) Prune(ctx context.Context) error {
	snapshot, err := f.db.Slow.PruneChanges(ctx, f.settled)
	if err != nil {
		return fmt.Errorf("prune the records of changes: %w", err)
	}
	f.settled = snapshot
	return nil
}
