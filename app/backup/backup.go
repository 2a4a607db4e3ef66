// Package backup copies an embedded installation to a folder while it serves, and
// back. docs/backup.md describes the folder.
package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jonboulle/clockwork"
	"golang.org/x/sys/unix"

	"github.com/stowage-registry/stowage/app/config"
	"github.com/stowage-registry/stowage/app/server"
	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/lifecycle"
	"github.com/stowage-registry/stowage/internal/datadir"
	"github.com/stowage-registry/stowage/internal/disk"
)

var errOutsideDatabase = errors.New("database_url is set, and this command is for the embedded database: " +
	"use pg_dump and pg_restore as docs/backup.md describes")

// Installation is what is backed up or restored: the server's own settings.
type Installation struct {
	Settings config.Config
	server.Environment
}

func (i Installation) dataDir() datadir.Dir { return datadir.Dir(i.Settings.DataDir) }

// locate returns the backup's folder and the store's, which is "" for a bucket.
func (i Installation) locate(dir string) (_ folder, storeFolder string, err error) {
	if i.Settings.DatabaseURL != "" {
		return "", "", errOutsideDatabase
	}
	if i.Settings.Role == config.RoleShims {
		return "", "", errors.New("the role shims keeps no data: use the backend's settings")
	}
	if dir == "" {
		return "", "", errors.New("the backup's folder is an empty string")
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", "", err
	}
	storeFolder, err = server.StoreFolder(i.Settings)
	return folder(dir), storeFolder, err
}

// checkStore refuses the wrong store, which would look like one that has lost every object.
func (i Installation) checkStore(ctx context.Context, databaseURL string, store blobstore.Store) error {
	database, err := db.Open(ctx, db.Config{URL: databaseURL, PoolSize: 1, Tracing: i.Telemetry.Traces, KeepSchema: true})
	if err != nil {
		return err
	}
	defer database.Close()
	if err := lifecycle.NewMarker(database, store, i.Clock, i.Log).Inspect(ctx); !errors.Is(err, lifecycle.ErrPaused) {
		return err
	}
	return nil
}

// Backup brings the backup in dir up to date. Unless it succeeds, the one that was
// there stays whole. Damage to objects is in the Summary, and is no error.
func (i Installation) Backup(ctx context.Context, dir string, observer Observer) (_ Summary, err error) {
	to, storeFolder, err := i.locate(dir)
	if err != nil {
		return Summary{}, err
	}
	if within(string(to), i.Settings.DataDir) || within(string(to), storeFolder) {
		return Summary{}, fmt.Errorf("%s is inside the data directory or the store, and would be lost with it", to)
	}
	databaseURL, stop, err := server.StartEmbedded(ctx, i.Settings, i.Environment, true)
	if err != nil {
		return Summary{}, err
	}
	defer func() { err = errors.Join(err, stop()) }()

	b := &backup{to: to, databaseURL: databaseURL, clock: i.Clock, tracker: &tracker{observer: observer}}
	if b.encryptionKey, err = i.dataDir().LoadEncryptionKey(i.Settings.EncryptionKey); err != nil {
		return Summary{}, fmt.Errorf("%w; a backup needs the server's settings", err)
	}
	adminToken, err := os.ReadFile(i.dataDir().AdminToken())
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return Summary{}, err
	}
	b.adminToken = strings.TrimSpace(string(adminToken))
	if storeFolder != "" {
		if b.store, err = server.OpenStore(ctx, i.Settings); err != nil {
			return Summary{}, err
		}
		if err := i.checkStore(ctx, databaseURL, b.store); err != nil {
			return Summary{}, err
		}
	}
	return b.run(ctx)
}

// backup is one run of Backup.
type backup struct {
	to          folder
	databaseURL string
	// store is nil for a bucket.
	store                     blobstore.Store
	encryptionKey, adminToken string
	clock                     clockwork.Clock
	tracker                   *tracker
}

func (b *backup) run(ctx context.Context) (Summary, error) {
	if err := os.MkdirAll(string(b.to), 0o700); err != nil {
		return Summary{}, err
	}
	unlock, err := b.to.lock(unix.LOCK_EX)
	if err != nil {
		return Summary{}, err
	}
	defer func() { _ = unlock() }()

	m, err := b.copyAll(ctx)
	if err != nil {
		return Summary{}, err
	}
	if err := b.to.writeManifest(m); err != nil {
		return Summary{}, fmt.Errorf("write the manifest: %w", err)
	}
	b.tracker.begin("Pruning", Amount{})
	summary := b.tracker.summarize(m)
	if summary.Pruned, err = b.to.prune(m); err != nil {
		return summary, fmt.Errorf("the backup is complete, but pruning the previous one failed: %w", err)
	}
	return summary, nil
}

