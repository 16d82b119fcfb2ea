package redrive

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise-mq/reprise/internal/store"
)

// ErrJobState means that a job is not in a state that allows what was asked.
var ErrJobState = errors.New("the job's state does not allow that")

// Action is something that a person does to a job.
type Action string

// The actions. Each is harmless to repeat.
const (
	Start  Action = "start"
	Pause  Action = "pause"
	Resume Action = "resume"
	Cancel Action = "cancel"
)

type states = []store.JobState

// actions gives the states in which each action applies, and those in which it is already done.
var actions = map[Action]struct{ from, done states }{
	Start:  {states{store.JobPreview}, states{store.JobCanary, store.JobRunning}},
	Pause:  {states{store.JobCanary, store.JobRunning}, states{store.JobPaused}},
	Resume: {states{store.JobPaused, store.JobStopped}, states{store.JobCanary, store.JobRunning}},
	Cancel: {
		states{store.JobPreview, store.JobCanary, store.JobRunning, store.JobPaused, store.JobStopped},
		states{store.JobCancelled},
	},
}

// Create freezes a job's selection and returns its ID. Unless it is started, the job is a preview.
// Like Steer, it needs only Postgres.
func (s *Service) Create(ctx context.Context, job store.NewJob, start bool, by store.Change) (id int64, err error) {
	defer s.wake()
	err = s.store.ChangeJobs(ctx, func(tx store.JobTx) error {
		id, err = create(ctx, tx, job, start, by)
		return err
	})
	return id, err
}

func create(ctx context.Context, tx store.JobTx, job store.NewJob, start bool, by store.Change) (int64, error) {
	row, err := tx.Create(ctx, job, by)
	switch {
	case err != nil:
		return 0, err
	case start:
		return row.ID, steer(ctx, row, Start, by)
	}
	return row.ID, row.Audit(ctx, by, "preview_job")
}

// Steer starts, pauses, resumes or cancels a job. It needs no worker: when a
// pause or a cancel returns, only attempts that have already begun go on.
func (s *Service) Steer(ctx context.Context, id int64, action Action, by store.Change) error {
	defer s.wake()
	return s.store.ChangeJobs(ctx, func(tx store.JobTx) error {
		row, err := tx.Lock(ctx, id)
		if err != nil {
			return err
		}
		return steer(ctx, row, action, by)
	})
}

func steer(ctx context.Context, row *store.LockedJob, action Action, by store.Change) error {
	switch allowed := actions[action]; {
	case slices.Contains(allowed.done, row.State):
		return nil
	case !slices.Contains(allowed.from, row.State):
		return fmt.Errorf("%w: job %d is in the state %s, and %s needs one of %v", ErrJobState, row.ID, row.State,
			action, allowed.from)
	}
	j, err := load(row)
	if err != nil {
		return err
	}
	switch action {
	case Start, Resume:
		if action == Start {
			row.By.Actor, row.By.Reason = by.Actor, cmp.Or(by.Reason, row.By.Reason)
		}
		j.Begin()
		// The random part keeps apart the jobs of databases that share a Temporal namespace.
		row.WorkflowID = fmt.Sprintf("redrive-job/%d/%s", row.ID, strings.ToLower(rand.Text()[:8]))
	case Pause:
		j.State, j.Detail = store.JobPaused, ""
	case Cancel:
		j.State, j.Detail = store.JobCancelled, ""
	}
	if err := j.withdrawIfInactive(ctx); err != nil {
		return err
	}
	if err := j.save(ctx, 0); err != nil {
		return err
	}
	return row.Audit(ctx, by, string(action)+"_job")
}
