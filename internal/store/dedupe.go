package store

import (
	"bytes"
	"context"
	"slices"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
)

// KeyClaim asks for a dedupe key on behalf of a message with the given content.
type KeyClaim struct {
	Key, Content uuid.UUID
	// Claim is that of the first delivery which asks.
	Claim *Claim
	// Route and OrderKey are set for the first delivery of a message that must keep an order.
	Route, OrderKey string
	// message is set instead of Claim when the asker is being stored.
	message int64
}

func (c KeyClaim) claim() Claim { return orZero(c.Claim) }

// KeyState says whether a KeyClaim got its key.
type KeyState int

// The states of a key.
const (
	// KeyBusy means that a first delivery has the key. Ask again shortly.
	KeyBusy KeyState = iota
	KeyWon
	// KeyDuplicate means that the same message is finished or stored.
	KeyDuplicate
	// KeyConflict means that a message with the same key and another body is.
	KeyConflict
	// KeyBlocked means that an earlier message with the same order key is unfinished. The dedupe key was not looked at.
	KeyBlocked
)

// KeyAnswer is the dedupe table's answer to a KeyClaim.
type KeyAnswer struct {
	State KeyState
	// Started and Suspicion are what an earlier delivery left behind when it stopped without reporting back.
	Started   bool
	Suspicion Suspicion
	// holder is the stored message that has the key, or 0.
	holder int64
}

// ClaimKeys answers each claim, in order. Of several claims on one key, at most one wins.
func (s *Store) ClaimKeys(ctx context.Context, claims []KeyClaim) (answers []KeyAnswer, err error) {
	err = transactByKey(ctx, s.hot, func(ctx context.Context, tx pgx.Tx) error {
		line := func(c KeyClaim) string { return lineName(c.Route, c.OrderKey) }
		held, err := heldLines(ctx, tx, column(only(claims, func(c KeyClaim) bool { return c.OrderKey != "" }), line))
		if err != nil {
			return err
		}
		isBlocked := func(c KeyClaim) bool { return c.OrderKey != "" && held[line(c)] }
		answered, err := claimKeys(ctx, tx, slices.DeleteFunc(slices.Clone(claims), isBlocked))
		if err != nil {
			return err
		}
		answers = make([]KeyAnswer, len(claims))
		for i, c := range claims {
			if isBlocked(c) {
				answers[i].State = KeyBlocked
			} else {
				answers[i], answered = answered[0], answered[1:]
			}
		}
		return nil
	})
	return answers, err
}

func compareKeys(a, b uuid.UUID) int { return bytes.Compare(a[:], b[:]) }

// rawKey spares the driver a trip through uuid's text form.
func rawKey(key uuid.UUID) [16]byte { return key }

func claimArguments(claims []KeyClaim) []any {
	return []any{
		column(claims, func(c KeyClaim) [16]byte { return c.Key }),
		column(claims, func(c KeyClaim) [16]byte { return c.Content }),
		column(claims, func(c KeyClaim) int64 { return c.claim().Token }),
		column(claims, func(c KeyClaim) int64 { return c.claim().Lease.Milliseconds() }),
		column(claims, func(c KeyClaim) int64 { return c.message }),
	}
}

// currentPeriod is the partition that takes new keys.
const currentPeriod = `(select period from reprise.installation)`

// keyExpired is true of the dedupe row d once its message has been finished for as long as keys are kept.
// A hand-back counts as finished here, and takes its key again if it returns.
const keyExpired = `coalesce(coalesce(
		(select case when l.state in ('done', 'resolved', 'handed_back') then l.changed_at else 'infinity' end
			from reprise.ledger l where l.id = d.message),
		d.done_at, d.lease_until, '-infinity'
	) < now() - (select keep_dedupe from reprise.installation), false)`

// insertKeys returns the place of each key that it inserted. Only the current partition's
// index can refuse a key, which is enough because no other partition takes new ones.
const insertKeys = `
	insert into reprise.dedupe (period, key, content, claim, lease_until, message)
	select ` + currentPeriod + `, key, content, nullif(claim, 0),
		case when claim <> 0 then now() + lease * interval '1 millisecond' end, nullif(message, 0)
	from unnest($1::uuid[], $2::uuid[], $3::bigint[], $4::bigint[], $5::bigint[]) c (key, content, claim, lease, message)
	where key not in (select key from reprise.dedupe where key = any($1) and period <> ` + currentPeriod + `)
	on conflict do nothing returning width_bucket(key, $1)`

// keyRow is a dedupe row after the claims were made.
type keyRow struct {
	Key, Content   [16]byte
	Claim, Message int64
	Started        bool
	Suspicion      Suspicion
}

