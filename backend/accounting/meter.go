package accounting

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/internal/sums"
)

const (
	// FlushInterval is how long traffic stays in a replica's memory.
	FlushInterval = time.Second
	// maxJournalWrites is the number of writes after which a replica folds a scope itself.
	// Every write under a quota reads the tail, so it must stay short with no worker too.
	maxJournalWrites = 500
	// usesPerStatement bounds the rows that one statement locks.
	usesPerStatement = 5000
)

// VersionKey identifies a version.
type VersionKey struct {
	Namespace        uuid.UUID
	Package, Version int64
}

type scopeDay struct {
	scope Scope
	day   Day
}

type use struct {
	at        time.Time
	downloads int64
}

// meter is what a replica has counted and not yet passed on.
type meter struct {
	mu      sync.Mutex
	traffic sums.Map[scopeDay, Traffic]
	uses    sums.Map[VersionKey, use]
	dirty   map[Scope]bool
	// writes counts up to maxJournalWrites for each scope.
	writes map[Scope]int

	// flushing makes a flush wait for the one under way, whose traffic it would miss.
	flushing sync.Mutex
}

// CountRead counts a read of a repository's file. It touches only memory.
func (l *Ledger) CountRead(repository Scope, traffic Traffic, version VersionKey) {
	now := l.clock.Now()
	day := DayOf(now)
	l.meter.mu.Lock()
	defer l.meter.mu.Unlock()
	if traffic != (Traffic{}) {
		l.meter.addTraffic(Tally{repository, day, traffic})
		l.meter.addTraffic(Tally{NamespaceScope(repository.Namespace), day, traffic})
	}
	if version != (VersionKey{}) {
		l.meter.addUse(version, use{now, traffic.Downloads})
	}
}

// Used counts a read of a version whose traffic has been counted already.
func (l *Ledger) Used(version VersionKey, downloads int64) {
	now := l.clock.Now()
	l.meter.mu.Lock()
	defer l.meter.mu.Unlock()
	l.meter.addUse(version, use{now, downloads})
}

// Journaled notes that a transaction has committed a movement.
func (l *Ledger) Journaled(repository Scope) {
	l.meter.mu.Lock()
	defer l.meter.mu.Unlock()
	for _, scope := range [...]Scope{repository, NamespaceScope(repository.Namespace)} {
		l.meter.dirty[scope] = true
		l.meter.writes[scope]++
	}
}

func (m *meter) addTraffic(tally Tally) {
	sum := m.traffic.At(scopeDay{tally.Scope, tally.Day})
	*sum = sum.Plus(tally.Traffic)
}

func (m *meter) addUse(version VersionKey, more use) {
	sum := m.uses.At(version)
	if more.at.After(sum.at) {
		sum.at = more.at
	}
	sum.downloads += more.downloads
}

func (m *meter) take() (tallies []Tally, dirty, long []Scope) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, traffic := range m.traffic {
		tallies = append(tallies, Tally{key.scope, key.day, *traffic})
	}
	for scope := range m.dirty {
		if dirty = append(dirty, scope); m.writes[scope] >= maxJournalWrites {
			long = append(long, scope)
			delete(m.writes, scope)
		}
	}
	clear(m.traffic)
	clear(m.dirty)
	return tallies, dirty, long
}

// Flush passes this replica's traffic on: to the buffer, or else to the journal.
// What may have arrived one way is never sent again, so nothing counts twice.
func (l *Ledger) Flush(ctx context.Context) error {
	l.meter.flushing.Lock()
	defer l.meter.flushing.Unlock()
	tallies, dirty, long := l.meter.take()
	if len(tallies)+len(dirty) == 0 {
		return nil
	}
	err := ErrNotSent
	if l.buffer != nil {
		err = l.buffer.Add(ctx, tallies, dirty)
	}
	if errors.Is(err, ErrNotSent) {
		err = l.journalTraffic(ctx, tallies)
	} else if err != nil {
		err = l.giveUp(ctx, tallies, err)
	}
	return errors.Join(err, l.foldNow(ctx, long, nil))
}

func (l *Ledger) journalTraffic(ctx context.Context, tallies []Tally) error {
	if len(tallies) == 0 {
		return nil
	}
	err := l.db.Transact(ctx, func(tx *db.Tx) error {
		if err := appendTraffic(ctx, tx, tallies); err != nil {
			return err
		}
		// A failure before the commit is sent is known to have changed nothing.
		return tx.Sync(ctx)
	})
	if errors.Is(err, db.ErrOutcomeUnknown) {
		return l.giveUp(ctx, tallies, err)
	}
	if err != nil {
		l.meter.mu.Lock()
		defer l.meter.mu.Unlock()
		for _, tally := range tallies {
			l.meter.addTraffic(tally)
		}
		return fmt.Errorf("journal traffic: %w", err)
	}
	return nil
}

func (l *Ledger) giveUp(ctx context.Context, tallies []Tally, cause error) error {
	if len(tallies) == 0 {
		return nil // The sweep makes up for lost marks.
	}
	l.metrics.uncertain.Add(ctx, 1)
	return fmt.Errorf("a flush of traffic may be lost: %w", cause)
}

func appendTraffic(ctx context.Context, tx *db.Tx, tallies []Tally) error {
	if len(tallies) == 0 {
		return nil
	}
	var params query.AppendTrafficParams
	for _, tally := range tallies {
		params.NamespaceIDs, params.ScopeIDs = append(params.NamespaceIDs, tally.Scope.Namespace), append(params.ScopeIDs, tally.Scope.ID)
		params.Downloads, params.EgressBytes = append(params.Downloads, tally.Downloads), append(params.EgressBytes, tally.EgressBytes)
		params.Days = append(params.Days, tally.Day.Start())
	}
	return tx.AppendTraffic(ctx, params)
}

// SaveUses writes when versions were last read, and how often they were downloaded.
func (l *Ledger) SaveUses(ctx context.Context) error {
	l.meter.mu.Lock()
	uses := l.meter.uses
	l.meter.uses = sums.Map[VersionKey, use]{}
	l.meter.mu.Unlock()

	var failure error
	for versions := range slices.Chunk(slices.Collect(maps.Keys(uses)), usesPerStatement) {
		var params query.RecordUsesParams
		for _, version := range versions {
			params.NamespaceIDs, params.PackageIDs = append(params.NamespaceIDs, version.Namespace), append(params.PackageIDs, version.Package)
			params.VersionIDs = append(params.VersionIDs, version.Version)
			params.Times, params.Downloads = append(params.Times, uses[version].at), append(params.Downloads, uses[version].downloads)
		}
		if err := l.db.Write.RecordUses(ctx, params); err != nil {
			failure = fmt.Errorf("save the last use of versions: %w", err)
			// A time is safe to write twice, and a count is not.
			l.meter.mu.Lock()
			for _, version := range versions {
				l.meter.addUse(version, use{at: uses[version].at})
			}
			l.meter.mu.Unlock()
		}
	}
	return failure
}
