package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/redrive/pace"
	"github.com/reprise-mq/reprise/internal/route"
)

// candidate is a pending item, and the reason to skip it if there is one.
type candidate struct {
	Message int64
	Skip    string
}

// skipReason is why the pending item i can no longer be redriven, or empty.
const skipReason = `coalesce((select case
		when d.state = 'parked' and d.redrives = i.redrives then ''
		when d.state = 'discarded' then 'discarded meanwhile: ' || left(d.note, 1000)
		when d.job is not null then 'taken by job ' || d.job || ' meanwhile'
		else 'redriven by someone else meanwhile' end
	from reprise.dead_letters d where d.id = i.message), 'purged meanwhile')`

// release redrives up to limit pending items, and skips those that have changed since they were selected.
func (j *lockedJob) release(ctx context.Context, tx pgx.Tx, limit int) error {
	next := j.nextInOrder
	if j.State == pace.Canary {
		next = j.nextInSample
	}
	candidates, err := next(ctx, tx, limit)
	if err != nil {
		return err
	}
	var (
		fit     []int64
		skipped []candidate
	)
	for _, c := range candidates {
		if c.Skip != "" {
			skipped = append(skipped, c)
		} else if len(fit) < limit {
			fit = append(fit, c.Message)
		}
	}
	// One that changes at this very moment stays pending, and a later move skips it.
	released, err := redrive(ctx, tx, fit, Redrive{NewRound: j.Options.NewRound, Job: j.id})
	if err != nil {
		return err
	}
	var batch pgx.Batch
	if j.Counts.Total() > smallJob {
		if err := queueJobCohorts(ctx, tx, &batch, released); err != nil {
			return err
		}
	}
	if len(skipped) > 0 {
		batch.Queue(`insert into reprise.job_items as item (job, message, state, detail)
			select $1, unnest($2::bigint[]), 'skipped', unnest($3::text[])`+itemIs("pending"), j.id,
			column(skipped, func(c candidate) int64 { return c.Message }), column(skipped, func(c candidate) string { return c.Skip }))
	}
	batch.Queue(`select coalesce((select message from reprise.job_items
		where job = $1 and message >= $2 and state in ('pending', 'running') order by message limit 1), $2)`, j.id, j.cursor).
		QueryRow(func(row pgx.Row) error { return row.Scan(&j.cursor) })
	j.queueRecount(&batch)
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
		return err
	}
	return j.auditRelease(ctx, tx, released)
}

// smallJob is the size up to which a job leaves its messages to the dispatcher, and so usually to a workflow each.
const smallJob = 20

// queueJobCohorts puts released messages in shared workflows at once. A job
// would otherwise spend its routes' budgets of starts, which are for live failures,
// and its batches would bunch up while the dispatcher waits for cohorts to fill.
func queueJobCohorts(ctx context.Context, tx pgx.Tx, batch *pgx.Batch, released []int64) error {
	type group struct {
		Route  string
		Policy int32
		IDs    []int64
		Spec   route.Spec
	}
	groups, err := collect(ctx, tx, pgx.RowToStructByPos[group], `
		select route, policy, array_agg(id), (select spec from reprise.routes where name = l.route)
		from (select id, route, policy from reprise.ledger where id = any($1) offset 0) l group by route, policy`, released)
	for _, g := range groups {
		for ids := range slices.Chunk(g.IDs, g.Spec.WithDefaults().Cohort.MaxSize) {
			queueCohort(batch, g.Route, column(ids, func(id int64) Unowned { return Unowned{id, Kind{Policy: g.Policy}} }))
		}
	}
	return err
}

// nextInOrder looks further than limit once it meets an item to skip, so that
// skipping is not held to the job's rate.
func (j *lockedJob) nextInOrder(ctx context.Context, tx pgx.Tx, limit int) ([]candidate, error) {
	candidates, err := collect(ctx, tx, pgx.RowToStructByPos[candidate], `select message, `+skipReason+` from (
		select message, redrives from reprise.job_items where job = $1 and message >= $2 and state = 'pending'
		order by message limit $3) i`, j.id, j.cursor, limit)
	if limit < pace.MaxBatch && slices.ContainsFunc(candidates, func(c candidate) bool { return c.Skip != "" }) {
		return j.nextInOrder(ctx, tx, pace.MaxBatch)
	}
	return candidates, err
}

