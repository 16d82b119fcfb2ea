package store

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/view"
)

// Dropped is a message that the dedupe guard turned away, because another has its key.
type Dropped struct {
	Message *reprise.Message
	Key     uuid.UUID
}

// RecordDuplicates notes each message, without its body, and what is known of the one that it duplicated.
func (s *Store) RecordDuplicates(ctx context.Context, dropped []Dropped) ([]struct{}, error) {
	text := func(of func(*reprise.Message) string) []string {
		return column(dropped, func(d Dropped) string { return storable(of(d.Message)) })
	}
	batch := batchByKey()
	batch.Queue(`
		insert into reprise.duplicates (route, message_id, topic, tag, keys, dedupe_key, original, original_done_at)
		select route, message_id, topic, tag, array(select jsonb_array_elements_text(keys)), c.key, d.message, d.done_at
		from unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::jsonb[], $6::uuid[])
			c (route, message_id, topic, tag, keys, key)
		left join lateral (select message, done_at from reprise.dedupe where key = c.key offset 0) d on true`,
		text(func(m *reprise.Message) string { return m.Route }), text(func(m *reprise.Message) string { return m.ID }),
		text(func(m *reprise.Message) string { return m.Topic }), text(func(m *reprise.Message) string { return m.Tag }),
		column(dropped, func(d Dropped) json.RawMessage {
			list, _ := json.Marshal(column(d.Message.Keys, storable)) // Strings always marshal.
			return list
		}),
		column(dropped, func(d Dropped) [16]byte { return d.Key }))
	return make([]struct{}, len(dropped)), send(ctx, s.hot, batch)
}

// Duplicates returns a page of the messages that were dropped, newest first.
func (s *Store) Duplicates(ctx context.Context, f view.DuplicateFilter, page view.Page) (list view.Duplicates, err error) {
	var (
		p params
		c conditions
	)
	c = append(c, scopeOf(ctx).onRoute(&p, "route", f.Route))
	c.where(&p, `hashtext(message_id) = hashtext(?) and message_id = ?`, f.MessageID)
	c.where(&p, `keys <> '{}' and reprise.key_hashes(keys) @> array[hashtext(?)] and ? = any(keys)`, f.Key)
	if err := c.before(&p, "id", page.Cursor); err != nil {
		return list, err
	}
	order := `id`
	if f.MessageID != "" || f.Key != "" {
		// Otherwise the planner could walk the whole table in the order of its key.
		order = `id + 0`
	}
	rows, err := collect(ctx, s.pool, func(row pgx.CollectableRow) (d view.Duplicate, err error) {
		var doneAt *time.Time
		err = row.Scan(&d.ID, &d.At, &d.Route, &d.MessageID, &d.Topic, &d.Tag, &d.Keys, &d.IdempotencyKey, &d.Original, &doneAt)
		d.OriginalDoneAt = orZero(doneAt)
		return d, err
	}, `select id, at, route, message_id, topic, tag, keys, dedupe_key::text, coalesce(original, 0), original_done_at
		from reprise.duplicates where `+c.String()+` order by `+order+` desc limit `+p.add(page.Limit+1), p...)
	list.Items, list.Next = cutPage(rows, page.Limit, func(d view.Duplicate) string { return strconv.FormatInt(d.ID, 10) })
	return list, err
}
