package catalog

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/stowage-registry/stowage/backend/accounting"
	"github.com/stowage-registry/stowage/backend/audit"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// Short names for the kinds that repository.proto describes.
const (
	KindHosted  = v1.RepositoryKind_REPOSITORY_KIND_HOSTED
	KindRemote  = v1.RepositoryKind_REPOSITORY_KIND_REMOTE
	KindVirtual = v1.RepositoryKind_REPOSITORY_KIND_VIRTUAL
)

func kindName(kind v1.RepositoryKind) string {
	return strings.ToLower(strings.TrimPrefix(kind.String(), "REPOSITORY_KIND_"))
}

// Repository is a live repository. Values are shared: do not change them.
type Repository struct {
	ID          uuid.UUID
	NamespaceID uuid.UUID
	Name        names.Scope
	Format      v1.Format
	Kind        v1.RepositoryKind
	Public      bool
	Policy      Policy
	CreatedAt   time.Time
	Revision    int64
	// Remote and Virtual are set for their kind, except within a write or as a Member.
	Remote  *Remote
	Virtual *Virtual
	// NamespaceQuota is set only by Catalog.Repository, for early refusals.
	NamespaceQuota *int64

	// purging is set only for a purge, which alone sees deleted repositories.
	purging bool
}

// weight is roughly the memory that a cached repository holds.
func (r *Repository) weight() int {
	if r.Virtual != nil {
		return entryBytes * (1 + len(r.Virtual.Members))
	}
	return entryBytes
}

// Extent is the repository by its ids.
func (r *Repository) Extent() Extent { return Extent{r.NamespaceID, r.ID} }

// UsageScope is where the repository's counters are kept.
func (r *Repository) UsageScope() accounting.Scope {
	return accounting.Scope{Namespace: r.NamespaceID, ID: r.ID}
}

// settings describes the repository for the audit log.
func (r *Repository) settings() string {
	words := []string{strings.ToLower(strings.TrimPrefix(r.Format.String(), "FORMAT_")), kindName(r.Kind), "private"}
	if r.Public {
		words[2] = "public"
	}
	var rules proto.Message = r.Policy.Proto()
	switch {
	case r.Remote != nil:
		if rules = r.Remote.Settings; len(r.Remote.Credential) > 0 {
			words = append(words, "with a credential")
		}
	case r.Virtual != nil:
		rules = r.Virtual.Proto()
	}
	if proto.Size(rules) > 0 {
		words = append(words, prototext.MarshalOptions{}.Format(rules))
	}
	return strings.Join(words, ", ")
}

// detailed is repositoryOf with the settings of the repository's kind.
func detailed(ctx context.Context, q *query.Queries, namespace string, row query.Repository) (_ *Repository, err error) {
	repo := repositoryOf(namespace, row)
	switch repo.Kind {
	case KindRemote:
		repo.Remote, err = remoteOf(row)
	case KindVirtual:
		repo.Virtual, err = virtualOf(ctx, q, row)
	}
	return repo, err
}

