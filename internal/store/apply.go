package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/lifecycle"
)

// errTransition is a fault in Reprise: a move that the lifecycle does not list.
var errTransition = errors.New("the lifecycle has no such transition")

// apply writes moves to the ledger, along with all that follows from them: cohorts, keys, lines, counts, attempts,
// job results and hand-backs. It returns the moves that applied, in ID order. One whose row has changed since it was
// read does nothing. One that would go ahead of an earlier message with its order key leads to the state blocked.
// A message may be moved only once in a call.
func apply(ctx context.Context, tx pgx.Tx, moves []*move) ([]*move, error) {
	moves = inIDOrder(moves)
	if err := boundCauses(ctx, tx, moves); err != nil {
		return nil, err
	}
	if err := retakeKeys(ctx, tx, column(only(moves, (*move).reopens), (*move).id)); err != nil {
		return nil, err
	}
	ordered := only(moves, (*move).changesLine)
	if len(ordered) == 0 {
		return write(ctx, tx, moves)
	}

	lines, err := lockLines(ctx, tx, ordered)
	if err != nil {
		return nil, err
	}
	lines.holdBack(ordered)
	applied, err := write(ctx, tx, moves)
	if err != nil {
		return nil, err
	}
	lines.takeIn(only(ordered, func(m *move) bool { return m.applied }))
	return applied, lines.advance(ctx, tx)
}

func inIDOrder(moves []*move) []*move {
	return slices.SortedFunc(slices.Values(moves), func(a, b *move) int { return cmp.Compare(a.id(), b.id()) })
}

// write is apply for moves that are in ID order, and whose lines allow them.
func write(ctx context.Context, tx pgx.Tx, moves []*move) ([]*move, error) {
	for _, m := range moves {
		if t := (lifecycle.Transition{From: m.from.State, Event: m.event, To: m.to.State}); !t.Allowed() {
			return nil, fmt.Errorf("message %d: %w: %+v", m.id(), errTransition, t)
		}
	}
	if err := gather(ctx, tx, only(moves, func(m *move) bool { return m.needsCohort })); err != nil {
		return nil, err
	}
	if err := insertEntries(ctx, tx, only(moves, isNew)); err != nil {
		return nil, err
	}
	var writes pgx.Batch
	for _, alike := range groupBy(only(moves, func(m *move) bool { return !isNew(m) }), (*move).statement) {
		queueWrite(&writes, alike)
	}
	if err := send(ctx, tx, &writes); err != nil {
		return nil, err
	}

	applied := only(moves, func(m *move) bool { return m.applied })
	var consequences pgx.Batch
	queueCounts(&consequences, applied)
	queueAttempts(&consequences, attemptsOf(applied))
	queueForgetAttempts(&consequences, applied)
	queueHandBacks(&consequences, applied)
	queueJobResults(&consequences, applied)
	return applied, send(ctx, tx, &consequences)
}

// change is apply for moves that a workflow did not make itself. It has the dispatcher tell the workflows
// concerned, and returns the IDs of the messages that changed. The caller has locked their cohorts.
func change(ctx context.Context, tx pgx.Tx, moves []*move) ([]int64, error) {
	applied, err := apply(ctx, tx, moves)
	if err != nil || len(applied) == 0 {
		return nil, err
	}
	var (
		former  = func(m *move) int64 { return m.from.Cohort }
		emptied = column(only(applied, (*move).emptiesIdleWorkflow), former)
		notices pgx.Batch
	)
	notices.Queue(notifyCohorts, distinct(column(applied, former)))
	if len(emptied) > promptClosings {
		notices.Queue(`update reprise.cohorts set notify_at = now() + random() * $2::interval where id = any($1)`,
			emptied, time.Duration(len(emptied))*closingGap)
	}
	return column(applied, (*move).id), send(ctx, tx, &notices)
}

// A workflow that has lost its only dead letter has nothing left to do but close. When a change leaves
// more than promptClosings of them, one is told about every closingGap, so that Temporal has time for the redrive.
const (
	promptClosings = 20
	closingGap     = 100 * time.Millisecond
)

func (m *move) emptiesIdleWorkflow() bool {
	return m.from.State == lifecycle.Parked && m.from.Cohort != 0 && m.to.Cohort != m.from.Cohort &&
		!Owner{WorkflowID: m.from.WorkflowID}.IsShared()
}

// reopens reports whether the move makes a hand-back unfinished again.
func (m *move) reopens() bool { return m.handBackEnd.Outcome != "" && m.to.State.Owned() }

func isNew(m *move) bool { return m.from.State == lifecycle.NotStored }

// statement is what moves must have in common for one statement to write them.
type statement struct {
	event               lifecycle.Event
	to                  Standing
	note                string
	waits, addLastError bool
}

func (m *move) statement() statement {
	return statement{m.event, m.to, m.note, m.wait != nil, m.addLastError}
}

