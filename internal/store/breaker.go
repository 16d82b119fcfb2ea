package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// LongestProbeGap is the most time between two probes of an open breaker.
	LongestProbeGap = 30 * time.Second
	// untriedProbeGap is the most that a probe is put off while a message waits that has yet to miss the target.
	untriedProbeGap = 3 * time.Second
)

// OpenBreaker opens a closed breaker and returns the route's state, whoever set it.
func (s *Store) OpenBreaker(ctx context.Context, routeName, cause string) (RouteState, error) {
	return s.changeBreaker(ctx, routeName, `update reprise.routes
		set breaker = 'open', breaker_changed_at = now(), breaker_cause = $2, probe_at = now() + interval '1 second'
		where name = $1 and breaker = 'closed'`, cause)
}

// CloseBreaker closes the breaker and returns the route's state.
func (s *Store) CloseBreaker(ctx context.Context, routeName string) (RouteState, error) {
	return s.changeBreaker(ctx, routeName, closeBreakers(`name = $1 and breaker <> 'closed'`))
}

// closeBreakers is a statement for the routes r that meet a condition. It also forgets
// their failures from before the outage's end, which would raise an alert about a target that is well.
func closeBreakers(condition string) string {
	return `with closed as (
			update reprise.routes r set breaker = 'closed', breaker_changed_at = now(), breaker_cause = ''
			where ` + condition + ` returning name)
		update reprise.answers set attempts = 0, failing = 0 where route in (select name from closed)`
}

func (s *Store) changeBreaker(ctx context.Context, routeName, update string, more ...any) (state RouteState, err error) {
	asked := time.Now()
	var batch pgx.Batch
	batch.Queue(update, append([]any{routeName}, more...)...)
	batch.Queue(`select `+routeStateColumns+` from reprise.routes where name = $1`, routeName).QueryRow(func(row pgx.Row) (err error) {
		state, err = scanRouteState(row, asked)
		return err
	})
	err = s.hot.SendBatch(ctx, &batch).Close()
	return state, err
}

// ClaimProbe reports whether the caller may make one attempt through an open
// breaker. Probes come every second at first and every 30 after five minutes.
func (s *Store) ClaimProbe(ctx context.Context, routeName string) (bool, error) {
	tag, err := s.hot.Exec(ctx, `update reprise.routes
		set probe_at = now() + least(greatest((now() - breaker_changed_at) / 10, '1 second'), $2::interval)
		where name = $1 and breaker = 'open' and not paused and probe_at <= now()`, routeName, LongestProbeGap)
	return tag.RowsAffected() == 1, err
}

const probeNow = `update reprise.routes set probe_at = now() where name = $1 and breaker = 'open'`

// ProbeNow brings an open breaker's next probe forward, for when a person expects the target to be back.
func (s *Store) ProbeNow(ctx context.Context, routeName string) error {
	_, err := s.pool.Exec(ctx, probeNow, routeName)
	return err
}

// Hold notes that the cohort's workflow sleeps until its route is free. ReviewHolds wakes it. A due member that has
// yet to miss the target brings the next probe forward. Without one, it returns how soon there will be one, or 0 for never.
func (s *Store) Hold(ctx context.Context, cohort int64) (untriedIn time.Duration, err error) {
	var (
		routeName string
		untried   bool
	)
	batch := batchByKey()
	batch.Queue(`
		update reprise.cohorts set held_at = now(), untried = coalesce(wait <= '0', false)
		from (select min(due_at) - now() from reprise.ledger where cohort = $1 and state <> 'parked' and missed_at is null) next (wait)
		where id = $1 returning route, untried, greatest(wait, '0')`, cohort).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&routeName, &untried, &untriedIn}, func() error { return nil })
		return err
	})
	if err := send(ctx, s.hot, batch); err != nil || !untried {
		return untriedIn, err
	}
	// Where a call is unsafe to repeat, each probe that times out parks its message.
	_, err = s.hot.Exec(ctx, `update reprise.routes set probe_at = now() + $2::interval
		where name = $1 and breaker = 'open' and probe_at > now() + $2::interval and not (spec->'unsafe_to_repeat')::boolean`,
		routeName, untriedProbeGap)
	return 0, err
}

// ReviewHolds ends the holds that have reached their limit, or that have nothing left to probe with. It has the
// dispatcher wake held workflows: all of them on a route that is free again, and one on a route that is due a probe.
// That is the newest with an untried member, or else the longest held.
func (s *Store) ReviewHolds(ctx context.Context) error {
	var batch pgx.Batch
	batch.Queue(closeBreakers(`breaker = 'open' and ((spec->'breaker'->'disabled')::boolean
			or breaker_changed_at < now() - interval '5 seconds' and coalesce((
				select sum(n) from reprise.route_counts where route = r.name and state in ('waiting', 'redriving')), 0) = 0)`))
	batch.Queue(`update reprise.routes set breaker = 'expired', breaker_changed_at = now()
		where breaker = 'open' and breaker_changed_at + make_interval(secs => (spec->'breaker'->'max_hold')::float8 / 1e9) < now()`)
	batch.Queue(`update reprise.cohorts set held_at = null, notify_at = now() where id = any(array(
		select held.id from reprise.routes r cross join lateral (
			select id from reprise.cohorts where route = r.name and held_at is not null
			order by case when untried then created_at end desc nulls last, held_at
			limit case when r.breaker = 'open' then 1 end for no key update skip locked) held
		where not r.paused and (r.breaker <> 'open' or r.probe_at <= now())))`)
	return s.hot.SendBatch(ctx, &batch).Close()
}
