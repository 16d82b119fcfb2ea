package store

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"github.com/reprise-mq/reprise"
)

// Record is a stored message. ID is Reprise's own, and unlike Message.ID it is unique.
type Record struct {
	ID      int64
	Message reprise.Message
	// Key is the message's row in the dedupe table.
	Key uuid.UUID
}

// headers are the parts of a message that are stored as text.
type headers struct {
	ID, Topic, Tag string
	Keys           []string
	Properties     map[string]string
}

// storable replaces what a Postgres text value cannot hold.
func storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

// storableHeaders returns m's headers as Postgres can hold them and, if that
// changed anything, the exact ones for the raw_headers column.
func storableHeaders(m *reprise.Message) (headers, []byte, error) {
	changed := false
	clean := func(text string) string {
		stored := storable(text)
		changed = changed || stored != text
		return stored
	}
	h := headers{clean(m.ID), clean(m.Topic), clean(m.Tag), column(m.Keys, clean), make(map[string]string, len(m.Properties))}
	for name, value := range m.Properties {
		h.Properties[clean(name)] = clean(value)
	}
	if !changed {
		return h, nil, nil
	}
	var raw bytes.Buffer
	err := gob.NewEncoder(&raw).Encode(headers{m.ID, m.Topic, m.Tag, m.Keys, m.Properties})
	return h, raw.Bytes(), err
}

// properties scans a JSON object of strings several times faster than encoding/json.
type properties map[string]string

func (p *properties) ScanBytes(object []byte) error {
	*p = properties{}
	gjson.ParseBytes(object).ForEach(func(name, value gjson.Result) bool {
		(*p)[name.Str] = value.Str
		return true
	})
	return nil
}

// recordColumns are the columns of reprise.messages, as m, that scanRecord reads.
const recordColumns = `m.id, m.dedupe_key, m.route, m.message_id, m.topic, m.tag, m.keys, m.properties,
	m.raw_headers, m.flag, m.born_at, m.body`

// scanRecord reads recordColumns, and any columns after them into more.
func scanRecord(row pgx.Row, more ...any) (Record, error) {
	var (
		r      Record
		h      headers
		raw    []byte
		bornAt *time.Time
	)
	m := &r.Message
	err := row.Scan(append([]any{&r.ID, (*[16]byte)(&r.Key), &m.Route, &h.ID, &h.Topic, &h.Tag, &h.Keys, (*properties)(&h.Properties),
		&raw, &m.Flag, &bornAt, &m.Body}, more...)...)
	if err == nil && raw != nil {
		h = headers{}
		err = gob.NewDecoder(bytes.NewReader(raw)).Decode(&h)
	}
	m.ID, m.Topic, m.Tag, m.Keys, m.Properties = h.ID, h.Topic, h.Tag, h.Keys, h.Properties
	if bornAt != nil {
		m.BornAt = *bornAt
	}
	return r, err
}

// edits counts the edits that gave the ledger row l's message a new key. Only one that has been parked can have any.
const edits = `case when l.reason = '' then 0 else (
	select count(*) from reprise.revisions where message = l.id and new_key) end`

// idempotencyKey is what targets know a message by. Each edit has its own, because a server that honours
// the key would refuse another body under the old one, or give the old answer. The form is frozen.
func idempotencyKey(dedupeKey uuid.UUID, edits int) string {
	if edits == 0 {
		return dedupeKey.String()
	}
	return uuid.NewSHA1(dedupeKey, fmt.Appendf(nil, "edit %d", edits)).String()
}

// messageOf joins the message m of the row with the given ID. "offset 0" keeps that a lookup for each row.
func messageOf(id string) string {
	return ` cross join lateral (select * from reprise.messages where id = ` + id + ` offset 0) m `
}

// contentOf is route.Identity.Content of a body.
func contentOf(body string) string { return `encode(substr(sha256(` + body + `), 1, 16), 'hex')::uuid` }

// originalContent is that of the message m, as it was before any edit.
var originalContent = contentOf(`coalesce((select body from reprise.revisions where message = m.id and number = 1), m.body)`)

// newRecord is a message about to be inserted.
type newRecord struct {
	id         int64
	message    *reprise.Message
	key        uuid.UUID
	receivedAt time.Time
}

func insertRecords(ctx context.Context, tx pgx.Tx, records []newRecord) error {
	if len(records) == 0 {
		return nil
	}
	columns := []string{"id", "received_at", "dedupe_key", "route", "message_id", "topic", "tag", "keys", "properties",
		"raw_headers", "flag", "born_at", "body"}
	rows := pgx.CopyFromSlice(len(records), func(i int) ([]any, error) {
		r, m := &records[i], records[i].message
		h, raw, err := storableHeaders(m)
		var bornAt *time.Time
		if !m.BornAt.IsZero() {
			bornAt = &m.BornAt
		}
		return []any{r.id, r.receivedAt, rawKey(r.key), m.Route, h.ID, h.Topic, h.Tag, h.Keys, h.Properties,
			raw, m.Flag, bornAt, notNull(m.Body)}, err
	})
	_, err := tx.CopyFrom(ctx, pgx.Identifier{"reprise", "messages"}, columns, rows)
	return err
}

func notNull(body []byte) []byte {
	if body == nil {
		return []byte{}
	}
	return body
}
