package server

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/grpchealth"

	// Reflection serves the health service's schema from here.
	_ "google.golang.org/grpc/health/grpc_health_v1"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/wire"
)

const readyTimeout = 3 * time.Second

func healthz(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") }

// need is something without which the role cannot serve. Redis is never one.
type need struct {
	name  string
	check func(context.Context) error
}

// unready says why the process should get no requests, or nothing. Anyone may ask,
// so those who do at one time share a check.
func (s *Server) unready(ctx context.Context) string {
	if s.draining.Load() {
		return "stopping"
	}
	reason, _, _ := s.checking.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readyTimeout)
		defer cancel()
		for _, need := range s.needs {
			if err := need.check(ctx); err != nil {
				s.Log.WarnContext(ctx, "not ready", "needs", need.name, "error", err)
				return "the " + need.name + " cannot be used", nil
			}
		}
		return "", nil
	})
	return reason.(string)
}

func (s *Server) readyz(w http.ResponseWriter, r *http.Request) {
	if reason := s.unready(r.Context()); reason != "" {
		http.Error(w, "not ready: "+reason, http.StatusServiceUnavailable)
		return
	}
	healthz(w, r)
}

// grpcChecker gives every service the process's readiness.
type grpcChecker struct{ *Server }

func (c grpcChecker) Check(ctx context.Context, _ *grpchealth.CheckRequest) (*grpchealth.CheckResponse, error) {
	if c.unready(ctx) != "" {
		return &grpchealth.CheckResponse{Status: grpchealth.StatusNotServing}, nil
	}
	return &grpchealth.CheckResponse{Status: grpchealth.StatusServing}, nil
}

func (s *Server) metrics(w http.ResponseWriter, r *http.Request) {
	const needed = "the metrics need the token of an admin of the instance"
	token, _ := wire.TokenFromHeader(r.Header.Get("Authorization"))
	caller, err := s.api.Auth.WhoAmI(wire.WithCaller(r.Context(), wire.Caller{Token: token}), &v1.WhoAmIRequest{})
	isInstanceAdmin := slices.ContainsFunc(caller.GetPrincipal().GetGrants(), func(grant *v1.Grant) bool {
		return grant.GetScope() == "*" && grant.GetRole() == v1.Role_ROLE_ADMIN
	})
	switch {
	case isInstanceAdmin:
		s.Telemetry.Scrape.ServeHTTP(w, r)
	case err == nil:
		http.Error(w, needed, http.StatusForbidden)
	case connect.CodeOf(err) == connect.CodeUnauthenticated:
		w.Header().Set("WWW-Authenticate", `Basic realm="Stowage"`)
		http.Error(w, needed, http.StatusUnauthorized)
	default:
		http.Error(w, "the token cannot be checked now; metrics_listen needs none", http.StatusServiceUnavailable)
	}
}
