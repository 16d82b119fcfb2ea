package store

import (
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/lifecycle"
	"github.com/reprise-mq/reprise/internal/route"
)

// Return is a hand-back that has come back as a dead letter.
type Return struct {
	// Record, Key and Attempt say which hand-back it was.
	Record  int64
	Key     uuid.UUID
	Attempt int32
	// Extra counts the further deliveries that the broker made before giving up.
	Extra  int32
	Result route.Result
	// Confirmed is set by AwaitedReturns for a hand-back that is already resolved.
	Confirmed bool
}

// ReturnState is what became of a Return.
type ReturnState int

// What can become of a Return.
const (
	// ReturnUnknown means that there is no such record, or no longer.
	ReturnUnknown ReturnState = iota
	// ReturnEarly means that the hand-back's own outcome has yet to be committed. Ask again shortly.
	ReturnEarly
	// ReturnStale means that the record has gone on without it: this is a second copy,
	// or the attempt was not known to have reached the broker.
	ReturnStale
	// ReturnWaiting and ReturnParked say where the return has put its record.
	ReturnWaiting
	ReturnParked
)

// Decider says what follows a failure, as route.Decide does.
type Decider func(reprise.Policy, route.Progress, route.Result) route.Verdict

// RecordReturns turns each hand-back into a failed attempt, and asks decide what
// follows under the policy that it left with. It does so once, however often a return arrives.
func (s *Store) RecordReturns(ctx context.Context, returns []Return, decide Decider) (states []ReturnState, err error) {
	err = transactByKey(ctx, s.hot, func(ctx context.Context, tx pgx.Tx) error {
		records, now, err := lockReturned(ctx, tx, column(returns, func(r Return) int64 { return r.Record }))
		if err != nil {
			return err
		}
		states = make([]ReturnState, len(returns))
		// moves has, by message, the move of the first return that fits it, and places has that return's index.
		moves, places := map[int64]*move{}, map[int64]int{}
		for i, r := range returns {
			e, found := records[recordKey{r.Record, r.Key}]
			switch {
			case !found:
				states[i] = ReturnUnknown
			case e.claimed && e.Attempts < r.Attempt:
				states[i] = ReturnEarly
			case e.State != lifecycle.HandedBack && e.State != lifecycle.Resolved || e.Attempts != r.Attempt || moves[e.ID] != nil:
				states[i] = ReturnStale
			default:
				policy, err := s.policyIn(ctx, tx, e.Policy)
				if err != nil {
					return err
				}
				progress := route.Progress{Retry: int(e.Retry + r.Extra), Age: now.Sub(e.RoundAt), Once: e.Once}
				moves[e.ID], places[e.ID] = returnMove(e.Entry, r, decide(policy, progress, r.Result)), i
				states[i] = ReturnStale
			}
		}
		applied, err := apply(ctx, tx, slices.Collect(maps.Values(moves)))
		for _, m := range applied {
			states[places[m.id()]] = ReturnWaiting
			if m.to.State == lifecycle.Parked {
				states[places[m.id()]] = ReturnParked
			}
		}
		return err
	})
	return states, err
}

// AwaitedReturns lists, for each message, the hand-backs on a route that have its ID and body. It also lists
// the next attempt at one that waits, because a consumer can fail a hand-back before its outcome is committed.
func (s *Store) AwaitedReturns(ctx context.Context, routeName string, messages []*reprise.Message) ([][]Return, error) {
	awaited := make([][]Return, len(messages))
	batch := batchByKey()
	batch.Queue(`
		select place - 1, m.id, m.dedupe_key, l.attempts + (l.state in ('waiting', 'redriving'))::int, l.state = 'resolved'
		from unnest($2::text[], $3::bytea[]) with ordinality c (message_id, body_hash, place)
		cross join lateral (select * from reprise.messages where message_id = c.message_id offset 0) m
		cross join lateral (select * from reprise.ledger where id = m.id offset 0) l
		where l.route = $1 and l.state in ('handed_back', 'resolved', 'waiting', 'redriving')
			and sha256(m.body) = body_hash`,
		routeName, column(messages, func(m *reprise.Message) string { return storable(m.ID) }),
		column(messages, func(m *reprise.Message) []byte { return new(sha256.Sum256(m.Body))[:] }),
	).Query(func(rows pgx.Rows) error {
		var (
			place int
			r     Return
		)
		_, err := pgx.ForEachRow(rows, []any{&place, &r.Record, (*[16]byte)(&r.Key), &r.Attempt, &r.Confirmed}, func() error {
			awaited[place] = append(awaited[place], r)
			return nil
		})
		return err
	})
	return awaited, send(ctx, s.hot, batch)
}

// recordKey tells a message from one with the same ID in another database.
type recordKey struct {
	ID  int64
	Key uuid.UUID
}

// lockReturned also ends lapsed claims, whose holders could otherwise record a hand-back after its return was called stale.
func lockReturned(ctx context.Context, tx pgx.Tx, ids []int64) (map[recordKey]lockedEntry, time.Time, error) {
	var now time.Time
	entries, err := lockEntries(ctx, tx, ids)
	if err != nil {
		return nil, now, err
	}
	keys := make(map[int64]uuid.UUID, len(ids))
	rows, err := tx.Query(ctx, `select id, dedupe_key, now() from reprise.messages where id = any($1)`, ids)
	if err != nil {
		return nil, now, err
	}
	var record recordKey
	_, err = pgx.ForEachRow(rows, []any{&record.ID, (*[16]byte)(&record.Key), &now}, func() error {
		keys[record.ID] = record.Key
		return nil
	})
	records := make(map[recordKey]lockedEntry, len(entries))
	for _, e := range entries {
		records[recordKey{e.ID, keys[e.ID]}] = e
	}
	return records, now, err
}
