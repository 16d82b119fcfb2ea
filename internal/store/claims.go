package store

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/reprise-mq/reprise"
)

// ErrClaimLost means that the lease ran out and the message is in other hands.
var ErrClaimLost = errors.New("the claim on the message was lost")

// Claim is the sole right to attempt some messages, for as long as it is renewed. First
// deliveries claim their messages' dedupe keys, and retries claim members of a cohort.
type Claim struct {
	// Token is random, so that it can be made without the database.
	Token int64
	Lease time.Duration
	// Cohort is 0 for first deliveries, which have Keys instead.
	Cohort int64
	Keys   []uuid.UUID
}

// NewClaim returns a claim that holds nothing yet.
func NewClaim(lease time.Duration) *Claim { return &Claim{Token: rand.Int64() | 1, Lease: lease} }

// Claimed is a message that is ready for one attempt.
type Claimed struct {
	// Message.Attempt counts that attempt.
	Message      reprise.Message
	Key, Content uuid.UUID
	// Entry is where the message stands before the attempt. If the message is not
	// stored, it has no ID and no state, and says how the message would be stored.
	Entry  Entry
	Policy reprise.Policy
	// Token is the claim's.
	Token int64
	// RoundBegan and Due are Entry.RoundAt and Entry.DueAt by this process's clock, or zero if it is not stored.
	RoundBegan, Due time.Time
	// MissedSince is when its attempts began to miss the target, by the same clock, or zero unless Entry.Missed.
	MissedSince time.Time
	// edits counts those that gave the message a new idempotency key.
	edits int
}

// Stored is false for a message that has yet to fail.
func (c *Claimed) Stored() bool { return c.Entry.ID != 0 }

// RowVersion names a ledger row as it was at one time.
type RowVersion struct {
	ID      int64
	Version int32
}

// claimedRows are the rows that claims hold.
type claimedRows map[RowVersion]bool

func (rows claimedRows) has(e *Entry) bool { return rows[RowVersion{e.ID, e.Version}] }

func (rows claimedRows) mark(entries []*Entry) []lockedEntry {
	return column(entries, func(e *Entry) lockedEntry { return lockedEntry{e, rows.has(e)} })
}

// isClaimed is true of the ledger row l while a live claim that meets the condition holds it.
func isClaimed(condition string) string {
	return `(l.id, l.version) in (select unnest(messages), unnest(versions) from reprise.claims
		where not reprise.lapsed(lease_until) and ` + condition + `)`
}

// claimRow is a row of reprise.claims.
type claimRow struct {
	Token    int64
	Lapsed   bool
	Messages []int64
	Versions []int32
}

func rowsOf(claims []claimRow) claimedRows {
	rows := claimedRows{}
	for _, c := range claims {
		for i, id := range c.Messages {
			rows[RowVersion{id, c.Versions[i]}] = true
		}
	}
	return rows
}

// queueLock locks cohorts and then reads their claims. Every transaction locks cohorts in this order.
func queueLock(batch *pgx.Batch, cohorts []int64, claims *[]claimRow) {
	batch.Queue(`select from reprise.cohorts where id = any($1) order by id for no key update`, cohorts)
	batch.Queue(`select id, reprise.lapsed(lease_until), messages, versions from reprise.claims where cohort = any($1)`,
		cohorts).Query(into(claims, pgx.RowToStructByPos[claimRow]))
}

// lockCohorts locks cohorts, takes their members back from claims that have lapsed, and returns what the others hold.
func lockCohorts(ctx context.Context, tx pgx.Tx, cohorts []int64) (claimedRows, error) {
	var (
		claims []claimRow
		batch  pgx.Batch
	)
	queueLock(&batch, cohorts, &claims)
	if err := send(ctx, tx, &batch); err != nil {
		return nil, err
	}
	if lapsed := only(claims, func(c claimRow) bool { return c.Lapsed }); len(lapsed) > 0 {
		if err := takeBack(ctx, tx, lapsed); err != nil {
			return nil, err
		}
	}
	return rowsOf(only(claims, func(c claimRow) bool { return !c.Lapsed })), nil
}

// takeBack ends claims. Their rows get new versions, so an outcome that comes late changes nothing.
func takeBack(ctx context.Context, tx pgx.Tx, claims []claimRow) error {
	var (
		entries []*Entry
		batch   pgx.Batch
	)
	batch.Queue(`delete from reprise.claims where id = any($1)`, column(claims, func(c claimRow) int64 { return c.Token }))
	batch.Queue(entriesByID, slices.Concat(column(claims, func(c claimRow) []int64 { return c.Messages })...)).
		Query(into(&entries, scanEntry))
	if err := send(ctx, tx, &batch); err != nil {
		return err
	}
	_, err := apply(ctx, tx, column(only(entries, rowsOf(claims).has), lapseMove))
	return err
}

