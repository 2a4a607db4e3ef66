package admission

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/console/ui"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const (
	historyRows       = 10
	breakerPageField  = "breakers"
	profilePageField  = "profiles"
	refusalsPageField = "refusals"
)

type admissionView struct {
	status   *v1.GetAdmissionStatusResponse
	sheds    []shed
	refusals *v1.ListAdmissionEvidenceResponse
	breakers *v1.ListBreakerTransitionsResponse
	profiles *v1.ListProfileActivationsResponse
	// proposal is nil unless a change awaits approval.
	proposal *v1.ProfileActivation
}

// shed sums up the recorded refusals with one reason.
type shed struct {
	reason v1.AdmissionRefusal
	count  int64
	last   *timestamppb.Timestamp
}

func showAdmission(ctx context.Context, v *ui.Visit) error {
	api := v.Backend.Admission
	var view admissionView
	var errs [6]error
	view.status, errs[0] = api.GetAdmissionStatus(ctx, &v1.GetAdmissionStatusRequest{})
	view.refusals, errs[1] = api.ListAdmissionEvidence(ctx, &v1.ListAdmissionEvidenceRequest{PageSize: historyRows, PageToken: v.Field(refusalsPageField)})
	view.breakers, errs[2] = api.ListBreakerTransitions(ctx, &v1.ListBreakerTransitionsRequest{PageSize: historyRows, PageToken: v.Field(breakerPageField)})
	view.profiles, errs[3] = api.ListProfileActivations(ctx, &v1.ListProfileActivationsRequest{PageSize: historyRows, PageToken: v.Field(profilePageField)})
	view.proposal, errs[4] = proposal(ctx, v)
	view.sheds, errs[5] = sheds(ctx, v)
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	return v.Show(ui.Frame{Title: "Admission"}, admissionPage(v, view))
}

func proposal(ctx context.Context, v *ui.Visit) (*v1.ProfileActivation, error) {
	profile, err := v.Backend.Admission.GetProfile(ctx, &v1.GetProfileRequest{})
	return profile.GetProposal(), err
}

// sheds puts the commonest reason first.
func sheds(ctx context.Context, v *ui.Visit) (sheds []shed, _ error) {
	latest, err := v.Backend.Admission.ListAdmissionEvidence(ctx, &v1.ListAdmissionEvidenceRequest{PageSize: ui.MaxCounted})
	for _, refusal := range latest.GetEvidence() {
		at := slices.IndexFunc(sheds, func(s shed) bool { return s.reason == refusal.GetRefusal() })
		if at < 0 {
			at, sheds = len(sheds), append(sheds, shed{reason: refusal.GetRefusal(), last: refusal.GetTime()})
		}
		sheds[at].count++
	}
	slices.SortStableFunc(sheds, func(a, b shed) int { return cmp.Compare(b.count, a.count) })
	return sheds, err
}

type lane struct {
	provider string
	*v1.AdmissionLane
}

// busiestLanes returns a few of each pool, which lists its busiest first.
func (view admissionView) busiestLanes() (lanes []lane) {
	for _, pool := range view.status.GetPools() {
		for _, one := range pool.GetLanes()[:min(len(pool.GetLanes()), historyRows)] {
			lanes = append(lanes, lane{pool.GetProvider(), one})
		}
	}
	return lanes
}

func breakerTone(state v1.BreakerState) ui.Tone {
	if state == v1.BreakerState_BREAKER_STATE_CLOSED {
		return ui.Good
	}
	return ui.Bad
}
