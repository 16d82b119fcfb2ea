package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// LongestProbeGap is the most time between two probes of an open breaker.
const LongestProbeGap = 30 * time.Second

// OpenBreaker opens a closed breaker and returns the route's state, whoever set it.
func (s *Store) OpenBreaker(ctx context.Context, routeName, cause string) (RouteState, error) {
	return s.changeBreaker(ctx, routeName, `update reprise.routes
		set breaker = 'open', breaker_changed_at = now(), breaker_cause = $2, probe_at = now() + interval '1 second'
		where name = $1 and breaker = 'closed'`, cause)
}

// CloseBreaker closes the breaker and returns the route's state.
func (s *Store) CloseBreaker(ctx context.Context, routeName string) (RouteState, error) {
	return s.changeBreaker(ctx, routeName, `update reprise.routes
		set breaker = 'closed', breaker_changed_at = now(), breaker_cause = $2 where name = $1 and breaker <> 'closed'`, "")
}

func (s *Store) changeBreaker(ctx context.Context, routeName, update, cause string) (state RouteState, err error) {
	var batch pgx.Batch
	batch.Queue(update, routeName, cause)
	batch.Queue(`select `+routeStateColumns+` from reprise.routes where name = $1`, routeName).QueryRow(func(row pgx.Row) (err error) {
		state, err = scanRouteState(row)
		return err
	})
	err = s.hot.SendBatch(ctx, &batch).Close()
	return state, err
}

// ShareAnswers records, by route, when this process last had an answer from the target.
func (s *Store) ShareAnswers(ctx context.Context, answers map[string]time.Time) error {
	if len(answers) == 0 {
		return nil
	}
	// In one order, against deadlocks, and as ages, because clocks differ.
	routes := slices.Sorted(maps.Keys(answers))
	_, err := s.hot.Exec(ctx, `insert into reprise.answers (route, at) select unnest($1::text[]), now() - unnest($2::interval[])
		on conflict (route) do update set at = greatest(answers.at, excluded.at)`,
		routes, column(routes, func(name string) time.Duration { return time.Since(answers[name]) }))
	return err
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

// ReviewHolds ends the holds that have reached their limit, and has the
// dispatcher wake held workflows: all of them on a route that is free again, and
// the longest held on a route that is due a probe.
func (s *Store) ReviewHolds(ctx context.Context) error {
	var batch pgx.Batch
	batch.Queue(`update reprise.routes
		set breaker = case when (spec->'breaker'->'disabled')::boolean then 'closed' else 'expired' end, breaker_changed_at = now()
		where breaker = 'open' and ((spec->'breaker'->'disabled')::boolean
			or breaker_changed_at + make_interval(secs => (spec->'breaker'->'max_hold')::float8 / 1e9) < now())`)
	batch.Queue(`update reprise.cohorts set held_at = null, notify_at = now() where id = any(array(
		select held.id from reprise.routes r cross join lateral (
			select id from reprise.cohorts where route = r.name and held_at is not null
			order by held_at limit case when r.breaker = 'open' then 1 end for no key update skip locked) held
		where not r.paused and (r.breaker <> 'open' or r.probe_at <= now())))`)
	return s.hot.SendBatch(ctx, &batch).Close()
}
