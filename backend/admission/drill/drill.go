// Package drill rehearses an incident on the real gate and history, with a clock
// of its own and no database, store or network.
package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stowage-registry/stowage/backend/admission"
	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/backend/fault"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const (
	capacity  = 8
	tightened = 2
	threshold = 3
	openFor   = 30 * time.Second
)

// Step is one line of the report. It holds only logical ids, reasons and digests.
type Step struct {
	Name     string `json:"step"`
	Passed   bool   `json:"passed"`
	Observed string `json:"observed"`
}

type drill struct {
	clock   *clockwork.FakeClock
	gate    *admission.Gate
	history admission.ProfileHistory

	mu          sync.Mutex
	transitions []string
	firstDigest string
}

func (*drill) Refused(*v1.AdmissionEvidence) {}

func (d *drill) BreakerMoved(transition *v1.BreakerTransition) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.transitions = append(d.transitions, admission.BreakerName(transition.GetState()))
}

func (d *drill) breakerStates() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return strings.Join(d.transitions, ",")
}

// Run stops at the first step that fails.
func Run(ctx context.Context) (report []Step, err error) {
	d := &drill{clock: clockwork.NewFakeClockAt(time.Unix(0, 0))}
	d.gate, err = admission.NewGate(admission.Config{
		Clock: d.clock, Capacity: capacity, Wait: 5 * time.Second, Rates: admission.NewLocalRates(d.clock), Recorder: d,
		Traces: tracenoop.NewTracerProvider(), Metrics: metricnoop.NewMeterProvider(),
	})
	if err != nil {
		return nil, err
	}
	d.history.Start(d.clock.Now())
	baseline, err := d.activate(profile("baseline", capacity))
	if err != nil {
		return nil, err
	}
	d.firstDigest = baseline.GetDigest()

	for _, step := range []struct {
		name string
		run  func(context.Context) (string, bool)
	}{
		{"store failures open the breaker", d.openBreaker},
		{"excess work is shed with a jittered hint", d.overload},
		{"an approved change tightens the ceiling", d.tighten},
		{"breaker history survives the change", d.keepHistory},
		{"the earlier version is rolled back to", d.rollBack},
		{"a canary is admitted at full capacity", d.canary},
	} {
		observed, passed := step.run(ctx)
		if report = append(report, Step{step.name, passed, observed}); !passed {
			return report, fmt.Errorf("the drill failed at the step %q", step.name)
		}
	}
	return report, nil
}

// profile has no queue, so that every decision is made at once.
func profile(version string, concurrency int64) *v1.AdmissionProfile {
	return &v1.AdmissionProfile{Version: version, Store: &v1.AdmissionLimits{
		Concurrency: &concurrency, MaxQueueLength: new(int64(0)),
		Breaker: &v1.BreakerLimits{FailureThreshold: new(int64(threshold)), OpenDuration: durationpb.New(openFor)},
	}}
}

func (d *drill) request(by string) admission.Request {
	return admission.Request{By: by, Ticket: "drill", At: d.clock.Now(), NeedsApproval: true}
}

func (d *drill) activate(message *v1.AdmissionProfile) (*v1.ProfileActivation, error) {
	parsed, err := admission.ParseProfile(message)
	if err != nil {
		return nil, err
	}
	if _, err := d.history.Apply(parsed, d.request("author")); err != nil {
		return nil, err
	}
	return d.approve(parsed.Version())
}

func (d *drill) approve(version string) (*v1.ProfileActivation, error) {
	if _, err := d.history.Approve(version, d.request("author")); err == nil {
		return nil, errors.New("an author approved its own change")
	}
	activation, err := d.history.Approve(version, d.request("approver"))
	d.gate.SetProfile(d.history.Profiles[d.history.Active().GetNewVersion()])
	return activation, err
}

func (d *drill) acquire(ctx context.Context, principal string) (*admission.Reservation, func(), *fault.Error) {
	reservation, release, err := d.gate.Acquire(ctx, admission.Work{
		Units: 1, Source: v1.AdmissionSource_ADMISSION_SOURCE_API_UPLOAD, Namespace: "drill", Principal: principal,
	})
	if err == nil {
		return reservation, release, nil
	}
	refusal, _ := errors.AsType[*fault.Error](err)
	return nil, func() {}, cmp.Or(refusal, &fault.Error{})
}

