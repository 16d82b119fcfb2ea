package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/lifecycle"
)

// ErrEditConflict means that a message is not as its editor last saw it.
var ErrEditConflict = errors.New("the edit was not made")

// Edit is a change to a parked message.
type Edit struct {
	// Generation is the one that the editor saw.
	Generation int
	// Apply sets the message's Body and changes its Properties. An error cancels the edit.
	Apply func(*reprise.Message) error
	// Redrive, if set, redrives the result before anyone else can change it.
	Redrive *Redrive
}

// Edit changes a parked message and keeps what it was as a revision. The message
// gets a new idempotency key but keeps its dedupe key, so a late duplicate of the original is still a duplicate.
func (s *Store) Edit(ctx context.Context, id int64, edit Edit, by Change) error {
	return transactByKey(ctx, s.pool, func(ctx context.Context, tx pgx.Tx) error {
		entry, err := lockForEdit(ctx, tx, id, edit.Generation)
		if err != nil {
			return err
		}
		record, err := scanRecord(tx.QueryRow(ctx, `select `+recordColumns+` from reprise.messages m where id = $1`, id))
		if err != nil {
			return err
		}
		edited := record.Message
		edited.Properties = map[string]string{}
		maps.Copy(edited.Properties, record.Message.Properties)
		if err := edit.Apply(&edited); err != nil {
			return err
		}
		if err := revise(ctx, tx, entry, &record.Message, &edited, by); err != nil || edit.Redrive == nil {
			return err
		}
		moves, err := redriveMoves(ctx, tx, []lockedEntry{{Entry: entry}}, *edit.Redrive)
		if err != nil {
			return err
		}
		if _, err := change(ctx, tx, moves); err != nil {
			return err
		}
		var batch pgx.Batch
		queueAudit(&batch, by, "redrive", entry.Route, []int64{id}, "")
		batch.Queue(probeNow, entry.Route)
		return send(ctx, tx, &batch)
	})
}

// lockForEdit locks the row itself as well, so that the edit's moves are sure to apply.
func lockForEdit(ctx context.Context, tx pgx.Tx, id int64, generation int) (*Entry, error) {
	if _, err := lockEntries(ctx, tx, []int64{id}); err != nil {
		return nil, err
	}
	entries, err := collect(ctx, tx, scanEntry, entriesByID+` for update`, []int64{id})
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 || entries[0].Reason == "" && entries[0].State.Allows(lifecycle.Park) {
		return nil, fmt.Errorf("%w: message %d is not a dead letter; if it is waiting, park it first", ErrEditConflict, id)
	}
	switch e := entries[0]; {
	case int(e.Generation) != generation:
		return nil, fmt.Errorf("%w: message %d has changed since generation %d and is now %s, at generation %d; look at it again",
			ErrEditConflict, id, generation, e.State, e.Generation)
	case !e.State.Allows(lifecycle.Edit):
		return nil, fmt.Errorf("%w: message %d is %s, and only a parked message can be edited", ErrEditConflict, id, e.State)
	}
	return entries[0], nil
}

// revise replaces a message with its edited form, unless they are the same, and brings entry up to date.
func revise(ctx context.Context, tx pgx.Tx, entry *Entry, was, edited *reprise.Message, by Change) error {
	var parts []string
	bodyChanged := !bytes.Equal(was.Body, edited.Body)
	if bodyChanged {
		parts = append(parts, "body")
	}
	if !maps.Equal(was.Properties, edited.Properties) {
		parts = append(parts, "properties")
	}
	if len(parts) == 0 {
		return nil
	}
	h, raw, err := storableHeaders(edited)
	if err != nil {
		return err
	}
	entry.Size = int32(len(edited.Body))
	m := editMove(entry, bodyChanged)
	if _, err := apply(ctx, tx, []*move{m}); err != nil {
		return err
	}
	entry.Standing = m.to
	var batch pgx.Batch
	batch.Queue(`
		insert into reprise.revisions (message, number, actor, reason, properties, raw_headers, body, new_key)
		select id, (select count(*) + 1 from reprise.revisions where message = $1), $2, $3, properties, raw_headers, body, true
		from reprise.messages where id = $1`, entry.ID, storable(by.Actor), storable(by.Reason))
	batch.Queue(`update reprise.messages set properties = $2, raw_headers = $3, body = $4 where id = $1`,
		entry.ID, h.Properties, raw, notNull(edited.Body))
	queueAudit(&batch, by, "edit", entry.Route, []int64{entry.ID}, "changed the "+strings.Join(parts, " and "))
	return send(ctx, tx, &batch)
}
