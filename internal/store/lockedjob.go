package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/lifecycle"
)

// LockedJob is a job's row within a transaction that holds its lock. Save writes the exported fields back.
type LockedJob struct {
	ID      int64
	State   JobState
	Detail  string
	Options JobOptions
	Counts  JobCounts
	// Memory is what the job's pace carries from one move to the next.
	Memory json.RawMessage
	// By is who started the job, and why.
	By Change
	// WorkflowID names the only workflow whose moves count.
	WorkflowID string
	// Now is the database's clock.
	Now time.Time

	tx     pgx.Tx
	routes []string
	sample []int64
	cursor int64
}

// Lock returns ErrNotFound if there is no such job. The rest of the transaction runs under byKey.
func (t JobTx) Lock(ctx context.Context, id int64) (*LockedJob, error) {
	j := &LockedJob{ID: id, By: Change{Job: id}, tx: t.tx}
	batch := batchByKey()
	p := params{id}
	admitted := scopeOf(ctx).admitsJob(&p)
	batch.Queue(`select state, detail, options, memory, actor, reason, workflow_id, routes, sample, cursor, clock_timestamp()
		from reprise.jobs where id = $1 and `+admitted+` for no key update`, p...).QueryRow(func(row pgx.Row) error {
		return row.Scan(&j.State, &j.Detail, &j.Options, &j.Memory, &j.By.Actor, &j.By.Reason, &j.WorkflowID,
			&j.routes, &j.sample, &j.cursor, &j.Now)
	})
	j.queueRecount(batch)
	err := send(ctx, t.tx, batch)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, noSuchJob(id)
	}
	return j, err
}

func (j *LockedJob) queueRecount(batch *pgx.Batch) {
	batch.Queue(`select `+jobCounts+` from (select $1::bigint as id) j`, j.ID).QueryRow(func(row pgx.Row) error {
		j.Counts = JobCounts{}
		return row.Scan(&j.Counts)
	})
}

// Save writes the job back. If it is busy, its next move is due after wait.
func (j *LockedJob) Save(ctx context.Context, busy bool, wait time.Duration) error {
	var batch pgx.Batch
	batch.Queue(`
		update reprise.jobs set state = $2, detail = $3, memory = $4, actor = $5, reason = $6, workflow_id = $7,
			sample = case when workflow_id = $7 then coalesce($8::bigint[], '{}') else '{}' end,
			cursor = $9, busy = $10, move_at = clock_timestamp() + $11,
			ensured_at = case when workflow_id = $7 then ensured_at end,
			changed_at = case when state = $2 then changed_at else now() end,
			started_at = coalesce(started_at, case when $7 <> '' then now() end),
			ended_at = coalesce(ended_at, case when $2 in ('cancelled', 'finished') then now() end)
		where id = $1`,
		j.ID, j.State, j.Detail, j.Memory, storable(j.By.Actor), storable(j.By.Reason), j.WorkflowID, j.sample, j.cursor,
		busy, wait)
	batch.Queue(`with changes as (delete from reprise.job_counts where job = $1 returning state, n)
		insert into reprise.job_counts select $1, state, sum(n) from changes group by state having sum(n) <> 0`, j.ID)
	return send(ctx, j.tx, &batch)
}

// route is the job's route, if it has only one.
func (j *LockedJob) route() string {
	if len(j.routes) == 1 {
		return j.routes[0]
	}
	return ""
}

// Audit records an action on the job, with its counts.
func (j *LockedJob) Audit(ctx context.Context, by Change, action string) error {
	by.Job = j.ID
	detail := fmt.Sprintf("%d selected", j.Counts.Total())
	if j.Counts.Pending < j.Counts.Total() {
		detail += ": " + j.Counts.String()
	}
	var batch pgx.Batch
	queueAudit(&batch, by, action, j.route(), nil, detail)
	return send(ctx, j.tx, &batch)
}

// Routes returns the routes of the job's selection.
func (j *LockedJob) Routes(ctx context.Context) ([]Route, error) {
	return collect(ctx, j.tx, scanRoute, `select `+routeStateColumns+`, spec, removed from reprise.routes where name = any($1)`,
		j.routes)
}

