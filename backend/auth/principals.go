package auth

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/events"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
)

// lockedPrincipal is a row whose tokens and grants no one else can change.
type lockedPrincipal struct {
	query.Principal
	// namespace is the one that manages it, or else the instance.
	namespace names.Scope
}

func locked(row query.LockPrincipalRow) lockedPrincipal {
	return lockedPrincipal{row.Principal, names.Scope{Namespace: row.Namespace}}
}

func lockPrincipal(ctx context.Context, tx *db.Tx, name string) (lockedPrincipal, error) {
	row, err := tx.LockPrincipal(ctx, name)
	if db.NoRows(err) {
		err = fault.New(fault.NotFound, "principal %s not found: run `stowage principal create` for a program, or have a person sign in", name)
	}
	return locked(row), err
}

func (d *Directory) ensurePrincipal(ctx context.Context, tx *db.Tx, wanted query.CreatePrincipalParams) (_ lockedPrincipal, created bool, _ error) {
	wanted.Now = d.clock.Now()
	_, err := tx.CreatePrincipal(ctx, wanted)
	if err != nil && !db.NoRows(err) {
		return lockedPrincipal{}, false, err
	}
	created = err == nil
	principal, err := lockPrincipal(ctx, tx, wanted.Name)
	return principal, created, err
}

// checkManages lets a namespace's admins at its service principals, for as long as those have no rights elsewhere.
func checkManages(ctx context.Context, tx *db.Tx, by *Principal, principal lockedPrincipal) error {
	if by.IsInstanceAdmin() {
		return nil
	}
	if principal.Kind != query.PrincipalKindService || principal.NamespaceID == nil || !by.Has(Admin, principal.namespace) {
		return fault.New(fault.PermissionDenied, "%s is not a service principal of a namespace that %s is an admin of", principal.Name, by.Name)
	}
	elsewhere, err := tx.HasRightsElsewhere(ctx, query.HasRightsElsewhereParams{ID: principal.ID, NamespaceID: *principal.NamespaceID})
	if elsewhere {
		return fault.New(
			fault.PermissionDenied,
			"%s has rights outside %s, so only an admin of the instance can manage it",
			principal.Name,
			principal.namespace,
		)
	}
	return err
}

func (d *Directory) manage(ctx context.Context, by *Principal, name string, work func(*db.Tx, lockedPrincipal) error) error {
	if err := names.CheckPrincipal(name); err != nil {
		return err
	}
	return d.db.Transact(ctx, func(tx *db.Tx) error {
		principal, err := lockPrincipal(ctx, tx, name)
		if err == nil {
			err = checkManages(ctx, tx, by, principal)
		}
		if err != nil {
			return err
		}
		return work(tx, principal)
	})
}

// ListPrincipals returns people and service principals by name: those of a namespace, or all if it is empty.
func (d *Directory) ListPrincipals(ctx context.Context, namespace, after string, limit int32) ([]Principal, error) {
	rows, err := d.db.Read.ListPrincipals(ctx, query.ListPrincipalsParams{Namespace: namespace, After: after, MaxRows: limit})
	if err != nil {
		return nil, err
	}
	principals := make([]Principal, len(rows))
	for i, row := range rows {
		grants, err := parseGrants(row.Grants)
		if err != nil {
			return nil, err
		}
		principals[i] = Principal{
			Name: row.Name, Kind: row.Kind, Disabled: row.DisabledAt != nil, Namespace: row.Namespace, Grants: grants,
			Groups: row.Groups, CheckedAt: row.CheckedAt, Suspension: *cmp.Or(row.Suspension, new("")), Email: *cmp.Or(row.Email, new("")),
		}
	}
	return principals, nil
}

// SetDisabled stops or restarts all tokens of a principal.
func (d *Directory) SetDisabled(ctx context.Context, by *Principal, name string, disabled bool) error {
	return d.manage(ctx, by, name, func(tx *db.Tx, principal lockedPrincipal) error {
		if disabled {
			if err := d.disable(ctx, tx, by, principal); err != nil {
				return err
			}
			return d.record(ctx, tx, events.PrincipalDisable, principal.namespace, name, "Disabled "+name+".", disabledChange(principal, true))
		}
		if principal.DisabledByInstance && !by.IsInstanceAdmin() {
			return fault.New(fault.PermissionDenied, "an admin of the instance has disabled %s, and only one of those can enable it", name)
		}
		if err := tx.SetPrincipalDisabled(ctx, query.SetPrincipalDisabledParams{ID: principal.ID}); err != nil {
			return err
		}
		return d.record(ctx, tx, events.PrincipalEnable, principal.namespace, name, "Enabled "+name+".", disabledChange(principal, false))
	})
}

