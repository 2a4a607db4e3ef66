// Package audit keeps the append-only log of changes.
package audit

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/names"
)

const (
	// systemActor cannot be a principal's name.
	systemActor    = "(system)"
	maxDetailBytes = 4 << 10
)

// Action is what was done. The texts are stored and filtered by, so they never change.
type Action string

// The actions.
const (
	NamespaceCreate   Action = "namespace.create"
	NamespaceQuota    Action = "namespace.quota"
	NamespaceLabels   Action = "namespace.labels"
	NamespaceDelete   Action = "namespace.delete"
	RepositoryCreate  Action = "repository.create"
	RepositoryUpdate  Action = "repository.update"
	RepositoryDelete  Action = "repository.delete"
	RepositoryRestore Action = "repository.restore"
	RepositoryPurge   Action = "repository.purge"
	PackageDelete     Action = "package.delete"
	PackageRestore    Action = "package.restore"
	VersionPublish    Action = "version.publish"
	VersionUpdate     Action = "version.update"
	VersionDeprecate  Action = "version.deprecate"
	VersionDelete     Action = "version.delete"
	VersionRestore    Action = "version.restore"
	VersionPurge      Action = "version.purge"
	VersionPin        Action = "version.pin"
	VersionUnpin      Action = "version.unpin"
	BuildDelete       Action = "build.delete"
	BuildRestore      Action = "build.restore"
	FileDelete        Action = "file.delete"
	FileRestore       Action = "file.restore"
	TrashEmpty        Action = "trash.empty"
	RetentionSet      Action = "retention.set"
	GarbageCollect    Action = "garbage.collect"
	BlockSet          Action = "block.set"
	BlockDelete       Action = "block.delete"
	NameRelease       Action = "name.release"
	AliasSet          Action = "alias.set"
	AliasDelete       Action = "alias.delete"
	TagSet            Action = "tag.set"
	TagDelete         Action = "tag.delete"
	TagRestore        Action = "tag.restore"
	BlobDelete        Action = "blob.delete"
	TokenCreate       Action = "token.create"
	TokenRevoke       Action = "token.revoke"
	TokenNarrow       Action = "token.narrow"
	TrustCreate       Action = "trust.create"
	TrustDelete       Action = "trust.delete"
	TrustRefuse       Action = "trust.refuse"
	IssuerSet         Action = "issuer.set"
	IssuerDelete      Action = "issuer.delete"
	PrincipalSignIn   Action = "principal.signin"
	PrincipalGroups   Action = "principal.groups"
	PrincipalSuspend  Action = "principal.suspend"
	PrincipalOffboard Action = "principal.offboard"
	PrincipalRename   Action = "principal.rename"
	PrincipalDisable  Action = "principal.disable"
	PrincipalEnable   Action = "principal.enable"
	GrantSet          Action = "grant.set"
	GrantRemove       Action = "grant.remove"
	ProfilePropose    Action = "profile.propose"
	ProfileActivate   Action = "profile.activate"
)

// Event is one change.
type Event struct {
	At      time.Time
	Action  Action
	Scope   names.Scope
	Subject string
	Detail  string
}

// Who is a principal, and for a workload the job that it runs.
type Who struct{ Name, Job string }

type actorKey struct{}

// WithActor names who makes the changes under ctx. The value is read at each change.
func WithActor(ctx context.Context, who *Who) context.Context {
	return context.WithValue(ctx, actorKey{}, who)
}

func whoOf(ctx context.Context) Who {
	if who, named := ctx.Value(actorKey{}).(*Who); named {
		return *who
	}
	return Who{}
}

// Actor returns who makes the changes under ctx.
func Actor(ctx context.Context) string { return cmp.Or(whoOf(ctx).Name, systemActor) }

// Record adds an event that commits with the change or not at all.
func Record(ctx context.Context, tx *db.Tx, event Event) error {
	if len(event.Detail) > maxDetailBytes {
		event.Detail = strings.ToValidUTF8(event.Detail[:maxDetailBytes], "") + "..."
	}
	return tx.AppendAuditEvent(ctx, query.AppendAuditEventParams{
		Namespace: event.Scope.Namespace, Repository: event.Scope.Repository, Actor: Actor(ctx), Job: whoOf(ctx).Job,
		Action: string(event.Action), Subject: event.Subject, Detail: event.Detail, At: event.At,
	})
}

// Filter narrows a listing by each field that is set.
type Filter struct {
	Scope                  names.Scope
	Actor, Action, Subject string
	Since, Until           time.Time
}

// Log reads the events.
type Log struct{ db *db.DB }

// NewLog returns the Log of a database.
func NewLog(database *db.DB) *Log { return &Log{database} }

// List returns events, newest first.
func (l *Log) List(ctx context.Context, filter Filter, beforeID int64, limit int32) ([]query.AuditEvent, error) {
	until := cmp.Or(filter.Until, time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))
	if filter.Scope == (names.Scope{}) {
		return l.db.Read.ListAuditEvents(ctx, query.ListAuditEventsParams{
			Actor: filter.Actor, Action: filter.Action, Subject: filter.Subject, Since: filter.Since, Until: until, BeforeID: beforeID, MaxRows: limit,
		})
	}
	return l.db.Read.ListAuditEventsOfNamespace(ctx, query.ListAuditEventsOfNamespaceParams{
		Namespace: filter.Scope.Namespace, Repository: filter.Scope.Repository,
		Actor: filter.Actor, Action: filter.Action, Subject: filter.Subject, Since: filter.Since, Until: until, BeforeID: beforeID, MaxRows: limit,
	})
}
