package accounting

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/jonboulle/clockwork"
	"go.opentelemetry.io/otel/metric"

	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/internal/sums"
)

// MaxChunkSize is the most scopes whose job payload fits in 64 KiB.
const MaxChunkSize = 850

// Config holds the settings of the same names.
type Config struct {
	DrainInterval          time.Duration
	ChunkSize              int
	ChunkStaleTimeout      time.Duration
	ReconciliationInterval time.Duration
}

// Ledger counts traffic, and keeps the counters short and true. It is safe for
// concurrent use, from several processes too.
type Ledger struct {
	db *db.DB
	// buffer is nil without Redis.
	buffer  Buffer
	clock   clockwork.Clock
	log     *slog.Logger
	config  Config
	meter   meter
	metrics metrics
}

// NewLedger returns a Ledger. The buffer may be nil.
func NewLedger(database *db.DB, buffer Buffer, clock clockwork.Clock, meters metric.MeterProvider, log *slog.Logger, config Config) (*Ledger, error) {
	if min(config.DrainInterval, config.ChunkStaleTimeout, config.ReconciliationInterval) <= 0 || config.ChunkSize <= 0 || config.ChunkSize > MaxChunkSize {
		return nil, fmt.Errorf("accounting needs positive times and a chunk size of 1 to %d, not %+v", MaxChunkSize, config)
	}
	l := &Ledger{db: database, buffer: buffer, clock: clock, log: log, config: config, meter: meter{
		traffic: sums.Map[scopeDay, Traffic]{}, uses: sums.Map[VersionKey, use]{}, dirty: map[Scope]bool{}, writes: map[Scope]int{},
	}}
	return l, l.registerMetrics(meters.Meter("stowage/accounting"))
}