// nextInSample draws the canary. Half of its places go to the largest kinds of
// failure, one each, and the others by the size of each kind. Within a kind the
// order is a hash's, so the sample is spread over time too.
func (j *lockedJob) nextInSample(ctx context.Context, tx pgx.Tx, limit int) (_ []candidate, err error) {
	if len(j.sample) < limit {
		j.sample, err = collect(ctx, tx, pgx.RowTo[int64], `
			select message from (
				select message, place, size, row_number() over (partition by place = 1 order by size desc) as rank from (
					select message, row_number() over kinds as place, count(*) over (partition by kind) as size
					from reprise.job_items where job = $1 and state = 'pending'
					window kinds as (partition by kind order by hashint8(message # job))) placed
				where place <= 2 * $2::bigint) ranked
			order by case when place = 1 and rank <= ($2 + 1) / 2 then 0 else place::float8 / size end, size desc
			limit 2 * $2`, j.id, j.Options.Canary)
		if err != nil {
			return nil, err
		}
	}
	drawn := j.sample[:min(limit, len(j.sample))]
	j.sample = j.sample[len(drawn):]
	candidates, err := collect(ctx, tx, pgx.RowToStructByPos[candidate], `select message, `+skipReason+`
		from unnest($2::bigint[]) drawn (id) cross join lateral (
			select message, redrives, state from reprise.job_items where job = $1 and message = drawn.id offset 0) i
		where state = 'pending'`, j.id, drawn)
	if err != nil || slices.ContainsFunc(candidates, func(c candidate) bool { return c.Skip == "" }) {
		return candidates, err
	}
	// Most of the selection may be gone, and sampling would take long to find that out.
	rest, err := j.nextInOrder(ctx, tx, pace.MaxBatch)
	return slices.DeleteFunc(rest, func(c candidate) bool { return c.Skip == "" }), err
}

// auditRelease adds to the job's audit row of the last minute if it can, so that a slow job does not fill the trail.
func (j *lockedJob) auditRelease(ctx context.Context, tx pgx.Tx, released []int64) error {
	if len(released) == 0 {
		return nil
	}
	tag, err := tx.Exec(ctx, `
		update reprise.audit set messages = messages || $2::bigint[]
		where id = (select max(id) from (select id, job from reprise.audit order by id desc limit 200) latest where job = $1)
			and action = 'redrive' and at > now() - interval '1 minute' and cardinality(messages) < $3`, j.id, released, pace.MaxBatch)
	if err != nil || tag.RowsAffected() == 1 {
		return err
	}
	var batch pgx.Batch
	queueAudit(&batch, j.by, "redrive", j.route(), released, "")
	return tx.SendBatch(ctx, &batch).Close()
}

// withdraw undoes the redrive of what a job that is no longer active has
// released and no attempt has taken: those are parked, and pending, as before.
func (j *lockedJob) withdraw(ctx context.Context, tx pgx.Tx) error {
	if j.State.Active() || j.Counts.Running == 0 {
		return nil
	}
	type row struct {
		ID                   int64
		Generation, Attempts int32
	}
	rows, err := collect(ctx, tx, pgx.RowToStructByPos[row], `
		with before as (
			select id, cohort from reprise.ledger
			where id = any(`+runningItems+`) and retry = 0 and not started and `+unclaimed+` order by id for update
		), `+notifyOwners+`, withdrawn as (
			delete from reprise.ledger where id = any(array(select id from before)) returning id, generation, attempts
		)
		select * from withdrawn order by id`, j.id, j.cursor)
	if err != nil {
		return err
	}
	var batch pgx.Batch
	ids := column(rows, func(r row) int64 { return r.ID })
	// Without its job, the change is not recorded as a failure.
	batch.Queue(`update reprise.dead_letters
		set state = 'parked', job = null, cohort = null, redrives = redrives - 1, changed_at = now(),
			(generation, attempts) = (select ($2::int[])[i] + 1, ($3::int[])[i] from width_bucket(id, $1::bigint[]) i)
		where id = any($1)`,
		ids, column(rows, func(r row) int32 { return r.Generation }), column(rows, func(r row) int32 { return r.Attempts }))
	batch.Queue(`insert into reprise.job_items as item (job, message, state)
		select $1, unnest($2::bigint[]), 'pending'`+itemIs("running"), j.id, ids)
	j.queueRecount(&batch)
	return tx.SendBatch(ctx, &batch).Close()
}
