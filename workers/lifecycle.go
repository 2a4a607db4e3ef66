package workers

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/riverqueue/river"

	"github.com/stowage-registry/stowage/backend/jobs"
	"github.com/stowage-registry/stowage/backend/lifecycle"
)

const (
	taskConcurrency = 2
	pausedRetry     = time.Minute
	backupRetry     = 2 * time.Second
	// readTimeout allows for reading the largest blob.
	readTimeout = 2 * time.Hour
)

// ObjectDeleter removes what nothing names any more.
type ObjectDeleter interface {
	Delete(ctx context.Context, job jobs.DeleteObject) error
}

// Janitor does long work in time slices. Each call reports whether nothing is left.
type Janitor interface {
	PurgeDue(ctx context.Context) (done bool, err error)
	CollectDue(ctx context.Context) (done bool, err error)
	RunTask(ctx context.Context, id uuid.UUID, lastAttempt bool) (ended bool, err error)
	Schedule(ctx context.Context) error
}

// Lifecycle is what frees space, with the setting of its schedule.
type Lifecycle struct {
	Objects  ObjectDeleter
	Janitor  Janitor
	Interval time.Duration
}

func (l Lifecycle) addTo(config *river.Config) {
	config.Queues[jobs.QueueTasks] = river.QueueConfig{MaxWorkers: taskConcurrency}
	config.PeriodicJobs = append(config.PeriodicJobs,
		periodic(l.Interval, jobs.PurgeDue{}), periodic(l.Interval, jobs.CollectDue{}), periodic(l.Interval, jobs.ScheduleTasks{}))

	register(config, func(ctx context.Context, job jobs.DeleteObject) error {
		return outcome(true, l.Objects.Delete(ctx, job))
	})
	register(config, func(ctx context.Context, _ jobs.PurgeDue) error { return outcome(l.Janitor.PurgeDue(ctx)) })
	register(config, func(ctx context.Context, _ jobs.CollectDue) error { return outcome(l.Janitor.CollectDue(ctx)) })
	register(config, func(ctx context.Context, _ jobs.ScheduleTasks) error { return l.Janitor.Schedule(ctx) })
	river.AddWorker(config.Workers, &taskWorker{janitor: l.Janitor})
}

// outcome snoozes a job that has more to do or must wait, which uses no attempt.
func outcome(done bool, err error) error {
	switch {
	case errors.Is(err, lifecycle.ErrPaused):
		return river.JobSnooze(pausedRetry)
	case errors.Is(err, lifecycle.ErrBackingUp):
		return river.JobSnooze(backupRetry)
	case err == nil && !done:
		return river.JobSnooze(0)
	}
	return err
}

type taskWorker struct {
	river.WorkerDefaults[jobs.RunTask]
	janitor Janitor
}

func (*taskWorker) Timeout(job *river.Job[jobs.RunTask]) time.Duration {
	if job.Args.ReadsBlobs {
		return readTimeout
	}
	return jobTimeout
}

func (w *taskWorker) Work(ctx context.Context, job *river.Job[jobs.RunTask]) error {
	ended, err := w.janitor.RunTask(ctx, job.Args.ID, job.Attempt >= job.MaxAttempts)
	if errors.Is(ctx.Err(), context.Canceled) {
		return outcome(ended, nil) // The process is stopping, which is no fault of the task.
	}
	return outcome(ended, err)
}
