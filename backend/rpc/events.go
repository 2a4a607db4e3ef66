package rpc

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/events"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/rpc/convert"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/gen/stowage/v1/stowagev1connect"
)

const (
	// heartbeatInterval is well within the time after which clients and proxies take a stream for stalled.
	heartbeatInterval = 10 * time.Second
	eventsPerMessage  = 200
)

type eventService struct{ *Parts }

// viewsOf returns the parts of the call's scope whose events its caller may see.
func (p *Parts) viewsOf(ctx context.Context) (views events.Views, _ error) {
	c := callOf(ctx)
	scopes := []names.Scope{c.scope}
	for _, grant := range c.principal.Grants {
		if c.scope.Contains(grant.Scope) && grant.Scope != c.scope && !c.principal.Has(grant.Role, c.scope) {
			scopes = append(scopes, grant.Scope)
		}
	}
	if c.scope.Repository != "" {
		repo, err := p.Repositories.Get(ctx, c.scope)
		if fault.Is(err, fault.RepositoryNotFound) {
			return p.viewOfDeleted(ctx)
		}
		if err != nil {
			return nil, err
		}
		scopes, _ = repo.ClientScopes()
	}
	for _, scope := range scopes {
		if !c.principal.Has(auth.Reader, scope) {
			continue
		}
		created, err := p.creationOf(ctx, scope)
		if fault.Is(err, fault.RepositoryNotFound) && scope != c.scope {
			continue
		}
		if err != nil {
			return nil, err
		}
		views = append(views, events.View{Scope: scope, CreatedAt: created, IsAdmin: c.principal.Has(auth.Admin, scope)})
	}
	return views, nil
}

// viewOfDeleted is for a role on the namespace of the call's repository, if that ever existed.
func (p *Parts) viewOfDeleted(ctx context.Context) (events.Views, error) {
	c := callOf(ctx)
	if _, err := p.repositoryIDs(ctx, c.scope); err != nil {
		return nil, err
	}
	created, err := p.creationOf(ctx, c.scope.Parent())
	return events.Views{{Scope: c.scope, CreatedAt: created, IsAdmin: c.principal.Has(auth.Admin, c.scope.Parent())}}, err
}

func (p *Parts) creationOf(ctx context.Context, scope names.Scope) (time.Time, error) {
	switch {
	case scope.Repository != "":
		repo, err := p.Repositories.Get(ctx, scope)
		if err != nil {
			return time.Time{}, err
		}
		return repo.CreatedAt, nil
	case scope.Namespace != "":
		namespace, err := p.Repositories.Namespace(ctx, scope.Namespace)
		return namespace.CreatedAt, err
	}
	return time.Time{}, nil
}

// pageAfter returns events up to an id, and the position that they lead to.
func (s eventService) pageAfter(ctx context.Context, after, lastID int64, size int32) (page []*v1.Event, position int64, isCut bool, _ error) {
	views, err := s.viewsOf(ctx)
	if err != nil {
		return nil, 0, false, err
	}
	entries, err := s.Events.Between(ctx, views, after, lastID, size+1)
	if position, isCut = max(after, lastID), len(entries) > int(size); isCut {
		entries = entries[:size]
		position = entries[size-1].GetId()
	}
	return convert.All(entries, func(entry events.Entry) *v1.Event { return entry.Event }), position, isCut, err
}

func (s eventService) ListEvents(ctx context.Context, request *v1.ListEventsRequest) (*v1.ListEventsResponse, error) {
	token, size, err := paging.Parse(request)
	if err != nil {
		return nil, err
	}
	after, err := paging.ParseID(token)
	if err != nil {
		return nil, err
	}
	after = cmp.Or(after, request.GetAfter())
	lastID, err := s.Events.Begin(ctx, after)
	if err != nil {
		return nil, err
	}
	page, position, isCut, err := s.pageAfter(ctx, after, lastID, size)
	response := &v1.ListEventsResponse{Events: page, Position: position}
	if isCut {
		response.NextPageToken = paging.Token(strconv.FormatInt(position, 10))
	}
	return response, err
}

func (s eventService) WatchEvents(ctx context.Context, request *v1.WatchEventsRequest, stream stowagev1connect.EventServiceWatchEventsServerStream) error {
	position := request.GetAfter()
	lastID, err := s.Events.Begin(ctx, position)
	if err != nil {
		return err
	}
	if request.GetOnlyNew() {
		position = lastID
	}
	heartbeat := time.NewTicker(heartbeatInterval)
	defer heartbeat.Stop()
	for isDue := true; ; {
		lastID, grown := s.Events.Latest()
		// The rights are read after the id, so no event that follows a revocation is sent.
		if err := callOf(ctx).recheck(); err != nil {
			return err
		}
		page, reached, isCut, err := s.pageAfter(ctx, position, lastID, eventsPerMessage)
		if position = reached; err == nil && (isDue || len(page) > 0) {
			err = stream.Send(&v1.WatchEventsResponse{Events: page, Position: position})
		}
		if err != nil {
			return err
		}
		if isDue = false; isCut {
			grown = closed
		}
		select {
		case <-grown:
		case <-heartbeat.C:
			isDue = true
		case <-s.Events.StreamsEnded():
			return fault.New(fault.Unavailable, "this backend is stopping: go on after %d", position)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// closed is a channel that nobody waits for.
var closed = func() <-chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}()