// disable ends sessions for good, since no list shows them to be revoked.
func (d *Directory) disable(ctx context.Context, tx *db.Tx, by *Principal, principal lockedPrincipal) error {
	now := d.clock.Now()
	if err := tx.RevokeSessions(ctx, query.RevokeSessionsParams{PrincipalID: principal.ID, Now: now}); err != nil {
		return err
	}
	return tx.SetPrincipalDisabled(ctx, query.SetPrincipalDisabledParams{
		ID: principal.ID, DisabledAt: &now, ByInstance: principal.DisabledByInstance || by.IsInstanceAdmin(),
	})
}

// Offboarded is what Offboard has done, and left.
type Offboarded struct {
	RevokedTokens, RemovedGrants int64
	// KnownTokens and KnownRules are ways in that it may have kept.
	KnownTokens []Token
	KnownRules  []string
}

// Offboard disables a principal, and leaves it nothing that enabling would bring back.
func (d *Directory) Offboard(ctx context.Context, by *Principal, name string) (done Offboarded, err error) {
	err = d.manage(ctx, by, name, func(tx *db.Tx, principal lockedPrincipal) (err error) {
		id := principal.ID
		if done.RevokedTokens, err = tx.RevokeAllTokens(ctx, query.RevokeAllTokensParams{PrincipalID: id, Now: d.clock.Now()}); err != nil {
			return err
		}
		if done.RemovedGrants, err = tx.RemoveAllGrants(ctx, id); err != nil {
			return err
		}
		if err := d.disable(ctx, tx, by, principal); err != nil {
			return err
		}
		if err := tx.SuspendPerson(ctx, query.SuspendPersonParams{PrincipalID: id, Suspension: "an admin has offboarded them"}); err != nil {
			return err
		}
		if done.KnownTokens, done.KnownRules, err = d.madeBy(ctx, tx, by, id); err != nil {
			return err
		}
		summary := fmt.Sprintf("Offboarded %s, revoking %s and removing %s.", name, events.Count(done.RevokedTokens, "token"), events.Count(done.RemovedGrants, "role"))
		return d.record(ctx, tx, events.PrincipalOffboard, principal.namespace, name, summary, disabledChange(principal, true))
	})
	return done, err
}

// madeBy returns what a principal has made, itself or as another whose token it had, as far as the caller manages that.
func (d *Directory) madeBy(ctx context.Context, tx *db.Tx, by *Principal, id uuid.UUID) (tokens []Token, rules []string, err error) {
	makers, err := tx.ListPrincipalsKnownTo(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	if tokens, err = tokensOf(tx.ListTokensMadeBy(ctx, query.ListTokensMadeByParams{CreatorIDs: makers, Now: d.clock.Now()})); err != nil {
		return nil, nil, err
	}
	rows, err := tx.ListTrustRulesMadeBy(ctx, makers)
	for _, row := range rows {
		if by.Has(Admin, names.Scope{Namespace: row.Namespace}) {
			rules = append(rules, strings.TrimPrefix(row.Name, names.TrustPrefix))
		}
	}
	return slices.DeleteFunc(tokens, func(token Token) bool { return !by.Has(Admin, token.home()) }), rules, err
}

// Rename frees a principal's name and e-mail address.
func (d *Directory) Rename(ctx context.Context, by *Principal, name, newName string) error {
	if name == adminPrincipal {
		return fault.New(fault.InvalidArgument, "admin keeps its name, by which the admin's token is restored")
	}
	if err := names.CheckPrincipal(newName); err != nil {
		return err
	}
	err := d.manage(ctx, by, name, func(tx *db.Tx, principal lockedPrincipal) error {
		if err := tx.RenamePrincipal(ctx, query.RenamePrincipalParams{ID: principal.ID, Name: newName}); err != nil {
			return err
		}
		changes := events.Changed("name", "Name", name, newName)
		return d.record(ctx, tx, events.PrincipalRename, principal.namespace, name, "Renamed "+name+" to "+newName+".", changes...)
	})
	if db.IsUniqueViolation(err) {
		return fault.New(fault.AlreadyExists, "principal %s already exists", newName)
	}
	return err
}
