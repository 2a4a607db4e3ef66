package load

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Job is a workload that is ready to run on one registry.
type Job struct {
	// Do is one operation. Its number is never the same twice.
	Do func(ctx context.Context, n int) error
	// Before, if set, goes ahead of each Do and is not timed. Such a job has one client.
	Before func(ctx context.Context, n int) error
	// Beside, if set, is repeated by a few more clients and is not counted.
	Beside func(ctx context.Context, n int) error
	// Warm, if set, goes ahead of every few rounds and is not timed.
	Warm func(ctx context.Context) error
	// Bytes is what one operation moves, for a job that is measured in MB/s.
	Bytes int64
	// Costly is set if a round leaves much on the disk, or takes seconds however short it should be.
	Costly bool
	// Note says how this job differs from the workload's description.
	Note string
}

const besideClients = 4

// Round is one measurement.
type Round struct {
	// Rate is operations or MB a second.
	Rate float64
	P99  time.Duration
}

var numbers atomic.Int64

func nextNumber() int { return int(numbers.Add(1)) }

// Measure runs a job until the time is up. The first wrong answer fails it.
func Measure(ctx context.Context, job Job, clients int, duration time.Duration) (Round, error) {
	group, ctx := errgroup.WithContext(ctx)
	deadline := time.Now().Add(duration)
	for i := 0; job.Beside != nil && i < besideClients; i++ {
		group.Go(func() error {
			_, err := repeat(ctx, Job{Do: job.Beside}, deadline)
			return err
		})
	}
	var mu sync.Mutex
	var all []time.Duration
	var rate float64
	for range clients {
		group.Go(func() error {
			times, err := repeat(ctx, job, deadline)
			var busy time.Duration
			for _, one := range times {
				busy += one
			}
			mu.Lock()
			defer mu.Unlock()
			all, rate = append(all, times...), rate+float64(len(times))/busy.Seconds()
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Round{}, err
	}
	if job.Bytes > 0 {
		rate *= float64(job.Bytes) / 1e6
	}
	slices.Sort(all)
	return Round{Rate: rate, P99: all[len(all)*99/100]}, nil
}

// repeat does at least one operation.
func repeat(ctx context.Context, job Job, deadline time.Time) (times []time.Duration, err error) {
	for began := time.Now(); began.Before(deadline) || times == nil; {
		n := nextNumber()
		if job.Before != nil {
			if err := job.Before(ctx, n); err != nil {
				return nil, err
			}
			began = time.Now()
		}
		if err := job.Do(ctx, n); err != nil {
			return nil, err
		}
		ended := time.Now()
		times, began = append(times, ended.Sub(began)), ended
	}
	return times, nil
}

// atRandom is a job that reads any of count files. It is warmed by a pass over all,
// or the server that was filled first would find the least in the system's page cache.
func atRandom(count int, read func(ctx context.Context, n int) error) Job {
	return Job{
		Note: fmt.Sprint(count, " files"),
		Do:   func(ctx context.Context, _ int) error { return read(ctx, rand.N(count)) },
		Warm: func(ctx context.Context) error {
			_, err := fill(ctx, count, math.MaxInt64, read)
			return err
		},
	}
}

// fill stores items from 0 up, several at once, and returns how many it had time for.
func fill(ctx context.Context, count int, limit time.Duration, store func(ctx context.Context, n int) error) (n int, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for began := time.Now(); n < count && ctx.Err() == nil && (n == 0 || time.Since(began) < limit); n++ {
		item := n
		group.Go(func() error { return store(ctx, item) })
	}
	return n, group.Wait()
}
