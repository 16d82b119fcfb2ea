package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/route"
)

// The changes that people make to messages, whether by signal, API or job. Each
// runs in the caller's transaction, passes over rows that are not in a state to
// be changed, and returns the IDs that it did change. The caller writes the
// audit row, since one of its actions may take several of these.

// unclaimed is true of a ledger row that no attempt is working on.
const unclaimed = `(claim is null or reprise.lapsed(lease_until))`

// isParked is spelled so that the planner cannot prefer an index on state to the primary key.
const isParked = `state || '' = 'parked'`

// notifyOwners tells the workflows of the rows in the CTE "before" to look again.
const notifyOwners = `notified as (
	update reprise.cohorts set notify_at = now() where id = any(array(
		select id from reprise.cohorts where id = any(array(select distinct cohort from before))
		order by id for no key update)))`

// newestPolicies maps each policy's ID to that of its newest version. It is computed once per statement.
const newestPolicies = `(select jsonb_object_agg(id, newest) from (
	select id, first_value(id) over (partition by route, name order by registered_at desc) as newest from reprise.policies) versions)`

// Redrive says how dead letters go back to the ledger.
type Redrive struct {
	// NewRound gives a message that fails again its route's whole schedule.
	NewRound bool
	// Job is the job that asks, or 0.
	Job int64
	// keepOwner leaves the message with the workflow that parked it.
	keepOwner bool
}

// redrive moves parked dead letters to the ledger, due now. Without keepOwner
// they wait for the dispatcher, under the newest version of their policy.
func redrive(ctx context.Context, tx pgx.Tx, ids []int64, how Redrive) ([]int64, error) {
	return collect(ctx, tx, pgx.RowTo[int64], `
		with before as (
			select id, case when not $4 then cohort end as cohort from reprise.dead_letters
			where id = any($1) and `+isParked+` order by id for update
		), `+notifyOwners+`, redriven as (
			update reprise.dead_letters
			set state = 'redriving', generation = generation + 1, redrives = redrives + 1, once = not $2,
				job = nullif($3::bigint, 0), redriven_at = now(), changed_at = now(), wants_workflow = false,
				cohort = case when $4 then cohort end
			where id = any(array(select id from before))
			returning id, cohort, generation, attempts, route, cause
		)
		insert into reprise.ledger (id, cohort, due_at, generation, policy, attempts, retry, size, once, route, cause)
		select d.id, d.cohort, now(), d.generation, (`+newestPolicies+` ->> m.policy::text)::int, d.attempts, 0, m.size, not $2, d.route, d.cause
		from redriven d cross join lateral (select octet_length(body) as size, policy from reprise.messages where id = d.id offset 0) m
		returning id`, ids, how.NewRound, how.Job, how.keepOwner)
}

// retryNow makes waiting messages due.
func retryNow(ctx context.Context, tx pgx.Tx, ids []int64) ([]int64, error) {
	return collect(ctx, tx, pgx.RowTo[int64], `
		with before as (
			select id, cohort from reprise.ledger where id = any($1) and `+unclaimed+` order by id for update
		), `+notifyOwners+`
		update reprise.ledger set due_at = least(due_at, now()), generation = generation + 1
		where id = any(array(select id from before)) returning id`, ids)
}

// parkWaiting parks waiting messages. With an empty why, each keeps its last
// error and cause; otherwise why takes their place, with the last error below it.
func parkWaiting(ctx context.Context, tx pgx.Tx, ids []int64, reason route.Reason, why string) ([]int64, error) {
	rows, err := collect(ctx, tx, func(row pgx.CollectableRow) (parking, error) {
		p := parking{reason: reason}
		err := row.Scan(&p.id, &p.cohort, &p.generation, &p.attempts, &p.route, &p.cause, &p.error)
		if why != "" {
			p.cause, p.error = why, why+"\nlast error: "+p.error
		}
		return p, err
	}, `
		with before as (
			select id, cohort from reprise.ledger where id = any($1) and `+unclaimed+` order by id for update
		), `+notifyOwners+`
		delete from reprise.ledger l where id = any(array(select id from before))
		returning id, coalesce(cohort, 0), generation + 1, attempts, route, cause,
			coalesce((select error from reprise.attempts where message = l.id order by number desc limit 1), cause)`, ids)
	if err != nil {
		return nil, err
	}
	var batch pgx.Batch
	queueParking(&batch, rows)
	return column(rows, func(p parking) int64 { return p.id }), tx.SendBatch(ctx, &batch).Close()
}

// discard closes parked dead letters. Their dedupe rows
// stay claimed, so a duplicate cannot bring one back before it is purged.
func discard(ctx context.Context, tx pgx.Tx, ids []int64, note string) ([]int64, error) {
	return collect(ctx, tx, pgx.RowTo[int64], `
		with before as (
			select id, cohort from reprise.dead_letters
			where id = any($1) and `+isParked+` order by id for update
		), `+notifyOwners+`
		update reprise.dead_letters
		set state = 'discarded', note = $2, generation = generation + 1, changed_at = now(), wants_workflow = false
		where id = any(array(select id from before)) returning id`, ids, storable(note))
}

// parking is a message on its way into dead_letters.
type parking struct {
	id int64
	// cohort is 0 for a message that has no workflow yet.
	cohort     int64
	generation int32
	attempts   int32
	route      string
	reason     route.Reason
	cause      string
	error      string
}

// queueParking writes dead letters. A message that has been parked before keeps its one row.
func queueParking(batch *pgx.Batch, rows []parking) {
	if len(rows) == 0 {
		return
	}
	batch.Queue(`
		insert into reprise.dead_letters (id, cohort, wants_workflow, workflow_id, generation, attempts, route, reason, cause_id, cause, error)
		select id, nullif(cohort, 0), cohort = 0 and reason <> 'imported',
			coalesce((select workflow_id from reprise.cohorts c where c.id = p.cohort), ''),
			generation, attempts, route, reason, cause_id, cause, error
		from unnest($1::bigint[], $2::bigint[], $3::int[], $4::int[], $5::text[], $6::text[], $7::text[], $8::text[], $9::text[])
			p (id, cohort, generation, attempts, route, reason, cause_id, cause, error)
		on conflict (id) do update
		set state = 'parked', parked_at = now(), changed_at = now(), cohort = excluded.cohort,
			wants_workflow = excluded.wants_workflow, workflow_id = excluded.workflow_id,
			generation = greatest(excluded.generation, dead_letters.generation + 1), attempts = excluded.attempts,
			reason = excluded.reason, cause_id = excluded.cause_id, cause = excluded.cause, error = excluded.error`,
		column(rows, func(p parking) int64 { return p.id }),
		column(rows, func(p parking) int64 { return p.cohort }),
		column(rows, func(p parking) int32 { return p.generation }),
		column(rows, func(p parking) int32 { return p.attempts }),
		column(rows, func(p parking) string { return p.route }),
		column(rows, func(p parking) string { return string(p.reason) }),
		column(rows, func(p parking) string { return cause.ID(p.cause) }),
		column(rows, func(p parking) string { return p.cause }),
		column(rows, func(p parking) string { return storable(p.error) }))
}
