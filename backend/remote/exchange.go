package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/stowage-registry/stowage/backend/admission"
	"github.com/stowage-registry/stowage/backend/egress"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/repository"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const (
	maxRedirects     = 10
	outageRetryDelay = 2 * time.Second
)

var errStalled = errors.New("it made no progress within upstream_timeout")

// exchange is the requests of one admitted piece of work with an upstream.
type exchange struct {
	*Service
	repo        *repository.Repository
	reservation *admission.Reservation
	// credential is an Authorization header, or empty.
	credential string
	// resource is what a token of the upstream is kept for.
	resource string
	// stall cancels the work unless it is reset.
	stall *time.Timer
	// outage is set once the upstream has failed in a way that counts for its breaker.
	outage     bool
	retryAfter time.Duration
}

// withExchange admits work in the upstream's lane, and tells its breaker how it went.
func (s *Service) withExchange(ctx context.Context, repo *repository.Repository, caller, resource string, work func(context.Context, *exchange) error) (err error) {
	if repo.Remote.Settings.GetOffline() {
		return fault.New(fault.Unavailable, "%s is offline, and serves only what it has cached", repo.Name)
	}
	ctx, span := s.tracer.Start(ctx, "upstream.fetch", trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attribute.String("repository", repo.Name.String())))
	defer span.End()
	x := &exchange{Service: s, repo: repo, resource: resource}
	if x.credential, err = s.authorization(repo); err != nil {
		return err
	}
	var release func()
	x.reservation, release, err = s.Gate.Acquire(ctx, admission.Work{
		Units: 1, Source: v1.AdmissionSource_ADMISSION_SOURCE_REMOTE_FILL, Upstream: repo.Name.String(), Namespace: repo.Name.Namespace, Principal: caller,
	})
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	x.stall = time.AfterFunc(s.config.Timeout, func() { cancel(errStalled) })
	defer x.stall.Stop()

	switch err = work(ctx, x); {
	case err == nil || fault.Is(err, fault.NotFound):
		x.reservation.Report(nil)
	case x.outage && s.life.Err() == nil:
		x.reservation.Failed(x.retryAfter)
		fallthrough
	default:
		span.SetStatus(codes.Error, err.Error())
		s.Log.WarnContext(ctx, "a request to an upstream failed", "repository", repo.Name, "error", err)
	}
	s.metrics.countRequest(ctx, err)
	return err
}

// invalid is an answer that is of no use, though the upstream is there.
func (x *exchange) invalid(format string, args ...any) error {
	return fault.New(fault.UpstreamInvalid, "the upstream of %s %s", x.repo.Name, fmt.Sprintf(format, args...))
}

func (x *exchange) unavailable(format string, args ...any) error {
	x.outage = true
	refusal := fault.New(fault.Unavailable, "the upstream of %s %s; try again shortly", x.repo.Name, fmt.Sprintf(format, args...))
	refusal.RetryDelay = min(max(x.retryAfter, outageRetryDelay), admission.MaxHint)
	return refusal
}

// networkError explains an error of the network. No URL is in it, since one may be signed.
func (x *exchange) networkError(ctx context.Context, err error) error {
	if refused, ok := errors.AsType[*egress.RefusedError](err); ok {
		return x.invalid("is refused: %s", refused)
	}
	if ctx.Err() != nil {
		if err = context.Cause(ctx); !errors.Is(err, errStalled) {
			return err
		}
	}
	return x.unavailable("failed: %.300s", err)
}

// outgoing is a request before redirects and credentials.
type outgoing struct {
	address string
	header  http.Header
	// body is nil for a GET.
	body []byte
}

// send answers one token challenge of the upstream's own origin.
func (x *exchange) send(ctx context.Context, out outgoing) (*http.Response, error) {
	origin := upstreamOrigin(x.repo.Remote.Settings)
	response, err := x.follow(ctx, out, origin, x.knownAuthorization())
	if err != nil || response.StatusCode != http.StatusUnauthorized || originOf(response.Request.URL) != origin {
		return response, err
	}
	challenge, ok := parseChallenge(response.Header)
	if !ok {
		return response, nil
	}
	discard(response)
	bearer, err := x.requestToken(ctx, challenge)
	if err != nil {
		return nil, err
	}
	response, err = x.follow(ctx, out, origin, bearer)
	if err == nil && response.StatusCode == http.StatusUnauthorized && originOf(response.Request.URL) == origin {
		discard(response)
		return nil, errNotShown
	}
	return response, err
}

// errNotShown is how registries that issue tokens answer for an image that is
// private or does not exist. A cached copy is still served.
var errNotShown = fault.New(fault.NotFound, "the upstream does not have it, or does not show it to these credentials")

// follow sends the authorization only to its origin, wherever redirects lead.
func (x *exchange) follow(ctx context.Context, out outgoing, origin, authorization string) (*http.Response, error) {
	address, err := url.Parse(out.address)
	for range maxRedirects {
		if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
			return nil, x.invalid("names a URL that is not HTTP")
		}
		request := (&http.Request{Method: http.MethodGet, URL: address, Header: http.Header{"User-Agent": {"Stowage"}}}).WithContext(ctx)
		maps.Copy(request.Header, out.header)
		if out.body != nil {
			request.Method, request.Body, request.ContentLength = http.MethodPost, io.NopCloser(bytes.NewReader(out.body)), int64(len(out.body))
		}
		if authorization != "" && originOf(address) == origin {
			request.Header.Set("Authorization", authorization)
		}
		x.stall.Reset(x.config.Timeout)
		var response *http.Response
		if response, err = x.transport.RoundTrip(request); err != nil {
			return nil, x.networkError(ctx, err)
		}
		response.Request = request
		location := response.Header.Get("Location")
		if response.StatusCode/100 != 3 || location == "" || response.StatusCode == http.StatusNotModified || out.body != nil {
			return response, nil
		}
		discard(response)
		secure := address.Scheme == "https"
		if address, err = address.Parse(location); err == nil && secure && address.Scheme == "http" {
			return nil, x.invalid("redirects from HTTPS to plain HTTP")
		}
	}
	return nil, x.invalid("redirects more than %d times", maxRedirects)
}

// discard reads a little, so that the connection can be used again.
func discard(response *http.Response) {
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10)
	_ = response.Body.Close()
}

// refusal explains a status that is neither a success nor "not found".
func (x *exchange) refusal(response *http.Response) error {
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return x.invalid("refuses access with status %d: check the repository's credential", status)
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		asked := response.Header.Get("Retry-After")
		if seconds, err := strconv.ParseUint(asked, 10, 31); err == nil {
			x.retryAfter = time.Duration(seconds) * time.Second
		} else if at, err := http.ParseTime(asked); err == nil {
			x.retryAfter = max(at.Sub(x.Clock.Now()), 0)
		}
		return x.unavailable("answers with status %d", status)
	default:
		return x.invalid("answers with status %d", status)
	}
}

// readSome reads a short body whole.
func (x *exchange) readSome(ctx context.Context, response *http.Response, limit int64) ([]byte, error) {
	defer response.Body.Close()
	x.stall.Reset(x.config.Timeout)
	body, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	if err != nil {
		return nil, x.networkError(ctx, err)
	}
	if int64(len(body)) > limit {
		return nil, x.invalid("answers with more than %d bytes", limit)
	}
	return body, nil
}
