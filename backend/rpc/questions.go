package rpc

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/repository"
	"github.com/stowage-registry/stowage/internal/ecosystem"
)

var bareDigest = regexp.MustCompile(`^\s*sha256:[0-9a-f]{64}\s*$`)

// repositoriesWithin returns those of the call's scope on which its caller has a role. One on a
// namespace covers its deleted repositories too.
func (p *Parts) repositoriesWithin(ctx context.Context) (set repository.Set, _ error) {
	c := callOf(ctx)
	scopes := []names.Scope{c.scope}
	if !c.principal.Has(auth.Reader, c.scope) {
		scopes = nil
		for _, grant := range c.principal.Grants {
			if c.scope.Contains(grant.Scope) {
				scopes = append(scopes, grant.Scope)
			}
		}
	}
	for _, scope := range scopes {
		ids, err := p.repositoryIDs(ctx, scope)
		if err != nil && (scope == c.scope || !fault.Is(err, fault.RepositoryNotFound)) {
			return set, err
		}
		set.All, set.IDs = set.All || scope == (names.Scope{}), append(set.IDs, ids...)
	}
	return set, nil
}

func (p *Parts) repositoryIDs(ctx context.Context, scope names.Scope) ([]uuid.UUID, error) {
	switch {
	case scope.Namespace == "":
		return nil, nil
	case callOf(ctx).principal.Has(auth.Reader, names.Scope{Namespace: scope.Namespace}):
		return p.Repositories.EverIn(ctx, scope)
	}
	repo, err := p.Repositories.Get(ctx, scope)
	if err != nil {
		return nil, err
	}
	return []uuid.UUID{repo.ID}, nil
}

// readings returns all that a pasted package and its versions may mean in the call's scope.
func (p *Parts) readings(ctx context.Context, given ecosystem.Selector) (readings []ecosystem.Reading, _ error) {
	err := cmp.Or(names.CheckEntry("package", strings.TrimSpace(given.Package)), names.CheckText("the versions", given.Versions, names.MaxEntryBytes))
	if err != nil {
		return nil, err
	}
	var sole *repository.Repository
	if scope := callOf(ctx).scope; scope.Repository != "" {
		if sole, err = p.Repositories.Get(ctx, scope); err != nil && !fault.Is(err, fault.RepositoryNotFound) {
			return nil, err
		}
	}
	named, rest := p.Repositories.SplitReference(ctx, given.Package)
	for _, rules := range p.Ecosystems {
		switch {
		case sole != nil && sole.Format != rules.Format:
			continue
		case rules.VersionsAreDigests && given.Versions == "" && bareDigest.MatchString(given.Package):
			return []ecosystem.Reading{{Rules: rules, Selector: ecosystem.Selector{Package: "*", Versions: given.Package}}}, nil
		case named != nil && named.Format == rules.Format:
			readings = append(readings, ecosystem.Reading{Rules: rules, Selector: ecosystem.Selector{Package: rest, Versions: given.Versions}})
		}
		readings = append(readings, ecosystem.Reading{Rules: rules, Selector: given})
	}
	return readings, nil
}
