package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/lifecycle"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/view"
)

const (
	// TallyEvery is how often Tally should be called.
	TallyEvery = 5 * time.Second
	// samplesKept is how many samples of each step are kept.
	samplesKept = 360
	// MaxHistory is how far back History reaches.
	MaxHistory = 7 * 24 * time.Hour
)

// sampleSteps cover an hour, a day and MaxHistory.
var sampleSteps = []time.Duration{10 * time.Second, 4 * time.Minute, 30 * time.Minute}

// sizes are each route's backlog and number of parked messages.
const sizes = `select route, coalesce(sum(n) filter (where state in ('waiting', 'redriving')), 0)::bigint as backlog,
	coalesce(sum(n) filter (where state = 'parked'), 0)::bigint as parked from reprise.route_counts group by route`

// Tally folds the changes to the kept counts, and samples the counts for History.
// Counts are exact without it, but slow down as changes pile up.
func (s *Store) Tally(ctx context.Context) error {
	var batch pgx.Batch
	batch.Queue(`select pg_advisory_xact_lock(hashtext('reprise.tally'))`)
	for table, group := range map[string]string{"route_counts": "route, state, policy", "cause_counts": "route, cause_id"} {
		batch.Queue(`
			with folded as (
				delete from reprise.` + table + ` where ctid = any(array(
					select unnest(array_agg(ctid)) from reprise.` + table + ` group by ` + group + ` having count(*) > 1))
				returning *)
			insert into reprise.` + table + ` (` + group + `, n)
			select ` + group + `, sum(n) from folded group by ` + group + ` having sum(n) <> 0`)
	}
	for _, step := range sampleSteps {
		// The row of the route '' marks a step in which Reprise was running, even with nothing to count.
		batch.Queue(`
			insert into reprise.samples as old
			select $1::interval, date_bin($1::interval, now(), 'epoch'), * from (`+sizes+` union all select '', 0, 0) sizes
			on conflict (step, at, route) do update
			set backlog = greatest(old.backlog, excluded.backlog), parked = greatest(old.parked, excluded.parked)
			where excluded.backlog > old.backlog or excluded.parked > old.parked`, step)
		batch.Queue(`delete from reprise.samples where step = $1 and at < now() - $2::interval`, step, samplesKept*step)
	}
	return s.pool.SendBatch(ctx, &batch).Close()
}

// History returns samples of one route, or with an empty name the sum of all, ending with the present.
func (s *Store) History(ctx context.Context, name string, window time.Duration) ([]view.Sample, error) {
	var step time.Duration
	for _, step = range sampleSteps {
		if samplesKept*step >= window {
			break
		}
	}
	p := params{step, window}
	onRoute := scopeOf(ctx).onRoute(&p, "route", name)
	sums := `coalesce(sum(backlog) filter (where ` + onRoute + `), 0), coalesce(sum(parked) filter (where ` + onRoute + `), 0)`
	return collect(ctx, s.pool, pgx.RowToStructByPos[view.Sample], `
		select at, `+sums+` from reprise.samples where step = $1 and at >= now() - $2::interval group by at
		union all
		select now(), `+sums+` from (`+sizes+`) sizes
		order by 1`, p...)
}

// queueCounts appends what the moves change in the kept counts. Appending lets no transaction wait for another.
func queueCounts(batch *pgx.Batch, moves []*move) {
	type stateKey struct {
		route  string
		state  lifecycle.State
		policy int32
	}
	type causeKey struct{ route, cause string }
	states, causes := map[stateKey]int64{}, map[causeKey]int64{}
	count := func(s *Standing, n int64) {
		if s.State != lifecycle.NotStored {
			states[stateKey{s.Route, s.State, s.Policy}] += n
		}
		if s.State == lifecycle.Parked {
			causes[causeKey{s.Route, s.Cause}] += n
		}
	}
	for _, m := range moves {
		count(&m.from.Standing, -1)
		count(&m.to, 1)
	}
	if keys := changedKeys(states); len(keys) > 0 {
		batch.Queue(`insert into reprise.route_counts (route, state, policy, n)
			select * from unnest($1::text[], $2::text[], $3::int[], $4::bigint[])`,
			column(keys, func(k stateKey) string { return k.route }),
			column(keys, func(k stateKey) string { return string(k.state) }),
			column(keys, func(k stateKey) int32 { return k.policy }),
			column(keys, func(k stateKey) int64 { return states[k] }))
	}
	if keys := changedKeys(causes); len(keys) > 0 {
		batch.Queue(`insert into reprise.cause_counts (route, cause_id, n)
			select * from unnest($1::text[], $2::text[], $3::bigint[])`,
			column(keys, func(k causeKey) string { return k.route }),
			column(keys, func(k causeKey) string { return cause.ID(k.cause) }),
			column(keys, func(k causeKey) int64 { return causes[k] }))
	}
}

func changedKeys[K comparable](changes map[K]int64) []K {
	return only(slices.Collect(maps.Keys(changes)), func(key K) bool { return changes[key] != 0 })
}

// RouteStatuses returns every route with what it holds, by name, or just the one named.
func (s *Store) RouteStatuses(ctx context.Context, name string) ([]view.Route, error) {
	var p params
	named := scopeOf(ctx).onRoute(&p, "name", name)
	rows, err := collectInOrder(ctx, s.pool, func(row pgx.CollectableRow) (view.Route, error) {
		var (
			r             view.Route
			spec          route.Spec
			counts        map[lifecycle.State]int64
			since, oldest *time.Time
			blockedSince  *time.Time
		)
		err := row.Scan(&r.Name, &spec, &r.Removed, &r.Paused, &r.Breaker, &since, &r.BreakerCause, &counts, &oldest,
			&r.ConcurrencyLimit, &r.Troubles, &r.SourceHealth, &blockedSince)
		r.Source, r.Target = spec.Source, spec.Target
		r.Schedule, r.MaxRetries = spec.Policy.String(), spec.Policy.MaxRetries()
		r.Parked, r.Redriving = counts[lifecycle.Parked], counts[lifecycle.Redriving]
		r.Backlog, r.HandedBack = counts[lifecycle.Waiting]+r.Redriving, counts[lifecycle.HandedBack]
		r.Resolved, r.Discarded = counts[lifecycle.Resolved], counts[lifecycle.Discarded]
		r.Blocked, r.BlockedSince = counts[lifecycle.Blocked], orZero(blockedSince)
		r.BreakerSince, r.OldestParked = orZero(since), orZero(oldest)
		return r, err
	}, `
		with counts as materialized (
			select route, jsonb_object_agg(state, n) as by_state
			from (select route, state, sum(n) as n from reprise.route_counts group by 1, 2) sums group by 1)
		select name, spec, removed, paused, breaker, breaker_changed_at, breaker_cause,
			(select by_state from counts where route = r.name),
			(select parked_at from reprise.ledger l where route = r.name and state = 'parked' order by `+listedAt+` limit 1),
			coalesce((select concurrency_limit from reprise.answers where route = r.name), 0),
			`+routeTroubles+`, `+routeSource+`,
			(select min(blocked_since) from reprise.lines where route = r.name and blocked_since is not null)
		from reprise.routes r where `+named+` order by name`, p...)
	return append([]view.Route{}, rows...), err
}
