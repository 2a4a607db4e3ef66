// Package backend assembles the parts that own all state, and serves them as
// one API. It is not offered to other programs: they use gen/ and client/.
package backend

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/jonboulle/clockwork"
	"github.com/redis/go-redis/v9"

	"github.com/stowage-registry/stowage/backend/accounting"
	"github.com/stowage-registry/stowage/backend/accounting/counterbuf"
	"github.com/stowage-registry/stowage/backend/admission/records"
	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/backend/blobstore/diskcache"
	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/changes"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/download"
	"github.com/stowage-registry/stowage/backend/events/webhooks"
	"github.com/stowage-registry/stowage/backend/findings/scanner"
	"github.com/stowage-registry/stowage/backend/lifecycle"
	"github.com/stowage-registry/stowage/backend/remote"
	"github.com/stowage-registry/stowage/backend/repository"
	"github.com/stowage-registry/stowage/backend/rpc"
	"github.com/stowage-registry/stowage/backend/search"
	"github.com/stowage-registry/stowage/backend/upload"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/disk"
	"github.com/stowage-registry/stowage/internal/ecosystem"
	"github.com/stowage-registry/stowage/internal/fair"
	"github.com/stowage-registry/stowage/internal/telemetry"
)

const (
	lastUseInterval = 30 * time.Second
	closeTimeout    = 5 * time.Second
)

// Config is what a Backend stands on. It closes none of it.
type Config struct {
	DB *db.DB
	// Sole says that no other backend can use the database.
	Sole bool
	// Disk is the database's, and nil unless that is on this machine.
	Disk      *disk.Guard
	Store     blobstore.Store
	DiskCache diskcache.Config
	// Redis is nil when there is none.
	Redis     *redis.Client
	Clock     clockwork.Clock
	Telemetry telemetry.Providers
	Log       *slog.Logger
	// Pools, Reads and Refusals are the whole process's, and so its shims' too.
	Pools    *fair.Set
	Reads    *fair.Reads
	Refusals *records.Buffer

	// Ecosystems has the naming rules of every format.
	Ecosystems []*ecosystem.Ecosystem
	// ReleaseReaders has the formats that can be promoted from a cache's archive.
	ReleaseReaders map[v1.Format]ecosystem.ReleaseReader

	Auth       auth.Config
	Accounting accounting.Config
	Lifecycle  lifecycle.Config
	Catalog    catalog.Config
	Upload     upload.Config
	Remote     remote.Config
	Webhooks   webhooks.Config
	Scanner    scanner.Config
	// DownloadLogRetention is how long after its last read a reader is forgotten.
	DownloadLogRetention time.Duration
	// ShimKey is empty to make one up, which only shims in this process can learn.
	ShimKey string
	// UploadCapacity is zero to derive it from the memory limit.
	UploadCapacity         int64
	UploadWait             time.Duration
	RequireProfileApproval bool
	// SignedURLLifetime is zero unless reads may be redirected to the store.
	SignedURLLifetime time.Duration
}

// Backend is one replica.
type Backend struct {
	rpc.Parts
	DB *db.DB

	server *connect.Server
	stop   context.CancelFunc
	loops  sync.WaitGroup
}

