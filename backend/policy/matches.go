package policy

import (
	"context"
	"strings"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/repository"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/ecosystem"
)

// maxMatches bounds both the packages that are looked at and the versions that are reported.
const maxMatches = 1000

var likePattern = strings.NewReplacer(`\`, `\\`, "%", `\%`, "_", `\_`, "*", "%", "?", "_")

// addMatches lists the stored versions that new blocks cover. They have one name for each format.
func (s *Service) addMatches(
	ctx context.Context, where scope, rows []query.ScopedBlock, canRead func(*repository.Repository) bool, response *v1.SetBlockResponse,
) error {
	for _, rules := range where.ecosystems {
		var blocks []*block
		for _, row := range rows {
			if row.Format == int32(rules.Format) {
				blocks = append(blocks, newBlock(row, rules))
			}
		}
		if len(blocks) == 0 {
			continue
		}
		packages, err := s.db.Slow.PackagesLike(ctx, where.packagesLike(rules, blocks[0].pattern, canRead))
		if err != nil {
			return err
		}
		response.MoreMatches = response.GetMoreMatches() || len(packages) == maxMatches
		for _, pkg := range packages {
			matches, err := s.matchesIn(ctx, pkg, blocks)
			if err != nil {
				return err
			}
			if response.Matches = append(response.Matches, matches...); len(response.GetMatches()) > maxMatches {
				response.Matches, response.MoreMatches = response.Matches[:maxMatches], true
				return nil
			}
		}
	}
	return nil
}

func (s scope) packagesLike(rules *ecosystem.Ecosystem, pattern string, canRead func(*repository.Repository) bool) query.PackagesLikeParams {
	params := query.PackagesLikeParams{Format: int32(rules.Format), NamespaceID: s.namespace, RepositoryIDs: []uuid.UUID{}, MaxRows: maxMatches}
	for _, name := range rules.Names(pattern) {
		params.Patterns = append(params.Patterns, likePattern.Replace(name))
	}
	if s.repository == nil {
		return params
	}
	params.RepositoryIDs = append(params.RepositoryIDs, s.repository.ID)
	if s.repository.Virtual != nil {
		params.NamespaceID = nil
		for _, member := range s.repository.Virtual.Members {
			if canRead(member.Repository) {
				params.RepositoryIDs = append(params.RepositoryIDs, member.ID)
			}
		}
	}
	return params
}

func (s *Service) matchesIn(ctx context.Context, pkg query.PackagesLikeRow, blocks []*block) (matches []*v1.BlockedVersion, _ error) {
	repo, err := s.repositories.Get(ctx, names.Scope{Namespace: pkg.Namespace, Repository: pkg.Repository})
	var judged *judgedPackage
	if err == nil {
		judged, err = s.judge(ctx, repo, pkg.Package, blocks)
	}
	if fault.Is(err, fault.RepositoryNotFound) {
		return nil, nil // It has just been deleted.
	}
	if err != nil {
		return nil, err
	}
	for i, version := range judged.versions {
		if _, covered := judged.covered[&judged.versions[i]]; covered && version.Live {
			matches = append(matches, &v1.BlockedVersion{Repository: repo.Name.String(), Package: pkg.Package, Version: version.Name, Tags: version.Tags})
		}
	}
	return matches, nil
}
