package server

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/stowage-registry/stowage/app/config"
	"github.com/stowage-registry/stowage/backend"
	"github.com/stowage-registry/stowage/backend/blobstore/traced"
	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/events/webhooks"
	"github.com/stowage-registry/stowage/backend/remote"
	"github.com/stowage-registry/stowage/backend/upload"
	"github.com/stowage-registry/stowage/client"
	"github.com/stowage-registry/stowage/console/ui"
	"github.com/stowage-registry/stowage/internal/datadir"
	"github.com/stowage-registry/stowage/internal/disk"
	"github.com/stowage-registry/stowage/internal/redisconn"
	"github.com/stowage-registry/stowage/shims"
	"github.com/stowage-registry/stowage/workers"
)

const schemaCheckInterval = 5 * time.Second

func (s *Server) embedded() bool { return s.config.DatabaseURL == "" }

func (s *Server) dataDir() datadir.Dir { return datadir.Dir(s.config.DataDir) }

func (s *Server) startBackend(ctx context.Context) error {
	database, closeDatabase, err := OpenDatabase(ctx, s.config, s.Environment, false)
	if err != nil {
		return err
	}
	s.onStop(func(context.Context) error { return closeDatabase() })
	store, err := openStore(ctx, s.config, s.pools)
	if err != nil {
		return err
	}
	if s.Telemetry.Tracing() {
		store = traced.Wrap(store, s.Telemetry.Traces)
	}
	var guard *disk.Guard
	checkSpace := func() error { return nil }
	if s.embedded() {
		if err := s.dataDir().EnsureEncryptionKey(s.config.EncryptionKey); err != nil {
			return err
		}
		if guard, err = disk.NewGuard(s.config.DataDir, s.config.MinFreeSpace); err != nil {
			return err
		}
		checkSpace = guard.Check
	}

	var urlLifetime time.Duration
	if s.config.StorageRedirects {
		urlLifetime = s.config.SignedURLTTL
	}

	var shared *redis.Client
	if s.config.RedisURL != "" {
		if shared, err = redisconn.Open(s.config.RedisURL); err != nil {
			return err
		}
		s.onStop(func(context.Context) error { return shared.Close() })
		if s.Telemetry.Tracing() {
			redisconn.Trace(shared, s.Telemetry.Traces)
		}
	}

	upstreams, err := s.upstreamConfig()
	if err != nil {
		return err
	}
	identity := s.config.Auth
	identity.EncryptionKey, identity.Proxy, identity.SignIn.ReturnURL = upstreams.EncryptionKey, upstreams.Proxy, s.config.ExternalURL+ui.ReturnPath
	receivers := webhooks.Config{Config: s.config.Webhooks, EncryptionKey: upstreams.EncryptionKey}
	receivers.Proxy, receivers.Network = upstreams.Proxy, s.Network
	scans := s.config.Scanner
	scans.Dir, scans.MinFreeSpace = upstreams.SpoolDir, upstreams.MinFreeSpace
	s.Backend, err = backend.New(ctx, backend.Config{
		Auth: identity, Remote: upstreams, ShimKey: s.config.ShimKey, Ecosystems: shims.Ecosystems(), ReleaseReaders: shims.ReleaseReaders(),
		Redis: shared, SignedURLLifetime: urlLifetime, RequireProfileApproval: s.config.RequireProfileApproval,
		DB: database, Sole: s.embedded(), Disk: guard, Store: store, Clock: s.Clock, Telemetry: s.Telemetry, Log: s.Log,
		DiskCache: s.diskCacheConfig(store),
		Pools:     s.pools, Reads: s.reads, Refusals: &s.refusals,
		Webhooks: receivers, Scanner: scans, DownloadLogRetention: s.config.DownloadLogRetention,
		Accounting: s.config.Accounting,
		Lifecycle:  s.config.Lifecycle,
		Catalog:    catalog.Config{MaxVersions: s.config.MaxPackageVersions, MaxIndexBytes: s.config.MaxPackageIndexSize},
		Upload: upload.Config{
			MaxBlobSize: s.config.Limits.Blob, MaxOpenSessions: s.config.MaxOpenUploads, TTL: s.config.UploadTTL, CheckSpace: checkSpace,
		},
		UploadCapacity: s.config.UploadCapacity, UploadWait: s.config.UploadWait,
	})
	if err != nil {
		return err
	}
	s.onStop(func(context.Context) error {
		s.Backend.Close()
		return nil
	})
	s.config.ShimKey = s.Backend.ShimKey
	s.api = client.New(s.Backend.InProcess())
	s.needs = []need{{"database", database.CheckWritable}, {"store", func(ctx context.Context) error {
		_, err := store.ReadMarker(ctx)
		return err
	}}}
	s.watchSchema(ctx, database)

	if s.config.Role != config.RoleWorkers {
		if err := s.bootstrap(ctx); err != nil {
			return err
		}
	}
	// No other process can work the jobs of an embedded database.
	if s.config.Role == config.RoleBackend && !s.embedded() {
		return nil
	}
	pool, err := workers.Start(ctx, workers.Config{
		DB: database, Uploads: s.Backend.Uploads, Telemetry: s.Telemetry, Log: s.Log,
		Upstreams: s.Backend.Remotes, UpstreamCheckInterval: s.config.UpstreamCheckInterval,
		Lifecycle: workers.Lifecycle{Objects: s.Backend.Lifecycle.Objects, Janitor: s.Backend.Lifecycle, Interval: s.config.LifecycleInterval},
		Events:    workers.Events{Webhooks: s.Backend.Webhooks, Downloads: s.Backend.DownloadLog},
		Security: workers.Security{
			Advisories: s.Backend.Advisories, Findings: s.Backend.Findings, SyncInterval: s.config.AdvisorySyncInterval, ScanTimeout: scans.Timeout,
		},
		Accounting: workers.Accounting{
			Ledger: s.Backend.Ledger, DrainInterval: s.config.Accounting.DrainInterval,
			ReconciliationInterval: s.config.Accounting.ReconciliationInterval, ReconciliationConcurrency: s.config.ReconciliationConcurrency,
		},
	})
	if err == nil {
		s.onStop(func(ctx context.Context) error { return pool.Stop(context.WithoutCancel(ctx)) })
	}
	return err
}

