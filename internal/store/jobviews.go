package store

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/view"
)

// jobCounts is the JobCounts of reprise.jobs j.
const jobCounts = `(select coalesce(jsonb_object_agg(state, n), '{}') from (
	select state, sum(n) as n from reprise.job_counts where job = j.id group by state) c)`

// overdue is true of a job whose workflow should have made a move a good while ago.
const overdue = `move_at < now() - interval '10 seconds'`

// followUp is the latest job that was started for the failures of reprise.jobs j, and so is on none but its routes.
const followUp = `(select coalesce(max(id), 0) from reprise.jobs later
	where later.filter ? 'failed_in' and (later.filter->>'failed_in')::bigint = j.id and later.started_at is not null)`

const jobColumns = `id, state, detail, ` + overdue + `, actor, reason, filter, causes, options, workflow_id,
	created_at, started_at, ended_at, coalesce(memory->'canary', '{}'), ` + followUp + `, ` + jobCounts

func scanJob(row pgx.CollectableRow) (view.Job, error) {
	var (
		j              view.Job
		o              JobOptions
		c              JobCounts
		late           bool
		started, ended *time.Time
	)
	err := row.Scan(&j.ID, &j.State, &j.Detail, &late, &j.Actor, &j.Reason, &j.Filter, &j.Causes, &o, &j.WorkflowID,
		&j.CreatedAt, &started, &ended, &j.LatestCanary, &j.FollowUp, &c)
	if late && JobState(j.State).Active() {
		j.Detail = "waiting for a worker: check that one is running and that Temporal is up"
	}
	j.StartedAt, j.EndedAt = orZero(started), orZero(ended)
	j.JobOptions = view.JobOptions{Canary: new(int(o.Canary)), ReturnWait: new(o.ReturnWait.Seconds()), Rate: o.Rate,
		StopRatio: &o.StopRatio, NewRound: o.NewRound}
	j.Counts = view.JobCounts{Total: c.Total(), Pending: c.Pending, Running: c.Running + c.Retrying,
		Blocked: c.Blocked, Confirming: c.Confirming, Resolved: c.Resolved, HandedBack: c.HandedBack,
		Failed: c.Failed, Skipped: c.Skipped}
	return j, err
}

func noSuchJob(id int64) error {
	return fmt.Errorf("job %d %w: a preview expires after a day, and other jobs 30 days after they end", id, ErrNotFound)
}

// Job returns a job and its progress, or ErrNotFound.
func (s *Store) Job(ctx context.Context, id int64) (view.Job, error) {
	p := params{id}
	admitted := scopeOf(ctx).admitsJob(&p)
	jobs, err := collect(ctx, s.pool, scanJob, `select `+jobColumns+` from reprise.jobs j where id = $1 and `+admitted, p...)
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
	c = append(c, scopeOf(ctx).admitsJob(&p))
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
	if _, err := s.Job(ctx, id); err != nil {
		return list, err
	}
	c := conditions{`job = ` + p.add(id)}
	c.where(&p, shownResult+` = ?`, result)
	if err := c.before(&p, "message", page.Cursor); err != nil {
		return list, err
	}
	// A message that has been purged keeps only its number.
	rows, err := collectInOrder(ctx, s.pool, pgx.RowToStructByPos[view.JobResult], `
		select i.message, coalesce(m.message_id, ''), 
			coalesce((select `+shownWorkflow+` from reprise.ledger l where id = i.message), ''),
			coalesce(m.route, ''), `+shownResult+`, i.detail
		from (select * from reprise.job_items where `+c.String()+` order by message desc limit `+p.add(page.Limit+1)+`) i
		left join lateral (select message_id, route from reprise.messages where id = i.message offset 0) m on true
		order by i.message desc`, p...)
	list.Items, list.Next = cutPage(rows, page.Limit, func(r view.JobResult) string { return strconv.FormatInt(r.ID, 10) })
	return list, err
}
