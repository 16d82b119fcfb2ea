package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/route"
)

// BreakerState is where a route's breaker stands. The values are stored.
type BreakerState string

// The states of a breaker.
const (
	BreakerClosed BreakerState = "closed"
	BreakerOpen   BreakerState = "open"
	// BreakerExpired is a hold that reached its limit: failures use up retries
	// again, and the breaker cannot reopen until the target has answered.
	BreakerExpired BreakerState = "expired"
)

// RouteState is what can change about a route while it runs.
type RouteState struct {
	Name    string
	Paused  bool
	Breaker BreakerState
	// BreakerChangedAt is zero if the breaker has never opened.
	BreakerChangedAt time.Time
	// BreakerAge is the time since then, by the database's clock.
	BreakerAge   time.Duration
	BreakerCause string
	// OrderlyGroup is the consumer group that the route has taken over, if that is known to be an orderly one.
	OrderlyGroup string
	// ProbeDue means that the breaker is open, and that a call of ClaimProbe may succeed.
	ProbeDue bool
	// AnsweredAt is when the target last answered any process, by this process's clock, or zero.
	AnsweredAt time.Time
	// WorkerJoinedAt is when a worker last began to poll the route's task queue.
	WorkerJoinedAt time.Time
}

// Route is a route as it was last registered.
type Route struct {
	RouteState
	Spec route.Spec
	// Removed means that the service's configuration had the route, and no longer does.
	Removed bool
}

const routeStateColumns = `name, paused, breaker, breaker_changed_at, coalesce(now() - breaker_changed_at, '0'), breaker_cause,
	coalesce(breaker = 'open' and not paused and probe_at <= now(), false),
	(select clock_timestamp() - at from reprise.answers where route = name), orderly_group, worker_joined_at`

// scanRouteState takes the time before the query was sent, so that a slow answer cannot make AnsweredAt too late.
func scanRouteState(row pgx.Row, asked time.Time, more ...any) (RouteState, error) {
	var (
		r         RouteState
		changedAt *time.Time
		silence   *time.Duration
	)
	err := row.Scan(append([]any{&r.Name, &r.Paused, &r.Breaker, &changedAt, &r.BreakerAge, &r.BreakerCause,
		&r.ProbeDue, &silence, &r.OrderlyGroup, &r.WorkerJoinedAt}, more...)...)
	r.BreakerChangedAt = orZero(changedAt)
	if silence != nil {
		r.AnsweredAt = asked.Add(-*silence)
	}
	return r, err
}

func scanRoute(row pgx.CollectableRow) (r Route, err error) {
	r.RouteState, err = scanRouteState(row, time.Now(), &r.Spec, &r.Removed)
	return r, err
}

// RouteNames lists the routes, in order.
func (s *Store) RouteNames(ctx context.Context) ([]string, error) {
	var p params
	admitted := scopeOf(ctx).admits(&p, "name")
	return collect(ctx, s.pool, pgx.RowTo[string], `select name from reprise.routes where `+admitted+` order by name`, p...)
}

// Routes lists every route, by name.
func (s *Store) Routes(ctx context.Context) ([]Route, error) {
	var p params
	admitted := scopeOf(ctx).admits(&p, "name")
	return collect(ctx, s.pool, scanRoute,
		`select `+routeStateColumns+`, spec, removed from reprise.routes where `+admitted+` order by name`, p...)
}

// Route returns one route, or ErrNotFound.
func (s *Store) Route(ctx context.Context, name string) (Route, error) {
	routes, err := collect(ctx, s.pool, scanRoute, `select `+routeStateColumns+`, spec, removed from reprise.routes
		where name = $1`, storable(name))
	if err != nil {
		return Route{}, err
	}
	if len(routes) == 0 {
		return Route{}, ErrNotFound
	}
	return routes[0], nil
}

// RouteStates is Routes without the settings, cheap enough to poll.
func (s *Store) RouteStates(ctx context.Context) ([]RouteState, error) {
	asked := time.Now()
	return collect(ctx, s.hot, func(row pgx.CollectableRow) (RouteState, error) { return scanRouteState(row, asked) },
		`select `+routeStateColumns+` from reprise.routes order by name`)
}

// ReserveCalls reserves the next stretch of a route's rate for the caller alone, and returns how long it is until
// that begins. An unused stretch that ended less than credit ago can still be had, which makes up for the round trip.
func (s *Store) ReserveCalls(ctx context.Context, routeName string, stretch, credit time.Duration) (wait time.Duration, err error) {
	var batch pgx.Batch
	// A crash that loses this lasts longer than the reservation.
	batch.Queue(`select set_config('synchronous_commit', 'off', true)`)
	batch.Queue(`update reprise.routes
		set rate_reserved_until = greatest(rate_reserved_until, clock_timestamp() - $3::interval) + $2::interval
		where name = $1 returning rate_reserved_until - $2::interval - clock_timestamp()`, routeName, stretch, credit).
		QueryRow(func(row pgx.Row) error { return row.Scan(&wait) })
	err = send(ctx, s.hot, &batch)
	return wait, err
}

// SetPaused pauses or resumes a route's attempts, or returns ErrNotFound.
func (s *Store) SetPaused(ctx context.Context, name string, paused bool, by Change) error {
	if _, err := s.Route(ctx, name); err != nil {
		return err
	}
	action := "resume"
	if paused {
		action = "pause"
	}
	var batch pgx.Batch
	batch.Queue(`update reprise.routes set paused = $2 where name = $1`, name, paused)
	queueAudit(&batch, by, action, name, nil, "")
	return s.pool.SendBatch(ctx, &batch).Close()
}
