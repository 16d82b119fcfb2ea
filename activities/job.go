package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/redrive"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/workflows"
)

const (
	// jobStepLength is how long one activity goes on making moves, which are too frequent to be activities themselves.
	jobStepLength = 30 * time.Second
	// jobTimerFrom is the shortest wait that is left to a Temporal timer.
	jobTimerFrom    = 2 * time.Second
	jobSummaryBytes = 200
)

// Jobs runs the steps of redrive jobs.
type Jobs struct{ Service *redrive.Service }

// Advance makes a job's moves until its state changes, it has a long wait
// ahead, or the step has run its length. It is safe to repeat, and to run twice at once.
func (a Jobs) Advance(ctx context.Context, job int64) (workflows.JobProgress, error) {
	// One move can outlast the heartbeat's timeout, as when it draws a canary from millions.
	defer heartbeat(ctx)()
	var first store.JobState
	for end := time.Now().Add(jobStepLength); ; {
		move, err := a.Service.Move(ctx, job, activity.GetInfo(ctx).WorkflowExecution.ID)
		if err != nil {
			// The error can name hosts and quote rows, so it stays out of the history.
			slog.WarnContext(ctx, "a redrive job could not advance, and will try again", "job", job, "error", err)
			return workflows.JobProgress{}, errors.New("the job could not be advanced in Postgres: the worker's log says why")
		}
		first = cmp.Or(first, move.State)
		progress := workflows.JobProgress{Summary: summarizeJob(move), Done: move.Done}
		switch wait := time.Until(move.Next); {
		case move.Done:
			return progress, nil
		case wait >= jobTimerFrom:
			progress.Wait = wait.Round(time.Second)
			return progress, nil
		case move.State != first, time.Now().After(end), !pauseFor(ctx, wait, activity.GetWorkerStopChannel(ctx)):
			return progress, nil
		}
	}
}

// pauseFor reports whether it paused for all of d.
func pauseFor(ctx context.Context, d time.Duration, interrupt <-chan struct{}) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
	case <-interrupt:
	}
	return false
}

func summarizeJob(move redrive.Move) string {
	summary := fmt.Sprintf("%s: %s", move.State, move.Counts)
	if move.Detail != "" {
		summary += "; " + move.Detail
	}
	return cause.Shorten(summary, jobSummaryBytes)
}
