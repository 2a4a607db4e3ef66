package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/audit"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
)

const (
	// secretPrefix lets secret scanners recognize a leaked token.
	secretPrefix        = "stw_"
	maxDescriptionBytes = 1024
)

// Token is a stored token with its principal's name.
type Token = query.ListTokensRow

// TokenSpec describes a token to create.
type TokenSpec struct {
	Principal   string
	Grants      []Grant
	Description string
	// TTL is zero for a token that never expires.
	TTL time.Duration
}

func newSecret() string {
	var random [32]byte
	rand.Read(random[:])
	return secretPrefix + hex.EncodeToString(random[:])
}

// CreateToken creates a token, and its principal if that is new. The secret
// cannot be recovered later.
func (d *Directory) CreateToken(ctx context.Context, spec TokenSpec) (token Token, secret string, err error) {
	if err := cmp.Or(names.CheckPrincipal(spec.Principal), names.CheckText("description", spec.Description, maxDescriptionBytes)); err != nil {
		return Token{}, "", err
	}
	secret = newSecret()
	err = d.db.Transact(ctx, func(tx *db.Tx) error {
		token, err = d.issue(ctx, tx, spec, secret, false)
		return err
	})
	return token, secret, err
}

func (d *Directory) issue(ctx context.Context, tx *db.Tx, spec TokenSpec, secret string, bootstrap bool) (Token, error) {
	now, hash := d.clock.Now(), hashSecret(secret)
	principal, err := tx.UpsertPrincipal(ctx, query.UpsertPrincipalParams{Name: spec.Principal, Now: now})
	if err != nil {
		return Token{}, err
	}
	for _, grant := range spec.Grants {
		if err := d.setGrant(ctx, tx, principal.ID, principal.Name, grant, false); err != nil {
			return Token{}, err
		}
	}
	params := query.CreateTokenParams{
		ID: uuid.Must(uuid.NewV7()), PrincipalID: principal.ID, SecretHash: hash[:],
		Description: spec.Description, Bootstrap: bootstrap, Now: now,
	}
	if spec.TTL != 0 {
		params.ExpiresAt = new(now.Add(spec.TTL))
	}
	row, err := tx.CreateToken(ctx, params)
	if db.NoRows(err) {
		return Token{}, fault.New(fault.AlreadyExists, "another token has this secret")
	}
	detail := strings.TrimSpace(row.ID.String() + " " + spec.Description)
	return Token{Token: row, Principal: principal.Name}, cmp.Or(err, d.audit(ctx, tx, audit.TokenCreate, names.Scope{}, principal.Name, detail))
}

// ListTokens returns tokens by age: one principal's, or all if it is empty.
func (d *Directory) ListTokens(ctx context.Context, principal string, after uuid.UUID, limit int32) ([]Token, error) {
	if err := d.SaveLastUse(ctx); err != nil {
		return nil, err
	}
	return d.db.Read.ListTokens(ctx, query.ListTokensParams{Principal: principal, After: after, MaxRows: limit})
}

// RevokeToken ends a token. Only an admin of the instance can see, and so
// revoke, another principal's.
func (d *Directory) RevokeToken(ctx context.Context, by *Principal, id uuid.UUID) error {
	params := query.RevokeTokenParams{ID: id, Now: d.clock.Now()}
	if !by.Has(Admin, names.Scope{}) {
		params.Owner = &by.ID
	}
	return d.db.Transact(ctx, func(tx *db.Tx) error {
		owner, err := tx.RevokeToken(ctx, params)
		if db.NoRows(err) {
			return fault.New(fault.NotFound, "token %s not found", id)
		}
		return cmp.Or(err, d.audit(ctx, tx, audit.TokenRevoke, names.Scope{}, owner, id.String()))
	})
}
