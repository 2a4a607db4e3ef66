package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/internal/wire"
)

// A fast hash is enough: secrets are long and random, not passwords.
type secretHash [sha256.Size]byte

func hashSecret(secret string) secretHash {
	return sha256.Sum256(append(make([]byte, 0, 128), secret...)) // A token fits on the stack.
}

func newSecret(prefix string) string {
	var random [32]byte
	rand.Read(random[:])
	return prefix + hex.EncodeToString(random[:])
}

// credential is what a secret stands for, until access changes.
type credential struct {
	expiresAt *time.Time
	principal Principal
	// standing is set for a person. rechecking says that a check of it runs unawaited.
	standing   *standing
	rechecking atomic.Bool
	// verifiedAt is set for an ID token, whose key may be withdrawn.
	verifiedAt time.Time
}

func (c *credential) weight() int {
	return 1 + len(c.principal.Grants) + len(c.principal.Groups) + len(c.principal.nearMisses) + len(c.principal.jobClaims)/100
}

func unauthenticated(format string, args ...any) error {
	return fault.New(fault.Unauthenticated, format, args...)
}

// Authenticate returns who a token, a session or an ID token belongs to. The result is
// shared: do not change it.
func (d *Directory) Authenticate(ctx context.Context, secret string) (*Principal, error) {
	hash := hashSecret(secret)
	found, err := d.find(ctx, secret, hash)
	now := d.clock.Now()
	if err == nil && !found.verifiedAt.IsZero() && now.Sub(found.verifiedAt) >= reverifyInterval {
		d.credentials.Forget(hash)
		found, err = d.find(ctx, secret, hash)
	}
	if err != nil {
		return nil, err
	}
	if found.expiresAt != nil && !now.Before(*found.expiresAt) {
		return nil, unauthenticated("the token expired at %s", found.expiresAt.UTC().Format(time.RFC3339))
	}
	if found.standing != nil {
		if found, err = d.vouch(ctx, found, secret, now); err != nil {
			return nil, err
		}
	}
	if found.principal.TokenID != uuid.Nil {
		d.uses.note(found.principal.TokenID, now)
	}
	return &found.principal, nil
}

func (d *Directory) find(ctx context.Context, secret string, hash secretHash) (*credential, error) {
	return d.credentials.Get(hash, d.feed.Access(), func() (*credential, error) {
		switch {
		case strings.HasPrefix(secret, jobTokenPrefix):
			return d.loadJobToken(ctx, hash)
		case wire.IsIDToken(secret):
			return d.loadIDToken(ctx, secret, hash)
		default:
			return d.loadToken(ctx, hash)
		}
	})
}

func (d *Directory) loadToken(ctx context.Context, hash secretHash) (*credential, error) {
	row, err := d.tokenLookups.Get(ctx, hash)
	if err != nil {
		return nil, fmt.Errorf("look up token: %w", err)
	}
	if err := refusalOf(row); err != nil {
		return nil, err
	}
	token, err := tokenOf(row.TokenDetail)
	if err != nil {
		return nil, err
	}
	found := &credential{expiresAt: earlier(row.SentExpiresAt, token.ExpiresAt), principal: Principal{
		ID: token.PrincipalID, Name: token.Principal, Kind: token.PrincipalKind, Namespace: token.Namespace, Grants: token.Grants,
		TokenID: token.ID, Scoped: token.Scoped || token.NamespaceID != nil, inSession: row.SentKind == query.TokenKindSession,
		tokenDescription: describeSent(token, row.SentKind),
	}}
	if row.Issuer != nil {
		if d.provider == nil || d.provider.URL != *row.Issuer {
			return nil, unauthenticated("%s signed in with %s, which this registry no longer uses", token.Principal, *row.Issuer)
		}
		found.standing = &standing{checkedAt: *row.CheckedAt, unansweredSince: row.UnansweredSince}
		found.principal.Groups, found.principal.CheckedAt = row.Groups, row.CheckedAt
	}
	return found, nil
}

func refusalOf(row *query.FindCredentialsRow) error {
	switch {
	case row == nil:
		return unauthenticated("the token is not valid")
	case row.TokenDetail.DisabledAt != nil:
		return unauthenticated("the token's principal, %s, is disabled", row.TokenDetail.Principal)
	case cmp.Or(row.SentRevokedAt, row.TokenDetail.RevokedAt) != nil:
		return unauthenticated("the token was revoked")
	case row.Suspension != nil && *row.Suspension != "":
		return unauthenticated(
			"the tokens of %s are suspended until they sign in to the console again: %s",
			row.TokenDetail.Principal,
			*row.Suspension,
		)
	}
	return nil
}

// earlier takes nil for never.
func earlier(a, b *time.Time) *time.Time {
	if a == nil || b != nil && b.Before(*a) {
		return b
	}
	return a
}
