package operations

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	"github.com/stowage-registry/stowage/backend/admission"
	"github.com/stowage-registry/stowage/backend/admission/drill"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type statusView struct {
	Replica string     `json:"replica"`
	Profile string     `json:"profile_version"`
	Pools   []poolView `json:"pools"`
}

type poolView struct {
	Provider string     `json:"provider"`
	Capacity int64      `json:"capacity"`
	InUse    int64      `json:"in_use"`
	Waiting  int64      `json:"waiting"`
	Breaker  string     `json:"breaker"`
	Lanes    []laneView `json:"lanes"`
}

type laneView struct {
	Namespace   string  `json:"namespace"`
	Principal   string  `json:"principal"`
	InUse       int64   `json:"in_use"`
	Waiting     int64   `json:"waiting"`
	LongestWait float64 `json:"longest_wait_seconds"`
}

type evidenceView struct {
	Time       *time.Time `json:"time"`
	Reason     string     `json:"reason"`
	Source     string     `json:"source"`
	Namespace  string     `json:"namespace"`
	Principal  string     `json:"principal"`
	QueueDelay float64    `json:"queue_delay_seconds"`
	Profile    string     `json:"profile_version"`
	Breaker    string     `json:"breaker"`
	Replica    string     `json:"replica"`
}

func (evidenceView) Header() []string {
	return []string{"TIME", "REASON", "SOURCE", "NAMESPACE", "PRINCIPAL", "WAITED", "PROFILE", "BREAKER", "REPLICA"}
}

func (v evidenceView) Row() []string {
	return []string{cmdutil.ShowMoment(v.Time), v.Reason, v.Source, v.Namespace, v.Principal, showSeconds(v.QueueDelay), v.Profile, v.Breaker, v.Replica}
}

type transitionView struct {
	Time     *time.Time `json:"time"`
	Provider string     `json:"provider"`
	State    string     `json:"state"`
	Profile  string     `json:"profile_version"`
	Replica  string     `json:"replica"`
}

func (transitionView) Header() []string {
	return []string{"TIME", "PROVIDER", "BREAKER", "PROFILE", "REPLICA"}
}

func (v transitionView) Row() []string {
	return []string{cmdutil.ShowMoment(v.Time), v.Provider, v.State, v.Profile, v.Replica}
}

type stepView drill.Step

func (stepView) Header() []string { return []string{"RESULT", "STEP", "OBSERVED"} }

func (v stepView) Row() []string {
	if v.Passed {
		return []string{"ok", v.Name, v.Observed}
	}
	return []string{"FAILED", v.Name, v.Observed}
}

func showSeconds(seconds float64) string { return fmt.Sprintf("%.1fs", seconds) }

func (a *app) admission() *cobra.Command {
	rehearse := &cobra.Command{
		Use: "drill", Short: "Rehearse an incident on the real controller, offline", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			report, err := drill.Run(command.Context())
			return cmp.Or(cmdutil.PrintList(a.App, cmdutil.Mapped(report, func(step drill.Step) stepView { return stepView(step) })), err)
		},
	}
	return cmdutil.Group("admission", "See and change how upload capacity is shared",
		a.Command("status", "Show who holds and waits for what, on one replica", a.admissionStatus), a.evidence(), a.history(), a.profile(), rehearse)
}

