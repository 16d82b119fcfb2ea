package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/view"
)

// ErrCursor means that a page's cursor did not come from the same list.
var ErrCursor = errors.New(`the cursor is not valid: pass the "next" of the page before, unchanged`)

// collectInOrder is collect for a query whose rows an index holds in the order
// wanted. Without statistics the planner expects few matches, and would sort them all.
func collectInOrder[T any](ctx context.Context, q querier, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	var (
		batch pgx.Batch
		rows  []T
	)
	batch.Queue(`select set_config('enable_sort', 'off', true), set_config('enable_incremental_sort', 'off', true)`)
	batch.Queue(sql, args...).Query(into(&rows, scan))
	err := q.SendBatch(ctx, &batch).Close()
	return rows, err
}

// cutPage takes the result of asking for limit+1 rows, and returns the page and the next one's cursor.
func cutPage[T any](rows []T, limit int, cursor func(T) string) ([]T, string) {
	if len(rows) <= limit {
		return append([]T{}, rows...), ""
	}
	return rows[:limit], cursor(rows[limit-1])
}

// before adds the cursor of a list that is in descending order of the column id.
func (c *conditions) before(p *params, id, cursor string) error {
	if cursor == "" {
		return nil
	}
	last, err := strconv.ParseInt(cursor, 10, 64)
	if err != nil {
		return ErrCursor
	}
	*c = append(*c, id+" < "+p.add(last))
	return nil
}

// summaryColumns are the columns of reprise.messages m that summaryFields reads.
const summaryColumns = `m.id, m.message_id, m.route, m.topic, m.tag, m.keys, octet_length(m.body), m.received_at`

func summaryFields(s *view.Summary, more ...any) []any {
	return append([]any{&s.ID, &s.MessageID, &s.Route, &s.Topic, &s.Tag, &s.Keys, &s.BodySize, &s.ReceivedAt}, more...)
}

// messageOf joins the message m of the row with the given ID, by a lookup.
func messageOf(id string) string {
	return ` cross join lateral (select * from reprise.messages where id = ` + id + ` offset 0) m `
}

// deadLetterColumns are the columns of m and of reprise.dead_letters d that scanDeadLetter reads.
const deadLetterColumns = summaryColumns + `, d.workflow_id, d.state, d.attempts, d.generation, d.cause_id, d.cause, d.error,
	d.reason, d.parked_at, d.first_parked_at, d.redrives, coalesce(d.job, 0), d.note`

func scanDeadLetter(row pgx.CollectableRow) (d view.DeadLetter, err error) {
	err = row.Scan(summaryFields(&d.Summary, &d.WorkflowID, &d.State, &d.Attempts, &d.Generation, &d.CauseID, &d.Cause, &d.Error,
		&d.Reason, &d.ParkedAt, &d.FirstParkedAt, &d.Redrives, &d.Job, &d.Note)...)
	return d, err
}

// DeadLetters returns a page of the dead letters that match f, the latest parked first.
func (s *Store) DeadLetters(ctx context.Context, f Filter, page view.Page) (view.DeadLetters, error) {
	var (
		p     params
		after conditions
	)
	if page.Cursor != "" {
		var micros, id int64
		if _, err := fmt.Sscanf(page.Cursor, "%d-%d\n", &micros, &id); err != nil {
			return view.DeadLetters{}, ErrCursor
		}
		after = append(after, `(d.parked_at, d.id + 0) < (`+p.add(time.UnixMicro(micros))+`, `+p.add(id)+`)`)
	}
	newest := ` order by d.parked_at desc, d.id + 0 desc limit ` + p.add(page.Limit+1)
	run, matches := collect[view.DeadLetter], `select * from reprise.dead_letters d where `+after.String()
	if f.isLookup() {
		matches += ` and ` + f.deadLetters(&p) + ` offset 0`
	} else {
		// The indexes are in order within one route and state, so take a page of each and merge them.
		groups := conditions{`state <> 'waiting'`}
		groups.where(&p, `route = ?`, f.Route)
		groups.where(&p, `state = ?`, f.state())
		if f.state() == "" {
			matches += ` and d.state collate "C" = g.state`
		}
		f.Route = ""
		run, matches = collectInOrder[view.DeadLetter], `select d.*
			from (select distinct route, state from reprise.route_counts where `+groups.String()+`) g
			cross join lateral (`+matches+` and d.route collate "C" = g.route and `+f.deadLetters(&p)+newest+`) d`
	}
	rows, err := run(ctx, s.pool, scanDeadLetter,
		`select `+deadLetterColumns+` from (select * from (`+matches+`) d`+newest+`) d`+messageOf("d.id")+newest, p...)
	var list view.DeadLetters
	list.Items, list.Next = cutPage(rows, page.Limit, func(d view.DeadLetter) string {
		return fmt.Sprintf("%d-%d", d.ParkedAt.UnixMicro(), d.ID)
	})
	return list, err
}

// retryColumns are the columns of m and of reprise.ledger l that scanRetry reads.
const retryColumns = summaryColumns + `, coalesce((select workflow_id from reprise.cohorts where id = l.cohort), ''),
	l.attempts, l.generation, l.cause, ` + lastError + `, l.retry, l.due_at, not ` + unclaimed