func claimKeys(ctx context.Context, tx pgx.Tx, claims []KeyClaim) ([]KeyAnswer, error) {
	// Sorted, so that two batches cannot wait for each other's keys.
	first := slices.Clone(claims)
	slices.SortStableFunc(first, func(a, b KeyClaim) int { return compareKeys(a.Key, b.Key) })
	first = slices.CompactFunc(first, func(a, b KeyClaim) bool { return a.Key == b.Key })

	inserted, err := collect(ctx, tx, pgx.RowTo[int], insertKeys, claimArguments(first)...)
	if err != nil {
		return nil, err
	}
	rows := make(map[uuid.UUID]keyRow, len(first))
	for _, place := range inserted {
		c := first[place-1]
		rows[c.Key] = keyRow{Content: c.Content, Claim: c.claim().Token, Message: c.message}
	}
	if len(inserted) < len(first) {
		existing, err := contestKeys(ctx, tx, only(first, func(c KeyClaim) bool {
			_, inserted := rows[c.Key]
			return !inserted
		}))
		if err != nil {
			return nil, err
		}
		for _, row := range existing {
			rows[row.Key] = row
		}
	}
	return answerClaims(claims, rows), nil
}

// contestKeys takes over the keys that have expired or whose lease has lapsed, and reads all of them.
// A lease that lapsed, and was not given up on purpose, puts the message under suspicion.
func contestKeys(ctx context.Context, tx pgx.Tx, sorted []KeyClaim) (rows []keyRow, err error) {
	arguments := claimArguments(sorted)
	var batch pgx.Batch
	batch.Queue(`
		update reprise.dedupe set period = `+currentPeriod+`, done_at = null,
			suspicion = case when claim is null then 0
				when lease_until > 'epoch' then greatest(suspicion, 1) else suspicion end,
			(content, claim, lease_until, message) = (
				select ($2::uuid[])[i], nullif(($3::bigint[])[i], 0),
					now() + nullif(($4::bigint[])[i], 0) * interval '1 millisecond', nullif(($5::bigint[])[i], 0)
				from width_bucket(key, $1::uuid[]) i)
		where key = any(array(
			select key from reprise.dedupe d
			where key = any($1) and (claim is not null and reprise.lapsed(lease_until) or claim is null and `+keyExpired+`)
			for update skip locked))`, arguments...)
	// A key that has expired but was locked is being taken by someone else, and so reads as busy.
	batch.Queue(`select key, content, coalesce(claim, 0), coalesce(message, 0), started, suspicion
		from reprise.dedupe d where key = any($1) and (claim is not null or message = any($2) or not `+keyExpired+`)`,
		arguments[0], arguments[4]).Query(into(&rows, pgx.RowToStructByPos[keyRow]))
	err = send(ctx, tx, &batch)
	return rows, err
}

func answerClaims(claims []KeyClaim, rows map[uuid.UUID]keyRow) []KeyAnswer {
	answers := make([]KeyAnswer, len(claims))
	won := make(map[uuid.UUID]bool, len(rows))
	for i, c := range claims {
		row, found := rows[c.Key]
		switch {
		case found && !won[c.Key] && row.Claim == c.claim().Token && row.Message == c.message:
			won[c.Key] = true
			answers[i] = KeyAnswer{State: KeyWon, Started: row.Started, Suspicion: row.Suspicion}
		case !found || row.Claim != 0:
			answers[i].State = KeyBusy
		case row.Content == c.Content:
			answers[i] = KeyAnswer{State: KeyDuplicate, holder: row.Message}
		default:
			answers[i].State = KeyConflict
		}
	}
	return answers
}

// retakeKeys gives hand-backs that are about to be unfinished again their keys back, if those have expired
// meanwhile. One whose key has gone to another message goes on without it.
func retakeKeys(ctx context.Context, tx pgx.Tx, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	claims, err := collect(ctx, tx, func(row pgx.CollectableRow) (c KeyClaim, err error) {
		err = row.Scan((*[16]byte)(&c.Key), (*[16]byte)(&c.Content), &c.message)
		return c, err
	}, `select dedupe_key, `+originalContent+`, id from reprise.messages m where id = any($1)`, ids)
	if err != nil {
		return err
	}
	_, err = claimKeys(ctx, tx, claims)
	return err
}

// ExpireDedupe empties the oldest of the dedupe table's four partitions, once the current one has taken keys
// for a third of the time that they are kept. By then only the keys of stored messages and of late finishers
// are still needed there, and they move to the current partition first.
func (s *Store) ExpireDedupe(ctx context.Context) error {
	due, err := collect(ctx, s.pool, pgx.RowTo[int16],
		`select period from reprise.installation where period_began < now() - keep_dedupe / 3`)
	if err != nil || len(due) == 0 {
		return err
	}
	current := due[0]
	err = transact(ctx, s.pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `update reprise.dedupe d set period = $1
			where period = ($1 + 1) % 4 and $1 = `+currentPeriod+` and not `+keyExpired, current)
		return err
	})
	if err != nil {
		return err
	}
	_, err = s.pool.Exec(ctx, `select reprise.end_dedupe_period($1)`, current)
	return err
}
