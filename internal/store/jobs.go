package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/redrive/pace"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/view"
)

// ErrNothingSelected means that a job would have had no messages.
var ErrNothingSelected = errors.New("no parked dead letter matches: there is nothing to redrive")

// NewJob describes a redrive job.
type NewJob struct {
	// Filter selects among the parked dead letters. Its State is ignored.
	Filter  Filter
	Options pace.Options
	// Start starts the job at once. Otherwise it is a preview.
	Start bool
}

// CreateJob freezes a job's selection and returns its ID.
func (s *Store) CreateJob(ctx context.Context, job NewJob, by Change) (id int64, err error) {
	err = pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		id, err = createJob(ctx, tx, job, by, nil)
		return err
	})
	return id, err
}

// JobRule is what an automatic rule adds to a NewJob's filter.
type JobRule struct {
	Delay     time.Duration
	MaxRounds int
	Reasons   []route.Reason
}

// CreateRuleJob is CreateJob for the rule that by.Actor names. It returns
// ErrNothingSelected while the rule's last job is at work or paused, and for
// one delay after that job was stopped or cancelled.
func (s *Store) CreateRuleJob(ctx context.Context, job NewJob, rule JobRule, by Change) (id int64, err error) {
	err = pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `select pg_advisory_xact_lock(hashtextextended($1, 0))`, storable(by.Actor)); err != nil {
			return err
		}
		var (
			last   int64
			state  pace.State
			rested bool
		)
		err := tx.QueryRow(ctx, `select id, state, changed_at + $2 <= now() from reprise.jobs
			where automatic and actor = $1 order by id desc limit 1 for update`, storable(by.Actor), rule.Delay).Scan(&last, &state, &rested)
		switch {
		case errors.Is(err, pgx.ErrNoRows), err == nil && state == pace.Finished:
		case err != nil:
			return err
		case state.Active() || state == pace.Paused || !rested:
			return ErrNothingSelected
		}
		if id, err = createJob(ctx, tx, job, by, &rule); err != nil || state != pace.Stopped {
			return err
		}
		return steerJob(ctx, tx, last, CancelJob, Change{Actor: by.Actor, Reason: fmt.Sprintf("job %d takes over", id)})
	})
	return id, err
}

func createJob(ctx context.Context, tx pgx.Tx, job NewJob, by Change, rule *JobRule) (int64, error) {
	job.Filter.State = ""
	var p params
	where := job.Filter.deadLetters(&p)
	if rule != nil {
		where += ` and d.parked_at <= now() - ` + p.add(rule.Delay) + `::interval and d.redrives < ` + p.add(rule.MaxRounds) +
			` and d.reason = any(` + p.add(column(rule.Reasons, func(r route.Reason) string { return string(r) })) + `)`
	}
	// One statement, so that a job is made, and its number spent, only if something matches.
	err := tx.QueryRow(ctx, `
		with selected as (
			select d.id, d.redrives, d.route, d.cause_id, d.parked_at from reprise.dead_letters d where `+where+`
		), groups as (
			select route, cause_id as id, count(*), min(parked_at) as first_seen, max(parked_at) as last_seen, max(id) as sample_id
			from selected group by 1, 2
		), job as (
			insert into reprise.jobs (actor, reason, automatic, filter, options, routes, causes)
			select `+p.add(storable(by.Actor))+`, `+p.add(storable(by.Reason))+`, `+p.add(rule != nil)+`,
				`+p.add(job.Filter.shown())+`, `+p.add(job.Options)+`, array_agg(distinct route), (
					select jsonb_agg(c order by c.count desc, c.route, c.id) from (
						select * from (select * from groups order by count desc, route, id limit 10) g cross join lateral (
							select cause, left(error, 1000) as sample_error from reprise.dead_letters where id = g.sample_id offset 0) d) c)
			from groups having count(*) > 0 returning id
		), items as (
			insert into reprise.job_items (job, message, redrives, kind)
			select (select id from job), id, redrives, hashtext(route || cause_id) from selected order by selected.id
		)
		insert into reprise.job_counts select id, 'pending', (select sum(count) from groups) from job returning job`, p...).Scan(&by.Job)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return 0, ErrNothingSelected
	case err != nil:
		return 0, err
	case job.Start:
		return by.Job, steerJob(ctx, tx, by.Job, StartJob, by)
	}
	frozen, err := lockJob(ctx, tx, by.Job)
	if err != nil {
		return 0, err
	}
	var batch pgx.Batch
	frozen.queueAudit(&batch, by, "preview_job")
	return by.Job, tx.SendBatch(ctx, &batch).Close()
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

