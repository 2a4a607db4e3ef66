package policy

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
	"github.com/stowage-registry/stowage/backend/repository"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/ecosystem"
)

const (
	// maxPerShard bounds the patterns of a scope, and its blocks of one name.
	maxPerShard    = 10_000
	maxReasonBytes = 300
)

// Target is a block as a person wrote it.
type Target struct {
	Scope names.Scope
	// Format may be unspecified.
	Format v1.Format
	ecosystem.Selector
}

// scope is a Target's, found.
type scope struct {
	name                    names.Scope
	namespace, repositoryID *uuid.UUID
	// repository is nil for a wider scope.
	repository *repository.Repository
	// ecosystems are those that the block may be about.
	ecosystems []*ecosystem.Ecosystem
}

func (s *Service) findScope(ctx context.Context, name names.Scope, format v1.Format) (found scope, err error) {
	extent, err := s.repositories.Extent(ctx, name)
	if err != nil {
		return found, err
	}
	var repo *repository.Repository
	if name.Repository != "" {
		if repo, err = s.repositories.Get(ctx, name); err != nil {
			return found, err
		}
	}
	found, err = s.scopeOf(name, repo, format)
	found.namespace, found.repositoryID = extent.Filters()
	return found, err
}

// scopeOf leaves out the ids.
func (s *Service) scopeOf(name names.Scope, repo *repository.Repository, format v1.Format) (scope, error) {
	found := scope{name: name, repository: repo, ecosystems: s.ecosystems}
	if repo != nil {
		if format = cmp.Or(format, repo.Format); format != repo.Format {
			return found, fault.New(fault.InvalidArgument, "repository %s has another format", name)
		}
	}
	if format == v1.Format_FORMAT_UNSPECIFIED {
		return found, nil
	}
	if found.ecosystems = []*ecosystem.Ecosystem{s.Ecosystem(format)}; found.ecosystems[0] == nil {
		return found, fault.New(fault.InvalidArgument, "there is no format %v", format)
	}
	return found, nil
}

// read returns a row for each format that can read the selector, and why the others that could have the package cannot.
func (s scope) read(given ecosystem.Selector) (rows []query.ScopedBlock, skipped []string, _ error) {
	var problems []string
	for _, rules := range s.ecosystems {
		selectors, err := rules.Read(given)
		if err != nil && len(s.ecosystems) == 1 {
			return nil, nil, fault.New(fault.InvalidArgument, "%s", err)
		}
		if err != nil {
			problems = append(problems, rules.Name()+": "+err.Error())
			if _, nameErr := rules.ReadPackage(given); nameErr == nil {
				skipped = append(skipped, fmt.Sprintf("The block does not apply to %s packages of that name: %s", rules.Name(), err))
			}
		}
		for _, one := range selectors {
			rows = append(rows, query.ScopedBlock{
				NamespaceID: s.namespace, RepositoryID: s.repositoryID, Scope: s.name.String(),
				Format: int32(rules.Format), Package: one.Package, Versions: one.Versions, Shard: shardOf(one.Package),
			})
		}
	}
	if len(rows) == 0 {
		return nil, nil, fault.New(fault.InvalidArgument, "no format can read this block. %s", strings.Join(problems, "; "))
	}
	return rows, skipped, nil
}

func (t Target) check() error {
	return cmp.Or(names.CheckEntry("package", strings.TrimSpace(t.Package)), names.CheckText("the versions", t.Versions, names.MaxEntryBytes))
}

