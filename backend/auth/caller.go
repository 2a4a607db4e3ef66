package auth

import (
	"strings"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/names"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// Short names for the roles, in rising order.
const (
	Reader    = v1.Role_ROLE_READER
	Publisher = v1.Role_ROLE_PUBLISHER
	Admin     = v1.Role_ROLE_ADMIN
)

// Grant is a role on a scope and on everything inside it.
type Grant struct {
	Scope names.Scope
	Role  v1.Role
}

func (g Grant) String() string {
	return strings.ToLower(strings.TrimPrefix(g.Role.String(), "ROLE_")) + ":" + g.Scope.String()
}

// Principal is a person or a program. The zero value is the anonymous caller.
type Principal struct {
	ID       uuid.UUID
	Name     string
	Disabled bool
	// For a caller, Grants are those of the token with this id. Scoped says that they are its own.
	Grants  []Grant
	TokenID uuid.UUID
	Scoped  bool
}

// IsInstanceAdmin reports whether the principal may do everything.
func (p *Principal) IsInstanceAdmin() bool { return p.Has(Admin, names.Scope{}) }

// Anonymous reports whether the caller sent no token.
func (p *Principal) Anonymous() bool { return p.ID == uuid.Nil }

// Has reports whether a grant gives the principal this role, or a higher one, on
// the scope.
func (p *Principal) Has(role v1.Role, scope names.Scope) bool {
	for _, grant := range p.Grants {
		if grant.Role >= role && (grant.Scope == scope || grant.Scope == scope.Parent() || grant.Scope == names.Scope{}) {
			return true
		}
	}
	return false
}

// ReadableScopes spells out the scopes of all grants, each of which allows reading.
func (p *Principal) ReadableScopes() []string {
	scopes := make([]string, len(p.Grants))
	for i, grant := range p.Grants {
		scopes[i] = grant.Scope.String()
	}
	return scopes
}

func grantsOf(scopes []string, roles []int32) ([]Grant, error) {
	grants := make([]Grant, len(scopes))
	for i, text := range scopes {
		scope, err := names.ParseScope(text)
		if err != nil {
			return nil, err
		}
		grants[i] = Grant{Scope: scope, Role: v1.Role(roles[i])}
	}
	return grants, nil
}
