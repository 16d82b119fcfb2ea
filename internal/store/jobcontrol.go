package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/redrive/pace"
)

// ErrJobState means that a job is not in a state that allows what was asked.
var ErrJobState = errors.New("the job's state does not allow that")

// JobAction is something that a person does to a job.
type JobAction string

// The actions. Each is harmless to repeat.
const (
	StartJob  JobAction = "start"
	PauseJob  JobAction = "pause"
	ResumeJob JobAction = "resume"
	CancelJob JobAction = "cancel"
)

// jobActions gives the states in which each action applies, and those in which it is already done.
var jobActions = map[JobAction]struct{ from, done []pace.State }{
	StartJob:  {[]pace.State{pace.Preview}, []pace.State{pace.Canary, pace.Running}},
	PauseJob:  {[]pace.State{pace.Canary, pace.Running}, []pace.State{pace.Paused}},
	ResumeJob: {[]pace.State{pace.Paused, pace.Stopped}, []pace.State{pace.Canary, pace.Running}},
	CancelJob: {[]pace.State{pace.Preview, pace.Canary, pace.Running, pace.Paused, pace.Stopped}, []pace.State{pace.Cancelled}},
}

// lockedJob is a job's row within a transaction that holds its lock.
type lockedJob struct {
	pace.Job
	id         int64
	by         Change
	workflowID string
	routes     []string
	sample     []int64
	cursor     int64
	now        time.Time
}

// lockJob also pins the rest of the transaction to index scans.
func lockJob(ctx context.Context, tx pgx.Tx, id int64) (*lockedJob, error) {
	j := &lockedJob{id: id, by: Change{Job: id}}
	var batch pgx.Batch
	batch.Queue(byIndex, true)
	batch.Queue(`select state, detail, options, memory, actor, reason, workflow_id, routes, sample, cursor, clock_timestamp()
		from reprise.jobs where id = $1 for no key update`, id).QueryRow(func(row pgx.Row) error {
		return row.Scan(&j.State, &j.Detail, &j.Options, &j.Memory, &j.by.Actor, &j.by.Reason, &j.workflowID, &j.routes, &j.sample, &j.cursor, &j.now)
	})
	j.queueRecount(&batch)
	err := tx.SendBatch(ctx, &batch).Close()
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, noSuchJob(id)
	}
	return j, err
}

func (j *lockedJob) queueRecount(batch *pgx.Batch) {
	batch.Queue(`select `+jobCounts+` from (select $1::bigint as id) j`, j.id).QueryRow(func(row pgx.Row) error {
		j.Counts = pace.Counts{}
		return row.Scan(&j.Counts)
	})
}

// queueSave writes the job back, with its next move due after wait if it needs one.
func (j *lockedJob) queueSave(batch *pgx.Batch, wait time.Duration) {
	batch.Queue(`
		update reprise.jobs set state = $2, detail = $3, memory = $4, actor = $5, reason = $6, workflow_id = $7,
			sample = coalesce($8::bigint[], '{}'), cursor = $9, busy = $10, move_at = clock_timestamp() + $11,
			ensured_at = case when workflow_id = $7 then ensured_at end,
			changed_at = case when state = $2 then changed_at else now() end,
			started_at = coalesce(started_at, case when $7 <> '' then now() end),
			ended_at = coalesce(ended_at, case when $2 in ('cancelled', 'finished') then now() end)
		where id = $1`,
		j.id, j.State, j.Detail, j.Memory, j.by.Actor, j.by.Reason, j.workflowID, j.sample, j.cursor, j.Busy(), wait)
}

// route is the job's route, if it has only one.
func (j *lockedJob) route() string {
	if len(j.routes) == 1 {
		return j.routes[0]
	}
	return ""
}

func (j *lockedJob) queueAudit(batch *pgx.Batch, by Change, action string) {
	by.Job = j.id
	detail := fmt.Sprintf("%d selected", j.Counts.Total())
	if j.Counts.Pending < j.Counts.Total() {
		detail += ": " + j.Counts.String()
	}
	queueAudit(batch, by, action, j.route(), nil, detail)
}

// SteerJob starts, pauses, resumes or cancels a job. It needs no worker: when a
// pause or a cancel returns, only attempts that have already begun go on.
func (s *Store) SteerJob(ctx context.Context, id int64, action JobAction, by Change) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error { return steerJob(ctx, tx, id, action, by) })
}

func steerJob(ctx context.Context, tx pgx.Tx, id int64, action JobAction, by Change) error {
	j, err := lockJob(ctx, tx, id)
	switch states := jobActions[action]; {
	case err != nil:
		return err
	case slices.Contains(states.done, j.State):
		return nil
	case !slices.Contains(states.from, j.State):
		return fmt.Errorf("%w: job %d is in the state %s, and %s needs one of %v", ErrJobState, id, j.State, action, states.from)
	}
	switch action {
	case StartJob, ResumeJob:
		if action == StartJob {
			j.by.Actor = storable(by.Actor)
			if by.Reason != "" {
				j.by.Reason = storable(by.Reason)
			}
		}
		j.Begin()
		// The random part keeps apart the jobs of databases that share a Temporal namespace.
		j.workflowID, j.sample = fmt.Sprintf("redrive-job/%d/%s", id, strings.ToLower(rand.Text()[:8])), nil
	case PauseJob:
		j.State, j.Detail = pace.Paused, ""
	case CancelJob:
		j.State, j.Detail = pace.Cancelled, ""
	}
	if err := j.withdraw(ctx, tx); err != nil {
		return err
	}
	var batch pgx.Batch
	j.queueSave(&batch, 0)
	j.queueAudit(&batch, by, string(action)+"_job")
	return tx.SendBatch(ctx, &batch).Close()
}

// JobRun is a job that needs its workflow to be running.
type JobRun struct {
	ID         int64
	WorkflowID string
	Routes     []string
	Total      int64
	// Fresh is true if the job has just been started or resumed.
	Fresh bool
}

// JobsToEnsure returns the jobs that have just been started or resumed, and
// those whose workflow has gone quiet. It gives each to one caller, and again
// ten seconds later if there has still been no move.
func (s *Store) JobsToEnsure(ctx context.Context) ([]JobRun, error) {
	return collect(ctx, s.pool, pgx.RowToStructByPos[JobRun], `
		with due as (
			select id, ensured_at is null as fresh from reprise.jobs
			where busy and (ensured_at is null or `+overdue+` and ensured_at < now() - interval '10 seconds')
			order by ensured_at nulls first limit 100 for no key update skip locked
		)
		update reprise.jobs j set ensured_at = now() from due where j.id = due.id
		returning j.id, workflow_id, routes, (select sum(n)::bigint from reprise.job_counts where job = j.id), fresh`)
}