// draft returns the rows that SetBlock stores, and its answer so far.
func (s scope) draft(target Target, reason string) ([]query.ScopedBlock, *v1.SetBlockResponse, error) {
	if err := cmp.Or(target.check(), names.CheckText("the reason", reason, maxReasonBytes)); err != nil {
		return nil, nil, err
	}
	if strings.TrimSpace(reason) == "" {
		return nil, nil, fault.New(fault.InvalidArgument, "a block needs a reason, which clients are shown")
	}
	rows, skipped, err := s.read(target.Selector)
	if err != nil {
		return nil, nil, err
	}
	response := &v1.SetBlockResponse{Skipped: skipped}
	for i := range rows {
		// A package URL's escapes are decoded only now.
		if err := (Target{Selector: ecosystem.Selector{Package: rows[i].Package, Versions: rows[i].Versions}}).check(); err != nil {
			return nil, nil, err
		}
		rows[i].Reason = reason
		response.Blocks = append(response.Blocks, blockProto(rows[i]))
	}
	return rows, response, nil
}

// DraftBlocks returns what SetBlock would store. The repository is nil for a wider scope, and need not exist yet.
func (s *Service) DraftBlocks(target Target, repo *repository.Repository, reason string) ([]*v1.Block, error) {
	where, err := s.scopeOf(target.Scope, repo, target.Format)
	if err != nil {
		return nil, err
	}
	_, response, err := where.draft(target, reason)
	return response.GetBlocks(), err
}

// SetBlock adds the blocks that a target stands for, or changes their reason. It reports
// matches only in the repositories that the caller can read.
func (s *Service) SetBlock(ctx context.Context, target Target, reason string, canRead func(*repository.Repository) bool) (*v1.SetBlockResponse, error) {
	where, err := s.findScope(ctx, target.Scope, target.Format)
	if err != nil {
		return nil, err
	}
	rows, response, err := where.draft(target, reason)
	if err != nil {
		return nil, err
	}
	if err := s.db.Transact(ctx, func(tx *db.Tx) error { return s.store(ctx, tx, where, rows) }); err != nil {
		return nil, err
	}
	return response, s.addMatches(ctx, where, rows, canRead, response)
}

// store also sets the ids of the rows.
func (s *Service) store(ctx context.Context, tx *db.Tx, where scope, rows []query.ScopedBlock) error {
	for i, row := range rows {
		before, err := tx.GetBlockReason(ctx, query.GetBlockReasonParams{
			NamespaceID: row.NamespaceID, RepositoryID: row.RepositoryID, Format: row.Format, Package: row.Package, Versions: row.Versions,
		})
		if err != nil && !db.NoRows(err) {
			return err
		}
		id, err := tx.SetBlock(ctx, query.SetBlockParams{
			NamespaceID: row.NamespaceID, RepositoryID: row.RepositoryID, Format: row.Format,
			Package: row.Package, Versions: row.Versions, Reason: row.Reason, Shard: row.Shard,
		})
		if err != nil {
			return err
		}
		rows[i].ID = id
		count, err := tx.CountBlocksOfShard(ctx, query.CountBlocksOfShardParams{Shard: row.Shard, NamespaceID: row.NamespaceID, RepositoryID: row.RepositoryID})
		if err != nil {
			return err
		}
		if count > maxPerShard {
			return fault.New(fault.LimitExceeded, "%s has reached the limit of %d blocks of patterns, or of one name", where.name, maxPerShard)
		}
		event := s.blockEvent(events.BlockSet, "Blocked", where, row)
		event.Summary, event.Changes = event.Summary+" Reason: "+events.Quote(row.Reason)+".", events.Changed("reason", "Reason", before, row.Reason)
		if err := events.Record(ctx, tx, event); err != nil {
			return err
		}
	}
	return nil
}

// blockEvent has the block's range as its version.
func (s *Service) blockEvent(action events.Action, verb string, where scope, row query.ScopedBlock) events.Event {
	format := v1.Format(row.Format)
	what := fmt.Sprintf("%s of the %s package %s", cmp.Or(row.Versions, "all versions"), s.Ecosystem(format).Name(), row.Package)
	return events.Event{
		At: s.clock.Now(), Action: action, Scope: where.name, Format: format, Subject: row.Package, Version: row.Versions,
		Summary: fmt.Sprintf("%s %s in %s.", verb, what, events.Place(where.name)),
	}
}

