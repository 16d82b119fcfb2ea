package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/route"
)

// ErrNothingSelected means that a job would have had no messages.
var ErrNothingSelected = errors.New("no parked dead letter matches: there is nothing to redrive " +
	"(one that is undecodable is taken only once it is edited, or by its ID)")

// NewJob describes a redrive job.
type NewJob struct {
	// Filter selects among the parked dead letters. Its State is ignored.
	Filter  Filter
	Options JobOptions
	// Rule is set for a job that an automatic rule makes.
	Rule *JobRule
}

// JobRule is what an automatic rule adds to a NewJob's filter.
type JobRule struct {
	Delay     time.Duration
	MaxRounds int
	Reasons   []route.Reason
}

// JobTx is a transaction in which jobs are made and changed.
type JobTx struct{ tx pgx.Tx }

// ChangeJobs runs work in one transaction.
func (s *Store) ChangeJobs(ctx context.Context, work func(JobTx) error) error {
	return transact(ctx, s.pool, func(tx pgx.Tx) error { return work(JobTx{tx}) })
}

// RuleJob is the latest job of an automatic rule. Its ID is 0 if the rule has had none.
type RuleJob struct {
	ID    int64
	State JobState
	// Unchanged is how long it has been in that state.
	Unchanged time.Duration
}

// LockRule keeps other replicas from making a job for the rule, and returns its latest.
func (t JobTx) LockRule(ctx context.Context, name string) (latest RuleJob, err error) {
	var batch pgx.Batch
	batch.Queue(`select pg_advisory_xact_lock(hashtextextended($1, 0))`, storable(name))
	batch.Queue(`select id, state, now() - changed_at from reprise.jobs
		where automatic and actor = $1 order by id desc limit 1 for update`, storable(name)).
		QueryRow(func(row pgx.Row) error {
			if err := row.Scan(&latest.ID, &latest.State, &latest.Unchanged); !errors.Is(err, pgx.ErrNoRows) {
				return err
			}
			return nil
		})
	err = send(ctx, t.tx, &batch)
	return latest, err
}

// followsParked is true of the ledger row l if an earlier message with its order key is parked too.
const followsParked = `l.order_key is not null and (select first.id < l.id from (select ` + lineOf + `) own (line), lateral (
	select id from reprise.ledger l where ` + waitsInLine + ` and ` + lineOf + ` = own.line and l.state = 'parked'
	order by l.id + 0 limit 1) first)`

// Create freezes a selection as a job in the state preview, and locks it.
func (t JobTx) Create(ctx context.Context, job NewJob, by Change) (*LockedJob, error) {
	job.Filter.State = ""
	var p params
	rows := job.Filter.deadLetters(ctx).rows(&p)
	if !job.Filter.namesMessages() {
		// Their bytes are still compressed, and would reach the target as if they were the body.
		rows += ` and not l.undecodable`
	}
	if rule := job.Rule; rule != nil {
		rows += ` and ` + listedAt + ` <= now() - ` + p.add(rule.Delay) + `::interval
			and l.redrives < ` + p.add(rule.MaxRounds) + ` and l.reason = any(` + p.add(rule.Reasons) + `::text[])`
	}
	// One statement, so that a job is made, and its number spent, only if something matches.
	var id int64
	err := t.tx.QueryRow(ctx, `
		with selected as (
			select l.id, l.redrives, l.route, l.cause_id, l.parked_at, `+followsParked+` as follows from `+rows+`
		), groups as (
			select route, cause_id as id, count(*), min(parked_at) as first_seen, max(parked_at) as last_seen,
				max(id) as sample_id
			from selected group by 1, 2
		), job as (
			insert into reprise.jobs (actor, reason, automatic, filter, options, routes, causes)
			select `+p.add(storable(by.Actor))+`, `+p.add(storable(by.Reason))+`, `+p.add(job.Rule != nil)+`,
				`+p.add(job.Filter.shown())+`, `+p.add(job.Options)+`, array_agg(distinct route), (
					select jsonb_agg(c order by c.count desc, c.route, c.id) from (
						select * from (select * from groups order by count desc, route, id limit 10) g
						cross join lateral (
							select cause, left(error, 1000) as sample_error from reprise.ledger
							where id = g.sample_id offset 0) sample) c)
			from groups having count(*) > 0 returning id
		), items as (
			insert into reprise.job_items (job, message, redrives, kind, follows)
			select (select id from job), id, redrives, hashtext(route || cause_id), follows
			from selected order by selected.id
		)
		insert into reprise.job_counts select id, 'pending', (select sum(count) from groups) from job returning job`, p...).
		Scan(&id)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, ErrNothingSelected
	}
	if err != nil {
		return nil, err
	}
	return t.Lock(ctx, id)
}

// shown is the filter as a job keeps it for people to read. Its items are the full list of IDs.
func (f Filter) shown() Filter {
	const maxShownIDs = 100
	f.IDs = column(f.IDs[:min(len(f.IDs), maxShownIDs)], storable)
	f.Properties = column(f.Properties, storable)
	for _, text := range []*string{&f.Route, &f.Topic, &f.Tag, &f.Key, &f.MessageID, &f.Cause, &f.Error, &f.Body, &f.Reason} {
		*text = storable(*text)
	}
	return f
}

// ExpireJobs deletes the jobs that were never started and are older than
// previews, and those that ended or stopped longer than others ago. Their audit rows stay.
func (s *Store) ExpireJobs(ctx context.Context, previews, others time.Duration) error {
	ids, err := collect(ctx, s.pool, pgx.RowTo[int64], `select id from reprise.jobs where `+jobExpired, previews, others)
	for _, id := range ids {
		if _, err := s.pool.Exec(ctx, `
			with job as (delete from reprise.jobs where id = $3 and `+jobExpired+` returning id),
			counts as (delete from reprise.job_counts where job = (select id from job))
			delete from reprise.job_items where job = (select id from job)`, previews, others, id); err != nil {
			return err
		}
	}
	return err
}

// jobExpired spares a paused job, which someone means to resume.
const jobExpired = `not busy and state <> 'paused'
	and changed_at < now() - case when started_at is null then $1::interval else $2::interval end`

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
