package auth

import (
	"bytes"
	"context"

	"github.com/stowage-registry/stowage/backend/audit"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/names"
)

const adminPrincipal = "admin"

// AdoptAdminToken makes the admin_token setting the admin's token, if it differs
// from the value that the locked instance row last saw. A restart with the same
// value therefore does not undo a revocation or a reset.
func (d *Directory) AdoptAdminToken(ctx context.Context, tx *db.Tx, instance query.Instance, secret string) (changed bool, err error) {
	hash := hashSecret(secret)
	if bytes.Equal(instance.ConfiguredTokenHash, hash[:]) {
		return false, nil
	}
	if err := tx.SetConfiguredTokenHash(ctx, hash[:]); err != nil {
		return false, err
	}
	return true, d.replaceAdminToken(ctx, tx, secret, "from the admin_token setting")
}

// ResetAdminToken issues a new admin token in place of the last one.
func (d *Directory) ResetAdminToken(ctx context.Context, tx *db.Tx) (secret string, err error) {
	secret = newSecret()
	return secret, d.replaceAdminToken(ctx, tx, secret, "generated admin token")
}

// replaceAdminToken also restores the admin's role and enables it, since losing
// either is as final as losing the token.
func (d *Directory) replaceAdminToken(ctx context.Context, tx *db.Tx, secret, description string) error {
	revoked, err := tx.RevokeBootstrapTokens(ctx, d.clock.Now())
	for _, id := range revoked {
		if err == nil {
			err = d.audit(ctx, tx, audit.TokenRevoke, names.Scope{}, adminPrincipal, id.String())
		}
	}
	if err != nil {
		return err
	}
	principal, err := tx.UpsertPrincipal(ctx, query.UpsertPrincipalParams{Name: adminPrincipal, Now: d.clock.Now()})
	if err != nil {
		return err
	}
	if err := d.setGrant(ctx, tx, principal.ID, adminPrincipal, Grant{Role: Admin}); err != nil {
		return err
	}
	spec := TokenSpec{Principal: adminPrincipal, Description: description}
	if _, err := d.issue(ctx, tx, spec, secret, query.CreateTokenParams{PrincipalID: principal.ID, Bootstrap: true}); err != nil {
		return err
	}
	return tx.SetPrincipalDisabled(ctx, query.SetPrincipalDisabledParams{ID: principal.ID})
}
