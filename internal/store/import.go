package store

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/lifecycle"
	"github.com/reprise-mq/reprise/internal/route"
)

// Likeness is what shows of a message's identity without its dedupe key.
type Likeness struct {
	Route, MessageID, Topic, Tag string
	// Keys are joined by spaces.
	Keys string
	// Group is the consumer group that the message was drained from, if any.
	Group string
	// Content is as in route.Identity.
	Content [16]byte
}

// Likenesses describes the stored messages that have one of the message IDs, as they were before any edit.
func (s *Store) Likenesses(ctx context.Context, messageIDs []string) (map[Likeness]bool, error) {
	var found []Likeness
	batch := batchByKey()
	batch.Queue(`
		select route, message_id, topic, tag, array_to_string(keys, ' '), coalesce(properties ->> $2::text, ''), `+originalContent+`
		from (select distinct unnest($1::text[])) wanted (id)
		cross join lateral (select * from reprise.messages where message_id = wanted.id offset 0) m`,
		column(messageIDs, storable), route.GroupProperty).Query(into(&found, pgx.RowToStructByPos[Likeness]))
	err := send(ctx, s.pool, batch)
	return setOf(found), err
}

// Import is a Letter on its way in. ImportLetters sets its ID.
type Import struct {
	Letter
	Content uuid.UUID
	Policy  int32
}

// ImportLetters stores, in one transaction with their audit rows, the letters whose dedupe key is free.
// A letter that is here already, on a route that has been removed, moves to the letter's route.
// It answers KeyWon for both. They get no workflow.
func (s *Store) ImportLetters(ctx context.Context, letters []*Import, by Change, detail string) (states []KeyState, err error) {
	err = transactByKey(ctx, s.pool, func(ctx context.Context, tx pgx.Tx) error {
		routes := column(letters, func(l *Import) string { return l.Message.Route })
		if _, err := tx.Exec(ctx, `select from reprise.routes where name = any($1) for key share`, routes); err != nil {
			return err
		}
		ids, now, err := newMessageIDs(ctx, tx, len(letters))
		if err != nil {
			return err
		}
		claims := make([]KeyClaim, len(letters))
		for i, l := range letters {
			l.ID, claims[i] = ids[i], KeyClaim{Key: l.Key, Content: l.Content, message: ids[i]}
		}
		answers, err := claimKeys(ctx, tx, claims)
		if err != nil {
			return err
		}
		var (
			won []*Import
			// present has, for each message that is stored already, the index of its first letter.
			present = map[int64]int{}
		)
		states = column(answers, func(a KeyAnswer) KeyState { return a.State })
		for i, answer := range answers {
			if answer.Started {
				letters[i].Reason = string(route.OutcomeUnknown)
			}
			if answer.State == KeyWon {
				won = append(won, letters[i])
			} else if _, seen := present[answer.holder]; answer.holder != 0 && !seen {
				present[answer.holder] = i
			}
		}
		added, err := insertLetters(ctx, tx, won, now)
		if err != nil {
			return err
		}
		moved, err := reroute(ctx, tx, slices.Collect(maps.Keys(present)), func(id int64) *Import { return letters[present[id]] })
		if err != nil {
			return err
		}
		for _, m := range moved {
			states[present[m.id()]] = KeyWon
		}
		var batch pgx.Batch
		for _, moves := range groupBy(append(added, moved...), func(m *move) string { return m.to.Route }) {
			queueAudit(&batch, by, "import", moves[0].to.Route, column(moves, (*move).id), detail)
		}
		return send(ctx, tx, &batch)
	})
	return states, err
}

