package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/view"
)

// Trouble is a reason for which a route, or with no route's name every route, does not move.
type Trouble struct {
	Route, Kind string
	// Subject tells a route's troubles of one kind apart.
	Subject, Detail string
}

// currentTroubles leaves out those whose watcher has stopped.
const currentTroubles = `(select * from reprise.troubles where seen_at > now() - interval '3 minutes') troubles`

// ReplaceTroubles makes these all that a watcher has found. One that it found last time too keeps its age.
func (s *Store) ReplaceTroubles(ctx context.Context, watcher string, troubles []Trouble) error {
	_, err := s.pool.Exec(ctx, `
		with found as (
			select distinct on (route, kind, subject) *
			from unnest($2::text[], $3::text[], $4::text[], $5::text[]) t (route, kind, subject, detail)
		), gone as (
			delete from reprise.troubles where watcher = $1 and (route, kind, subject) not in (select route, kind, subject from found)
		)
		insert into reprise.troubles (watcher, route, kind, subject, detail) select $1, * from found
		on conflict (watcher, route, kind, subject) do update set detail = excluded.detail, seen_at = now()`,
		watcher, column(troubles, func(t Trouble) string { return t.Route }),
		column(troubles, func(t Trouble) string { return t.Kind }),
		column(troubles, func(t Trouble) string { return storable(t.Subject) }),
		column(troubles, func(t Trouble) string { return storable(t.Detail) }))
	return err
}

// Stall is a route that is free to deliver, has messages that are overdue, and attempts none.
type Stall struct {
	Route, TaskQueue string
	// HasWorker means that a process says that it runs the route's retries.
	HasWorker bool
}

// Stalls may read the whole backlog of each route that has no attempt under way. A route without a worker has
// been silent for workerGone, and counts once a worker that is started on demand would have come. One with
// a worker counts only once a message is overdue by more than any batching.
func (s *Store) Stalls(ctx context.Context, workerGone time.Duration) ([]Stall, error) {
	return search(ctx, s.pool, pgx.RowToStructByPos[Stall], `
		select name, spec->>'task_queue', has_worker
		from reprise.routes r, lateral (select worked_at > now() - $1::interval) w (has_worker)
		where not paused and not removed and breaker <> 'open'
			and name in (select route from (`+sizes+`) sizes where backlog > 0)
			and name not in (select route from reprise.cohorts where id in (select cohort from reprise.claims
				where not reprise.lapsed(lease_until)))
			and exists (select from reprise.ledger where route = r.name and state in ('waiting', 'redriving')
				and due_at < now() - case when has_worker then interval '2 minutes' else '5 seconds' end offset 0)
			and not exists (select from reprise.answers where route = r.name and has_worker and at > now() - interval '1 minute')`,
		workerGone)
}

// SourceHealth is one look at a route's RocketMQ source.
type SourceHealth struct {
	view.SourceHealth
	// Brokers has when each of the source's brokers last answered, by name.
	Brokers map[string]time.Time
}

// KnownBrokers returns SourceHealth.Brokers of the last look at a route's source.
func (s *Store) KnownBrokers(ctx context.Context, routeName string) (known map[string]time.Time, err error) {
	err = s.pool.QueryRow(ctx, `select coalesce((select brokers from reprise.sources where route = $1), '{}')`, routeName).
		Scan(&known)
	return known, err
}

// SaveSourceHealth replaces the last look at a route's source.
func (s *Store) SaveSourceHealth(ctx context.Context, routeName string, h SourceHealth) error {
	_, err := s.pool.Exec(ctx, `
		insert into reprise.sources (route, seen_at, oldest_unread_at, lag, brokers, silent_brokers)
		values ($1, now(), $2, $3, $4, coalesce($5::text[], '{}'))
		on conflict (route) do update set (seen_at, oldest_unread_at, lag, brokers, silent_brokers) =
			(now(), excluded.oldest_unread_at, excluded.lag, excluded.brokers, excluded.silent_brokers)`,
		routeName, orNull(h.OldestUnread), h.Lag, h.Brokers, h.SilentBrokers)
	return err
}

// routeTroubles and routeSource are view.Route's fields for the route r, as JSON.
const (
	routeTroubles = `(select jsonb_agg(jsonb_build_object('kind', kind, 'detail', detail, 'since', since) order by since, subject)
		from ` + currentTroubles + ` where route in ('', r.name) and not r.removed)`
	routeSource = `(select jsonb_build_object('lag', lag, 'oldest_unread', oldest_unread_at, 'silent_brokers', silent_brokers)
		from reprise.sources where route = r.name and seen_at > now() - interval '3 minutes')`
)
