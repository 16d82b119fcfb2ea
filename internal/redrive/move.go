package redrive

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/reprise-mq/reprise/internal/delivery/limit"
	"github.com/reprise-mq/reprise/internal/redrive/pace"
	"github.com/reprise-mq/reprise/internal/store"
)

// smallJob is the size up to which a job leaves its messages to the dispatcher, and so usually to a workflow each.
// A larger one shares workflows at once. It would otherwise spend its routes' budgets of starts,
// which are for live failures, and its batches would bunch up while their cohorts gather.
const smallJob = 20

// Move is how a job stands after one round of looking at its results and releasing more messages.
type Move struct {
	State  store.JobState
	Detail string
	Counts store.JobCounts
	// Done is true when the workflow has nothing more to do. Otherwise its next move is at Next.
	Done bool
	Next time.Time
}

// job joins a job's pace, which decides, with its locked row, which carries the decisions out.
type job struct {
	pace.Job
	row *store.LockedJob
}

func load(row *store.LockedJob) (*job, error) {
	j := &job{pace.Job{State: row.State, Detail: row.Detail, Options: row.Options, Counts: row.Counts}, row}
	return j, json.Unmarshal(row.Memory, &j.Memory)
}

func (j *job) save(ctx context.Context, wait time.Duration) (err error) {
	j.row.State, j.row.Detail = j.State, j.Detail
	if j.row.Memory, err = json.Marshal(j.Memory); err != nil {
		return err
	}
	return j.row.Save(ctx, j.Busy(), wait)
}

// Move makes a job's next move in one transaction. It does nothing unless workflowID is the job's current workflow.
func (s *Service) Move(ctx context.Context, id int64, workflowID string) (move Move, err error) {
	began, released := time.Now(), false
	err = s.store.ChangeJobs(ctx, func(tx store.JobTx) error {
		row, err := tx.Lock(ctx, id)
		if err != nil {
			return err
		}
		if row.WorkflowID != workflowID {
			move = Move{State: row.State, Detail: "the job goes on in a newer workflow", Counts: row.Counts, Done: true}
			return nil
		}
		j, err := load(row)
		if err != nil {
			return err
		}
		pending := j.Counts.Pending
		if err := j.move(ctx); err != nil {
			return err
		}
		wait := j.Wait(row.Now)
		move, released = Move{j.State, j.Detail, j.Counts, !j.Busy(), began.Add(wait)}, j.Counts.Pending < pending
		return j.save(ctx, wait)
	})
	if errors.Is(err, store.ErrNotFound) {
		return Move{Detail: "the job no longer exists", Done: true}, nil
	}
	if released {
		s.released()
	}
	return move, err
}

func (j *job) move(ctx context.Context) error {
	around, err := j.lookAround(ctx)
	if err != nil {
		return err
	}
	before := j.State
	wanted := j.Move(around)
	j.row.State = j.State
	if wanted > 0 {
		err := j.row.Release(ctx, int(wanted), j.Counts.Total() > smallJob)
		j.Counts = j.row.Counts
		return err
	}
	if err := j.withdrawIfInactive(ctx); err != nil || j.State == before || j.State.Active() {
		return err
	}
	action := "finish_job"
	if j.State == store.JobStopped {
		action = "stop_job"
	}
	return j.row.Audit(ctx, store.Change{Actor: "reprise", Reason: j.Detail}, action)
}

// withdrawIfInactive has a job that releases no more take back what no attempt has begun on.
func (j *job) withdrawIfInactive(ctx context.Context) error {
	if j.State.Active() {
		return nil
	}
	j.row.State = j.State
	err := j.row.Withdraw(ctx)
	j.Counts = j.row.Counts
	return err
}

func (j *job) lookAround(ctx context.Context) (pace.Surroundings, error) {
	around := pace.Surroundings{Now: j.row.Now}
	routes, err := j.row.Routes(ctx)
	if err != nil {
		return around, err
	}
	for _, r := range routes {
		spec := r.Spec.WithDefaults()
		capacity := int64(spec.Concurrency)
		if spec.Adaptive {
			// Its ceiling says little of what it takes. The job's window also follows its speed.
			capacity = min(capacity, limit.Ordinary)
		}
		if spec.Rate > 0 {
			capacity = int64(min(float64(capacity), math.Ceil(spec.Rate)))
		}
		around.Capacity += capacity
		switch {
		case r.Removed:
			around.Hold = fmt.Sprintf("route %s has been removed from the configuration, so nothing delivers its messages", r.Name)
		case r.Paused:
			around.Hold = fmt.Sprintf("route %s is paused: the job goes on when it is resumed", r.Name)
		case r.Breaker == store.BreakerOpen && spec.HandsBack:
			// A consumer is often stopped for the very fix that the redrive is for, so this is no reason to give up.
			around.Hold = fmt.Sprintf("route %s cannot hand back (%s): the job goes on when it can", r.Name, r.BreakerCause)
		case r.Breaker == store.BreakerOpen:
			around.Hold = fmt.Sprintf("route %s is held because its target is unreachable: the job goes on when the target answers", r.Name)
			around.Down, around.ProbeWithin = r.Name, store.LongestProbeGap+spec.Timeout
		}
	}
	if around.Hold != "" && len(routes) > 1 {
		around.Hold += ". Meanwhile it sends to its other routes one message at a time, until it meets one of that route's"
	}
	if j.Counts.Confirming > 0 {
		troubles, err := j.row.Troubles(ctx)
		if err != nil {
			return around, err
		}
		around.Trouble = cmp.Or(troubles...)
	}
	if j.NeedsLedger(around.Now) {
		around.Unclaimed, around.Held, err = j.row.CountRunning(ctx)
	}
	return around, err
}
