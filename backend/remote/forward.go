package remote

import (
	"context"
	"net/http"
	"net/url"

	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/repository"
)

const maxForwardedReply = 16 << 20

// Forward posts JSON to the upstream, and returns its answer.
func (s *Service) Forward(ctx context.Context, repo *repository.Repository, caller, address string, body []byte) (status int, reply []byte, err error) {
	if parsed, err := url.Parse(address); err != nil || originOf(parsed) != upstreamOrigin(repo.Remote.Settings) {
		return 0, nil, fault.New(fault.InvalidArgument, "the URL is not one of the upstream of %s", repo.Name)
	}
	err = s.withExchange(ctx, repo, caller, "", func(ctx context.Context, x *exchange) error {
		response, err := x.send(ctx, outgoing{address, http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}}, db.NotNull(body)})
		if err != nil {
			return err
		}
		status = response.StatusCode
		if err := x.refusal(response); x.outage || status == http.StatusUnauthorized || status == http.StatusForbidden || status/100 == 3 {
			discard(response)
			// A service beside the packages may fail without them.
			x.outage = false
			return err
		}
		reply, err = x.readSome(ctx, response, maxForwardedReply)
		return err
	})
	return status, reply, err
}
