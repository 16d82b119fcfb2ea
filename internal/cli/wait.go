package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

const (
	// patience is how long a wait outlasts a service that is restarting.
	patience = 2 * time.Minute
	// noteEvery paces progress where there is no terminal to draw on.
	noteEvery = 5 * time.Second
)

var (
	polling    = periodic.Backoff{First: 25 * time.Millisecond, Longest: 500 * time.Millisecond}
	errNotDone = errors.New("not done yet")
)

func waitFlag(cmd *cobra.Command, wait *bool) {
	cmd.Flags().BoolVar(wait, "wait", false, "wait for the outcome, and exit with 1 unless every message is known to have succeeded or was skipped")
}

// poll fetches until done is true of the answer. It gives up on an outage that lasts longer than patience.
func poll[T any](ctx context.Context, fetch func() (T, error), done func(T) bool) (T, error) {
	var value T
	lastAnswer := time.Now()
	err := polling.Retry(ctx, func() (err error) {
		value, err = fetch()
		switch {
		case err == nil && done(value):
			return nil
		case err == nil:
			lastAnswer = time.Now()
			return errNotDone
		case isOutage(err) && time.Since(lastAnswer) <= patience:
			return err
		}
		return periodic.Final(err)
	})
	return value, err
}

func isOutage(err error) bool {
	var problem *wire.Problem
	return errors.Is(err, client.ErrUnreachable) || errors.As(err, &problem) && problem.Status >= http.StatusInternalServerError
}

// follow reports a job that has just been set going, or with wait its outcome.
func (a *app) follow(ctx context.Context, c *client.Client, job view.Job, wait bool) error {
	if !wait {
		return a.result(job, "Job %d is redriving %s. To follow it: reprise jobs show %[1]d --wait", job.ID, counted(job.Counts.Total, "message"))
	}
	id := job.ID
	job, err := a.awaitJob(ctx, c, job)
	if err != nil {
		a.note("Job %d goes on in the service. To follow it: reprise jobs show %[1]d --wait", id)
		return err
	}
	if err := a.printJob(ctx, c, job); err != nil {
		return err
	}
	switch {
	case job.State == view.JobStopped:
		return fmt.Errorf("job %d stopped: %s\nOnce the cause is fixed, `reprise jobs resume %[1]d --wait` goes on with the messages that were not tried", id, job.Detail)
	case job.State == view.JobCancelled:
		return fmt.Errorf("job %d was cancelled", id)
	case job.State == view.JobPreview:
		return fmt.Errorf("job %d has not been started: reprise jobs start %[1]d --wait", id)
	case job.Counts.Failed > 0:
		return fmt.Errorf("%s failed again: `reprise jobs results %d --result failed` says why, and a new redrive tries again", counted(job.Counts.Failed, "message"), id)
	case job.Counts.Blocked > 0:
		return fmt.Errorf("%s blocked, to follow an earlier message that was not in the job: `reprise retries blocked` names it",
			counted(job.Counts.Blocked, "message"))
	case job.Counts.HandedBack > 0:
		return fmt.Errorf("%s handed back, but unconfirmed: `reprise jobs results %d --result handed_back` says why. "+
			"Check the consumer's own record, and then discard or restore them", counted(job.Counts.HandedBack, "message"), id)
	}
	return nil
}

func (a *app) awaitJob(ctx context.Context, c *client.Client, job view.Job) (view.Job, error) {
	bar := a.progress(max(job.Counts.Total, 1), "", progressbar.OptionShowCount())
	defer func() { _ = bar.Clear() }() // here and below, only the drawing can fail
	lastNote := time.Now()
	return poll(ctx, func() (view.Job, error) { return c.Job(ctx, job.ID) }, func(job view.Job) bool {
		if job.State != view.JobCanary && job.State != view.JobRunning && job.State != view.JobPaused {
			return true
		}
		bar.Describe(fmt.Sprintf("Job %d %s, %d failed", job.ID, inert(job.State), job.Counts.Failed) +
			strings.TrimSuffix(": "+inert(job.Detail), ": "))
		_ = bar.Set64(job.Counts.Total - job.Counts.Pending - job.Counts.Running - job.Counts.Blocked - job.Counts.Confirming)
		if !isTerminal(a.errOut) && time.Since(lastNote) >= noteEvery {
			lastNote = time.Now()
			a.note("%s", inert(fmt.Sprintf("Job %d %s: %s. %s", job.ID, job.State, describeCounts(job.Counts), job.Detail)))
		}
		return false
	})
}
