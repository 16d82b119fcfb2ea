package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/lifecycle"
	"github.com/reprise-mq/reprise/internal/route"
)

// Wave is the waiting members of a cohort that fall due at one moment.
type Wave struct {
	// DueAt, if an attempt holds the members, is when its lease will end unless it is renewed.
	DueAt   time.Time
	Claimed bool
	Count   int
	// Retry and Cause are those of one of them.
	Retry int
	Cause string
	// Wait is what the policy has that one wait before its retry.
	Wait time.Duration

	policy int32
}

// Members sums up what a workflow owns.
type Members struct {
	// Now is the database's clock.
	Now time.Time
	// Waves has the earliest first.
	Waves  []Wave
	Parked int
	// ParkedReason is that of one of the parked members, and ParkedCause that of most.
	ParkedReason route.Reason
	ParkedCause  string
	// Blocks counts the messages that are blocked by the members.
	Blocks int

	cohort int64
	// joined is the cohort's size from before the members were read, or 0 if no message can join it.
	joined int
}

// Members reads what a cohort holds. It is empty for a cohort that does not exist.
func (s *Store) Members(ctx context.Context, cohort int64) (m Members, err error) {
	m.cohort = cohort
	batch := batchByKey()
	batch.Queue(`select coalesce((select size from reprise.cohorts where id = $1 and joined_at is not null), 0)`, cohort).
		QueryRow(func(row pgx.Row) error { return row.Scan(&m.joined) })
	// One statement, so that a member which is parked at this moment is counted once.
	batch.Queue(`
		with members as materialized (
			select state = 'parked' as parked, `+isClaimed(`cohort = $1`)+` as claimed, due_at, retry, policy, cause, reason,
				`+blocks+` as blocks
			from reprise.ledger l where cohort = $1)
		select now(), parked, claimed, case when parked then now() when claimed then (
				select greatest(min(lease_until), now() + '1 second') from reprise.claims
				where cohort = $1 and not reprise.lapsed(lease_until)) else due_at end as due,
			count(*) as n, min(retry), min(policy), cause, min(reason), sum(blocks)::bigint
		from members group by parked, claimed, due, cause order by due, n desc`, cohort).Query(func(rows pgx.Rows) error {
		var (
			w      Wave
			parked bool
			reason route.Reason
			blocks int
		)
		fields := []any{&m.Now, &parked, &w.Claimed, &w.DueAt, &w.Count, &w.Retry, &w.policy, &w.Cause, &reason, &blocks}
		_, err := pgx.ForEachRow(rows, fields, func() error {
			m.Blocks += blocks
			if !parked {
				m.Waves = append(m.Waves, w)
				return nil
			}
			if m.Parked == 0 {
				m.ParkedReason, m.ParkedCause = reason, w.Cause
			}
			m.Parked += w.Count
			return nil
		})
		return err
	})
	if err := send(ctx, s.hot, batch); err != nil {
		return m, err
	}
	for i, w := range m.Waves {
		if m.Waves[i].Wait, err = s.waitBefore(ctx, s.hot, w.policy, w.Retry); err != nil {
			return m, err
		}
	}
	return m, nil
}

// Sleep records when a workflow that has read its members will read them again, or zero if it will not.
// If others have joined since that reading, the dispatcher tells it.
func (s *Store) Sleep(ctx context.Context, read Members, until time.Time) error {
	if read.joined == 0 {
		return nil
	}
	_, err := s.hot.Exec(ctx, `update reprise.cohorts
		set wakes_at = $3, notify_at = case when size = $2 then notify_at else now() end where id = $1`,
		read.cohort, read.joined, orNull(until))
	return err
}

// Due is a member of a cohort that is ready to be claimed.
type Due struct {
	RowVersion
	Size, Attempts int32
	Policy         int32
	Once, Missed   bool
	// Ordered means that a successor may take its place in the cohort.
	Ordered bool
	// Age is the time since its round of retries began.
	Age time.Duration
}

// DueMembers lists, in ID order, the cohort's members that no attempt holds and that are due now or by the given
// time. It first takes members back from claims that have lapsed.
func (s *Store) DueMembers(ctx context.Context, cohort int64, by time.Time) (due []Due, err error) {
	err = transactByKey(ctx, s.hot, func(ctx context.Context, tx pgx.Tx) error {
		claimed, err := lockCohorts(ctx, tx, []int64{cohort})
		if err != nil {
			return err
		}
		due, err = collect(ctx, tx, func(row pgx.CollectableRow) (d Due, err error) {
			err = row.Scan(&d.ID, &d.Version, &d.Size, &d.Attempts, &d.Policy, &d.Once, &d.Missed, &d.Ordered, &d.Age)
			return d, err
		}, `select id, version, size, attempts, policy, once, missed_at is not null, order_key is not null, now() - round_at
			from reprise.ledger where cohort = $1 and state <> 'parked' and due_at <= greatest(now(), $2)`, cohort, by)
		due = slices.DeleteFunc(due, func(d Due) bool { return claimed[d.RowVersion] })
		return err
	})
	slices.SortFunc(due, func(a, b Due) int { return cmp.Compare(a.ID, b.ID) })
	return due, err
}

const notifyCohorts = `update reprise.cohorts set notify_at = now() where id = any($1)`

// Notify has the dispatcher tell the cohort's workflow that its members have changed.
func (s *Store) Notify(ctx context.Context, cohort int64) error {
	_, err := s.hot.Exec(ctx, notifyCohorts, []int64{cohort})
	return err
}

// CloseCohort forgets a workflow that has read its members and found none waiting. It reports false if some have come
// since. Its dead letters still name the workflow, so that a signal which arrives as it closes can reach them.
func (s *Store) CloseCohort(ctx context.Context, cohort int64) (closed bool, err error) {
	// The lock waits for messages that are joining, and the next statement then sees them.
	batch := batchByKey()
	batch.Queue(`select from reprise.cohorts where id = $1 for update`, cohort)
	batch.Queue(`with idle as (select where not exists (select from reprise.ledger where cohort = $1 and state <> 'parked')),
			gone as (delete from reprise.cohorts where id = $1 and exists (select from idle))
		select exists (select from idle)`, cohort).QueryRow(func(row pgx.Row) error { return row.Scan(&closed) })
	err = send(ctx, s.hot, batch)
	return closed, err
}

// State returns a message's state, which is NotStored if it has expired.
func (s *Store) State(ctx context.Context, message int64) (state lifecycle.State, err error) {
	err = s.hot.QueryRow(ctx, `select coalesce((select state from reprise.ledger where id = $1), '')`, message).Scan(&state)
	return state, err
}