// watchSchema ends the process once a newer release has declared this one too old.
func (s *Server) watchSchema(ctx context.Context, database *db.DB) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	timer := s.Clock.NewTimer(schemaCheckInterval)
	s.onStop(func(context.Context) error {
		cancel()
		return nil
	})
	go func() {
		defer timer.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-timer.Chan():
				timer.Reset(schemaCheckInterval)
			}
			if err := database.CheckSchema(ctx); errors.Is(err, db.ErrTooOld) {
				s.failed <- err
				return
			}
		}
	}()
}

// upstreamConfig takes a generated key only with the embedded database: replicas
// that each had their own could not read each other's credentials.
func (s *Server) upstreamConfig() (upstreams remote.Config, err error) {
	upstreams = s.config.Upstreams
	upstreams.Network, upstreams.EncryptionKey = s.Network, s.config.EncryptionKey
	upstreams.SpoolDir = SpoolDir(s.config)
	upstreams.SpoolSize, upstreams.MinFreeSpace, upstreams.MaxBlobSize = s.config.SpoolSize, s.config.MinFreeSpace, s.config.Limits.Blob
	if s.embedded() {
		upstreams.EncryptionKey, err = s.dataDir().LoadEncryptionKey(s.config.EncryptionKey)
	}
	return upstreams, err
}

func (s *Server) bootstrap(ctx context.Context) error {
	dir := s.dataDir()
	result, err := s.Backend.Bootstrap(ctx, backend.AdminToken{
		Configured: s.config.AdminToken,
		Save: func(secret string) error {
			if err := dir.Create(); err != nil {
				return err
			}
			return datadir.WriteLine(dir.AdminToken(), secret)
		},
	})
	if err != nil {
		return err
	}
	s.FirstStart = result.FirstStart
	if result.AdoptedToken {
		// The token in it has just been revoked.
		if err := os.Remove(dir.AdminToken()); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

// recordURL lets the CLI on this machine find a server on another port. A full
// or read-only disk is no reason not to serve.
func (s *Server) recordURL(ctx context.Context) {
	if s.Backend == nil || s.config.Role == config.RoleWorkers {
		return
	}
	url := s.URL
	if s.config.TLSCertFile != "" {
		url = cmp.Or(s.config.ExternalURL, url) // The certificate is for a name.
	}
	if err := datadir.WriteLine(s.dataDir().URL(), url); err != nil {
		s.Log.DebugContext(ctx, "the URL was not recorded in the data directory", "error", err)
	}
}
