package maven

import (
	"context"

	"github.com/stowage-registry/stowage/shims/web"
)

// entriesOfSources lists a directory in each member. No listing asks an upstream.
func (q *request) entriesOfSources(ctx context.Context, pkg string, list func(*request, context.Context) ([]string, error)) (entries []string, err error) {
	ctx, plan, err := q.resolve(ctx, pkg)
	if err != nil {
		return nil, err
	}
	for _, source := range plan.GetSources() {
		found, err := list(q.in(source.GetRepository()), ctx)
		if err != nil && !web.IsNotFound(err) && !web.IsBlocked(err) {
			return nil, err
		}
		entries = append(entries, found...)
	}
	return entries, nil
}

func (q *request) groupEntriesOfSources(ctx context.Context) ([]string, error) {
	return q.entriesOfSources(ctx, "", (*request).groupEntries)
}

func (q *request) artifactEntriesOfSources(ctx context.Context) ([]string, error) {
	pkg, ok := packageAt(q.segments)
	if !ok {
		return nil, nil
	}
	return q.entriesOfSources(ctx, pkg, (*request).artifactEntries)
}

func (q *request) versionEntriesOfSources(ctx context.Context) ([]string, error) {
	at, ok := coordinatesAt(q.segments)
	if !ok {
		return nil, nil
	}
	return q.entriesOfSources(ctx, at.pkg, (*request).versionEntries)
}