// New assembles a backend and starts its loops. Close ends them.
func New(ctx context.Context, config Config) (*Backend, error) {
	marker := lifecycle.NewMarker(config.DB, config.Store, config.Clock, config.Log)
	if err := marker.Check(ctx); err != nil {
		return nil, err
	}
	observers, err := config.Telemetry.ObserveServer()
	if err != nil {
		return nil, fmt.Errorf("instrument the API: %w", err)
	}
	installation, err := config.DB.Read.GetInstallation(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the installation's id: %w", err)
	}
	var buffer accounting.Buffer
	if config.Redis != nil {
		buffer = counterbuf.New(config.Redis, installation.ID, config.Log)
	}
	ledger, err := accounting.NewLedger(config.DB, buffer, config.Clock, config.Telemetry.Metrics, config.Log, config.Accounting)
	if err != nil {
		return nil, err
	}
	if config.ShimKey == "" {
		config.ShimKey = rand.Text()
	}
	feed := changes.NewFeed(config.DB, config.Sole)
	directory, err := auth.NewDirectory(config.DB, feed, config.Clock, config.Log, config.Auth)
	if err != nil {
		return nil, err
	}
	b := &Backend{
		Parts: rpc.Parts{
			ShimKey: config.ShimKey, Clock: config.Clock, Pools: config.Pools, Reads: config.Reads,
			Ecosystems: config.Ecosystems, Disk: config.Disk, Changes: feed, Log: config.Log, Auth: directory,
			Ledger: ledger, Repositories: repository.New(config.DB, feed, ledger, config.Clock),
			Catalog: catalog.New(config.DB, feed, ledger, config.Clock, config.Catalog),
		},
		DB: config.DB,
	}
	if err := b.assembleAdmission(ctx, config, installation.ID); err != nil {
		return nil, err
	}
	if err := b.assembleEvents(config, installation.ID); err != nil {
		return nil, err
	}
	spool := disk.NewSpool(config.Remote.SpoolDir, config.Remote.MinFreeSpace)
	if err := b.assemblePolicy(config, spool); err != nil {
		return nil, err
	}
	b.Search = search.New(config.DB, b.Repositories, b.Policy, config.Ecosystems)
	b.Uploads = upload.New(config.DB, config.Store, b.Gate, b.Catalog, config.Clock, config.Upload)
	copies, err := diskcache.New(config.Store, config.DiskCache, config.Clock, config.Log, config.Telemetry.Metrics)
	if err != nil {
		return nil, err
	}
	b.Downloads = download.New(b.Catalog, config.Store, copies, ledger, b.DownloadLog, config.SignedURLLifetime)
	b.Lifecycle = lifecycle.New(lifecycle.Parts{
		DB: config.DB, Store: config.Store, Marker: marker, Repositories: b.Repositories, Catalog: b.Catalog,
		Policy: b.Policy, Uploads: b.Uploads, Clock: config.Clock, Log: config.Log,
	}, config.Lifecycle)
	if err := b.Lifecycle.Resume(ctx); err != nil {
		return nil, err
	}
	b.Remotes, err = remote.New(remote.Parts{
		DB: config.DB, Objects: copies, Repositories: b.Repositories, Catalog: b.Catalog, Uploads: b.Uploads, Gate: b.Gate, Ledger: ledger,
		DownloadLog: b.DownloadLog, Pools: config.Pools, Clock: config.Clock, Log: config.Log, Traces: config.Telemetry.Traces, Metrics: config.Telemetry.Metrics,
	}, config.Remote)
	if err != nil {
		return nil, err
	}
	if err := b.assembleFindings(config, spool); err != nil {
		return nil, err
	}
	b.server = rpc.NewServer(b.Parts, observers...)

	ctx, b.stop = context.WithCancel(context.WithoutCancel(ctx))
	b.every(ctx, db.AnalyzeInterval, config.DB.AnalyzeGrown)
	b.loops.Go(func() { _ = copies.Tidy(ctx) }) // The next one reports what fails.
	b.every(ctx, diskcache.TidyInterval, copies.Tidy)
	b.every(ctx, changes.PruneInterval, feed.Prune)
	b.every(ctx, lastUseInterval, b.Auth.SaveLastUse)
	b.every(ctx, auth.CleanUpInterval, b.Auth.CleanUp)
	b.every(ctx, accounting.FlushInterval, ledger.Flush)
	b.every(ctx, config.Accounting.DrainInterval, ledger.SaveUses)
	b.every(ctx, config.Accounting.DrainInterval, b.DownloadLog.Save)
	b.loops.Go(func() { b.followEvents(ctx) })
	b.every(ctx, lifecycle.HeartbeatInterval, marker.Beat)
	b.every(ctx, lifecycle.HeartbeatInterval, b.Lifecycle.RecordUptime)
	b.every(ctx, profileInterval, b.Profiles.Refresh)
	b.every(ctx, profileInterval, b.AdmissionLog.Flush)
	return b, nil
}

// every runs work at each interval, and once more when the backend closes.
func (b *Backend) every(ctx context.Context, interval time.Duration, work func(context.Context) error) {
	run := func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		if err := work(ctx); err != nil {
			b.Log.WarnContext(ctx, "background work failed", "error", err)
		}
	}
	timer := b.Clock.NewTimer(interval) // A test's clock would take a ticker through every second of the days that it skips.
	b.loops.Go(func() {
		defer timer.Stop()
		for {
			select {
			case <-timer.Chan():
				timer.Reset(interval)
				run()
			case <-ctx.Done():
				run()
				return
			}
		}
	})
}

// Close saves what is buffered. Call it after the last request.
func (b *Backend) Close() {
	b.Remotes.Close()
	b.Auth.Close()
	b.Webhooks.Close()
	b.Advisories.Close()
	b.stop()
	b.loops.Wait()
}
