package store

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// RecentAttempts is how many attempts a route's share of failures mostly goes by.
const RecentAttempts = 20

// Report is what one process has lately seen of a route's target.
type Report struct {
	Route string
	// AnsweredAt is when the target last took a call, or zero if it took none of these.
	AnsweredAt         time.Time
	Attempts, Failures int
	// Limit is how many calls the process makes at once, at most.
	Limit int
}

// ShareReports tells the other processes, the overview and the alerts.
func (s *Store) ShareReports(ctx context.Context, reports []Report) error {
	if len(reports) == 0 {
		return nil
	}
	// In one order, against deadlocks, and with ages, because clocks differ.
	slices.SortFunc(reports, func(a, b Report) int { return cmp.Compare(a.Route, b.Route) })
	_, err := s.hot.Exec(ctx, `
		insert into reprise.answers as old (route, at, attempts, failing, concurrency_limit)
		select route, now() - age, attempts, failures::real / attempts, concurrency_limit
		from unnest($1::text[], $2::interval[], $3::int[], $4::int[], $5::int[]) r (route, age, attempts, failures, concurrency_limit)
		on conflict (route) do update set at = greatest(old.at, excluded.at), concurrency_limit = excluded.concurrency_limit,
			attempts = least(old.attempts + excluded.attempts, $6::int),
			failing = round(((old.failing * least(old.attempts, $6) + excluded.failing * excluded.attempts)
				/ (least(old.attempts, $6) + excluded.attempts))::numeric, 4)`,
		column(reports, func(r Report) string { return r.Route }),
		column(reports, func(r Report) *time.Duration {
			if r.AnsweredAt.IsZero() {
				return nil
			}
			return new(time.Since(r.AnsweredAt))
		}),
		column(reports, func(r Report) int { return r.Attempts }),
		column(reports, func(r Report) int { return r.Failures }),
		column(reports, func(r Report) int { return r.Limit }), RecentAttempts)
	return err
}
