package console

import (
	"context"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type upstreamRow struct {
	*v1.Repository
	status *v1.GetUpstreamStatusResponse
}

func describeUpstream(status *v1.GetUpstreamStatusResponse) (string, tone) {
	switch {
	case status.GetOffline():
		return "offline by choice", plain
	case status.GetProblem() != "", status.GetBreakerState() > v1.BreakerState_BREAKER_STATE_CLOSED:
		return "failing", bad
	case status.GetCheckTime() == nil:
		return "not checked yet", plain
	default:
		return "answering", good
	}
}

// upstreams pages by all repositories, of which few are remote.
func (v *visit) upstreams(ctx context.Context) error {
	listed, err := v.Backend.Repositories.ListRepositories(ctx, &v1.ListRepositoriesRequest{PageSize: maxCounted, PageToken: v.field(pageField)})
	if err != nil {
		return err
	}
	var rows []upstreamRow
	for _, repository := range listed.GetRepositories() {
		if repository.GetKind() != v1.RepositoryKind_REPOSITORY_KIND_REMOTE || !v.may(reader, repository.GetName()) {
			continue
		}
		status, err := v.Backend.Remotes.GetUpstreamStatus(ctx, &v1.GetUpstreamStatusRequest{Repository: repository.GetName()})
		if err == nil {
			rows = append(rows, upstreamRow{repository, status})
		} else if !isGone(err) {
			return err
		}
	}
	return v.show(frame{title: "Upstreams"}, upstreamsPage(v, rows, listed.GetNextPageToken()))
}