func scanRetry(row pgx.CollectableRow) (r view.Retry, err error) {
	err = row.Scan(summaryFields(&r.Summary, &r.WorkflowID, &r.Attempts, &r.Generation, &r.Cause, &r.Error,
		&r.Retry, &r.DueAt, &r.Running)...)
	r.State, r.CauseID = view.StateWaiting, cause.ID(r.Cause)
	return r, err
}

// Retries returns a page of the waiting messages that match f, the latest to arrive first.
func (s *Store) Retries(ctx context.Context, f Filter, page view.Page) (view.Retries, error) {
	var p params
	c := conditions{f.waiting(&p)}
	if err := c.before(&p, "l.id", page.Cursor); err != nil {
		return view.Retries{}, err
	}
	rows, err := collectInOrder(ctx, s.pool, scanRetry, `select `+retryColumns+`
		from (select * from reprise.ledger l where `+c.String()+` order by l.id desc limit `+p.add(page.Limit+1)+`) l`+
		messageOf("l.id")+`order by l.id desc`, p...)
	var list view.Retries
	list.Items, list.Next = cutPage(rows, page.Limit, func(r view.Retry) string { return strconv.FormatInt(r.ID, 10) })
	return list, err
}

// CountDeadLetters is exact, and reads no dead letter if f has only a route, a state and a cause.
func (s *Store) CountDeadLetters(ctx context.Context, f Filter) (int64, error) {
	var p params
	if !f.isCounted() {
		return s.count(ctx, `select count(*) from reprise.dead_letters d where `+f.deadLetters(&p), &p)
	}
	if f.Cause != "" {
		return s.count(ctx, `select coalesce(sum(n), 0) from reprise.cause_counts where `+f.countedCauses(&p), &p)
	}
	c := conditions{`state <> 'waiting'`}
	c.where(&p, `state = ?`, f.state())
	c.where(&p, `route = ?`, f.Route)
	return s.count(ctx, `select coalesce(sum(n), 0) from reprise.route_counts where `+c.String(), &p)
}

// CountRetries counts the waiting messages that match f.
func (s *Store) CountRetries(ctx context.Context, f Filter) (int64, error) {
	var p params
	if !f.isCounted() || f.Cause != "" {
		return s.count(ctx, `select count(*) from reprise.ledger l where `+f.waiting(&p), &p)
	}
	c := conditions{`state = 'waiting'`}
	c.where(&p, `route = ?`, f.Route)
	return s.count(ctx, `select coalesce(sum(n), 0) from reprise.route_counts where `+c.String(), &p)
}

func (s *Store) count(ctx context.Context, sql string, p *params) (n int64, err error) {
	err = s.pool.QueryRow(ctx, sql, *p...).Scan(&n)
	return n, err
}

// countedCauses is the filter as a condition on reprise.cause_counts.
func (f Filter) countedCauses(p *params) string {
	var c conditions
	c.where(p, `route = ?`, f.Route)
	c.where(p, `cause_id = ?`, f.causeID())
	return c.String()
}

// Causes groups the dead letters that match f by route and cause, and returns the largest groups.
func (s *Store) Causes(ctx context.Context, f Filter, limit int) (view.Causes, error) {
	var p params
	largest := ` order by n desc, route, cause_id limit ` + p.add(limit)
	run, groups := collect[view.Cause], ""
	if f.isCounted() && f.state() == view.StateParked {
		const members = `from reprise.dead_letters d where d.state collate "C" = 'parked'
			and d.cause_id collate "C" = g.cause_id and d.cause_id collate "C" <> '' and d.route collate "C" = g.route order by d.parked_at`
		run, groups = collectInOrder[view.Cause], `
			select g.*, (select parked_at `+members+` limit 1) as first_seen, latest.*
			from (select route, cause_id, sum(n) as n, count(*) over () as total from reprise.cause_counts
				where `+f.countedCauses(&p)+` group by 1, 2 having sum(n) > 0`+largest+`) g
			cross join lateral (select parked_at as last_seen, id as sample `+members+` desc limit 1) latest`
	} else {
		groups = `select route, cause_id, count(*) as n, count(*) over () as total,
				min(parked_at) as first_seen, max(parked_at) as last_seen, max(id) as sample
			from reprise.dead_letters d where ` + f.deadLetters(&p) + ` group by 1, 2` + largest
	}
	var list view.Causes
	rows, err := run(ctx, s.pool, func(row pgx.CollectableRow) (c view.Cause, err error) {
		err = row.Scan(&c.Route, &c.ID, &c.Count, &list.Total, &c.FirstSeen, &c.LastSeen, &c.SampleID, &c.Cause, &c.SampleError)
		return c, err
	}, `select route, cause_id, n, total, first_seen, last_seen, sample, d.cause, d.error from (`+groups+`) g
		cross join lateral (select cause, error from reprise.dead_letters where id = g.sample offset 0) d`+largest, p...)
	list.Items = append([]view.Cause{}, rows...)
	return list, err
}