// jobCounts is the pace.Counts of reprise.jobs j.
const jobCounts = `(select coalesce(jsonb_object_agg(state, n), '{}') from (
	select state, sum(n) as n from reprise.job_counts where job = j.id group by state) c)`

// overdue is true of a job whose workflow should have made a move a good while ago.
const overdue = `move_at < now() - interval '10 seconds'`

const jobColumns = `id, state, detail, ` + overdue + `, actor, reason, filter, causes, options, workflow_id,
	created_at, started_at, ended_at, ` + jobCounts

func scanJob(row pgx.CollectableRow) (view.Job, error) {
	var (
		j              view.Job
		o              pace.Options
		c              pace.Counts
		late           bool
		started, ended *time.Time
	)
	err := row.Scan(&j.ID, &j.State, &j.Detail, &late, &j.Actor, &j.Reason, &j.Filter, &j.Causes, &o, &j.WorkflowID,
		&j.CreatedAt, &started, &ended, &c)
	if late && pace.State(j.State).Active() {
		j.Detail = "waiting for a worker: check that one is running and that Temporal is up"
	}
	j.StartedAt, j.EndedAt = orZero(started), orZero(ended)
	j.JobOptions = view.JobOptions{Canary: new(int(o.Canary)), ReturnWait: new(o.ReturnWait.Seconds()), Rate: o.Rate,
		StopRatio: &o.StopRatio, NewRound: o.NewRound}
	j.Counts = view.JobCounts{Total: c.Total(), Pending: c.Pending, Running: c.Running + c.Retrying,
		Resolved: c.Resolved, HandedBack: c.HandedBack, Failed: c.Failed, Skipped: c.Skipped}
	return j, err
}

func noSuchJob(id int64) error {
	return fmt.Errorf("job %d %w: a preview expires after a day, and other jobs 30 days after they end", id, ErrNotFound)
}

// Job returns a job and its progress, or ErrNotFound.
func (s *Store) Job(ctx context.Context, id int64) (view.Job, error) {
	jobs, err := collect(ctx, s.pool, scanJob, `select `+jobColumns+` from reprise.jobs j where id = $1`, id)
	if err != nil {
		return view.Job{}, err
	}
	if len(jobs) == 0 {
		return view.Job{}, noSuchJob(id)
	}
	return jobs[0], nil
}

// Jobs returns a page of the jobs in a state, or in any if it is empty, newest first.
func (s *Store) Jobs(ctx context.Context, state string, page view.Page) (view.Jobs, error) {
	var (
		p    params
		c    conditions
		list view.Jobs
	)
	c.where(&p, `state = ?`, state)
	if err := c.before(&p, "id", page.Cursor); err != nil {
		return list, err
	}
	rows, err := collectInOrder(ctx, s.pool, scanJob,
		`select `+jobColumns+` from reprise.jobs j where `+c.String()+` order by id desc limit `+p.add(page.Limit+1), p...)
	list.Items, list.Next = cutPage(rows, page.Limit, func(j view.Job) string { return strconv.FormatInt(j.ID, 10) })
	return list, err
}

// JobResults returns a page of a job's messages with the given result, or with any if it is empty.
func (s *Store) JobResults(ctx context.Context, id int64, result string, page view.Page) (view.JobResults, error) {
	const shownResult = `replace(state, 'retrying', 'running')`
	var (
		p    params
		list view.JobResults
	)
	c := conditions{`job = ` + p.add(id)}
	c.where(&p, shownResult+` = ?`, result)
	if err := c.before(&p, "message", page.Cursor); err != nil {
		return list, err
	}
	// A message that has been purged keeps only its number.
	rows, err := collectInOrder(ctx, s.pool, pgx.RowToStructByPos[view.JobResult], `
		select i.message, coalesce(m.message_id, ''), coalesce((select workflow_id from reprise.dead_letters where id = i.message), ''),
			coalesce(m.route, ''), `+shownResult+`, i.detail
		from (select * from reprise.job_items where `+c.String()+` order by message desc limit `+p.add(page.Limit+1)+`) i
		left join lateral (select message_id, route from reprise.messages where id = i.message offset 0) m on true
		order by i.message desc`, p...)
	if err == nil && len(rows) == 0 {
		_, err = s.Job(ctx, id)
	}
	list.Items, list.Next = cutPage(rows, page.Limit, func(r view.JobResult) string { return strconv.FormatInt(r.ID, 10) })
	return list, err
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
