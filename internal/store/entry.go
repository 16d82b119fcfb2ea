package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/lifecycle"
	"github.com/reprise-mq/reprise/internal/route"
)

// Suspicion is how much points to a message's handler having stopped a whole process.
// Any delivery that reports back clears it. The values are stored.
type Suspicion int16

// The degrees of suspicion.
const (
	Unsuspected Suspicion = iota
	// WasClaimed is a message whose process stopped while it held the message, along with many others.
	WasClaimed
	// WasRunning is a message whose process stopped a second time, during the message's delivery.
	WasRunning
)

// Standing is the part of a ledger row that moves change, apart from its times and long texts.
// The messages of a cohort mostly share theirs, and one statement then moves them all.
// schema/005_lifecycle.sql describes each field.
type Standing struct {
	State               lifecycle.State
	Version, Generation int32
	Route               string
	Policy              int32
	// Cohort and Job are 0 for none.
	Cohort, Job                int64
	WorkflowID                 string
	Attempts, Retry, Redrives  int32
	Suspicion                  Suspicion
	Once, Started, Undecodable bool
	// Missed means that the last attempt of this round did not reach the target.
	Missed bool
	Cause  string
	// Reason is empty until the message has been parked.
	Reason route.Reason
}

// Entry is a message's row in the ledger. The zero Entry is a message that is not stored.
type Entry struct {
	ID int64
	Standing
	// OrderKey is empty for a message that keeps no order. No move changes it.
	OrderKey string
	// Size is the length of the body.
	Size int32
	// RoundAt and DueAt are by the database's clock.
	RoundAt, DueAt time.Time
}

// entryColumns are the columns of reprise.ledger l that Entry.fields reads.
const entryColumns = `l.id, l.state, l.version, l.generation, l.route, l.policy, coalesce(l.cohort, 0),
	coalesce(l.job, 0), l.workflow_id, l.attempts, l.retry, l.redrives, l.suspicion, l.once, l.started, l.undecodable,
	l.missed_at is not null, l.cause, l.reason, l.size, l.round_at, l.due_at, coalesce(l.order_key, '')`

func (e *Entry) fields() []any {
	return []any{&e.ID, (*string)(&e.State), &e.Version, &e.Generation, &e.Route, &e.Policy, &e.Cohort,
		&e.Job, &e.WorkflowID, &e.Attempts, &e.Retry, &e.Redrives, (*int16)(&e.Suspicion), &e.Once, &e.Started,
		&e.Undecodable, &e.Missed, &e.Cause, (*string)(&e.Reason), &e.Size, &e.RoundAt, &e.DueAt, &e.OrderKey}
}

func scanEntry(row pgx.CollectableRow) (*Entry, error) {
	e := &Entry{}
	return e, row.Scan(e.fields()...)
}

const entriesByID = `select ` + entryColumns + ` from reprise.ledger l where id = any($1) order by id`

// lockedEntry is an entry whose cohort the transaction has locked, so that no attempt can claim it.
type lockedEntry struct {
	*Entry
	// claimed means that an attempt had it already. Only that attempt may move it.
	claimed bool
}

// allows reports whether the event may be applied to the message now.
func (e lockedEntry) allows(event lifecycle.Event) bool { return !e.claimed && e.State.Allows(event) }

// lockEntries locks the cohorts of the messages, and returns those that are still stored, in ID order.
func lockEntries(ctx context.Context, tx pgx.Tx, ids []int64) ([]lockedEntry, error) {
	cohorts, err := collect(ctx, tx, pgx.RowTo[int64],
		`select distinct coalesce(cohort, 0) from reprise.ledger where id = any($1)`, ids)
	if err != nil {
		return nil, err
	}
	for {
		claimed, err := lockCohorts(ctx, tx, cohorts)
		if err != nil {
			return nil, err
		}
		entries, err := collect(ctx, tx, scanEntry, entriesByID, ids)
		if err != nil {
			return nil, err
		}
		locked := setOf(cohorts)
		// The dispatcher may have regrouped some while we waited for the locks.
		moved := only(entries, func(e *Entry) bool { return e.Cohort != 0 && !locked[e.Cohort] })
		if len(moved) == 0 {
			return claimed.mark(entries), nil
		}
		cohorts = append(cohorts, column(moved, func(e *Entry) int64 { return e.Cohort })...)
	}
}

// lockMembers locks a cohort and returns its messages, in ID order.
func lockMembers(ctx context.Context, tx pgx.Tx, cohort int64) ([]lockedEntry, error) {
	claimed, err := lockCohorts(ctx, tx, []int64{cohort})
	if err != nil {
		return nil, err
	}
	entries, err := membersOf(ctx, tx, cohort)
	return claimed.mark(entries), err
}

func membersOf(ctx context.Context, tx pgx.Tx, cohorts ...int64) ([]*Entry, error) {
	return collect(ctx, tx, scanEntry, `
		with members as materialized (select * from reprise.ledger where cohort = any($1))
		select `+entryColumns+` from members l order by id`, cohorts)
}
