package main

import (
	"context"
	"log"
	"math"
	"slices"
	"syscall"
	"time"

	"github.com/stowage-registry/stowage/bench/load"
	"github.com/stowage-registry/stowage/bench/report"
	"github.com/stowage-registry/stowage/bench/servers"
)

// roundsPerWarming is few, since some systems take files out of their page cache after a minute without a read.
const roundsPerWarming = 3

type plan struct {
	rounds, costlyRounds int
	duration             time.Duration
	scale                load.Scale
}

// entrant is one server's part in one workload.
type entrant struct {
	server *servers.Server
	job    load.Job
	result *report.Result
}

// measure lets the servers take turns, so that a slow spell of the machine hits them all.
func (p plan) measure(ctx context.Context, all []*servers.Server, workloads []load.Workload) (results report.Results) {
	for _, workload := range workloads {
		var entrants []entrant
		for _, server := range all {
			if !server.Registry.Speaks(workload.Format) || workload.Reach < server.Reach || ctx.Err() != nil {
				continue
			}
			log.Printf("%s: preparing %s", workload.Name, server.Name)
			e := entrant{server: server, result: &report.Result{Workload: workload, Server: server.Name}}
			scale := p.scale
			if report.IsInRatio(workload.Name, server.Name) {
				scale.FillTime = math.MaxInt64 // A smaller set would flatter it.
			}
			e.job, e.result.Err = workload.Prepare(ctx, server.Registry, scale)
			e.result.Note = e.job.Note
			entrants, results = append(entrants, e), append(results, e.result)
		}
		warm(ctx, entrants) // This one may come from the disk, and so outlast its own effect.
		for _, e := range entrants {
			e.take(ctx, workload, p.duration/3)
			e.result.Rounds = nil // That was to warm up.
		}
		for round := range p.roundsOf(entrants) {
			if round%roundsPerWarming == 0 {
				warm(ctx, entrants)
			}
			for _, e := range entrants {
				e.take(ctx, workload, p.duration)
			}
			slices.Reverse(entrants)
		}
	}
	return results
}

// warm takes seconds, so it does not come between the turns of a round.
func warm(ctx context.Context, entrants []entrant) {
	for _, e := range entrants {
		if e.job.Warm != nil && e.result.Err == nil {
			e.result.Err = e.job.Warm(ctx)
		}
	}
}

func (p plan) roundsOf(entrants []entrant) int {
	if slices.ContainsFunc(entrants, func(e entrant) bool { return e.job.Costly }) {
		return min(p.rounds, p.costlyRounds)
	}
	return p.rounds
}

func (e entrant) take(ctx context.Context, workload load.Workload, duration time.Duration) {
	if e.result.Err != nil {
		return
	}
	syscall.Sync() // What the last server left unwritten is not this one's to pay for.
	e.server.ResetPeak()
	round, err := load.Measure(ctx, e.job, workload.Clients, duration)
	e.result.Rounds, e.result.Err = append(e.result.Rounds, round), err
	e.result.PeakMiB = max(e.result.PeakMiB, e.server.PeakMiB())
}
