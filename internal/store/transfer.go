package store

import (
	"bytes"
	"context"
	"encoding/gob"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/view"
)

// An export reads at most this many dead letters, or bytes of bodies, at a time.
const (
	exportRows  = 1000
	exportBytes = 8 << 20
)

// Letter is a dead letter with all that another database needs to hold it.
type Letter struct {
	Record
	State, Reason, Cause, Error, Note   string
	ReceivedAt, FirstParkedAt, ParkedAt time.Time
	Attempts, Redrives                  int
	History                             []view.Attempt
	// Revisions are what the message was before each edit, the original first.
	Revisions []Revision
}

// Revision is a message's properties and body before an edit.
type Revision struct {
	ReplacedAt    time.Time
	Actor, Reason string
	Properties    map[string]string
	Body          []byte
}

// DeadLetterIDs lists the dead letters that match f, in the order of their arrival.
func (s *Store) DeadLetterIDs(ctx context.Context, f Filter) ([]int64, error) {
	var p params
	return collect(ctx, s.pool, pgx.RowTo[int64], `select id from reprise.dead_letters d where `+f.deadLetters(&p)+` order by id + 0`, p...)
}

// EachLetter visits the dead letters with the given IDs, in ascending order,
// less any that were purged meanwhile. It holds no connection during a visit.
func (s *Store) EachLetter(ctx context.Context, ids []int64, visit func(*Letter) error) error {
	for page := range slices.Chunk(ids, exportRows) {
		var (
			parts [][]int64
			batch pgx.Batch
		)
		batch.Queue(byIndex, true)
		batch.Queue(`
			select array_agg(id) from (
				select id, div(sum(octet_length(body) + coalesce(
					(select sum(octet_length(body)) from reprise.revisions where message = m.id), 0)) over (order by id), $2::int) as part
				from reprise.messages m where id = any($1)) sized
			group by part order by part`, page, exportBytes).Query(into(&parts, pgx.RowTo[[]int64]))
		if err := s.pool.SendBatch(ctx, &batch).Close(); err != nil {
			return err
		}
		for _, part := range parts {
			letters, err := s.letters(ctx, part)
			if err != nil {
				return err
			}
			for _, letter := range letters {
				if err := visit(letter); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *Store) letters(ctx context.Context, ids []int64) ([]*Letter, error) {
	var (
		letters []*Letter
		byID    = make(map[int64]*Letter, len(ids))
		batch   pgx.Batch
		id      int64
	)
	batch.Queue(byIndex, true)
	batch.Queue(`select `+recordColumns+`, d.state, d.reason, d.cause, d.error, d.note,
			m.received_at, d.first_parked_at, d.parked_at, d.attempts, d.redrives
		from reprise.dead_letters d`+messageOf("d.id")+`where d.id = any($1) order by d.id`, ids).
		Query(into(&letters, func(row pgx.CollectableRow) (l *Letter, err error) {
			l = &Letter{}
			l.Record, err = scanRecord(row, &l.State, &l.Reason, &l.Cause, &l.Error, &l.Note,
				&l.ReceivedAt, &l.FirstParkedAt, &l.ParkedAt, &l.Attempts, &l.Redrives)
			byID[l.ID] = l
			return l, err
		}))
	batch.Queue(`select message, number, retry, finished_at, duration_ms, outcome, error from reprise.attempts
		where message = any($1) order by message, number`, ids).Query(func(rows pgx.Rows) error {
		var a view.Attempt
		_, err := pgx.ForEachRow(rows, []any{&id, &a.Number, &a.Retry, &a.FinishedAt, &a.DurationMS, &a.Outcome, &a.Error}, func() error {
			if l := byID[id]; l != nil {
				l.History = append(l.History, a)
				// The dead letter's own count stands still while it is being redriven.
				l.Attempts = max(l.Attempts, a.Number)
			}
			return nil
		})
		return err
	})
	batch.Queue(`select message, replaced_at, actor, reason, properties, raw_headers, body from reprise.revisions
		where message = any($1) order by message, number`, ids).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			r, err := scanRevision(rows, &id)
			if err != nil {
				return err
			}
			if l := byID[id]; l != nil {
				l.Revisions = append(l.Revisions, r)
			}
		}
		return rows.Err()
	})
	err := pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		return tx.SendBatch(ctx, &batch).Close()
	})
	return letters, err
}

func scanRevision(row pgx.Row, message *int64) (r Revision, err error) {
	var raw []byte
	err = row.Scan(message, &r.ReplacedAt, &r.Actor, &r.Reason, &r.Properties, &raw, &r.Body)
	if err == nil && raw != nil {
		var exact headers
		err = gob.NewDecoder(bytes.NewReader(raw)).Decode(&exact)
		r.Properties = exact.Properties
	}
	return r, err
}

