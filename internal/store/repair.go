package store

import (
	"cmp"
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/lifecycle"
	"github.com/reprise-mq/reprise/internal/view"
)

// repairBatch is how many messages one transaction of a bulk change moves.
const repairBatch = 2000

// Discard closes the parked dead letters that match f or, if f asks for them, the handed-back ones.
// Their keys stay taken, and until they are purged Restore undoes it.
func (s *Store) Discard(ctx context.Context, f Filter, by Change) (view.BulkResult, error) {
	by.Reason = cmp.Or(strings.TrimSpace(by.Reason), "no reason given")
	return s.changeAll(ctx, f.handedBackOr(ctx, lifecycle.Parked), by, "discard", lifecycle.Discard,
		func(e *Entry) *move { return discardMove(e, by.Reason) })
}

// Restore parks again the discarded dead letters that match f or, if f asks for them, the handed-back ones.
func (s *Store) Restore(ctx context.Context, f Filter, by Change) (view.BulkResult, error) {
	return s.changeAll(ctx, f.handedBackOr(ctx, lifecycle.Discarded), by, "restore", lifecycle.Restore, restoreMove)
}

func (f Filter) handedBackOr(ctx context.Context, usual lifecycle.State) selection {
	if f.State != view.StateHandedBack {
		f.State = string(usual)
	}
	return f.deadLetters(ctx)
}

// RetryNow makes the waiting messages that match f due.
func (s *Store) RetryNow(ctx context.Context, f Filter, by Change) (view.BulkResult, error) {
	return s.changeAll(ctx, f.backlog(ctx), by, "retry_now", lifecycle.RetryNow, retryNowMove)
}

// ParkWaiting moves the waiting and the blocked messages that match f to the DLQ.
func (s *Store) ParkWaiting(ctx context.Context, f Filter, by Change) (view.BulkResult, error) {
	return s.changeAll(ctx, f.backlogAndBlocked(ctx), by, "park", lifecycle.Park, parkByHand)
}

// selected is part of a selection, on one route, as it was when it was read.
type selected struct {
	Route       string
	IDs         []int64
	Generations []int32
}

// changeAll selects rows once, then moves them in batches of one route, each of which
// commits with its audit row. A row that someone changes in between is skipped.
// On an error, the result counts the batches that did commit.
func (s *Store) changeAll(ctx context.Context, sel selection, by Change, action string, event lifecycle.Event,
	newMove func(*Entry) *move) (result view.BulkResult, err error) {
	var p params
	rows := sel.rows(&p)
	if !by.AsOf.IsZero() {
		rows += ` and l.changed_at <= ` + p.add(by.AsOf)
	}
	if by.Generation != 0 {
		rows += ` and l.generation = ` + p.add(by.Generation)
	}
	parts, err := search(ctx, s.pool, pgx.RowToStructByPos[selected], `
		select route, array_agg(id), array_agg(generation) from (
			select route, id, generation, row_number() over (partition by route order by id) - 1 as position
			from `+rows+`) matches
		group by route, position / `+p.add(repairBatch)+` order by min(id)`, p...)
	if err != nil {
		return result, err
	}
	for _, part := range parts {
		var changed []int64
		err := transactByKey(ctx, s.pool, func(ctx context.Context, tx pgx.Tx) error {
			entries, err := part.lockUnchanged(ctx, tx, sel)
			if err != nil {
				return err
			}
			if changed, err = change(ctx, tx, movesFor(entries, event, newMove)); err != nil || len(changed) == 0 {
				return err
			}
			var batch pgx.Batch
			queueAudit(&batch, by, action, part.Route, changed, sel.audited())
			if event == lifecycle.RetryNow {
				batch.Queue(probeNow, part.Route)
			}
			return send(ctx, tx, &batch)
		})
		if err != nil {
			return result, err
		}
		result.Changed += int64(len(changed))
		result.Skipped += int64(len(part.IDs) - len(changed))
	}
	return result, nil
}

// audited is the filter as the audit trail shows it. IDs are left out, since the row has its messages.
func (f Filter) audited() string {
	const longest = 1000
	f.IDs, f.State = nil, ""
	return cause.Shorten(view.Filter(f).Describe(), longest)
}

func (part selected) lockUnchanged(ctx context.Context, tx pgx.Tx, sel selection) ([]lockedEntry, error) {
	generations := make(map[int64]int32, len(part.IDs))
	for i, id := range part.IDs {
		generations[id] = part.Generations[i]
	}
	entries, err := lockEntries(ctx, tx, part.IDs)
	return only(entries, func(e lockedEntry) bool { return e.Generation == generations[e.ID] && sel.includes(e.State) }), err
}

// movesFor makes a move for each entry to which the event may be applied now.
func movesFor(entries []lockedEntry, event lifecycle.Event, newMove func(*Entry) *move) (moves []*move) {
	for _, e := range entries {
		if e.allows(event) {
			moves = append(moves, newMove(e.Entry))
		}
	}
	return moves
}

// redriveMoves redrives the parked ones among the entries, each under the newest version of its policy.
func redriveMoves(ctx context.Context, tx pgx.Tx, entries []lockedEntry, how Redrive) ([]*move, error) {
	newest, err := newestPolicies(ctx, tx, column(entries, func(e lockedEntry) int64 { return int64(e.Policy) }))
	return movesFor(entries, lifecycle.Redrive, func(e *Entry) *move {
		return redriveMove(e, how, cmp.Or(newest[e.Policy], e.Policy))
	}), err
}