func (b *backup) claim(ctx context.Context, conn *pgx.Conn) error {
	var installation uuid.UUID
	if err := conn.QueryRow(ctx, `SELECT id FROM instance`).Scan(&installation); err != nil {
		return fmt.Errorf("read the installation's id: %w", err)
	}
	if err := b.to.claim(installation); err != nil {
		return err
	}
	// A missing or damaged manifest is what a new backup mends.
	previous, err := b.to.readManifest()
	if errors.Is(err, errNewerRelease) {
		return err
	}
	if previous.Objects != nil && b.store == nil {
		return fmt.Errorf("%s holds objects, which a backup with a bucket as storage_url would drop: choose an empty folder", b.to)
	}
	return nil
}

// copyAll makes everything durable that the manifest it returns names.
func (b *backup) copyAll(ctx context.Context) (m manifest, err error) {
	conn, err := pgx.Connect(ctx, b.databaseURL)
	if err != nil {
		return m, err
	}
	defer conn.Close(context.WithoutCancel(ctx)) // Lets deletion go on.
	if err := b.claim(ctx, conn); err != nil {
		return m, err
	}
	version, err := db.HoldSchema(ctx, conn)
	if err != nil {
		return m, err
	}
	if err := checkSchema("the database", version); err != nil {
		return m, err
	}
	b.tracker.begin("Waiting to pause deletion", Amount{})
	if err := pauseDeletion(ctx, conn); err != nil {
		return m, err
	}

	dir, err := os.MkdirTemp(string(b.to), snapshotPrefix)
	if err != nil {
		return m, err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(dir) // Otherwise the next backup prunes it.
		}
	}()
	if m, err = b.writeSnapshot(ctx, conn, snapshot(dir)); err != nil {
		return m, err
	}
	m.Database.SchemaVersion = version
	if m.Objects != nil {
		b.tracker.begin("Copying objects", m.Objects.Total)
		err := whilePaused(ctx, conn, func(ctx context.Context) error { return snapshot(dir).copyEach(ctx, m.Objects.List, b.copyContent) })
		if err != nil {
			return m, err
		}
		m.Objects.Lacking = b.tracker.lacking
		if err := os.MkdirAll(b.to.join(objectsName), 0o700); err != nil {
			return m, err
		}
		if err := syncShards(b.to.join(objectsName)); err != nil {
			return m, err
		}
	}
	if err := disk.SyncDir(dir); err != nil {
		return m, err
	}
	return m, disk.SyncDir(string(b.to))
}

func (b *backup) writeSnapshot(ctx context.Context, conn *pgx.Conn, to snapshot) (m manifest, err error) {
	m = manifest{TakenAt: b.clock.Now().UTC(), Snapshot: filepath.Base(string(to))}
	if m.EncryptionKey, err = to.writeLine("encryption-key", b.encryptionKey); err != nil {
		return m, err
	}
	if b.adminToken != "" {
		token, err := to.writeLine("admin-token", b.adminToken)
		if err != nil {
			return m, err
		}
		m.AdminToken = &token
	}
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) (err error) {
		if m.Database, err = dumpTables(ctx, tx, to, b.tracker); err == nil && b.store != nil {
			m.Objects, err = listContents(ctx, tx, to)
		}
		return err
	})
	return m, err
}

func (b *backup) copyContent(ctx context.Context, c content) error {
	path := b.to.object(c.SHA256)
	if info, err := os.Stat(path); err == nil && info.Size() == c.Size {
		b.tracker.kept(c)
		return nil
	}
	var firstFault error
	for _, object := range c.Objects {
		err := c.copyTo(ctx, path, func() (io.ReadCloser, error) { return b.store.Open(ctx, object, 0, c.Size) }, b.tracker)
		if err == nil {
			b.tracker.copied(c)
			return nil
		}
		if _, ofSource := errors.AsType[sourceError](err); !ofSource {
			return fmt.Errorf("copy %s: %w", object, err)
		}
		firstFault = cmp.Or(firstFault, err)
	}
	b.tracker.reportMissing(c, firstFault)
	return nil
}

func checkSchema(of string, version int64) error {
	latest, err := db.LatestSchema()
	if err == nil && version > latest {
		return fmt.Errorf("%s has schema version %d, and this release knows up to %d: %w", of, version, latest, errNewerRelease)
	}
	return err
}
