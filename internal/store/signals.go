package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/lifecycle"
	"github.com/reprise-mq/reprise/internal/route"
)

// Signal is an operator's instruction to one workflow.
type Signal struct {
	Owner  Owner
	Route  string
	Policy int32
	// Action is "redrive", "park" or "discard".
	Action   string
	By       Change
	NewRound bool
	// MessageID, if set, narrows the action to the members with that message ID.
	MessageID string
	// Alone means that the workflow has only ever had one message, so a signal to it names that message.
	Alone bool
}

// ApplySignal acts on the members that the workflow still owns, and writes the audit row. It returns the policy
// that redriven members now have, or 0. If an attempt holds a member that the signal would
// park or discard, it changes nothing and fails, to be tried again.
func (s *Store) ApplySignal(ctx context.Context, signal Signal) (policy int32, err error) {
	err = transactByKey(ctx, s.hot, func(ctx context.Context, tx pgx.Tx) error {
		// The signal may have arrived just as the workflow was closing. The workflow
		// reads its members next, so it need not be told of changes made before now.
		if _, err := tx.Exec(ctx, `
			insert into reprise.cohorts (id, workflow_id, route, policy, phase, check_at)
			values ($1, $2, $3, $4, 'started', now() + '1 minute')
			on conflict (id) do update set phase = 'started', check_at = excluded.check_at, notify_at = null`,
			signal.Owner.Cohort, signal.Owner.WorkflowID, signal.Route, signal.Policy); err != nil {
			return err
		}
		members, err := signalled(ctx, tx, signal)
		if err != nil {
			return err
		}
		var (
			applied []*move
			batch   pgx.Batch
		)
		if signal.Action == "redrive" {
			applied, err = redriveMembers(ctx, tx, signal, members)
			batch.Queue(probeNow, signal.Route)
		} else {
			applied, err = stopMembers(ctx, tx, signal, members)
		}
		if err != nil {
			return err
		}
		for _, m := range applied {
			if m.event == lifecycle.Redrive {
				policy = m.to.Policy
			}
		}
		queueAudit(&batch, signal.By, signal.Action, signal.Route, column(applied, (*move).id),
			"signal to workflow "+signal.Owner.WorkflowID)
		return send(ctx, tx, &batch)
	})
	return policy, err
}

// signalled locks the cohort, and returns the members that the signal is meant for.
func signalled(ctx context.Context, tx pgx.Tx, signal Signal) ([]lockedEntry, error) {
	members, err := lockMembers(ctx, tx, signal.Owner.Cohort)
	if err != nil || signal.MessageID == "" {
		return members, err
	}
	ids, err := collect(ctx, tx, pgx.RowTo[int64], `select id from reprise.messages where message_id = $1`,
		storable(signal.MessageID))
	named := setOf(ids)
	return only(members, func(e lockedEntry) bool { return named[e.ID] }), err
}

// redriveMembers makes waiting and parked members due. They stay in their workflow.
func redriveMembers(ctx context.Context, tx pgx.Tx, signal Signal, members []lockedEntry) ([]*move, error) {
	named := signal.Alone || signal.MessageID != ""
	moves, err := redriveMoves(ctx, tx, only(members, func(e lockedEntry) bool { return named || !e.Undecodable }),
		Redrive{NewRound: signal.NewRound})
	if err != nil {
		return nil, err
	}
	signal.Owner.take(moves)
	for _, member := range members {
		if member.allows(lifecycle.RetryNow) {
			moves = append(moves, retryNowMove(member.Entry))
		}
	}
	return apply(ctx, tx, moves)
}

// stopMembers parks the waiting members and, for a discard, then discards all.
func stopMembers(ctx context.Context, tx pgx.Tx, signal Signal, members []lockedEntry) ([]*move, error) {
	if claimed := only(members, func(e lockedEntry) bool { return e.claimed }); len(claimed) > 0 {
		return nil, fmt.Errorf("%d of the workflow's messages are being attempted", len(claimed))
	}
	parked, err := apply(ctx, tx, movesFor(members, lifecycle.Park, parkByHand))
	if err != nil || signal.Action == "park" {
		return parked, err
	}
	if members, err = signalled(ctx, tx, signal); err != nil {
		return nil, err
	}
	return apply(ctx, tx, movesFor(members, lifecycle.Discard, func(e *Entry) *move { return discardMove(e, signal.By.Reason) }))
}

func parkByHand(e *Entry) *move { return takeAwayMove(e, route.ByOperator, "") }
