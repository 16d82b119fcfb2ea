package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/lifecycle"
)

// candidate is a pending item, and the reason to skip it if there is one.
type candidate struct {
	Message int64
	Skip    string
}

// skipReason is why the pending item i can no longer be redriven, or empty.
const skipReason = `coalesce((select case
		when l.state = 'parked' and l.redrives = i.redrives then ''
		when l.state = 'discarded' then 'discarded meanwhile: ' || left(l.note, 1000)
		when l.job is not null then 'taken by job ' || l.job || ' meanwhile'
		else 'redriven by someone else meanwhile' end
	from reprise.ledger l where l.id = i.message), 'purged meanwhile')`

// skipBatch is how many items one release looks through once it has met one to skip.
const skipBatch = 2000

// Release redrives up to limit pending items, and skips those that have changed since they were selected.
// With shareWorkflows they get shared workflows at once, and otherwise the dispatcher decides.
func (j *LockedJob) Release(ctx context.Context, limit int, shareWorkflows bool) error {
	next := j.nextInOrder
	if j.State == JobCanary {
		next = j.nextInSample
	}
	candidates, err := next(ctx, limit)
	if err != nil {
		return err
	}
	fit := only(candidates, func(c candidate) bool { return c.Skip == "" })
	released, err := j.redrive(ctx, column(fit[:min(limit, len(fit))], func(c candidate) int64 { return c.Message }), shareWorkflows)
	if err != nil {
		return err
	}
	var batch pgx.Batch
	skipped := only(candidates, func(c candidate) bool { return c.Skip != "" })
	for _, alike := range groupBy(skipped, func(c candidate) string { return c.Skip }) {
		batch.Queue(`update reprise.job_items set state = 'skipped', detail = $3 where job = $1 and message = any($2)`,
			j.ID, column(alike, func(c candidate) int64 { return c.Message }), alike[0].Skip)
	}
	batch.Queue(`select coalesce((select message from reprise.job_items
		where job = $1 and message >= $2 and state in ('pending', 'running', 'blocked')
		order by message limit 1), $2)`, j.ID, j.cursor).
		QueryRow(func(row pgx.Row) error { return row.Scan(&j.cursor) })
	j.queueRecount(&batch)
	if err := send(ctx, j.tx, &batch); err != nil {
		return err
	}
	return j.auditRelease(ctx, released)
}

// redrive returns the messages that it redrove. One that changes at this very moment stays pending, and a later
// release skips it.
func (j *LockedJob) redrive(ctx context.Context, ids []int64, shareWorkflows bool) ([]int64, error) {
	entries, err := lockEntries(ctx, j.tx, ids)
	if err != nil {
		return nil, err
	}
	moves, err := redriveMoves(ctx, j.tx, entries, Redrive{NewRound: j.Options.NewRound, Job: j.ID})
	if err != nil {
		return nil, err
	}
	if shareWorkflows {
		if err := startFullCohorts(ctx, j.tx, moves); err != nil {
			return nil, err
		}
	}
	return change(ctx, j.tx, moves)
}

// nextInOrder looks further than limit once it meets an item to skip, so that
// skipping is not held to the job's rate.
func (j *LockedJob) nextInOrder(ctx context.Context, limit int) ([]candidate, error) {
	candidates, err := collect(ctx, j.tx, pgx.RowToStructByPos[candidate], `select message, `+skipReason+` from (
		select message, redrives from reprise.job_items where job = $1 and message >= $2 and state = 'pending'
		order by message limit $3) i`, j.ID, j.cursor, limit)
	if limit < skipBatch && slices.ContainsFunc(candidates, func(c candidate) bool { return c.Skip != "" }) {
		return j.nextInOrder(ctx, skipBatch)
	}
	return candidates, err
}

// nextInSample draws the canary. Half of its places go to the largest kinds of
// failure, one each, and the others by the size of each kind. Within a kind the
// order is a hash's, so the sample is spread over time too. It takes only the first message of each order key.
func (j *LockedJob) nextInSample(ctx context.Context, limit int) (_ []candidate, err error) {
	if len(j.sample) < limit {
		j.sample, err = collect(ctx, j.tx, pgx.RowTo[int64], `
			select message from (
				select message, place, size, row_number() over (partition by place = 1 order by size desc) as rank from (
					select message, row_number() over kinds as place, count(*) over (partition by kind) as size
					from reprise.job_items where job = $1 and state = 'pending' and not follows
					window kinds as (partition by kind order by hashint8(message # job))) placed
				where place <= 2 * $2::bigint) ranked
			order by case when place = 1 and rank <= ($2 + 1) / 2 then 0 else place::float8 / size end, size desc
			limit 2 * $2`, j.ID, j.Options.Canary)
		if err != nil {
			return nil, err
		}
	}
	drawn := j.sample[:min(limit, len(j.sample))]
	j.sample = j.sample[len(drawn):]
	candidates, err := collect(ctx, j.tx, pgx.RowToStructByPos[candidate], `select message, `+skipReason+`
		from unnest($2::bigint[]) drawn (id) cross join lateral (
			select message, redrives, state from reprise.job_items where job = $1 and message = drawn.id offset 0) i
		where state = 'pending'`, j.ID, drawn)
	if err != nil || slices.ContainsFunc(candidates, func(c candidate) bool { return c.Skip == "" }) {
		return candidates, err
	}
	if len(drawn) == 0 {
		return j.nextInOrder(ctx, limit)
	}
	// Most of the selection may be gone, and sampling would take long to find that out.
	rest, err := j.nextInOrder(ctx, skipBatch)
	return slices.DeleteFunc(rest, func(c candidate) bool { return c.Skip == "" }), err
}

// auditRelease adds to the job's audit row of the last minute if it can, so that a slow job does not fill the trail.
func (j *LockedJob) auditRelease(ctx context.Context, released []int64) error {
	if len(released) == 0 {
		return nil
	}
	tag, err := j.tx.Exec(ctx, `
		update reprise.audit set messages = messages || $2::bigint[]
		where id = (select max(id) from (select id, job from reprise.audit order by id desc limit 200) latest where job = $1)
			and action = 'redrive' and at > now() - interval '1 minute' and cardinality(messages) < $3`, j.ID, released,
		repairBatch)
	if err != nil || tag.RowsAffected() == 1 {
		return err
	}
	var batch pgx.Batch
	queueAudit(&batch, j.By, "redrive", j.route(), released, "")
	return send(ctx, j.tx, &batch)
}

// Withdraw undoes the redrive of what the job has released and no attempt has taken:
// those messages are parked, and their items pending, as before. A job that has finished leaves its blocked
// messages to follow when their turn comes.
func (j *LockedJob) Withdraw(ctx context.Context) error {
	withBlocked := j.Counts.Blocked > 0 && j.State != JobFinished
	if j.Counts.Running == 0 && !withBlocked {
		return nil
	}
	var running []int64
	err := j.tx.QueryRow(ctx, `select `+runningItems+` || array(
		select message from reprise.job_items where $3 and job = $1 and message >= $2 and state = 'blocked')`,
		j.ID, j.cursor, withBlocked).Scan(&running)
	if err != nil {
		return err
	}
	entries, err := lockEntries(ctx, j.tx, running)
	if err != nil {
		return err
	}
	untried := only(entries, func(e lockedEntry) bool { return e.Job == j.ID && e.Retry == 0 && !e.Started })
	if _, err := change(ctx, j.tx, movesFor(untried, lifecycle.Withdraw, withdrawMove)); err != nil {
		return err
	}
	var batch pgx.Batch
	j.queueRecount(&batch)
	return send(ctx, j.tx, &batch)
}