// RecordTransfer writes the audit row of an export, or of an import that added nothing.
func (s *Store) RecordTransfer(ctx context.Context, by Change, action, route, detail string) error {
	var batch pgx.Batch
	queueAudit(&batch, by, action, route, nil, detail)
	return s.pool.SendBatch(ctx, &batch).Close()
}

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
func (s *Store) Likenesses(ctx context.Context, messageIDs []string, groupProperty string) (map[Likeness]bool, error) {
	var (
		found []Likeness
		batch pgx.Batch
	)
	batch.Queue(byIndex, true)
	batch.Queue(`
		select m.* from (select distinct unnest($1::text[])) wanted (id) cross join lateral (
			select route, message_id, topic, tag, array_to_string(keys, ' '), coalesce(properties ->> $2::text, ''),
				encode(substr(sha256(coalesce((select body from reprise.revisions where message = messages.id and number = 1), body)), 1, 16), 'hex')::uuid
			from reprise.messages where message_id = wanted.id offset 0) m`,
		column(messageIDs, storable), groupProperty).Query(into(&found, pgx.RowToStructByPos[Likeness]))
	err := s.pool.SendBatch(ctx, &batch).Close()
	return setOf(found), err
}

// Import is a Letter on its way in. ImportLetters sets its ID.
type Import struct {
	Letter
	Content uuid.UUID
	Policy  int32
}

// ImportLetters stores, in one transaction with their audit rows, the letters
// whose dedupe key is free, and answers KeyWon for those. They get no workflow.
func (s *Store) ImportLetters(ctx context.Context, letters []*Import, by Change, detail string) (states []KeyState, err error) {
	err = pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, byIndex, true); err != nil {
			return err
		}
		ids, err := newMessageIDs(ctx, tx, len(letters))
		if err != nil {
			return err
		}
		claims := make([]KeyClaim, len(letters))
		for i, l := range letters {
			l.ID, claims[i] = ids[i], KeyClaim{Key: l.Key, Content: l.Content, message: ids[i]}
		}
		if states, err = claimKeys(ctx, tx, claims); err != nil {
			return err
		}
		var won []*Import
		for i, state := range states {
			if state == KeyWon || state == KeyInterrupted {
				states[i], won = KeyWon, append(won, letters[i])
			}
		}
		if len(won) == 0 {
			return nil
		}
		if err := copyLetters(ctx, tx, won); err != nil {
			return err
		}
		return tx.SendBatch(ctx, importConsequences(won, by, detail)).Close()
	})
	return states, err
}

func copyLetters(ctx context.Context, tx pgx.Tx, letters []*Import) error {
	var messages, dead, attempts, revisions [][]any
	for _, l := range letters {
		m := &l.Message
		h, raw, err := storableHeaders(m)
		if err != nil {
			return err
		}
		var bornAt *time.Time
		if !m.BornAt.IsZero() {
			bornAt = &m.BornAt
		}
		messages = append(messages, []any{l.ID, l.ReceivedAt, bornAt, rawKey(l.Key), l.Policy, m.Flag, m.Route,
			h.ID, h.Topic, h.Tag, h.Keys, h.Properties, raw, notNull(m.Body)})
		why := storable(l.Cause)
		dead = append(dead, []any{l.ID, l.FirstParkedAt, l.ParkedAt, l.Attempts, l.Redrives, m.Route, l.State,
			storable(l.Reason), cause.ID(why), why, storable(l.Error), storable(l.Note)})
		for _, a := range l.History {
			attempts = append(attempts, []any{l.ID, a.Number, a.Retry, a.FinishedAt, a.DurationMS, a.Outcome, storable(a.Error)})
		}
		for i, r := range l.Revisions {
			h, raw, err := storableHeaders(&reprise.Message{Properties: r.Properties})
			if err != nil {
				return err
			}
			revisions = append(revisions, []any{l.ID, i + 1, r.ReplacedAt, storable(r.Actor), storable(r.Reason), h.Properties, raw, notNull(r.Body)})
		}
	}
	for _, table := range []struct {
		name    string
		rows    [][]any
		columns []string
	}{
		{"messages", messages, []string{"id", "received_at", "born_at", "dedupe_key", "policy", "flag", "route",
			"message_id", "topic", "tag", "keys", "properties", "raw_headers", "body"}},
		{"dead_letters", dead, []string{"id", "first_parked_at", "parked_at", "attempts", "redrives", "route", "state",
			"reason", "cause_id", "cause", "error", "note"}},
		{"attempts", attempts, []string{"message", "number", "retry", "finished_at", "duration_ms", "outcome", "error"}},
		{"revisions", revisions, []string{"message", "number", "replaced_at", "actor", "reason", "properties", "raw_headers", "body"}},
	} {
		if _, err := tx.CopyFrom(ctx, pgx.Identifier{"reprise", table.name}, table.columns, pgx.CopyFromRows(table.rows)); err != nil {
			return err
		}
	}
	return nil
}

func notNull(body []byte) []byte {
	if body == nil {
		return []byte{}
	}
	return body
}

// importConsequences marks the keys of finished letters done, and writes an audit row for each route.
func importConsequences(letters []*Import, by Change, detail string) *pgx.Batch {
	var (
		batch   pgx.Batch
		done    []uuid.UUID
		byRoute = map[string][]int64{}
	)
	for _, l := range letters {
		byRoute[l.Message.Route] = append(byRoute[l.Message.Route], l.ID)
		if l.State == view.StateResolved || l.State == view.StateHandedBack {
			done = append(done, l.Key)
		}
	}
	if len(done) > 0 {
		batch.Queue(`update reprise.dedupe set done_at = now() where key = any($1)`, column(done, rawKey))
	}
	for _, route := range slices.Sorted(maps.Keys(byRoute)) {
		queueAudit(&batch, by, "import", route, byRoute[route], detail)
	}
	return &batch
}
