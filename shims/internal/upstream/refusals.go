package upstream

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

// Refusals has the backend's verdict on each version that it would not serve, by name.
type Refusals map[string]*v1.Refusal

// Of returns why a version is not served, or nil.
func (r Refusals) Of(name string) error {
	refusal, refused := r[name]
	if !refused {
		return nil
	}
	return web.Invalid(refusal.GetReason(), "%s", refusal.GetMessage())
}

// Candidate is a version of an upstream. The date is zero if it has none.
func Candidate(name string, date time.Time) *v1.Candidate {
	if date.IsZero() {
		return &v1.Candidate{Name: name}
	}
	return &v1.Candidate{Name: name, PublishTime: timestamppb.New(date)}
}

// Refused asks which versions of an upstream's index to leave out. The backend has
// done that already for what is stored.
func (p Plan) Refused(ctx context.Context, source *v1.Source, pkg string, candidates iter.Seq[*v1.Candidate]) (Refusals, error) {
	if len(source.GetBlocks()) == 0 && source.GetMinAge() == nil {
		return nil, nil
	}
	return p.check(ctx, &v1.CheckVersionsRequest{Repository: source.GetRepository(), Package: pkg}, slices.Collect(candidates))
}

// Blocked is Refused for an index that has no dates.
func (p Plan) Blocked(ctx context.Context, source *v1.Source, pkg string, versions []string) (Refusals, error) {
	if len(source.GetBlocks()) == 0 {
		return nil, nil
	}
	candidates := make([]*v1.Candidate, len(versions))
	for i, version := range versions {
		candidates[i] = &v1.Candidate{Name: version}
	}
	return p.check(ctx, &v1.CheckVersionsRequest{Repository: source.GetRepository(), Package: pkg, BlocksOnly: true}, candidates)
}

// Admit is Refused for one version.
func (p Plan) Admit(ctx context.Context, source *v1.Source, pkg, version string, date time.Time) error {
	refusals, err := p.Refused(ctx, source, pkg, slices.Values([]*v1.Candidate{Candidate(version, date)}))
	return cmp.Or(err, refusals.Of(version))
}

// candidatesPerCall keeps a request far below the limit on a message's size.
const candidatesPerCall = 5000

func (p Plan) check(ctx context.Context, request *v1.CheckVersionsRequest, candidates []*v1.Candidate) (Refusals, error) {
	refusals := Refusals{}
	for request.Candidates = range slices.Chunk(candidates, candidatesPerCall) {
		checked, err := p.backend.Remotes.CheckVersions(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, refusal := range checked.GetRefusals() {
			refusals[request.GetCandidates()[refusal.GetIndex()].GetName()] = refusal
		}
	}
	return refusals, nil
}