// ClaimMembers claims those of a cohort's rows that have not changed and are not claimed, and loads their messages.
// However many they are, the claim is one row, and the ledger is not written to.
func (s *Store) ClaimMembers(ctx context.Context, claim *Claim, cohort int64, rows []RowVersion) ([]*Claimed, error) {
	claim.Cohort = cohort
	var won []*Claimed
	err := transactByKey(ctx, s.hot, func(ctx context.Context, tx pgx.Tx) error {
		var (
			others  []claimRow
			found   []*Claimed
			records []Record
			batch   pgx.Batch
		)
		queueLock(&batch, []int64{cohort}, &others)
		ids := distinct(column(rows, func(r RowVersion) int64 { return r.ID }))
		batch.Queue(`select clock_timestamp(), l.missed_at, `+edits+`, `+entryColumns+`
			from reprise.ledger l where `+among("l.id", ids)+` order by l.id`, ids).Query(into(&found, scanClaimed))
		batch.Queue(`select `+recordColumns+` from reprise.messages m where `+among("m.id", ids)+` order by m.id`, ids).
			Query(into(&records, func(row pgx.CollectableRow) (Record, error) { return scanRecord(row) }))
		if err := send(ctx, tx, &batch); err != nil {
			return err
		}
		wanted, taken := claimedRows(setOf(rows)), rowsOf(others)
		won = only(found, func(c *Claimed) bool { return wanted.has(&c.Entry) && !taken.has(&c.Entry) })
		if len(won) == 0 {
			return nil
		}
		for _, c := range won {
			// The cohort's lock keeps its members from being edited or purged between the two reads.
			place, _ := slices.BinarySearchFunc(records, c.Entry.ID, func(r Record, id int64) int { return cmp.Compare(r.ID, id) })
			c.Message, c.Key = records[place].Message, records[place].Key
			c.Message.Attempt, c.Message.IdempotencyKey = int(c.Entry.Attempts)+1, idempotencyKey(c.Key, c.edits)
		}
		_, err := tx.Exec(ctx, `insert into reprise.claims (id, cohort, lease_until, messages, versions)
			values ($1, $2, now() + $3, $4, $5)`, claim.Token, cohort, claim.Lease,
			column(won, func(c *Claimed) int64 { return c.Entry.ID }),
			column(won, func(c *Claimed) int32 { return c.Entry.Version }))
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, c := range won {
		c.Token = claim.Token
		if c.Policy, err = s.Policy(ctx, c.Entry.Policy); err != nil {
			return nil, err
		}
	}
	return won, nil
}

// scanClaimed reads all but the message.
func scanClaimed(row pgx.CollectableRow) (*Claimed, error) {
	var (
		c           = &Claimed{}
		databaseNow time.Time
		missedAt    *time.Time
	)
	err := row.Scan(append([]any{&databaseNow, &missedAt, &c.edits}, c.Entry.fields()...)...)
	now := time.Now()
	c.RoundBegan, c.Due = now.Add(c.Entry.RoundAt.Sub(databaseNow)), now.Add(c.Entry.DueAt.Sub(databaseNow))
	if missedAt != nil {
		c.MissedSince = now.Add(missedAt.Sub(databaseNow))
	}
	return c, err
}

// Renew extends a claim's lease on whatever it still holds.
func (s *Store) Renew(ctx context.Context, claim *Claim) error {
	if claim.Cohort != 0 {
		return claimHeld(s.hot.Exec(ctx, `update reprise.claims set lease_until = now() + $2 where id = $1`,
			claim.Token, claim.Lease))
	}
	batch := batchByKey()
	batch.Queue(`update reprise.dedupe set lease_until = now() + $3 where key = any(array(
		select key from reprise.dedupe where key = any($1) and claim = $2 for update skip locked))`,
		column(claim.Keys, rawKey), claim.Token, claim.Lease)
	return send(ctx, s.hot, batch)
}

// EndClaim forgets a claim whose outcomes are all recorded. If it is not called, the claim lapses, to no effect.
func (s *Store) EndClaim(ctx context.Context, claim *Claim) error {
	if claim.Cohort == 0 {
		return nil
	}
	_, err := s.hot.Exec(ctx, `delete from reprise.claims where id = $1`, claim.Token)
	return err
}

// MarkBeginning records, just before a delivery, what is to be known of the message if the delivery never reports
// back: how far it is suspected, and whether the delivery counts as an attempt. Its outcome replaces both.
func (s *Store) MarkBeginning(ctx context.Context, c *Claimed, suspicion Suspicion, counts bool) error {
	if c.Stored() {
		return claimHeld(s.hot.Exec(ctx, `update reprise.ledger set suspicion = $3, started = $4 where id = $1 and version = $2`,
			c.Entry.ID, c.Entry.Version, suspicion, counts))
	}
	return claimHeld(s.hot.Exec(ctx, `update reprise.dedupe set suspicion = $3, started = $4 where key = $1 and claim = $2`,
		rawKey(c.Key), c.Token, suspicion, counts))
}

func claimHeld(tag pgconn.CommandTag, err error) error {
	if err == nil && tag.RowsAffected() == 0 {
		return ErrClaimLost
	}
	return err
}
