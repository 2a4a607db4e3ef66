// Package catalog keeps packages, versions, files and tags. It knows no package format.
//
// A write takes its locks in one order: the repository, the package, upload
// sessions by id, blobs by digest, the quota.
package catalog

import (
	"context"
	"runtime"

	"github.com/google/uuid"
	"github.com/jonboulle/clockwork"

	"github.com/stowage-registry/stowage/backend/accounting"
	"github.com/stowage-registry/stowage/backend/changes"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/internal/memory"
)

const (
	// entryBytes is roughly what a cached row weighs apart from its content.
	entryBytes = 1 << 10
)

// Config holds the catalog's settings.
type Config struct {
	// MaxVersions bounds the versions of one package, the trash included.
	MaxVersions int32
	// MaxIndexBytes bounds what they put into one document, in a format that has such an index.
	MaxIndexBytes int64
}

// Catalog is safe for concurrent use, from several processes too.
type Catalog struct {
	db     *db.DB
	ledger *accounting.Ledger
	clock  clockwork.Clock
	config Config

	feed     *changes.Feed
	packages *changes.Cache[packageKey, *query.Package]
	files    *changes.Cache[fileKey, *Found]

	filesByName, filesByDigest *db.Batcher[wantedFile, *Found]
}

type packageKey struct {
	repository uuid.UUID
	name       string
}

// New returns a Catalog on the database.
func New(database *db.DB, feed *changes.Feed, ledger *accounting.Ledger, clock clockwork.Clock, config Config) *Catalog {
	c := &Catalog{
		db: database, ledger: ledger, clock: clock, config: config, feed: feed,
		packages: changes.NewCache[packageKey](memory.Detect().LookupCache(), func(p *query.Package) int {
			if p == nil {
				return entryBytes
			}
			return entryBytes + len(p.Properties)
		}),
		files: changes.NewCache[fileKey](memory.Detect().LookupCache(), func(f *Found) int {
			if f == nil {
				return entryBytes
			}
			return entryBytes + len(f.Content) + len(f.Metadata)
		}),
	}
	// With few workers, many lookups share each statement.
	workers := max(runtime.GOMAXPROCS(0)/2, 1)
	c.filesByName, c.filesByDigest = db.NewBatcher(workers, c.findByName), db.NewBatcher(workers, c.findByDigest)
	return c
}

// CatchUp makes later lookups see all that has been written by now. A call needs it
// again only if it has reason to think that something changed while it ran.
func (c *Catalog) CatchUp(ctx context.Context) error { return c.feed.CatchUp(ctx) }

// changeWithoutRevision is for a write that leaves the package's revision alone, and that no trigger records.
func (c *Catalog) changeWithoutRevision(ctx context.Context, file *File, write func(*db.Tx) error) error {
	return c.db.Transact(ctx, func(tx *db.Tx) error {
		if err := write(tx); err != nil {
			return err
		}
		return tx.RecordPackageChange(ctx, query.RecordPackageChangeParams{RepositoryID: file.RepositoryID, Package: file.Package})
	})
}