// updateEntries leaves every indexed column as it is unless the state or the cohort changes.
// The IDs are sorted, and the arrays of waits and errors follow them. It lacks the condition on the IDs.
const updateEntries = `
	update reprise.ledger l set
		state = $5, version = $2 + 1, generation = $6, route = $7, policy = $8, cohort = $9, job = $10,
		workflow_id = $11, attempts = $12, retry = $13, redrives = $14, suspicion = $15, once = $16, started = $17,
		undecodable = $18, cause = $19, reason = $20, note = $21, cause_id = coalesce($22, cause_id),
		size = case when $23 = 'edit' then $25 else size end,
		due_at = coalesce(now() + ($3::interval[])[width_bucket(id, $1::bigint[])], due_at),
		missed_at = case when $26 then coalesce(missed_at, now()) end,
		round_at = case when $23 = 'redrive' then now() else round_at end,
		changed_at = case when state = $5 then changed_at else now() end,
		first_parked_at = coalesce(first_parked_at, case when $20 <> '' then now() end),
		parked_at = case when $23 = 'park' or parked_at is null and $20 <> '' then now() else parked_at end,
		error = case
			when $23 = 'park' then ($4::text[])[width_bucket(id, $1)] || case when $24 then ` + lastError + ` else '' end
			when $23 = 'explain' and $20 <> '' then $4[width_bucket(id, $1)]
			when error is null and $20 <> '' then ` + lastError + `
			else error end
	where version = $2 and `

// purgeEntries deletes the messages that have the IDs in $1 and the version $2, and returns their IDs. A key that
// is still one of theirs, and that is to outlive its message, is told when the message finished.
const purgeEntries = `
	with gone as (
		delete from reprise.ledger where id = any($1) and version = $2
		returning id, case when state = 'discarded' then now() else changed_at end as finished_at
	), contents as (
		delete from reprise.messages where id = any(array(select id from gone)) returning id, dedupe_key
	), revisions as (
		delete from reprise.revisions where message = any(array(select id from gone))
	), outliving as materialized (
		select array_agg(id order by id) as ids, array_agg(finished_at order by id) as times from gone
		where finished_at >= now() - coalesce((select keep_dedupe from reprise.installation), now() - finished_at)
	), keys as (
		update reprise.dedupe set done_at = (select times from outliving)[width_bucket(message, (select ids from outliving))]
		where key = any(array(select dedupe_key from contents where (select ids from outliving) is not null))
			and message = (select ids from outliving)[width_bucket(message, (select ids from outliving))]
	)
	select array_agg(id) from gone`

// queueWrite updates or deletes the rows of moves that share a statement, and marks those that applied.
func queueWrite(batch *pgx.Batch, moves []*move) {
	first, ids := moves[0], column(moves, (*move).id)
	markApplied := func(rows pgx.Rows) error {
		changed, err := pgx.CollectExactlyOneRow(rows, pgx.RowTo[[]int64])
		for _, id := range changed {
			place, _ := slices.BinarySearch(ids, id)
			moves[place].applied = true
		}
		return err
	}
	to := &first.to
	if to.State == lifecycle.NotStored {
		batch.Queue(purgeEntries, ids, first.from.Version).Query(markApplied)
		return
	}
	var (
		waits      []time.Duration
		errorTexts []string
	)
	if first.wait != nil {
		waits = column(moves, func(m *move) time.Duration { return *m.wait })
	}
	if first.event == lifecycle.Park || first.event == lifecycle.Explain {
		errorTexts = column(moves, func(m *move) string { return storable(m.error) })
	}
	update := `with changed as (` + updateEntries + among("id", ids) + ` returning id) select array_agg(id) from changed`
	batch.Queue(update, ids, first.from.Version, waits, errorTexts,
		to.State, to.Generation, to.Route, to.Policy, orNull(to.Cohort), orNull(to.Job),
		to.WorkflowID, to.Attempts, to.Retry, to.Redrives, to.Suspicion, to.Once, to.Started,
		to.Undecodable, to.Cause, to.Reason, storable(first.note), to.parkedCauseID(),
		first.event, first.addLastError, first.from.Size, to.Missed).Query(markApplied)
}

// parkedCauseID is nil unless the message is parked.
func (s *Standing) parkedCauseID() *string {
	if s.State != lifecycle.Parked {
		return nil
	}
	return new(cause.ID(s.Cause))
}

// arrival is what a new ledger row has besides its Standing.
type arrival struct {
	topic, tag string
	// now is the database's clock.
	now time.Time
	// firstParkedAt and parkedAt are zero for a message that has not been parked.
	firstParkedAt, parkedAt time.Time
}

func insertEntries(ctx context.Context, tx pgx.Tx, moves []*move) error {
	if len(moves) == 0 {
		return nil
	}
	columns := []string{"id", "state", "version", "generation", "route", "policy", "cohort", "workflow_id",
		"attempts", "retry", "redrives", "suspicion", "once", "started", "undecodable", "cause", "reason", "note",
		"cause_id", "error", "size", "topic", "tag", "due_at", "round_at", "changed_at", "first_parked_at", "parked_at",
		"missed_at", "order_key"}
	rows := pgx.CopyFromSlice(len(moves), func(i int) ([]any, error) {
		m, to, a := moves[i], &moves[i].to, moves[i].arrival
		m.applied = true
		var errorText *string
		if to.Reason != "" {
			errorText = new(storable(m.error))
		}
		var missedAt *time.Time
		if to.Missed {
			missedAt = &a.now
		}
		return []any{m.id(), string(to.State), to.Version, to.Generation, to.Route, to.Policy, orNull(to.Cohort),
			to.WorkflowID, to.Attempts, to.Retry, to.Redrives, int16(to.Suspicion), to.Once, to.Started, to.Undecodable,
			to.Cause, string(to.Reason), storable(m.note), to.parkedCauseID(), errorText, m.from.Size,
			storable(a.topic), storable(a.tag), a.now.Add(orZero(m.wait)), a.now, a.now,
			orNull(a.firstParkedAt), orNull(a.parkedAt), missedAt, orNull(m.from.OrderKey)}, nil
	})
	_, err := tx.CopyFrom(ctx, pgx.Identifier{"reprise", "ledger"}, columns, rows)
	return err
}
