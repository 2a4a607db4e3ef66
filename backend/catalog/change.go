package catalog

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/accounting"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/repository"
)

// change is a transaction that holds a repository's shared lock and one of its
// packages. Whatever it reads of that package cannot change under it.
type change struct {
	tx     *db.Tx
	config Config
	now    time.Time
	repo   *repository.Repository
	pkg    query.Package
	moved  accounting.Movement
	// early is nil unless a publish has locked its blob and not yet counted it.
	early *earlyBlob
	// nextVersionID is zero until one is reserved.
	nextVersionID int64
	// reopened says that the package was in the trash.
	reopened bool
	// isPromotion says that each version comes whole.
	isPromotion bool
	// retentionRun is the task on whose behalf it deletes, or nil.
	retentionRun *uuid.UUID
}

// repositoryRead returns a repository as it is under the lock just taken.
type repositoryRead func(ctx context.Context, tx *db.Tx, repo *repository.Repository) (*repository.Repository, error)

// packageLock takes a package's lock by raising its revision, and sets ch.pkg. It cannot yet rely on the repository's settings.
type packageLock func(ctx context.Context, ch *change, name string) error

func (c *Catalog) changePackage(ctx context.Context, repo *repository.Repository, name string, lock packageLock, work func(*change) error) error {
	return c.changeWithin(ctx, repo, repository.Reread, name, lock, work)
}

func (c *Catalog) changeWithin(ctx context.Context, repo *repository.Repository, read repositoryRead, name string, lock packageLock, work func(*change) error) error {
	if err := names.CheckEntry("package", name); err != nil {
		return err
	}
	ch := &change{config: c.config}
	err := c.db.Transact(ctx, func(tx *db.Tx) error {
		if err := tx.Share(ctx, db.LockRepository, repo.ID); err != nil {
			return err
		}
		ch.tx, ch.now, ch.repo = tx, c.clock.Now(), repo
		var current *repository.Repository
		err := tx.Together(func() (err error) {
			current, err = read(ctx, tx, repo)
			return err
		}, func() error { return lock(ctx, ch, name) })
		if err != nil {
			return err
		}
		ch.repo = current
		if err := work(ch); err != nil {
			return err
		}
		if ch.moved.Repository.Versions > 0 && current.Kind == repository.KindHosted {
			if err := tx.HoldName(ctx, query.HoldNameParams{RepositoryID: repo.ID, Name: name}); err != nil {
				return err
			}
		}
		return accounting.Record(ctx, tx, repo.UsageScope(), ch.moved, ch.now)
	})
	if err == nil && ch.moved != (accounting.Movement{}) {
		c.ledger.Journaled(repo.UsageScope())
	}
	if repo.Kind == repository.KindRemote {
		return accounting.ExplainRefusal(ctx, nil, err) // No client sees it.
	}
	return accounting.ExplainRefusal(ctx, c.db.Slow, err)
}

// existingPackage is the packageLock of a package that must be live.
func existingPackage(ctx context.Context, ch *change, name string) (err error) {
	ch.pkg, err = ch.tx.RaiseRevision(ctx, query.RaiseRevisionParams{
		NamespaceID: ch.repo.NamespaceID, RepositoryID: ch.repo.ID, Name: name, Now: ch.now,
	})
	return packageError(err, ch.repo, name)
}

// anyPackage is the packageLock that creates a package, or reopens a deleted one.
func anyPackage(ctx context.Context, ch *change, name string) (err error) {
	ch.pkg, err = ch.tx.UpsertPackage(ctx, query.UpsertPackageParams{
		NamespaceID: ch.repo.NamespaceID, RepositoryID: ch.repo.ID, Name: name, Now: ch.now,
	})
	if err != nil || ch.pkg.DeletedAt == nil {
		return err
	}
	ch.resizeProperties(len(noProperties))
	ch.pkg.Properties = []byte(noProperties)
	return ch.reopen(ctx)
}

// packageInAnyState is the packageLock of a package that may be in the trash.
func packageInAnyState(ctx context.Context, ch *change, name string) error {
	return ch.lockInAnyState(ctx, name, &ch.now)
}

// restorablePackage is existingPackage for a restore of something inside it.
func restorablePackage(ctx context.Context, ch *change, name string) error {
	if err := packageInAnyState(ctx, ch, name); err != nil || ch.pkg.DeletedAt == nil {
		return err
	}
	return fault.New(fault.NotFound, "package %s is in the trash itself: restore it first", name)
}

// packageKeepingUpdateTime is packageInAnyState for a change that readers cannot see.
func packageKeepingUpdateTime(ctx context.Context, ch *change, name string) error {
	return ch.lockInAnyState(ctx, name, nil)
}

func (ch *change) lockInAnyState(ctx context.Context, name string, updatedAt *time.Time) (err error) {
	ch.pkg, err = ch.tx.LockPackageInAnyState(ctx, query.LockPackageInAnyStateParams{
		NamespaceID: ch.repo.NamespaceID, RepositoryID: ch.repo.ID, Name: name, Now: updatedAt,
	})
	return packageError(err, ch.repo, name)
}

// reopen makes a deleted package live, and leaves its versions in the trash.
func (ch *change) reopen(ctx context.Context) error {
	ch.reopened = true
	return ch.tx.ReopenPackage(ctx, query.ReopenPackageParams{
		NamespaceID: ch.pkg.NamespaceID, ID: ch.pkg.ID, DeletedAt: *ch.pkg.DeletedAt, Revision: ch.pkg.Revision, Properties: ch.pkg.Properties,
		DeletedBy: ch.pkg.DeletedBy,
	})
}

// expectRevision compares the revision from before this change. Zero matches any.
func (ch *change) expectRevision(expected int64) error {
	if current := ch.pkg.Revision - 1; expected != 0 && expected != current {
		return fault.New(fault.ConcurrentChange,
			"package %s has changed: it is at revision %d, not %d; read it again and retry", ch.pkg.Name, current, expected)
	}
	return nil
}

func packageError(err error, repo *repository.Repository, name string) error {
	if db.NoRows(err) {
		return packageAbsent(repo, name)
	}
	return err
}

func packageAbsent(repo *repository.Repository, name string) error {
	return fault.New(fault.NotFound, "package %s not found in %s", name, repo.Name)
}