// saveSettings stores those of the repository's kind.
func (r *Repository) saveSettings(ctx context.Context, tx *db.Tx) (err error) {
	params := query.SetRepositorySettingsParams{ID: r.ID, Credential: []byte{}}
	switch {
	case r.Remote != nil:
		params.Credential = db.NotNull(r.Remote.Credential)
		params.Settings, err = proto.Marshal(r.Remote.Settings)
	case r.Virtual != nil:
		params.Settings, err = r.Virtual.encode()
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return tx.SetRepositorySettings(ctx, params)
}

func repositoryOf(namespace string, row query.Repository) *Repository {
	return &Repository{
		ID: row.ID, NamespaceID: row.NamespaceID, Name: names.Scope{Namespace: namespace, Repository: row.Name},
		Format: v1.Format(row.Format), Kind: v1.RepositoryKind(row.Kind), Public: row.Public, CreatedAt: row.CreatedAt,
		Revision: row.Revision, purging: row.Purging,
		Policy: Policy{
			MutableVersions: row.MutableVersions, AllowedVersions: row.AllowedVersions, DeniedVersions: row.DeniedVersions,
			ImmutableTags: row.ImmutableTags, RequiredTag: row.RequiredTag,
		},
	}
}

// RepositorySpec describes a repository to create.
type RepositorySpec struct {
	Name   names.Scope
	Format v1.Format
	Public bool
	// Policy is nil for the format's default.
	Policy *Policy
	// With neither of these, it is hosted.
	Remote  *Remote
	Virtual *Virtual
}

// CreateRepository creates an empty repository.
func (c *Catalog) CreateRepository(ctx context.Context, spec RepositorySpec) (created *Repository, err error) {
	err = c.db.Transact(ctx, func(tx *db.Tx) error {
		created, err = c.CreateRepositoryIn(ctx, tx, spec)
		return err
	})
	if err == nil {
		c.ledger.Journaled(created.UsageScope()) // The drain starts its history.
	}
	return created, err
}

// CreateRepositoryIn is CreateRepository within the caller's transaction.
func (c *Catalog) CreateRepositoryIn(ctx context.Context, tx *db.Tx, spec RepositorySpec) (*Repository, error) {
	policy, err := defaultPolicy(spec.Format)
	if err != nil {
		return nil, err
	}
	kind := KindHosted
	switch {
	case spec.Remote != nil:
		kind = KindRemote
	case spec.Virtual != nil:
		kind = KindVirtual
	case spec.Policy != nil:
		policy = *spec.Policy
	}
	if kind != KindHosted {
		policy, _ = ParsePolicy(nil)
	}
	namespace, err := tx.ShareNamespace(ctx, spec.Name.Namespace)
	if err != nil {
		return nil, namespaceError(err, spec.Name.Namespace)
	}
	row, err := tx.CreateRepository(ctx, query.CreateRepositoryParams{
		NamespaceID: namespace.ID, Name: spec.Name.Repository, Now: c.clock.Now(),
		Format: int32(spec.Format), Kind: int32(kind), Public: spec.Public,
		MutableVersions: policy.MutableVersions, AllowedVersions: policy.AllowedVersions, DeniedVersions: policy.DeniedVersions,
		ImmutableTags: policy.ImmutableTags, RequiredTag: policy.RequiredTag,
	})
	if db.NoRows(err) {
		return nil, fault.New(fault.AlreadyExists, "repository %s already exists", spec.Name)
	}
	if err != nil {
		return nil, err
	}
	created := repositoryOf(namespace.Name, row)
	created.Remote, created.Virtual = spec.Remote, spec.Virtual
	if err := created.saveSettings(ctx, tx); err != nil {
		return created, err
	}
	if err := accounting.CreateScope(ctx, tx, created.UsageScope()); err != nil {
		return created, err
	}
	return created, c.audit(ctx, tx, audit.RepositoryCreate, spec.Name, created.settings())
}

// Repository finds a repository by name.
func (c *Catalog) Repository(ctx context.Context, name names.Scope) (*Repository, error) {
	return c.repositories.Get(name, c.feed.Repositories(), func() (*Repository, error) {
		row, err := c.db.Read.FindRepository(ctx, query.FindRepositoryParams{Namespace: name.Namespace, Name: name.Repository})
		if err != nil {
			return nil, repositoryError(err, name)
		}
		found, err := detailed(ctx, c.db.Read, name.Namespace, row.Repository)
		found.NamespaceQuota = row.QuotaBytes
		return found, err
	})
}

// RepositoryByID finds a live repository that had the name, past the cache.
func (c *Catalog) RepositoryByID(ctx context.Context, name names.Scope, id uuid.UUID) (*Repository, error) {
	row, err := c.db.Read.GetLiveRepository(ctx, id)
	return repositoryOf(name.Namespace, row), repositoryError(err, name)
}

// Extent finds the ids of a live scope.
func (c *Catalog) Extent(ctx context.Context, scope names.Scope) (Extent, error) {
	switch {
	case scope.Namespace == "":
		return Extent{}, nil
	case scope.Repository == "":
		namespace, err := c.Namespace(ctx, scope.Namespace)
		return Extent{Namespace: namespace.ID}, err
	}
	repo, err := c.Repository(ctx, scope)
	if err != nil {
		return Extent{}, err
	}
	return repo.Extent(), nil
}

// RepositoryFilter picks repositories that are public or within the Scopes.
type RepositoryFilter struct {
	Scopes    []string
	Namespace string
	Format    v1.Format
}

// ListRepositories returns repositories in the order of their names followed by
// a slash, which is the order of the paths below them.
func (c *Catalog) ListRepositories(ctx context.Context, filter RepositoryFilter, after string, limit int32) ([]*Repository, error) {
	rows, err := c.db.Read.ListRepositories(ctx, query.ListRepositoriesParams{
		Scopes: filter.Scopes, Namespace: filter.Namespace, Format: int32(filter.Format), After: after + "/", MaxRows: limit,
	})
	repositories := make([]*Repository, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		repositories[i], err = detailed(ctx, c.db.Read, rows[i].Namespace, rows[i].Repository)
	}
	return repositories, err
}

// DeleteRepository moves a repository to the trash, and returns how many
// versions went with it.
func (c *Catalog) DeleteRepository(ctx context.Context, repo *Repository, destructive bool) (versions int64, err error) {
	err = c.changeRepository(ctx, repo, func(tx *db.Tx, _ *Repository) error {
		versions, err = tx.CountLiveVersionsOfRepository(ctx, query.CountLiveVersionsOfRepositoryParams{
			NamespaceID: repo.NamespaceID, RepositoryID: repo.ID,
		})
		if err != nil {
			return err
		}
		if versions > 0 && !destructive {
			return fault.New(fault.InUse, "repository %s holds versions (%d): deleting it needs the destructive flag", repo.Name, versions)
		}
		if err := tx.TrashRepository(ctx, query.TrashRepositoryParams{ID: repo.ID, Now: c.clock.Now()}); err != nil {
			return err
		}
		if err := c.audit(ctx, tx, audit.RepositoryDelete, repo.Name, fmt.Sprint("versions: ", versions)); err != nil {
			return err
		}
		return accounting.Record(ctx, tx, repo.UsageScope(), accounting.Movement{Repository: accounting.Storage{Versions: -versions}}, c.clock.Now())
	})
	if err != nil {
		return 0, err
	}
	return versions, c.awaitShimsIfAliased(ctx, repo.ID)
}

// changeRepository waits for the writes under way, and keeps new ones out.
func (c *Catalog) changeRepository(ctx context.Context, repo *Repository, work func(*db.Tx, *Repository) error) error {
	defer c.ledger.Journaled(repo.UsageScope())
	return c.db.Transact(ctx, func(tx *db.Tx) error {
		if err := tx.Own(ctx, db.LockRepository, repo.ID); err != nil {
			return err
		}
		current, err := reread(ctx, tx, repo)
		if err != nil {
			return err
		}
		return work(tx, current)
	})
}

// rereadInAnyState is the repositoryRead of a repository that may be in the trash.
func rereadInAnyState(ctx context.Context, tx *db.Tx, repo *Repository) (*Repository, error) {
	row, err := tx.GetRepositoryInAnyState(ctx, repo.ID)
	return repositoryOf(repo.Name.Namespace, row), err
}

// reread is the repositoryRead of a repository that must be live.
func reread(ctx context.Context, tx *db.Tx, repo *Repository) (*Repository, error) {
	row, err := tx.GetLiveRepository(ctx, repo.ID)
	if err != nil {
		return nil, repositoryError(err, repo.Name)
	}
	return repositoryOf(repo.Name.Namespace, row), nil
}

func repositoryError(err error, name names.Scope) error {
	if db.NoRows(err) {
		return fault.New(fault.RepositoryNotFound, "repository %s not found", name)
	}
	return err
}
