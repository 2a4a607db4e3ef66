package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/stowage-registry/stowage/app/localpg"
	"github.com/stowage-registry/stowage/app/server"
	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/lifecycle"
	"github.com/stowage-registry/stowage/internal/disk"
)

// ErrDamagedObject means that an object was whole when it was backed up, and is not now.
var ErrDamagedObject = errors.New("the backup is damaged")

var errNeverCopied = errors.New("it was missing or corrupt when the backup was taken")

// Restore fills a missing or empty data directory from the backup in dir, or
// leaves it empty. With skipDamaged, an ErrDamagedObject only counts in the Summary.
func (i Installation) Restore(ctx context.Context, dir string, skipDamaged bool, observer Observer) (Summary, error) {
	from, storeFolder, err := i.locate(dir)
	if err != nil {
		return Summary{}, err
	}
	unlock, err := from.lock(unix.LOCK_SH)
	if err != nil {
		return Summary{}, err
	}
	defer func() { _ = unlock() }()
	m, err := from.readManifest()
	if err != nil {
		return Summary{}, err
	}
	r := &restore{
		Installation: i, from: from, manifest: m, snapshot: snapshot(from.join(m.Snapshot)),
		storeFolder: storeFolder, skipDamaged: skipDamaged, tracker: &tracker{observer: observer},
	}
	if err := r.check(); err != nil {
		return Summary{}, err
	}
	target := destination{data: i.dataDir()}
	if m.Objects != nil && i.Settings.StorageURL != "" {
		target.outsideStore = storeFolder
	}
	if err := target.fill(func() error { return r.run(ctx) }); err != nil {
		return Summary{}, err
	}
	return r.tracker.summarize(m), nil
}

// restore is one run of Restore.
type restore struct {
	Installation
	from        folder
	manifest    manifest
	snapshot    snapshot
	storeFolder string
	skipDamaged bool
	tracker     *tracker
}

// check finds what it can before anything is written.
func (r *restore) check() error {
	switch hasObjects := r.manifest.Objects != nil; {
	case within(r.Settings.DataDir, string(r.from)), r.storeFolder != "" && within(r.storeFolder, string(r.from)):
		return fmt.Errorf("the data directory or the store is inside the backup %s", r.from)
	case within(string(r.from), r.Settings.DataDir):
		return fmt.Errorf("the backup %s is inside the data directory, which a restore may empty", r.from)
	case hasObjects && r.storeFolder == "":
		return errors.New("this backup's objects go into a folder, and storage_url is a bucket: unset it, or give file:///DIR")
	case !hasObjects && r.Settings.StorageURL == "":
		return errors.New("this backup holds no objects, because they are in a bucket: set storage_url to it")
	}
	if err := checkSchema("the backup", r.manifest.Database.SchemaVersion); err != nil {
		return err
	}
	r.tracker.begin("Checking the backup", Amount{})
	for _, part := range r.manifest.parts() {
		if err := r.snapshot.check(part); err != nil {
			return err
		}
	}
	if key := r.Settings.EncryptionKey; key != "" && hexDigest([]byte(key+"\n")) != r.manifest.EncryptionKey.SHA256 {
		return errors.New("encryption_key is not the backup's key, and could not read what that one protects: unset it")
	}
	return nil
}

func (r *restore) run(ctx context.Context) error {
	if err := r.copySecret(r.manifest.EncryptionKey, r.dataDir().EncryptionKey()); err != nil {
		return err
	}
	if token := r.manifest.AdminToken; token != nil {
		if err := r.copySecret(*token, r.dataDir().AdminToken()); err != nil {
			return err
		}
	}
	if r.manifest.Objects == nil {
		return r.createDatabase(ctx, nil)
	}
	store, err := server.OpenStore(ctx, r.Settings)
	if err != nil {
		return err
	}
	r.tracker.begin("Copying objects", r.manifest.Objects.Total)
	slices.Sort(r.manifest.Objects.Lacking)
	if err := r.snapshot.copyEach(ctx, r.manifest.Objects.List, r.copyContent); err != nil {
		return err
	}
	if err := syncShards(r.storeFolder); err != nil {
		return err
	}
	return r.createDatabase(ctx, store)
}

func (r *restore) copySecret(p part, to string) error {
	line, err := os.ReadFile(r.snapshot.path(p.Name))
	if err != nil {
		return err
	}
	return disk.WriteFile(to, line)
}

func (r *restore) copyContent(ctx context.Context, c content) error {
	if _, lacking := slices.BinarySearch(r.manifest.Objects.Lacking, c.SHA256); lacking {
		r.tracker.reportMissing(c, errNeverCopied)
		return nil
	}
	source := r.from.object(c.SHA256)
	progress := io.Writer(r.tracker)
	for _, object := range c.Objects {
		if _, err := blobstore.KeyOf(object); err != nil || !filepath.IsLocal(object) {
			return fmt.Errorf("the backup is damaged: %q is not the name of an object", object)
		}
		err := c.copyTo(ctx, filepath.Join(r.storeFolder, object), func() (io.ReadCloser, error) { return os.Open(source) }, progress)
		switch _, ofSource := errors.AsType[sourceError](err); {
		case ofSource && r.skipDamaged:
			r.tracker.reportMissing(c, err)
			return nil
		case ofSource:
			return fmt.Errorf("%w: %s: %w", ErrDamagedObject, source, err)
		case err != nil:
			return fmt.Errorf("restore %s: %w", object, err)
		}
		progress = io.Discard // The total has each content once.
	}
	r.tracker.copied(c)
	return nil
}

// createDatabase confirms only a store that this restore filled: another may still
// be the original's.
func (r *restore) createDatabase(ctx context.Context, filled blobstore.Store) (err error) {
	r.tracker.begin("Creating the database", Amount{})
	if err := ctx.Err(); err != nil {
		return err
	}
	postgres, err := localpg.Start(ctx, localpg.Config{Dir: r.dataDir().Database(), BinDir: r.Settings.PostgresBinDir, Log: r.Log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, postgres.Stop()) }()
	databaseURL := postgres.URL("postgres")
	if err := r.manifest.Database.load(ctx, databaseURL, r.snapshot, r.tracker, r.Log); err != nil {
		return err
	}
	r.tracker.begin("Migrating the database", Amount{})
	database, err := db.Open(ctx, db.Config{URL: databaseURL, PoolSize: 1, Tracing: r.Telemetry.Traces})
	if err != nil {
		return err
	}
	defer database.Close()
	// The time from then to the first start will not count towards trash_retention.
	if err := database.Write.SetUptime(ctx, query.SetUptimeParams{Now: r.manifest.TakenAt}); err != nil {
		return err
	}
	if filled == nil {
		return nil
	}
	return lifecycle.NewMarker(database, filled, r.Clock, r.Log).Confirm(ctx)
}
