package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/lifecycle"
)

// RetryTopic is a topic through which a route hands messages back to a group, on one broker.
type RetryTopic struct{ Route, Group, Broker, Topic string }

// inTopic is the condition on the hand-back h for a RetryTopic's arguments.
const inTopic = `(h.route, h.consumer_group, h.broker, h.topic) = ($1, $2, $3, $4)`

func (t RetryTopic) arguments(more ...any) []any {
	return append([]any{t.Route, t.Group, t.Broker, t.Topic}, more...)
}

// Awaited sums up the hand-backs in one RetryTopic whose fate is not known yet.
type Awaited struct {
	RetryTopic
	Unread, Read int64
	// MayMove means that the broker has yet to queue one of them, or would queue it again after a failure.
	MayMove bool
	// Age is the oldest one's.
	Age time.Duration
	// Now is the database's clock.
	Now time.Time
}

// AwaitedHandBacks lists what a route awaits.
func (s *Store) AwaitedHandBacks(ctx context.Context, routeName string) ([]Awaited, error) {
	return collect(ctx, s.hot, pgx.RowToStructByPos[Awaited], `
		select route, consumer_group, broker, topic, count(*) - count(read_at), count(read_at),
			bool_or(queue_offset < 0 or retries_left > 0), now() - min(handed_at), now()
		from reprise.hand_backs where route = $1 group by 1, 2, 3, 4`, routeName)
}

// Copy is a hand-back as it was found in a queue.
type Copy struct {
	Record                     int64
	Attempt, Queue, Deliveries int32
	Offset                     int64
}

// FollowCopies moves each hand-back to its latest copy, which its group has yet to read.
// It returns the copies of attempts whose outcome is not committed yet.
func (s *Store) FollowCopies(ctx context.Context, topic RetryTopic, copies []Copy) (early []Copy, err error) {
	batch := batchByKey()
	batch.Queue(`
		with copies as (
			select distinct on (record, attempt) *
			from unnest($5::bigint[], $6::int[], $7::int[], $8::int[], $9::bigint[]) c (record, attempt, queue, deliveries, at)
			order by record, attempt, deliveries desc, at desc
		), followed as (
			update reprise.hand_backs h set queue = c.queue, queue_offset = c.at, read_at = null, deliveries = c.deliveries,
				retries_left = greatest(retries_left - (c.deliveries - h.deliveries), 0)
			from copies c
			where h.message = any($5) and h.message = c.record and h.attempt = c.attempt and `+inTopic+`
				and (h.queue_offset < 0 or h.deliveries < c.deliveries)
		)
		select * from copies c where (select attempts from reprise.ledger where id = c.record) < c.attempt`,
		topic.arguments(
			column(copies, func(c Copy) int64 { return c.Record }),
			column(copies, func(c Copy) int32 { return c.Attempt }),
			column(copies, func(c Copy) int32 { return c.Queue }),
			column(copies, func(c Copy) int32 { return c.Deliveries }),
			column(copies, func(c Copy) int64 { return c.Offset }))...,
	).Query(into(&early, pgx.RowToStructByPos[Copy]))
	err = send(ctx, s.hot, batch)
	return early, err
}

// Stretch is the unread hand-backs in one queue from an offset and below another, that are at least so old.
type Stretch struct {
	RetryTopic
	Queue       int32
	From, Below int64
	OlderThan   time.Duration
}

const inStretch = inTopic + ` and h.queue = $5 and h.queue_offset >= $6 and h.queue_offset < $7
	and h.read_at is null and h.handed_at <= now() - $8::interval`

func (s Stretch) arguments() []any {
	return s.RetryTopic.arguments(s.Queue, s.From, s.Below, s.OlderThan)
}

// MarkRead notes that the group's offset has passed the hand-backs.
func (s *Store) MarkRead(ctx context.Context, stretch Stretch) error {
	_, err := s.hot.Exec(ctx, `update reprise.hand_backs set read_at = now() where message = any(array(
		select message from reprise.hand_backs h where `+inStretch+` for update skip locked))`, stretch.arguments()...)
	return err
}

// ParkExpired parks hand-backs that the broker no longer has.
func (s *Store) ParkExpired(ctx context.Context, stretch Stretch, why string) error {
	return s.endHandBacks(ctx, inStretch, stretch.arguments(), func(e *Entry) *move { return expiredMove(e, why) })
}

// LeaveUnconfirmed ends the wait for hand-backs whose fate cannot be proven.
func (s *Store) LeaveUnconfirmed(ctx context.Context, stretch Stretch, why string) error {
	return s.endHandBacks(ctx, inStretch, stretch.arguments(), func(e *Entry) *move { return giveUpMove(e, why) })
}

