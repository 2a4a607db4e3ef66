// Package catalog keeps namespaces, repositories, packages, versions, files and
// tags. It knows no package format.
//
// A write takes its locks in one order: the repository, the package, upload
// sessions by id, blobs by digest, the quota.
package catalog

import (
	"context"
	"hash/maphash"
	"runtime"

	"github.com/google/uuid"
	"github.com/jonboulle/clockwork"

	"github.com/stowage-registry/stowage/backend/accounting"
	"github.com/stowage-registry/stowage/backend/audit"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/freshcache"
	"github.com/stowage-registry/stowage/backend/names"
)

const (
	cacheBytes = 16 << 20
	// entryBytes is roughly what a cached row weighs apart from its content.
	entryBytes = 1 << 10
)

// Config holds the catalog's settings.
type Config struct {
	// MaxVersions bounds the versions of one package, the trash included.
	MaxVersions int32
}

// Catalog is safe for concurrent use, from several processes too.
type Catalog struct {
	db     *db.DB
	ledger *accounting.Ledger
	clock  clockwork.Clock
	config Config

	repositories    *freshcache.Cache[names.Scope, *Repository]
	repositoryEpoch freshcache.Epoch

	packages *freshcache.Cache[packageKey, *query.Package]
	files    *freshcache.Cache[fileKey, *Found]

	filesByName, filesByDigest *db.Gatherer[wantedFile, *Found]

	// Packages share a fixed number of epochs, chosen by hash.
	packageEpochs [1024]freshcache.Epoch
	seed          maphash.Seed
}

type packageKey struct {
	repository uuid.UUID
	name       string
}

// New returns a Catalog on the database.
func New(database *db.DB, ledger *accounting.Ledger, clock clockwork.Clock, config Config) *Catalog {
	c := &Catalog{
		db: database, ledger: ledger, clock: clock, config: config, seed: maphash.MakeSeed(),
		repositories: freshcache.New[names.Scope](clock, cacheBytes, func(*Repository) int { return entryBytes }),
		packages: freshcache.New[packageKey](clock, cacheBytes, func(p *query.Package) int {
			return entryBytes + len(p.Properties)
		}),
		files: freshcache.New[fileKey](clock, cacheBytes, func(f *Found) int {
			return entryBytes + len(f.Content) + len(f.Metadata)
		}),
	}
	// With few lanes, many lookups share each statement.
	lanes := max(runtime.GOMAXPROCS(0)/2, 2)
	c.filesByName, c.filesByDigest = db.NewGatherer(lanes, c.findByName), db.NewGatherer(lanes, c.findByDigest)
	return c
}

func (c *Catalog) audit(ctx context.Context, tx *db.Tx, action audit.Action, scope names.Scope, detail string) error {
	return audit.Record(ctx, tx, audit.Event{At: c.clock.Now(), Action: action, Scope: scope, Detail: detail})
}

// ForgetFiles drops every cached file, after a change to a blob that any may use.
func (c *Catalog) ForgetFiles() {
	for i := range c.packageEpochs {
		c.packageEpochs[i].Advance()
	}
}

func (c *Catalog) epoch(key packageKey) *freshcache.Epoch {
	return &c.packageEpochs[maphash.Comparable(c.seed, key)%uint64(len(c.packageEpochs))]
}
