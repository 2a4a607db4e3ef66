// Package auth keeps principals, their grants and their tokens.
package auth

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/stowage-registry/stowage/backend/audit"
	"github.com/stowage-registry/stowage/backend/changes"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
)

const maxCachedGrants = 100_000

// Directory answers who a token belongs to, and changes who may do what.
type Directory struct {
	db          *db.DB
	clock       clockwork.Clock
	feed        *changes.Feed
	credentials *changes.Cache[secretHash, *credential]
	lookups     *db.Batcher[secretHash, *query.FindCredentialsRow]
	uses        useLog
}

// A fast hash is enough: secrets are long and random, not passwords.
type secretHash [sha256.Size]byte

func hashSecret(secret string) secretHash { return sha256.Sum256([]byte(secret)) }

type credential struct {
	expiresAt *time.Time
	principal Principal
}

// NewDirectory returns a Directory on the database.
func NewDirectory(database *db.DB, feed *changes.Feed, clock clockwork.Clock) *Directory {
	return &Directory{
		db: database, feed: feed, clock: clock, lookups: newLookups(database),
		credentials: changes.NewCache[secretHash](maxCachedGrants, func(c *credential) int {
			return 1 + len(c.principal.Grants)
		}),
	}
}

// Authenticate returns the principal of a token. The result is shared: do not
// change it.
func (d *Directory) Authenticate(ctx context.Context, secret string) (*Principal, error) {
	hash := hashSecret(secret)
	found, err := d.credentials.Get(hash, d.feed.Access(), func() (*credential, error) { return d.load(ctx, hash) })
	if err != nil {
		return nil, err
	}
	now := d.clock.Now()
	if found.expiresAt != nil && !now.Before(*found.expiresAt) {
		return nil, fault.New(fault.Unauthenticated, "the token expired at %s", found.expiresAt.UTC().Format(time.RFC3339))
	}
	d.uses.note(found.principal.TokenID, now)
	return &found.principal, nil
}

func (d *Directory) load(ctx context.Context, hash secretHash) (*credential, error) {
	row, err := d.lookups.Get(ctx, hash)
	switch {
	case err != nil:
		return nil, fmt.Errorf("look up token: %w", err)
	case row == nil:
		return nil, fault.New(fault.Unauthenticated, "the token is not valid")
	case row.RevokedAt != nil:
		return nil, fault.New(fault.Unauthenticated, "the token was revoked")
	case row.DisabledAt != nil:
		return nil, fault.New(fault.Unauthenticated, "the token's principal, %s, is disabled", row.Name)
	}
	grants, err := grantsOf(row.Scopes, row.Roles)
	if err != nil {
		return nil, err
	}
	return &credential{row.ExpiresAt, Principal{ID: row.PrincipalID, Name: row.Name, Grants: grants, TokenID: row.ID, Scoped: row.Scoped}}, nil
}

func (d *Directory) audit(ctx context.Context, tx *db.Tx, action audit.Action, scope names.Scope, principal, detail string) error {
	return audit.Record(ctx, tx, audit.Event{At: d.clock.Now(), Action: action, Scope: scope, Subject: principal, Detail: detail})
}
