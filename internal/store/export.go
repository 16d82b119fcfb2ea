package store

import (
	"bytes"
	"context"
	"encoding/gob"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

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
	OrderKey                            string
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
	// NewKey means that the edit gave the message a new idempotency key.
	NewKey bool
}

// DeadLetterIDs lists the dead letters that match f, in the order of their arrival.
func (s *Store) DeadLetterIDs(ctx context.Context, f Filter) ([]int64, error) {
	var p params
	return search(ctx, s.pool, pgx.RowTo[int64], `select id from `+f.deadLetters(ctx).rows(&p)+` order by id`, p...)
}

// EachLetter visits the dead letters with the given IDs, in ascending order,
// less any that were purged meanwhile. It holds no connection during a visit.
func (s *Store) EachLetter(ctx context.Context, ids []int64, visit func(*Letter) error) error {
	for page := range slices.Chunk(ids, exportRows) {
		var parts [][]int64
		batch := batchByKey()
		batch.Queue(`
			select array_agg(id) from (
				select id, div(sum(octet_length(body) + coalesce(
					(select sum(octet_length(body)) from reprise.revisions where message = m.id), 0))
						over (order by id), $2::int) as part
				from reprise.messages m where id = any($1)) sized
			group by part order by part`, page, exportBytes).Query(into(&parts, pgx.RowTo[[]int64]))
		if err := send(ctx, s.pool, batch); err != nil {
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
		batch   = batchByKey()
		id      int64
	)
	batch.Queue(`select `+recordColumns+`, l.state, l.reason, l.cause, `+selection{}.shownError()+`, l.note,
			m.received_at, l.first_parked_at, l.parked_at, l.attempts, l.redrives, coalesce(l.order_key, '')
		from reprise.ledger l`+messageOf("l.id")+`where l.id = any($1) order by l.id`, ids).
		Query(into(&letters, func(row pgx.CollectableRow) (l *Letter, err error) {
			var firstParkedAt, parkedAt *time.Time
			l = &Letter{}
			l.Record, err = scanRecord(row, &l.State, &l.Reason, &l.Cause, &l.Error, &l.Note,
				&l.ReceivedAt, &firstParkedAt, &parkedAt, &l.Attempts, &l.Redrives, &l.OrderKey)
			l.FirstParkedAt, l.ParkedAt = orZero(firstParkedAt), orZero(parkedAt)
			byID[l.ID] = l
			return l, err
		}))
	histories := queueHistories(batch, ids)
	batch.Queue(`select message, replaced_at, actor, reason, properties, raw_headers, body, new_key from reprise.revisions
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
	err := s.readTogether(ctx, batch)
	for _, l := range letters {
		l.History = histories[l.ID]
	}
	return letters, err
}

func scanRevision(row pgx.Row, message *int64) (r Revision, err error) {
	var raw []byte
	err = row.Scan(message, &r.ReplacedAt, &r.Actor, &r.Reason, &r.Properties, &raw, &r.Body, &r.NewKey)
	if err == nil && raw != nil {
		var exact headers
		err = gob.NewDecoder(bytes.NewReader(raw)).Decode(&exact)
		r.Properties = exact.Properties
	}
	return r, err
}