// DeleteBlock removes the blocks that are stored with exactly the target's text, as those
// of release 0.1 may be, or else the ones that SetBlock makes of it.
func (s *Service) DeleteBlock(ctx context.Context, target Target) error {
	if err := target.check(); err != nil {
		return err
	}
	where, err := s.findScope(ctx, target.Scope, target.Format)
	if err != nil {
		return err
	}
	read, _, _ := where.read(target.Selector) // What cannot be read may still be stored.
	return s.db.Transact(ctx, func(tx *db.Tx) error {
		removed := 0
		for _, rules := range where.ecosystems {
			exact := query.ScopedBlock{Format: int32(rules.Format), Package: target.Package, Versions: target.Versions}
			count, err := s.remove(ctx, tx, where, []query.ScopedBlock{exact})
			if err == nil && count == 0 {
				count, err = s.remove(ctx, tx, where, slices.DeleteFunc(slices.Clone(read), func(row query.ScopedBlock) bool { return row.Format != exact.Format }))
			}
			if err != nil {
				return err
			}
			removed += count
		}
		if removed == 0 {
			return fault.New(fault.NotFound, "%s has no block of %s with the versions %q", target.Scope, target.Package, target.Versions)
		}
		return nil
	})
}

func (s *Service) remove(ctx context.Context, tx *db.Tx, where scope, rows []query.ScopedBlock) (count int, _ error) {
	for _, row := range rows {
		removed, err := tx.RemoveBlock(ctx, query.RemoveBlockParams{
			NamespaceID: where.namespace, RepositoryID: where.repositoryID, Format: row.Format,
			Package: row.Package, Versions: row.Versions, Shard: shardOf(row.Package),
		})
		if err != nil {
			return 0, err
		}
		if len(removed) == 0 {
			continue
		}
		if err := tx.DeleteBlockedDigests(ctx, removed); err != nil {
			return 0, err
		}
		if err := events.Record(ctx, tx, s.blockEvent(events.BlockDelete, "Unblocked", where, row)); err != nil {
			return 0, err
		}
		count += len(removed)
	}
	return count, nil
}

// BlockCursor is the sort key of the last block seen. Its zero value is before the first.
type BlockCursor struct {
	Package, Versions, Scope string
	Format                   v1.Format
}

// ListBlocks returns the blocks of a scope, of those above it and of those within it.
func (s *Service) ListBlocks(ctx context.Context, name names.Scope, after BlockCursor, limit int32) ([]*v1.Block, error) {
	where, err := s.findScope(ctx, name, v1.Format_FORMAT_UNSPECIFIED)
	if err != nil {
		return nil, err
	}
	params := query.ListBlocksParams{
		NamespaceID: where.namespace, RepositoryID: where.repositoryID, MaxRows: limit,
		AfterPackage: after.Package, AfterVersions: after.Versions, AfterScope: after.Scope, AfterFormat: int32(after.Format),
	}
	for _, rules := range where.ecosystems {
		params.Formats = append(params.Formats, int32(rules.Format))
	}
	rows, err := s.db.Slow.ListBlocks(ctx, params)
	blocks := make([]*v1.Block, len(rows))
	for i, row := range rows {
		blocks[i] = blockProto(row)
		blocks[i].Problem, blocks[i].NeverMatches = problemOf(row, s.Ecosystem(v1.Format(row.Format)))
	}
	return blocks, err
}

func problemOf(row query.ScopedBlock, rules *ecosystem.Ecosystem) (problem string, neverMatches bool) {
	if rules.CheckName(row.Package) != nil {
		return "never matches: no package can have this name", true
	}
	switch versions, err := rules.StoredRange(row.Versions); {
	case err != nil:
		return "blocks every version, since its range cannot be read", false
	case versions.Empty:
		return "never matches: no version can be in this range", true
	}
	return "", false
}

func blockProto(row query.ScopedBlock) *v1.Block {
	return &v1.Block{Scope: row.Scope, Format: v1.Format(row.Format), Package: row.Package, Versions: row.Versions, Reason: row.Reason}
}
