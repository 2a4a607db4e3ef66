package repository

import (
	"context"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/names"
)

// Extent is the instance (the zero value), a namespace or a repository, by id.
type Extent struct{ Namespace, Repository uuid.UUID }

// Filters returns the ids as queries take them: nil for any.
func (e Extent) Filters() (namespace, repository *uuid.UUID) {
	if e.Namespace != uuid.Nil {
		namespace = &e.Namespace
	}
	if e.Repository != uuid.Nil {
		repository = &e.Repository
	}
	return namespace, repository
}

// Extent is the repository by its ids.
func (r *Repository) Extent() Extent { return Extent{r.NamespaceID, r.ID} }

// Extent finds the ids of a live scope.
func (s *Service) Extent(ctx context.Context, scope names.Scope) (Extent, error) {
	switch {
	case scope.Namespace == "":
		return Extent{}, nil
	case scope.Repository == "":
		namespace, err := s.Namespace(ctx, scope.Namespace)
		return Extent{Namespace: namespace.ID}, err
	}
	repo, err := s.Get(ctx, scope)
	if err != nil {
		return Extent{}, err
	}
	return repo.Extent(), nil
}
