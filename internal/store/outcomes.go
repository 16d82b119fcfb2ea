package store

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/route"
)

// Outcome is how the attempt at a claimed message ended, and what is to follow.
// A Result without an outcome means that no attempt was made.
type Outcome struct {
	*Claimed
	Result  route.Result
	Verdict route.Verdict
	// Way matters only to Admit.
	Way Way
}

// Stores reports whether the outcome of a first delivery puts its message in the
// ledger. One that neither stores nor finishes the message leaves it to its source.
func (o Outcome) Stores() bool { return !o.Result.Finished() && o.Result.Cause != "" }

// RecordOutcomes ends the claims on messages in one transaction, and reports for each whether its claim still held.
func (s *Store) RecordOutcomes(ctx context.Context, outcomes []Outcome) (held []bool, err error) {
	err = transactByKey(ctx, s.hot, func(ctx context.Context, tx pgx.Tx) error {
		held, err = recordOutcomes(ctx, tx, outcomes)
		return err
	})
	return held, err
}

// RecordSuccess is RecordOutcomes for one success, inside a handler's transaction.
func RecordSuccess(ctx context.Context, tx pgx.Tx, c *Claimed, took time.Duration) error {
	if _, err := tx.Exec(ctx, byKey); err != nil {
		return err
	}
	held, err := recordOutcomes(ctx, tx, []Outcome{{Claimed: c, Result: route.Result{Outcome: route.Succeeded, Duration: took}}})
	if err == nil && !held[0] {
		return ErrClaimLost
	}
	return err
}

// settlement is the outcome of a first delivery on its way to the dedupe table.
type settlement struct {
	Outcome
	held *bool
	// message is the ID that it is stored under, if it is.
	message int64
}

func recordOutcomes(ctx context.Context, tx pgx.Tx, outcomes []Outcome) ([]bool, error) {
	var (
		held        = make([]bool, len(outcomes))
		moves       = make([]*move, len(outcomes))
		settlements []*settlement
	)
	for i, o := range outcomes {
		if o.Stored() {
			moves[i] = outcomeMove(&o.Entry, o.Result, o.Verdict)
		} else {
			settlements = append(settlements, &settlement{Outcome: o, held: &held[i]})
		}
	}
	arrivals, err := settleKeys(ctx, tx, settlements)
	if err != nil {
		return nil, err
	}
	if _, err := apply(ctx, tx, append(only(moves, func(m *move) bool { return m != nil }), arrivals...)); err != nil {
		return nil, err
	}
	for i, m := range moves {
		held[i] = held[i] || m != nil && m.applied
	}
	return held, nil
}

// settleKeys marks each key done, gives it to its newly stored message, or frees it. It returns those messages' moves.
func settleKeys(ctx context.Context, tx pgx.Tx, settlements []*settlement) ([]*move, error) {
	failures := only(settlements, (*settlement).Stores)
	ids, now, err := newMessageIDs(ctx, tx, len(failures))
	if err != nil {
		return nil, err
	}
	for i, s := range failures {
		s.message = ids[i]
	}
	var batch pgx.Batch
	slices.SortFunc(settlements, func(a, b *settlement) int { return compareKeys(a.Key, b.Key) })
	for len(settlements) > 0 {
		// A key can come twice, if this process lost its claim and then took the key again.
		var once, again []*settlement
		for i, s := range settlements {
			if i > 0 && s.Key == settlements[i-1].Key {
				again = append(again, s)
			} else {
				once = append(once, s)
			}
		}
		queueSettlements(&batch, once)
		settlements = again
	}
	if err := send(ctx, tx, &batch); err != nil {
		return nil, err
	}
	failures = only(failures, func(s *settlement) bool { return *s.held })
	return storeFailures(ctx, tx, now, column(failures, func(s *settlement) numberedFailure {
		return numberedFailure{s.message, s.Outcome}
	}))
}

// queueSettlements takes settlements in the order of their keys, each key once. A key that
// is freed keeps its row, with a lease that ended long ago, and the next claim takes it over.
func queueSettlements(batch *pgx.Batch, settlements []*settlement) {
	keys := column(settlements, func(s *settlement) [16]byte { return s.Key })
	batch.Queue(`
		update reprise.dedupe set (done_at, message, claim, lease_until, started, suspicion) = (
			select case when done then now() end, nullif(stored, 0),
				case when freed then claim end, case when freed then timestamptz 'epoch' end, false, ($5::smallint[])[i]
			from width_bucket(key, $1::uuid[]) i,
				lateral (select ($3::boolean[])[i], ($4::bigint[])[i]) outcome (done, stored),
				lateral (select not done and stored = 0) rest (freed))
		where key = any($1) and claim = ($2::bigint[])[width_bucket(key, $1)] returning width_bucket(key, $1)`,
		keys,
		column(settlements, func(s *settlement) int64 { return s.Token }),
		column(settlements, func(s *settlement) bool { return s.Result.Finished() }),
		column(settlements, func(s *settlement) int64 { return s.message }),
		column(settlements, func(s *settlement) int16 { return int16(s.Entry.Suspicion) }),
	).Query(func(rows pgx.Rows) error {
		var place int
		_, err := pgx.ForEachRow(rows, []any{&place}, func() error {
			*settlements[place-1].held = true
			return nil
		})
		return err
	})
}