// write is one upload whose store answers with the outcome.
func (d *drill) write(ctx context.Context, principal string, outcome error) *fault.Error {
	reservation, release, refusal := d.acquire(ctx, principal)
	defer release()
	if refusal == nil {
		reservation.Report(outcome)
	}
	return refusal
}

// flood offers three times the capacity at once.
func (d *drill) flood(ctx context.Context, principal string) (admitted int, refusals []*fault.Error) {
	for range 3 * capacity {
		_, release, refusal := d.acquire(ctx, principal)
		defer release()
		if refusal == nil {
			admitted++
		} else {
			refusals = append(refusals, refusal)
		}
	}
	return admitted, refusals
}

func (d *drill) openBreaker(ctx context.Context) (string, bool) {
	for range threshold {
		_ = d.write(ctx, "storm", &blobstore.UnavailableError{Cause: errors.New("drill")})
	}
	refusal := d.write(ctx, "storm", nil)
	why := cmp.Or(refusal, &fault.Error{}).Refusal
	return fmt.Sprintf("breaker=%s reason=%s", d.breakerStates(), admission.RefusalName(why)),
		d.breakerStates() == "open" && why == v1.AdmissionRefusal_ADMISSION_REFUSAL_CIRCUIT_OPEN
}

func (d *drill) overload(ctx context.Context) (string, bool) {
	d.clock.Advance(openFor)
	_ = d.write(ctx, "probe", nil)
	admitted, refusals := d.flood(ctx, "storm")
	reasons, hints, bounded := map[string]bool{}, map[time.Duration]bool{}, true
	for _, refusal := range refusals {
		reasons[admission.RefusalName(refusal.Refusal)], hints[refusal.RetryDelay] = true, true
		bounded = bounded && refusal.RetryDelay > 0 && refusal.RetryDelay <= admission.MaxHint
	}
	reason := strings.Join(slices.Sorted(maps.Keys(reasons)), ",")
	return fmt.Sprintf("admitted=%d reason=%s hints_bounded=%t hints_jittered=%t", admitted, reason, bounded, len(hints) > 1),
		admitted == capacity && reason == "queue-full" && bounded && len(hints) > 1
}

func describe(activation *v1.ProfileActivation) string {
	kind := strings.ToLower(strings.TrimPrefix(activation.GetKind().String(), "ACTIVATION_KIND_"))
	return fmt.Sprintf("kind=%s version=%s approver=%s digest=%s", kind, activation.GetNewVersion(), activation.GetApprover(), activation.GetDigest())
}

func (d *drill) tighten(ctx context.Context) (string, bool) {
	activation, err := d.activate(profile("tightened", tightened))
	admitted, _ := d.flood(ctx, "storm")
	return fmt.Sprintf("admitted=%d %s", admitted, describe(activation)), err == nil && admitted == tightened &&
		activation.GetKind() == v1.ActivationKind_ACTIVATION_KIND_CHANGE && activation.GetDigest() != d.firstDigest
}

func (d *drill) keepHistory(context.Context) (string, bool) {
	state := admission.BreakerName(d.gate.Status().GetPools()[0].GetBreakerState())
	return fmt.Sprintf("history=%s breaker=%s", d.breakerStates(), state), d.breakerStates() == "open,half-open,closed" && state == "closed"
}

func (d *drill) rollBack(context.Context) (string, bool) {
	_, proposalErr := d.history.Rollback("baseline", d.request("author"))
	activation, err := d.approve("baseline")
	return describe(activation), proposalErr == nil && err == nil &&
		activation.GetKind() == v1.ActivationKind_ACTIVATION_KIND_ROLLBACK && activation.GetDigest() == d.firstDigest
}

func (d *drill) canary(ctx context.Context) (string, bool) {
	admitted, _ := d.flood(ctx, "canary")
	left := d.gate.Status().GetPools()[0].GetInUse()
	return fmt.Sprintf("admitted=%d in_use_after=%d", admitted, left), admitted == capacity && left == 0
}