func (a *app) admissionStatus(ctx context.Context, api *client.Client, _ []string) error {
	status, err := api.Admission.GetAdmissionStatus(ctx, &v1.GetAdmissionStatusRequest{})
	if err != nil {
		return err
	}
	shown := statusView{status.GetReplica(), status.GetProfileVersion(), cmdutil.Mapped(status.GetPools(), func(p *v1.AdmissionPool) poolView {
		return poolView{p.GetProvider(), p.GetCapacity(), p.GetInUse(), p.GetWaiting(), admission.BreakerName(p.GetBreakerState()),
			cmdutil.Mapped(p.GetLanes(), func(l *v1.AdmissionLane) laneView {
				return laneView{l.GetNamespace(), l.GetPrincipal(), l.GetInUse(), l.GetWaiting(), l.GetLongestWait().AsDuration().Seconds()}
			})}
	})}
	if a.AsJSON {
		return cmdutil.PrintJSON(a.App, shown)
	}
	_, _ = fmt.Fprintf(a.Stdout, "Replica %s, profile %s.\n", cmdutil.Printable(shown.Replica), shown.Profile)
	rows := [][]string{{"POOL", "NAMESPACE", "PRINCIPAL", "IN USE", "WAITING", "LONGEST WAIT"}}
	for _, p := range shown.Pools {
		_, _ = fmt.Fprintf(a.Stdout, "%s: %d of %d in use, %d waiting, breaker %s.\n", p.Provider, p.InUse, p.Capacity, p.Waiting, p.Breaker)
		for _, l := range p.Lanes {
			rows = append(rows, []string{p.Provider, l.Namespace, l.Principal, strconv.FormatInt(l.InUse, 10), strconv.FormatInt(l.Waiting, 10), showSeconds(l.LongestWait)})
		}
	}
	_, _ = fmt.Fprintln(a.Stdout)
	return a.PrintTable(rows)
}

func (a *app) evidence() *cobra.Command {
	var limit int
	var reason string
	request := &v1.ListAdmissionEvidenceRequest{}
	command := a.Command("evidence", "List the latest refusals of all replicas", func(ctx context.Context, api *client.Client, _ []string) error {
		request.Refusal = v1.AdmissionRefusal(v1.AdmissionRefusal_value["ADMISSION_REFUSAL_"+strings.ToUpper(strings.ReplaceAll(reason, "-", "_"))])
		if reason != "" && request.GetRefusal() == 0 {
			return fmt.Errorf("--reason %q is not a reason such as queue-full or circuit-open", reason)
		}
		views, err := cmdutil.First(client.All(ctx, api.Admission.ListAdmissionEvidence, request, (*v1.ListAdmissionEvidenceResponse).GetEvidence), limit,
			func(e *v1.AdmissionEvidence) evidenceView {
				return evidenceView{
					cmdutil.TimeOf(e.GetTime()), admission.RefusalName(e.GetRefusal()), admission.SourceName(e.GetSource()), e.GetNamespace(), e.GetPrincipal(),
					e.GetQueueDelay().AsDuration().Seconds(), e.GetProfileVersion(), admission.BreakerName(e.GetBreakerState()), e.GetReplica(),
				}
			})
		if err != nil {
			return err
		}
		return cmdutil.PrintList(a.App, views)
	})
	cmdutil.LimitFlag(command, &limit)
	command.Flags().StringVar(&reason, "reason", "", "only this reason, such as queue-full")
	command.Flags().StringVar(&request.Namespace, "namespace", "", "only this namespace's")
	command.Flags().StringVar(&request.Principal, "principal", "", "only this principal's")
	return command
}

func (a *app) history() *cobra.Command {
	var limit int
	command := a.Command("history", "List the changes of profile and of breakers", func(ctx context.Context, api *client.Client, _ []string) error {
		activations, err := cmdutil.First(client.All(ctx, api.Admission.ListProfileActivations, &v1.ListProfileActivationsRequest{},
			(*v1.ListProfileActivationsResponse).GetActivations), limit, viewActivation)
		if err != nil {
			return err
		}
		transitions, err := cmdutil.First(client.All(ctx, api.Admission.ListBreakerTransitions, &v1.ListBreakerTransitionsRequest{},
			(*v1.ListBreakerTransitionsResponse).GetTransitions), limit, func(t *v1.BreakerTransition) transitionView {
			return transitionView{cmdutil.TimeOf(t.GetTime()), t.GetProvider(), admission.BreakerName(t.GetState()), t.GetProfileVersion(), t.GetReplica()}
		})
		if err != nil {
			return err
		}
		if a.AsJSON {
			return cmdutil.PrintJSON(a.App, struct {
				Activations []activationView `json:"activations"`
				Transitions []transitionView `json:"breaker_transitions"`
			}{activations, transitions})
		}
		if err := cmdutil.PrintList(a.App, activations); err != nil {
			return err
		}
		_, _ = fmt.Fprintln(a.Stdout)
		return cmdutil.PrintList(a.App, transitions)
	})
	cmdutil.LimitFlag(command, &limit)
	return command
}