// Troubles says why the job's routes do not move, where a watcher knows.
func (j *LockedJob) Troubles(ctx context.Context) ([]string, error) {
	return collect(ctx, j.tx, pgx.RowTo[string], `
		select 'route ' || name || ' has been removed from the configuration, so nothing confirms its hand-backs'
		from reprise.routes where name = any($1) and removed
		union all
		(select detail from `+currentTroubles+` where route = any($1) order by since)`, j.routes)
}

// runningItems is the messages that job $1, whose cursor is $2, has in flight.
// The limit ends the scan at the last of them.
const runningItems = `array(
	select message from reprise.job_items where job = $1 and message >= $2 and state = 'running' order by message
	limit (select coalesce(sum(n), 0) from reprise.job_counts where job = $1 and state = 'running'))`

// CountRunning looks at each message that the job has in flight. It counts those that no attempt has
// taken and, during the canary, those whose attempt found the target unreachable.
func (j *LockedJob) CountRunning(ctx context.Context) (unclaimed, held int64, err error) {
	err = j.tx.QueryRow(ctx, `
		select count(*) filter (where not `+isClaimed("true")+`), count(*) filter (where $3 and (
			select a.outcome = 'held' and a.finished_at >= l.round_at from reprise.attempts a
				where `+attemptsOfEntry+` limit 1))
		from reprise.ledger l where id = any(`+runningItems+`)`, j.ID, j.cursor, j.State == JobCanary).Scan(&unclaimed, &held)
	return unclaimed, held, err
}

// jobResult is the state of a job's item.
type jobResult struct {
	job   int64
	state string
}

// endsUnconfirmed are the events that end the wait for a hand-back with nothing learnt.
var endsUnconfirmed = []lifecycle.Event{lifecycle.GiveUp, lifecycle.Discard, lifecycle.Restore}

// jobResult is what the move makes of its message's item, or zero if it leaves every job as it is.
func (m *move) jobResult() jobResult {
	switch {
	case m.event == lifecycle.Withdraw:
		return jobResult{m.from.Job, "pending"}
	case m.to.State == lifecycle.Blocked:
		return jobResult{m.to.Job, "blocked"}
	case m.event == lifecycle.Follow && m.to.Retry == 0, m.event == lifecycle.Redrive && m.to.Job != 0:
		return jobResult{m.to.Job, "running"}
	case m.isAwaited():
		return jobResult{m.to.Job, "confirming"}
	case m.from.State == lifecycle.HandedBack && slices.Contains(endsUnconfirmed, m.event):
		return jobResult{m.from.Job, "handed_back"}
	case m.to.Job == 0 || m.from.State == m.to.State && m.from.Retry == m.to.Retry:
		return jobResult{}
	}
	switch m.to.State {
	case lifecycle.Redriving:
		return jobResult{m.to.Job, "retrying"}
	case lifecycle.Parked:
		return jobResult{m.to.Job, "failed"}
	case lifecycle.Resolved, lifecycle.HandedBack:
		return jobResult{m.to.Job, string(m.to.State)}
	}
	return jobResult{}
}

// queueJobResults brings up to date the items of the jobs that redrove the messages.
func queueJobResults(batch *pgx.Batch, moves []*move) {
	for _, alike := range groupBy(only(moves, func(m *move) bool { return m.jobResult().job != 0 }), (*move).jobResult) {
		result := alike[0].jobResult()
		batch.Queue(`
			update reprise.job_items set state = $3, detail = case $3
				when 'failed' then (select left(error, 1000) from reprise.ledger where id = message)
				when 'retrying' then 'on its new round of retries after: ' || (select cause from reprise.ledger
					where id = message)
				when 'blocked' then 'waits for an earlier message with its order key'
				when 'handed_back' then (select left(note, 1000) from reprise.ledger where id = message)
				else '' end
			where job = $1 and message = any($2)`, result.job, column(alike, (*move).id), result.state)
	}
}
