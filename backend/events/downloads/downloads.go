// Package downloads keeps the log of who has read which version, and of each principal's traffic.
// A read touches only memory. Each replica adds its sums to the database every few seconds.
package downloads

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/jonboulle/clockwork"
	"go.opentelemetry.io/otel/metric"

	"github.com/stowage-registry/stowage/backend/accounting"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/events"
	"github.com/stowage-registry/stowage/backend/repository"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/fair"
	"github.com/stowage-registry/stowage/internal/sums"
	"github.com/stowage-registry/stowage/internal/telemetry"
)

const (
	// With maxUnsaved readers in memory, as in an outage of the database, a new one loses its
	// address. With twice as many it is dropped.
	maxUnsaved    = 100_000
	savedAtOnce   = 2000
	expiredAtOnce = 10_000
	maxTags       = 10
)

// Reader is who reads, and how.
type Reader struct {
	Who events.Who
	// Through is the virtual repository that was asked, or nil.
	Through *repository.Repository
}

// Read is one read of a repository's file.
type Read struct {
	Reader
	Repository *repository.Repository
	Traffic    accounting.Traffic

	// The rest is set if the file counts as a download of a version.
	Package, Version string
	// FromStart says that the first byte was sent.
	FromStart bool
	// Stored is where to look up an image's tags, and Tag is the one that was asked for.
	Stored accounting.VersionKey
	Tag    string
}

type reader struct {
	repository, through uuid.UUID
	format              v1.Format
	pkg, version        string
	who                 events.Who
}

type reads struct {
	count       int64
	first, last time.Time
	stored      accounting.VersionKey
	// tags are those that were asked for.
	tags []string
}

// add takes reads that came earlier or later.
func (r *reads) add(more *reads) {
	for _, tag := range more.tags {
		if len(r.tags) < maxTags && !slices.Contains(r.tags, tag) {
			r.tags = append(r.tags, tag)
		}
	}
	if r.count += more.count; r.first.IsZero() || more.first.Before(r.first) {
		r.first = more.first
	}
	if more.last.After(r.last) {
		r.last = more.last
	}
	r.stored = cmp.Or(r.stored, more.stored)
}

type readerDay struct {
	repository uuid.UUID
	principal  string
	day        accounting.Day
}

// Log is safe for concurrent use, from several processes too.
type Log struct {
	db        *db.DB
	clock     clockwork.Clock
	retention time.Duration
	dropped   metric.Int64Counter

	mu      sync.Mutex
	readers sums.Map[reader, reads]
	traffic sums.Map[readerDay, accounting.Traffic]
	// saving makes a Save wait for the one under way, whose reads it would miss.
	saving sync.Mutex
}

// New returns a Log that forgets a reader so long after its last read.
func New(database *db.DB, clock clockwork.Clock, meters metric.MeterProvider, retention time.Duration) (l *Log, err error) {
	l = &Log{db: database, clock: clock, retention: retention, readers: sums.Map[reader, reads]{}, traffic: sums.Map[readerDay, accounting.Traffic]{}}
	l.dropped, err = meters.Meter("stowage/downloads").Int64Counter("download_log.dropped",
		metric.WithDescription("Reads that the download log had no room for."))
	return l, err
}

// Note counts a read.
func (l *Log) Note(ctx context.Context, read Read) {
	if read.Version == "" && read.Traffic == (accounting.Traffic{}) {
		return
	}
	now, repo := l.clock.Now(), read.Repository
	l.mu.Lock()
	defer l.mu.Unlock()
	if read.Traffic != (accounting.Traffic{}) {
		l.addTraffic(readerDay{repo.ID, read.Who.Name, accounting.DayOf(now)}, read.Traffic)
	}
	if read.Version == "" {
		return
	}
	key := reader{repo.ID, cmp.Or(read.Through, repo).ID, repo.Format, read.Package, read.Version, read.Who}
	sum, known := l.readers[key]
	if !known && len(l.readers) >= maxUnsaved {
		key.who.Address = ""
		if sum, known = l.readers[key]; !known && len(l.readers) >= 2*maxUnsaved {
			l.dropped.Add(ctx, 1)
			return
		}
	}
	more := reads{first: now, last: now}
	if read.Tag != "" && repo.TagsExpire() {
		more.tags = []string{read.Tag}
	}
	if read.FromStart {
		more.count = 1
	}
	if !known && repo.TagsExpire() {
		more.stored = read.Stored
	}
	if !known {
		sum = l.readers.At(key)
	}
	sum.add(&more)
}

func (l *Log) addTraffic(key readerDay, more accounting.Traffic) {
	sum := l.traffic.At(key)
	*sum = sum.Plus(more)
}

