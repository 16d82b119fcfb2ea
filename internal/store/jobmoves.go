package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/redrive/pace"
	"github.com/reprise-mq/reprise/internal/route"
)

// JobMove is how a job stands after a move.
type JobMove struct {
	State  pace.State
	Detail string
	Counts pace.Counts
	// Released is true if there may be new messages in the ledger.
	Released bool
	// Done is true when the workflow has nothing more to do. Otherwise its next move is at Next.
	Done bool
	Next time.Time
}

// MoveJob makes a job's next move, as its pace decides, in one transaction. It
// does nothing unless workflowID is the job's current workflow.
func (s *Store) MoveJob(ctx context.Context, id int64, workflowID string) (move JobMove, err error) {
	began := time.Now()
	err = pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		j, err := lockJob(ctx, tx, id)
		if err != nil {
			return err
		}
		if j.workflowID != workflowID {
			move = JobMove{State: j.State, Detail: "the job goes on in a newer workflow", Counts: j.Counts, Done: true}
			return nil
		}
		pending := j.Counts.Pending
		if err := j.move(ctx, tx); err != nil {
			return err
		}
		var batch pgx.Batch
		wait := j.Wait(j.now)
		j.queueSave(&batch, wait)
		batch.Queue(`with changes as (delete from reprise.job_counts where job = $1 returning state, n)
			insert into reprise.job_counts select $1, state, sum(n) from changes group by state having sum(n) <> 0`, id)
		move = JobMove{j.State, j.Detail, j.Counts, j.Counts.Pending < pending, !j.Busy(), began.Add(wait)}
		return tx.SendBatch(ctx, &batch).Close()
	})
	if errors.Is(err, ErrNotFound) {
		return JobMove{Detail: "the job no longer exists", Done: true}, nil
	}
	return move, err
}

func (j *lockedJob) move(ctx context.Context, tx pgx.Tx) error {
	sight, err := j.look(ctx, tx)
	if err != nil {
		return err
	}
	before := j.State
	if wanted := j.Move(sight); wanted > 0 {
		return j.release(ctx, tx, int(wanted))
	}
	if err := j.withdraw(ctx, tx); err != nil || j.State == before || j.State.Active() {
		return err
	}
	var batch pgx.Batch
	action := "finish_job"
	if j.State == pace.Stopped {
		action = "stop_job"
	}
	j.queueAudit(&batch, Change{Actor: "reprise", Reason: j.Detail}, action)
	return tx.SendBatch(ctx, &batch).Close()
}

// runningItems is the messages that job $1, whose cursor is $2, has in flight.
// The limit ends the scan at the last of them.
const runningItems = `array(
	select message from reprise.job_items where job = $1 and message >= $2 and state = 'running' order by message
	limit (select coalesce(sum(n), 0) from reprise.job_counts where job = $1 and state = 'running'))`

// look reads what the job's move depends on, and notes the messages that have begun their new round.
func (j *lockedJob) look(ctx context.Context, tx pgx.Tx) (pace.Sight, error) {
	var (
		sight    = pace.Sight{Now: j.now}
		batch    pgx.Batch
		name     string
		spec     route.Spec
		paused   bool
		breaker  BreakerState
		retrying []int64
	)
	batch.Queue(`select name, spec, paused, breaker from reprise.routes where name = any($1)`, j.routes).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&name, &spec, &paused, &breaker}, func() error {
			capacity := int64(spec.WithDefaults().Concurrency)
			if spec.Rate > 0 {
				capacity = int64(min(float64(capacity), math.Ceil(spec.Rate)))
			}
			sight.Capacity += capacity
			if paused {
				sight.Hold = fmt.Sprintf("route %s is paused: the job goes on when it is resumed", name)
			} else if breaker == BreakerOpen {
				sight.Hold = fmt.Sprintf("route %s is held because its target is unreachable: the job goes on when the target answers", name)
				sight.Down, sight.ProbeWithin = name, longestProbeGap+spec.WithDefaults().Timeout
			}
			return nil
		})
		return err
	})
	if j.NeedsLedger(j.now) {
		batch.Queue(`select count(*) filter (where retry = 0 and claim is null), array_agg(id) filter (where retry > 0),
				count(*) filter (where $3 and retry = 0 and attempts > (select attempts from reprise.dead_letters where id = l.id))
			from reprise.ledger l where id = any(`+runningItems+`)`, j.id, j.cursor, j.State == pace.Canary).QueryRow(func(row pgx.Row) error {
			return row.Scan(&sight.Unclaimed, &retrying, &sight.Held)
		})
	}
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil || len(retrying) == 0 {
		return sight, err
	}
	batch = pgx.Batch{}
	// Their attempts write to the ledger before they reach the items, so that lock comes first here too.
	batch.Queue(`insert into reprise.job_items as item (job, message, state, detail)
		select $1, id, 'retrying', 'on its new round of retries after: ' || cause from (
			select id, cause from reprise.ledger where id = any($2) for share skip locked) l`+itemIs("running"), j.id, retrying)
	j.queueRecount(&batch)
	return sight, tx.SendBatch(ctx, &batch).Close()
}

// itemIs ends an insert into job_items, as item, that changes the existing items
// in a state. The schema's record_job_results says why this is not an update.
func itemIs(state string) string {
	return ` on conflict (job, message) do update set state = excluded.state, detail = excluded.detail where item.state = '` + state + `'`
}