// LeaveAllUnconfirmed is LeaveUnconfirmed for all that is awaited in a topic.
func (s *Store) LeaveAllUnconfirmed(ctx context.Context, topic RetryTopic, why string) error {
	return s.endHandBacks(ctx, inTopic, topic.arguments(), func(e *Entry) *move { return giveUpMove(e, why) })
}

// ConfirmRead resolves the hand-backs that were read before a time. One whose consumer had retries left must have been
// read earlier by the wait that a failure would have had: retryWaits has one for each count of deliveries, from 0.
func (s *Store) ConfirmRead(ctx context.Context, topic RetryTopic, before time.Time, retryWaits []time.Duration) error {
	const due = inTopic + ` and h.read_at + case when h.retries_left = 0 then '0'
		else ($6::interval[])[least(h.deliveries + 1, cardinality($6))] end <= $5`
	return s.endHandBacks(ctx, due, topic.arguments(before, retryWaits), confirmMove)
}

// endHandBacks moves, a batch at a time, the messages whose hand-backs h meet a condition.
func (s *Store) endHandBacks(ctx context.Context, condition string, args []any, end func(*Entry) *move) error {
	p := params(args)
	query := `select ` + entryColumns + ` from reprise.ledger l where id = any(array(
		select message from reprise.hand_backs h where ` + condition + ` limit ` + p.add(repairBatch) + `))`
	_, err := moveAll(ctx, s.hot, query, p, repairBatch, end)
	return err
}

// awaitedFor is what the hand-back of the ledger row l waits for, or null if it is not awaited.
const awaitedFor = `(select case
		when queue_offset < 0 then format('broker %s has yet to queue it for group %s', broker, consumer_group)
		when read_at is null then format('group %s has yet to finish it on broker %s', consumer_group, broker)
		else format('group %s has read it, and a failure could still come back', consumer_group) end
	from reprise.hand_backs where message = l.id)`

// isAwaited reports whether the move is a hand-back whose fate can be followed.
func (m *move) isAwaited() bool {
	return m.event == lifecycle.HandBack && m.attempt.StoredAt.Broker != ""
}

// queueHandBacks notes where new hand-backs were stored, and gives those that have ended their last word.
func queueHandBacks(batch *pgx.Batch, moves []*move) {
	type shared struct {
		RetryTopic
		attempt, retriesLeft int32
	}
	sharedBy := func(m *move) shared {
		at := m.attempt.StoredAt
		return shared{RetryTopic{m.to.Route, at.Group, storable(at.Broker), at.Topic}, m.to.Attempts, at.RetriesLeft}
	}
	for _, alike := range groupBy(only(moves, (*move).isAwaited), sharedBy) {
		all := sharedBy(alike[0])
		batch.Queue(`insert into reprise.hand_backs
				(route, consumer_group, broker, topic, attempt, deliveries, retries_left, message, queue, queue_offset)
			select $1, $2, $3, $4, $5::int, $5 - 1, $6, * from unnest($7::bigint[], $8::int[], $9::bigint[])`,
			all.arguments(all.attempt, all.retriesLeft, column(alike, (*move).id),
				column(alike, func(m *move) int32 { return m.attempt.StoredAt.Queue }),
				column(alike, func(m *move) int64 { return m.attempt.StoredAt.Offset }))...)
	}
	if left := only(moves, func(m *move) bool { return m.from.State == lifecycle.HandedBack }); len(left) > 0 {
		batch.Queue(`delete from reprise.hand_backs where message = any($1)`, column(left, (*move).id))
	}
	ended := only(moves, func(m *move) bool { return m.handBackEnd.Outcome != "" })
	if len(ended) == 0 {
		return
	}
	ids := column(ended, (*move).id)
	batch.Queue(`
		update reprise.attempts set finished_at = now(), (outcome, errors) = (
			select ($3::text[])[i], array[($4::text[])[i]] from width_bucket(first, $1::bigint[]) i)
		where block = any($2) and cardinality(messages) = 1
			and (first, number) = (($1::bigint[])[width_bucket(first, $1)], ($5::int[])[width_bucket(first, $1)])`,
		ids, blocksOf(ids),
		column(ended, func(m *move) string { return string(m.handBackEnd.Outcome) }),
		column(ended, func(m *move) string { return storable(m.handBackEnd.Error) }),
		column(ended, func(m *move) int32 { return m.from.Attempts }))
}
