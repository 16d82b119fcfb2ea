package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/lifecycle"
	"github.com/reprise-mq/reprise/internal/view"
)

// ErrCursor means that a page's cursor did not come from the same list.
var ErrCursor = errors.New(`the cursor is not valid: pass the "next" of the page before, unchanged`)

// search is collect for a query that may read many rows. Compiling it, as Postgres
// would for a large estimate, takes longer than it saves.
func search[T any](ctx context.Context, q querier, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	return collectUnder(ctx, q, `select set_config('jit', 'off', true)`, scan, sql, args)
}

// collectInOrder is search for a query whose rows an index holds in the order wanted.
// Statistics taken before an incident make the planner expect few matches, and it would sort them all.
func collectInOrder[T any](ctx context.Context, q querier, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	const settings = `select set_config('jit', 'off', true), set_config('enable_sort', 'off', true)`
	return collectUnder(ctx, q, settings, scan, sql, args)
}

func collectUnder[T any](ctx context.Context, q querier, settings string, scan pgx.RowToFunc[T], sql string, args []any) ([]T, error) {
	var (
		batch pgx.Batch
		rows  []T
	)
	batch.Queue(settings)
	batch.Queue(sql, args...).Query(into(&rows, scan))
	err := send(ctx, q, &batch)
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

// shownWorkflow is the workflow of the ledger row l, or empty while its cohort gathers, since it may get another.
const shownWorkflow = `coalesce((select '' from reprise.cohorts where id = l.cohort and phase = 'gathering'), l.workflow_id)`

// listed is what the lists show of a message.
type listed struct {
	view.Summary
	view.Parking
	view.Waiting
	at time.Time
}

// listedColumns are the columns of the ledger row l and the message m that scanListed reads.
func (s selection) listedColumns() string {
	return `l.id, m.message_id, l.route, m.topic, m.tag, m.keys, l.size, m.received_at, ` + shownWorkflow + `, l.state,
		l.attempts, l.generation, l.cause, ` + s.shownError() + `, l.reason, l.parked_at, l.first_parked_at, l.redrives,
		coalesce(l.job, 0), l.note, l.retry, l.due_at, l.cohort is not null and ` + isClaimed("true") + `,
		case when l.state = 'handed_back' then coalesce(` + awaitedFor + `, '') else '' end,
		coalesce(l.order_key, ''), ` + behind + `, ` + blocks + `, ` + listedAt
}

func scanListed(row pgx.CollectableRow) (l listed, err error) {
	var parkedAt, firstParkedAt *time.Time
	err = row.Scan(&l.ID, &l.MessageID, &l.Route, &l.Topic, &l.Tag, &l.Keys, &l.BodySize, &l.ReceivedAt, &l.WorkflowID, &l.State,
		&l.Attempts, &l.Generation, &l.Cause, &l.Error, &l.Reason, &parkedAt, &firstParkedAt, &l.Redrives,
		&l.Job, &l.Note, &l.Retry, &l.DueAt, &l.Running, &l.Awaits, &l.OrderKey, &l.Behind, &l.Blocks, &l.at)
	l.CauseID, l.ParkedAt, l.FirstParkedAt = cause.ID(l.Cause), orZero(parkedAt), orZero(firstParkedAt)
	if l.State == view.StateHandedBack && l.Awaits == "" {
		l.Note, l.Unconfirmed = cmp.Or(l.Note, "where the broker stored it is not known"), true
	}
	if !lifecycle.State(l.State).InBacklog() {
		l.Waiting = view.Waiting{}
	}
	return l, err
}

// pageQuery asks for one more row than the page holds, the latest first.
func (s selection) pageQuery(page view.Page) (string, params, error) {
	var (
		p     params
		after conditions
	)
	if page.Cursor != "" {
		var micros, id int64
		if _, err := fmt.Sscanf(page.Cursor, "%d-%d\n", &micros, &id); err != nil {
			return "", nil, ErrCursor
		}
		after = append(after, `(`+listedAt+`, l.id + 0) < (`+p.add(time.UnixMicro(micros))+`, `+p.add(id)+`)`)
	}
	latest := ` order by ` + listedAt + ` desc, l.id + 0 desc limit ` + p.add(page.Limit+1)
	var matches string
	if s.isLookup() {
		matches = `select * from ` + s.rows(&p) + ` and ` + after.String()
	} else {
		// The indexes are in order within one route and state, so take a page of each and merge them.
		groups, state := s.countedStates(&p), `l.state = g.state`
		if s.parkedOnly() {
			state = `l.state = 'parked'`
		}
		matches = `select l.* from (select distinct route, state from reprise.route_counts where ` + groups + `) g
			cross join lateral (
				select * from reprise.ledger l where ` + s.routeColumn() + ` = g.route and ` + state + `
					and ` + append(after, s.conditions(&p)...).String() + latest + `) l`
	}
	return `select ` + s.listedColumns() + ` from (select * from (` + matches + `) l` + latest + `) l` + messageOf("l.id") + latest, p, nil
}

func (s *Store) page(ctx context.Context, sel selection, page view.Page) ([]listed, string, error) {
	query, p, err := sel.pageQuery(page)
	if err != nil {
		return nil, "", err
	}
	rows, err := collectInOrder(ctx, s.pool, scanListed, query, p...)
	items, next := cutPage(rows, page.Limit, func(l listed) string { return fmt.Sprintf("%d-%d", l.at.UnixMicro(), l.ID) })
	return items, next, err
}

// DeadLetters returns a page of the dead letters that match f, the latest parked first.
func (s *Store) DeadLetters(ctx context.Context, f Filter, page view.Page) (view.DeadLetters, error) {
	items, next, err := s.page(ctx, f.deadLetters(ctx), page)
	return view.DeadLetters{Next: next, Items: column(items, func(l listed) view.DeadLetter {
		return view.DeadLetter{Summary: l.Summary, Parking: l.Parking}
	})}, err
}

// Retries returns a page of the waiting messages that match f, the latest to arrive first.
// A redrive counts as having arrived when it was parked.
func (s *Store) Retries(ctx context.Context, f Filter, page view.Page) (view.Retries, error) {
	items, next, err := s.page(ctx, f.backlogAndBlocked(ctx), page)
	return view.Retries{Next: next, Items: column(items, func(l listed) view.Retry {
		// The DLQ's list tells the redrives apart.
		if l.State == view.StateRedriving {
			l.State = view.StateWaiting
		}
		return view.Retry{Summary: l.Summary, Waiting: l.Waiting}
	})}, err
}

// CountDeadLetters is exact, and reads no dead letter if f has only a route, a state and a cause.
func (s *Store) CountDeadLetters(ctx context.Context, f Filter) (int64, error) {
	return s.count(ctx, f.deadLetters(ctx))
}

// CountRetries counts the waiting messages that match f.
func (s *Store) CountRetries(ctx context.Context, f Filter) (int64, error) {
	return s.count(ctx, f.backlogAndBlocked(ctx))
}

func (s *Store) count(ctx context.Context, sel selection) (int64, error) {
	var (
		p     params
		query string
	)
	switch {
	case !sel.isCounted():
		query = `select count(*) from ` + sel.rows(&p)
	case sel.Cause != "":
		query = `select coalesce(sum(n), 0) from reprise.cause_counts where ` + sel.countedCauses(&p)
	default:
		query = `select coalesce(sum(n), 0) from reprise.route_counts where ` + sel.countedStates(&p)
	}
	counts, err := search(ctx, s.pool, pgx.RowTo[int64], query, p...)
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}

// countedStates is the selection as a condition on reprise.route_counts.
func (s selection) countedStates(p *params) string {
	return s.inStates(p) + ` and ` + s.scope.onRoute(p, "route", s.Route)
}

// countedCauses is the selection as a condition on reprise.cause_counts.
func (s selection) countedCauses(p *params) string {
	c := conditions{s.scope.onRoute(p, "route", s.Route)}
	c.where(p, `cause_id = ?`, s.causeID())
	return c.String()
}

// Causes groups the dead letters that match f by route and cause, and returns the largest groups.
func (s *Store) Causes(ctx context.Context, f Filter, limit int) (view.Causes, error) {
	var p params
	sel, largest := f.deadLetters(ctx), ` order by n desc, route, kind limit `+p.add(limit)
	run, groups := search[view.Cause], ""
	if sel.isCounted() && sel.parkedOnly() {
		const members = `from reprise.ledger l 
			where l.state = 'parked' and l.cause_id <> '' and l.cause_id = g.kind and l.route collate "C" = g.route
			order by ` + listedAt
		run, groups = collectInOrder[view.Cause], `
			select g.*, (select parked_at `+members+` limit 1) as first_seen, latest.*
			from (select route, cause_id as kind, sum(n) as n, count(*) over () as total from reprise.cause_counts
				where `+sel.countedCauses(&p)+` group by 1, 2 having sum(n) > 0`+largest+`) g
			cross join lateral (select parked_at as last_seen, id as sample `+members+` desc limit 1) latest`
	} else {
		groups = `select route, cause as kind, count(*) as n, count(*) over () as total,
				min(` + listedAt + `) as first_seen, max(` + listedAt + `) as last_seen, max(id) as sample
			from ` + sel.rows(&p) + ` group by 1, 2` + largest
	}
	var list view.Causes
	rows, err := run(ctx, s.pool, func(row pgx.CollectableRow) (c view.Cause, err error) {
		err = row.Scan(&c.Route, &c.Count, &list.Total, &c.FirstSeen, &c.LastSeen, &c.SampleID, &c.Cause, &c.SampleError)
		c.ID = cause.ID(c.Cause)
		return c, err
	}, `select route, n, total, first_seen, last_seen, sample, shown.* from (`+groups+`) g cross join lateral (
		select cause, `+sel.shownError()+` from reprise.ledger l where id = g.sample offset 0) shown`+largest, p...)
	list.Items = append([]view.Cause{}, rows...)
	return list, err
}
