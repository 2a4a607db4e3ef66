package auth

import (
	"context"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/audit"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
)

// ListPrincipals returns principals by name.
func (d *Directory) ListPrincipals(ctx context.Context, after string, limit int32) ([]Principal, error) {
	rows, err := d.db.Read.ListPrincipals(ctx, query.ListPrincipalsParams{After: after, MaxRows: limit})
	if err != nil {
		return nil, err
	}
	principals := make([]Principal, len(rows))
	for i, row := range rows {
		grants, err := grantsOf(row.Scopes, row.Roles)
		if err != nil {
			return nil, err
		}
		principals[i] = Principal{Name: row.Name, Disabled: row.DisabledAt != nil, Grants: grants}
	}
	return principals, nil
}

// SetDisabled stops or restarts all tokens of a principal.
func (d *Directory) SetDisabled(ctx context.Context, principal string, disabled bool) error {
	return d.changePrincipal(ctx, principal, func(tx *db.Tx, id uuid.UUID) error {
		params, action := query.SetPrincipalDisabledParams{ID: id}, audit.PrincipalEnable
		if disabled {
			params.DisabledAt, action = new(d.clock.Now()), audit.PrincipalDisable
		}
		if err := tx.SetPrincipalDisabled(ctx, params); err != nil {
			return err
		}
		return d.audit(ctx, tx, action, names.Scope{}, principal, "")
	})
}

// SetGrant replaces the principal's role on the grant's scope. Its scoped tokens keep
// no higher one.
func (d *Directory) SetGrant(ctx context.Context, principal string, grant Grant) error {
	return d.changePrincipal(ctx, principal, func(tx *db.Tx, id uuid.UUID) error {
		return d.setGrant(ctx, tx, id, principal, grant)
	})
}

// RemoveGrant takes the role on this scope from the principal and from its scoped tokens.
func (d *Directory) RemoveGrant(ctx context.Context, principal string, scope names.Scope) error {
	return d.changePrincipal(ctx, principal, func(tx *db.Tx, id uuid.UUID) error {
		namespace, repository, err := scopeIDs(ctx, tx, scope)
		if err != nil {
			return err
		}
		_, err = tx.RemoveGrant(ctx, query.RemoveGrantParams{PrincipalID: id, NamespaceID: namespace, RepositoryID: repository})
		hadNone := db.NoRows(err)
		if err != nil && !hadNone {
			return err
		}
		limited, err := tx.LimitTokenGrants(ctx, query.LimitTokenGrantsParams{
			PrincipalID: id, NamespaceID: namespace, RepositoryID: repository, Inside: true,
		})
		if err != nil {
			return err
		}
		if hadNone && limited == 0 {
			return fault.New(fault.NotFound, "%s has no grant on exactly %s", principal, scope)
		}
		return d.audit(ctx, tx, audit.GrantRemove, scope, principal, "")
	})
}

func (d *Directory) changePrincipal(ctx context.Context, name string, work func(*db.Tx, uuid.UUID) error) error {
	if err := names.CheckPrincipal(name); err != nil {
		return err
	}
	return d.db.Transact(ctx, func(tx *db.Tx) error {
		id, err := tx.LockPrincipal(ctx, name)
		if db.NoRows(err) {
			return fault.New(fault.NotFound, "principal %s not found: its first token creates it", name)
		}
		if err != nil {
			return err
		}
		return work(tx, id)
	})
}

func (g Grant) check() error {
	if g.Role < Reader || g.Role > Admin {
		return fault.New(fault.InvalidArgument, "a grant's role must be reader, publisher or admin")
	}
	return nil
}

func (d *Directory) setGrant(ctx context.Context, tx *db.Tx, id uuid.UUID, principal string, grant Grant) error {
	if err := grant.check(); err != nil {
		return err
	}
	namespace, repository, err := scopeIDs(ctx, tx, grant.Scope)
	if err != nil {
		return err
	}
	before, err := tx.SetGrant(ctx, query.SetGrantParams{PrincipalID: id, NamespaceID: namespace, RepositoryID: repository, Role: int32(grant.Role)})
	if err != nil {
		return err
	}
	_, err = tx.LimitTokenGrants(ctx, query.LimitTokenGrantsParams{
		PrincipalID: id, NamespaceID: namespace, RepositoryID: repository, Most: int32(grant.Role), Inside: before > int32(grant.Role),
	})
	if err != nil {
		return err
	}
	return d.audit(ctx, tx, audit.GrantSet, grant.Scope, principal, grant.Role.String())
}

// scopeIDs ties a grant to rows, so that it does not pass to a later scope of
// the same name.
func scopeIDs(ctx context.Context, tx *db.Tx, scope names.Scope) (namespace, repository *uuid.UUID, err error) {
	switch {
	case scope.Repository != "":
		var row query.FindRepositoryRow
		row, err = tx.FindRepository(ctx, query.FindRepositoryParams{Namespace: scope.Namespace, Name: scope.Repository})
		namespace, repository = &row.Repository.NamespaceID, &row.Repository.ID
	case scope.Namespace != "":
		var row query.Namespace
		row, err = tx.GetNamespace(ctx, scope.Namespace)
		namespace = &row.ID
	}
	if db.NoRows(err) {
		err = fault.New(fault.RepositoryNotFound, "%s not found: create it before granting a role on it", scope)
	}
	return namespace, repository, err
}