// Save writes what this replica has counted. What fails is kept for the next time.
func (l *Log) Save(ctx context.Context) (err error) {
	l.saving.Lock()
	defer l.saving.Unlock()
	ctx = fair.WithTenant(ctx, &fair.Tenant{Principal: fair.Background})
	l.mu.Lock()
	readers, traffic := l.readers, l.traffic
	l.readers, l.traffic = sums.Map[reader, reads]{}, sums.Map[readerDay, accounting.Traffic]{}
	l.mu.Unlock()

	for keys := slices.Collect(maps.Keys(readers)); err == nil && len(keys)+len(traffic) > 0; {
		part := keys[:min(len(keys), savedAtOnce)]
		err = l.write(ctx, part, readers, traffic)
		if err != nil && !errors.Is(err, db.ErrOutcomeUnknown) {
			break
		}
		// What may have been written is never counted again. Its reader is, who must not be lost.
		for _, key := range part {
			if err != nil {
				readers[key].count = 0
			} else {
				delete(readers, key)
			}
		}
		keys, traffic = keys[len(part):], nil
	}
	if err == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, sum := range readers {
		l.readers.At(key).add(sum)
	}
	for key, sent := range traffic {
		l.addTraffic(key, *sent)
	}
	return fmt.Errorf("save the download log: %w", err)
}

func (l *Log) write(ctx context.Context, keys []reader, readers sums.Map[reader, reads], traffic sums.Map[readerDay, accounting.Traffic]) error {
	rows := query.AddDownloadsParams{MaxTags: maxTags}
	for _, key := range keys {
		sum, token := readers[key], telemetry.RedactTokens(cmp.Or(key.who.Job, key.who.Token))
		hash := sha256.Sum256(fmt.Appendf(nil, "%s%s%q%q%s%q%q", key.repository, key.through, key.pkg, key.who.Name, key.who.TokenID, key.who.Job+key.who.Token, key.who.Address))
		rows.Packages, rows.Formats = append(rows.Packages, key.pkg), append(rows.Formats, int32(key.format))
		rows.Versions, rows.Readers = append(rows.Versions, key.version), append(rows.Readers, hash[:16])
		rows.RepositoryIDs, rows.ThroughIDs = append(rows.RepositoryIDs, key.repository), append(rows.ThroughIDs, key.through)
		rows.Principals, rows.Addresses = append(rows.Principals, key.who.Name), append(rows.Addresses, key.who.Address)
		rows.TokenIDs, rows.Tokens = append(rows.TokenIDs, key.who.TokenID), append(rows.Tokens, token)
		rows.Counts, rows.FirstTimes, rows.LastTimes = append(rows.Counts, sum.count), append(rows.FirstTimes, sum.first), append(rows.LastTimes, sum.last)
		rows.NamespaceIDs, rows.PackageIDs = append(rows.NamespaceIDs, sum.stored.Namespace), append(rows.PackageIDs, sum.stored.Package)
		rows.VersionIDs, rows.AskedTags = append(rows.VersionIDs, sum.stored.Version), append(rows.AskedTags, strings.Join(sum.tags, " "))
	}
	var days query.AddReaderTrafficParams
	for key, sent := range traffic {
		days.RepositoryIDs, days.Principals = append(days.RepositoryIDs, key.repository), append(days.Principals, key.principal)
		days.Days, days.Downloads, days.EgressBytes = append(days.Days, key.day.Start()), append(days.Downloads, sent.Downloads), append(days.EgressBytes, sent.EgressBytes)
	}
	return l.db.Transact(ctx, func(tx *db.Tx) error {
		if err := errors.Join(tx.AddDownloads(ctx, rows), tx.AddReaderTraffic(ctx, days)); err != nil {
			return err
		}
		return tx.Sync(ctx) // A failure before the commit is sent is known to have changed nothing.
	})
}

// Expire removes a part of the readers whose last read is older than the retention.
func (l *Log) Expire(ctx context.Context) (done bool, err error) {
	before := accounting.DayOf(l.clock.Now().Add(-l.retention)).Start()
	removed, err := l.db.Slow.DeleteOldDownloads(ctx, query.DeleteOldDownloadsParams{Before: before, MaxRows: expiredAtOnce})
	return removed < expiredAtOnce, err
}

// Traffic returns each principal's traffic in the order of its Place.
func (l *Log) Traffic(ctx context.Context, filter accounting.HistoryFilter, daily bool, after string, limit int32) ([]query.ListReaderTrafficRow, error) {
	if err := l.Save(ctx); err != nil {
		return nil, err
	}
	if err := accounting.CheckNamespace(ctx, l.db.Read, filter.Namespace); err != nil {
		return nil, err
	}
	return l.db.Slow.ListReaderTraffic(ctx, query.ListReaderTrafficParams{
		Namespace: filter.Namespace, Everything: slices.Contains(filter.Scopes, "*"), Scopes: filter.Scopes,
		FirstDay: filter.First.Start(), LastDay: filter.Last.Start(), Daily: daily, After: after, MaxRows: limit,
	})
}
