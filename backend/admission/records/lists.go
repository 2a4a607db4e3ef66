package records

import (
	"context"

	"github.com/stowage-registry/stowage/backend/db/query"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// EvidenceFilter picks refusals. What is unset matches any.
type EvidenceFilter struct {
	Refusal              v1.AdmissionRefusal
	Namespace, Principal string
}

// Evidence returns refusals, newest first, from before an id.
func (l *Log) Evidence(ctx context.Context, filter EvidenceFilter, before int64, limit int32) ([]query.AdmissionEvidence, error) {
	return l.db.Read.ListEvidence(ctx, query.ListEvidenceParams{
		Refusal: int32(filter.Refusal), Namespace: filter.Namespace, Principal: filter.Principal, BeforeID: before, MaxRows: limit,
	})
}

// Activations returns the changes of profile in the same way.
func (l *Log) Activations(ctx context.Context, before int64, limit int32) ([]query.AdmissionActivation, error) {
	return l.db.Read.ListActivations(ctx, query.ListActivationsParams{BeforeID: before, MaxRows: limit})
}

// Transitions returns those of circuit breakers in the same way.
func (l *Log) Transitions(ctx context.Context, before int64, limit int32) ([]query.BreakerTransition, error) {
	return l.db.Read.ListBreakerTransitions(ctx, query.ListBreakerTransitionsParams{BeforeID: before, MaxRows: limit})
}
