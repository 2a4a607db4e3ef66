package remote

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/repository"
)

const (
	checkConcurrency = 16
	// checker cannot be a principal's name.
	checker       = "(health check)"
	scrapeTimeout = 2 * time.Second
)

// CheckUpstreams asks each upstream whether it is there, and records the answers.
func (s *Service) CheckUpstreams(ctx context.Context) error {
	repositories, err := s.Repositories.ListRemote(ctx)
	if err != nil {
		return err
	}
	var checks errgroup.Group
	checks.SetLimit(checkConcurrency)
	for _, repo := range repositories {
		checks.Go(func() error {
			if repo.Remote.Settings.GetOffline() {
				return s.DB.Write.ForgetUpstreamHealth(ctx, repo.ID)
			}
			err := s.probe(ctx, repo)
			refusal, isRefusal := errors.AsType[*fault.Error](err)
			health := query.SetUpstreamHealthParams{RepositoryID: repo.ID, Now: s.Clock.Now()}
			if isRefusal {
				health.Problem = strings.ToValidUTF8(strings.ReplaceAll(refusal.Message, "\x00", ""), "?")
			} else if err != nil {
				return err
			}
			return s.DB.Write.SetUpstreamHealth(ctx, health)
		})
	}
	return checks.Wait()
}

// probe takes any status but an outage's as a sign of life: many upstreams have
// nothing at their root, or show it to nobody.
func (s *Service) probe(ctx context.Context, repo *repository.Repository) error {
	base, err := url.Parse(repo.Remote.Settings.GetUpstreamUrl() + "/")
	if err != nil {
		return err
	}
	address := base.ResolveReference(&url.URL{Path: repo.ProbePath()})
	return s.withExchange(ctx, repo, checker, "", func(ctx context.Context, x *exchange) error {
		response, err := x.follow(ctx, outgoing{address: address.String()}, originOf(base), x.credential)
		if err != nil {
			return err
		}
		discard(response)
		if err := x.refusal(response); x.outage {
			return err
		}
		return nil
	})
}

type metrics struct {
	requests, stale, uncached metric.Int64Counter
}

func (s *Service) registerMetrics() (err error) {
	meter := s.Metrics.Meter("stowage/remote")
	counter := func(name, help string) metric.Int64Counter {
		made, failure := meter.Int64Counter(name, metric.WithDescription(help))
		err = errors.Join(err, failure)
		return made
	}
	s.metrics = metrics{
		requests: counter("upstream_fetches", "Admitted exchanges with upstreams, by how they ended."),
		stale:    counter("upstream_stale_replies", "Documents that were served past their time, because their upstream failed."),
		uncached: counter("upstream_uncached_files", "Files that were served and could not be cached."),
	}
	_, failure := meter.Int64ObservableGauge("upstreams_unhealthy", metric.WithDescription("Upstreams that failed their last health check."),
		metric.WithInt64Callback(func(ctx context.Context, to metric.Int64Observer) error {
			ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
			defer cancel()
			if count, err := s.DB.Read.CountUnhealthyUpstreams(ctx); err == nil {
				to.Observe(count)
			}
			return nil
		}))
	return errors.Join(err, failure)
}

func (m metrics) countRequest(ctx context.Context, err error) {
	outcome := "error"
	switch {
	case err == nil:
		outcome = "ok"
	case fault.Is(err, fault.NotFound):
		outcome = "not_found"
	case fault.Is(err, fault.UpstreamInvalid):
		outcome = "invalid"
	case fault.Is(err, fault.Unavailable):
		outcome = "unavailable"
	}
	m.requests.Add(ctx, 1, metric.WithAttributes(attribute.String("outcome", outcome)))
}

// Health returns the last check of a repository's upstream, or nil before the first.
func (s *Service) Health(ctx context.Context, repo *repository.Repository) (*query.GetUpstreamHealthRow, error) {
	health, err := s.DB.Read.GetUpstreamHealth(ctx, repo.ID)
	if db.NoRows(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return &health, nil
}
