package catalog

import (
	"context"
	"fmt"
	"time"

	"github.com/stowage-registry/stowage/backend/checksum"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/events"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/repository"
)

const (
	leaseLife = 24 * time.Hour
	// leaseRenewal is the age from which a lease is worth taking again.
	leaseRenewal = time.Hour
)

func leaseName(sha256 []byte) string { return checksum.DigestOf(checksum.SHA256, sha256).String() }

// Mount gives a package a lease on a blob of the same namespace. The blob must
// be readable through a hosted repository that is public or within the scopes, in a
// package of which isServed says that it serves the blob.
func (c *Catalog) Mount(
	ctx context.Context, repo *repository.Repository, pkg string, digest checksum.Digest, scopes []string, isServed func(names.Scope, string) (bool, error),
) error {
	find := func(q *query.Queries) ([]query.FindReadableBlobRow, error) {
		return q.FindReadableBlob(ctx, query.FindReadableBlobParams{
			NamespaceID: repo.NamespaceID, Namespace: repo.Name.Namespace, Scopes: scopes, Kind: int32(repository.KindHosted),
			SHA256: digest.Sum(checksum.SHA256), SHA512: digest.Sum(checksum.SHA512),
		})
	}
	absent := fault.New(fault.NotFound, "blob %s not found in any repository of %s that you can read", digest, repo.Name.Namespace)
	holders, err := find(c.db.Read)
	if err != nil {
		return err
	}
	var sha256 []byte
	for _, holder := range holders {
		served, err := isServed(names.Scope{Namespace: repo.Name.Namespace, Repository: holder.Repository}, holder.Package)
		if err != nil {
			return err
		}
		if served {
			sha256 = holder.SHA256
			break
		}
	}
	if sha256 == nil {
		return absent
	}
	return c.changePackage(ctx, repo, pkg, anyPackage, func(ch *change) error {
		files := []resolvedFile{{FileSpec: FileSpec{Name: leaseName(sha256)}, sha256: sha256}}
		return ch.relink(ctx, referencesOf(files), func() error {
			// Only now, under the blob's lock, is the answer sure to last.
			holders, err := find(ch.tx.Queries)
			if err != nil {
				return err
			}
			if len(holders) == 0 {
				return absent
			}
			return ch.putFiles(ctx, nil, files)
		})
	})
}

func (ch *change) lease(ctx context.Context, files []resolvedFile) error {
	var distinct []resolvedFile
	seen := map[string]bool{}
	for _, file := range files {
		if file.Name = leaseName(file.sha256); !seen[file.Name] {
			seen[file.Name] = true
			distinct = append(distinct, file)
		}
	}
	locked, err := ch.lockReferences(ctx, referencesOf(files))
	if err != nil {
		return err
	}
	for i, file := range distinct {
		_, isOlder := locked.before[string(file.sha256)]
		distinct[i].nameIsFree = !isOlder
	}
	return ch.relinkLocked(ctx, locked, func() error { return ch.putFiles(ctx, nil, distinct) })
}

func (ch *change) endLeases(ctx context.Context, leases []string) error {
	if len(leases) == 0 {
		return nil
	}
	return ch.tx.EndLeases(ctx, query.EndLeasesParams{NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, Names: leases})
}

// DeleteBlob ends a package's lease on a blob, and hides the blob from the
// versions in the trash, which keep it in case they are restored.
func (c *Catalog) DeleteBlob(ctx context.Context, repo *repository.Repository, pkg string, digest checksum.Digest) error {
	return c.changePackage(ctx, repo, pkg, existingPackage, func(ch *change) error {
		held, err := ch.heldBlobs(ctx, []checksum.Digest{digest})
		if err != nil {
			return err
		}
		blob, found := held[digest]
		if !found {
			return fault.New(fault.NotFound, "blob %s not found in %s", digest, pkg)
		}
		user, err := ch.tx.FindLiveUser(ctx, query.FindLiveUserParams{
			NamespaceID: repo.NamespaceID, RepositoryID: repo.ID, PackageID: ch.pkg.ID, SHA256: blob.SHA256,
		})
		if err == nil {
			return fault.New(fault.InUse, "blob %s is used by %s: delete that first", digest, user)
		}
		if !db.NoRows(err) {
			return err
		}
		return ch.relink(ctx, []reference{{sha256: blob.SHA256}}, func() error {
			if err := ch.endLeases(ctx, []string{leaseName(blob.SHA256)}); err != nil {
				return err
			}
			summary := fmt.Sprintf("Deleted the blob %s from %s.", digest, pkg)
			if err := ch.record(ctx, events.Event{Action: events.BlobDelete, Summary: summary}); err != nil {
				return err
			}
			return ch.tx.HideBlobInPackage(ctx, query.HideBlobInPackageParams{
				NamespaceID: repo.NamespaceID, RepositoryID: repo.ID, PackageID: ch.pkg.ID, SHA256: blob.SHA256, Now: ch.now,
				DeletedBy: events.Actor(ctx),
			})
		})
	})
}

// HasRecentLease reports whether a file, picked by digest and WithLease, needs no new one.
func (c *Catalog) HasRecentLease(file *Found) bool {
	return c.clock.Since(file.leasedAt) < leaseRenewal
}