func importMove(l *Import, now time.Time) *move {
	m := newMove(&Entry{ID: l.ID, OrderKey: l.OrderKey, Size: int32(len(l.Message.Body))}, lifecycle.Import)
	m.to = Standing{
		State: lifecycle.State(l.State), Version: 1, Generation: 1, Route: l.Message.Route, Policy: l.Policy,
		Attempts: int32(l.Attempts), Redrives: int32(l.Redrives), Cause: storable(l.Cause),
		Reason: route.Reason(storable(l.Reason)),
	}
	neverEdited := len(l.Revisions) == 0 || bytes.Equal(l.Revisions[0].Body, l.Message.Body)
	m.to.Undecodable = m.to.Reason == route.Undecodable && neverEdited
	if n := len(l.History); n > 0 {
		m.to.Retry = int32(l.History[n-1].Retry)
	}
	m.error, m.note = l.Error, l.Note
	m.arrival = &arrival{l.Message.Topic, l.Message.Tag, now, l.FirstParkedAt, l.ParkedAt}
	return m
}

// insertLetters takes letters in the order of their IDs.
func insertLetters(ctx context.Context, tx pgx.Tx, letters []*Import, now time.Time) ([]*move, error) {
	var (
		attempts  []attempt
		revisions [][]any
	)
	for _, l := range letters {
		for _, a := range l.History {
			attempts = append(attempts, attempt{l.ID, int32(a.DurationMS), a.Error, attemptRow{
				number: int32(a.Number), retry: int32(a.Retry), finishedAt: a.FinishedAt.UTC(),
				outcome: route.Outcome(a.Outcome),
			}})
		}
		for i, r := range l.Revisions {
			h, raw, err := storableHeaders(&reprise.Message{Properties: r.Properties})
			if err != nil {
				return nil, err
			}
			revisions = append(revisions,
				[]any{l.ID, i + 1, r.ReplacedAt, storable(r.Actor), storable(r.Reason), h.Properties, raw,
					notNull(r.Body), r.NewKey})
		}
	}
	records := column(letters, func(l *Import) newRecord { return newRecord{l.ID, &l.Message, l.Key, l.ReceivedAt} })
	if err := insertRecords(ctx, tx, records); err != nil {
		return nil, err
	}
	columns := []string{"message", "number", "replaced_at", "actor", "reason", "properties", "raw_headers", "body", "new_key"}
	if _, err := tx.CopyFrom(ctx, pgx.Identifier{"reprise", "revisions"}, columns, pgx.CopyFromRows(revisions)); err != nil {
		return nil, err
	}
	var batch pgx.Batch
	queueAttempts(&batch, attempts)
	if err := send(ctx, tx, &batch); err != nil {
		return nil, err
	}
	return apply(ctx, tx, column(letters, func(l *Import) *move { return importMove(l, now) }))
}

// reroute moves those of the stored messages that are on a removed route to the route of the letter for each.
func reroute(ctx context.Context, tx pgx.Tx, stored []int64, letterOf func(id int64) *Import) ([]*move, error) {
	if len(stored) == 0 {
		return nil, nil
	}
	p := params{stored}
	admitted := scopeOf(ctx).admits(&p, "name")
	stranded, err := collect(ctx, tx, pgx.RowTo[int64], `
		with present as materialized (select id, route from reprise.ledger where id = any($1))
		select id from present where route in (select name from reprise.routes where removed and `+admitted+`)`, p...)
	if err != nil || len(stranded) == 0 {
		return nil, err
	}
	entries, err := lockEntries(ctx, tx, stranded)
	if err != nil {
		return nil, err
	}
	// A file's own copy of a message that is finished or discarded asks for no delivery.
	entries = only(entries, func(e lockedEntry) bool {
		return letterOf(e.ID).Message.Route != e.Route && lifecycle.State(letterOf(e.ID).State) == lifecycle.Parked
	})
	moves := movesFor(entries, lifecycle.Reroute, func(e *Entry) *move {
		return rerouteMove(e, letterOf(e.ID).Message.Route, letterOf(e.ID).Policy)
	})
	if _, err := change(ctx, tx, moves); err != nil {
		return nil, err
	}
	moves = only(moves, func(m *move) bool { return m.applied })
	var batch pgx.Batch
	for _, alike := range groupBy(moves, func(m *move) string { return m.to.Route }) {
		batch.Queue(`update reprise.messages set route = $2 where id = any($1)`, column(alike, (*move).id), alike[0].to.Route)
	}
	return moves, send(ctx, tx, &batch)
}
