package lifecycle

import (
	"context"
	"fmt"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const (
	firstPoll = 10 * time.Millisecond
	lastPoll  = 500 * time.Millisecond
	// outagePatience is how long a restart of the registry may take.
	outagePatience = 30 * time.Second
	// queuePatience is how long a task may be queued before that is worth a word.
	queuePatience = 15 * time.Second
)

// await follows a task to its end, and shows on a terminal what describe makes of it.
func (a *app) await(ctx context.Context, api *client.Client, task *v1.Task, describe func(*v1.TaskCounts) string) (*v1.TaskCounts, error) {
	line := a.Progress()
	defer line.Clear()
	started, answered, warned := time.Now(), time.Now(), false
	for pause := firstPoll; ; pause = min(2*pause, lastPoll) {
		switch task.GetState() {
		case v1.TaskState_TASK_STATE_SUCCEEDED:
			return task.GetCounts(), nil
		case v1.TaskState_TASK_STATE_FAILED:
			return nil, fmt.Errorf("stopped after %s: %s", describe(task.GetCounts()), task.GetNote())
		case v1.TaskState_TASK_STATE_QUEUED:
			if !warned && time.Since(started) > queuePatience {
				warned = true
				_, _ = fmt.Fprintln(a.Stderr, "Waiting for a worker. If none comes, start a process with the role workers or all.")
			}
		default:
			line.Show(task.GetNote() + ": " + describe(task.GetCounts()))
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
		polled, err := api.Lifecycle.GetTask(ctx, &v1.GetTaskRequest{Id: task.GetId()})
		if err == nil {
			task, answered = polled.GetTask(), time.Now()
		} else if connect.CodeOf(err) != connect.CodeUnavailable || time.Since(answered) > outagePatience {
			return nil, err
		}
	}
}
