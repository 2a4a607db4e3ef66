// Command bench measures registries in turn on the same workloads, and compares
// them. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stowage-registry/stowage/bench/load"
	"github.com/stowage-registry/stowage/bench/report"
	"github.com/stowage-registry/stowage/bench/servers"
)

type options struct {
	launcher  servers.Launcher
	start     string
	given     []*servers.Server
	workloads *regexp.Regexp
	plan      plan
	chart     string
}

func main() {
	o := options{workloads: regexp.MustCompile("")}
	flag.StringVar(&o.launcher.Stowage, "stowage", "bin/stowage", "the `program` to measure")
	flag.StringVar(&o.launcher.Released, "released", "bin/stowage-released", "the `program` of the last release")
	flag.StringVar(&o.start, "start", "stowage", "`servers` to start, with commas between them: "+strings.Join(servers.Names(), ", "))
	flag.Func("registry", "a running `registry`: NAME,FORMAT=URL,...,user=U,token=T,pid=N, with the parts that apply; may be repeated",
		func(text string) error {
			given, err := servers.Parse(text)
			o.given = append(o.given, given)
			return err
		})
	flag.Func("run", "only the workloads whose name has this `pattern`", func(text string) (err error) {
		o.workloads, err = regexp.Compile(text)
		return err
	})
	flag.IntVar(&o.plan.rounds, "rounds", 3, "how often each server gets each workload")
	flag.IntVar(&o.plan.costlyRounds, "costly-rounds", 5, "the most rounds of large pushes and npm ci")
	flag.DurationVar(&o.plan.duration, "duration", 3*time.Second, "the length of a round")
	flag.IntVar(&o.plan.scale.Files, "files", 100_000, "the set for random reads")
	flag.DurationVar(&o.plan.scale.FillTime, "fill-time", time.Minute, "a peer without a target that needs longer for that set is measured on what it has by then")
	flag.IntVar(&o.plan.scale.Packages, "packages", 500, "dependencies for npm ci")
	flag.IntVar(&o.plan.scale.Large, "large", 64<<20, "`bytes` in a large file")
	flag.StringVar(&o.chart, "chart", "", "write the ratios to this SVG `file`")
	flag.Parse()
	log.SetFlags(log.Ltime)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options) (err error) {
	workloads := slices.DeleteFunc(slices.Clone(load.Workloads), func(w load.Workload) bool { return !o.workloads.MatchString(w.Name) })
	if len(workloads) == 0 || min(o.plan.rounds, o.plan.costlyRounds) < 1 {
		return errors.New("there is nothing to measure: check -run, -rounds and -costly-rounds")
	}
	if o.launcher.Dir, err = os.MkdirTemp("", "stowage-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, o.launcher.Stop()) }()
	o.plan.scale.Dir = o.launcher.Dir
	var all []*servers.Server
	for _, name := range strings.FieldsFunc(o.start, func(c rune) bool { return c == ',' || c == ' ' }) {
		started, err := o.launcher.Start(ctx, name)
		if err != nil {
			return fmt.Errorf("start %s: %w", name, err)
		}
		all = append(all, started)
	}

	results := o.plan.measure(ctx, append(all, o.given...), workloads)
	results.Print(os.Stdout)
	if o.chart != "" {
		err = os.WriteFile(o.chart, report.Chart(results.Ratios()), 0o644)
	}
	return errors.Join(err, results.Failures(), ctx.Err())
}
