package store

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/view"
)

// Traces finds the stored messages and the dropped duplicates that have ref as their number, their message ID or a key.
// It takes up to limit by each of those, and reports whether there are more.
func (s *Store) Traces(ctx context.Context, ref, routeName string, limit int) (traces []view.Trace, more bool, err error) {
	page := view.Page{Limit: limit}
	for _, f := range []Filter{{IDs: view.IDs{ref}}, {Key: ref}} {
		f.Route = routeName
		stored, next, err := s.page(ctx, f.inStates(ctx, everyState...), page)
		if err != nil {
			return nil, false, err
		}
		more = more || next != ""
		for _, m := range stored {
			if !slices.ContainsFunc(traces, func(t view.Trace) bool { return t.ID == m.ID }) {
				traces = append(traces, view.Trace{Route: m.Route, MessageID: m.MessageID, Topic: m.Topic, Tag: m.Tag, Keys: m.Keys,
					State: m.State, At: m.ReceivedAt, ID: m.ID, Attempts: m.Attempts, Cause: m.Cause})
			}
		}
	}
	listed := map[int64]bool{}
	for _, f := range []view.DuplicateFilter{{Route: routeName, MessageID: ref}, {Route: routeName, Key: ref}} {
		dropped, err := s.Duplicates(ctx, f, page)
		if err != nil {
			return nil, false, err
		}
		more = more || dropped.Next != ""
		for _, d := range only(dropped.Items, func(d view.Duplicate) bool { return !listed[d.ID] }) {
			listed[d.ID] = true
			traces = append(traces, view.Trace{Route: d.Route, MessageID: d.MessageID, Topic: d.Topic, Tag: d.Tag, Keys: d.Keys,
				State: view.FateDuplicate, At: d.At, ID: d.Original})
		}
	}
	return traces, more, nil
}

// FirstDelivery is what the dedupe table says of a key.
type FirstDelivery struct {
	Key [16]byte
	// Stored means that a stored message has the key. Otherwise DoneAt is nil until the delivery has succeeded.
	Stored bool
	DoneAt *time.Time
}

// FirstDeliveries leaves out the keys that nothing has claimed, or that have been forgotten.
func (s *Store) FirstDeliveries(ctx context.Context, keys []uuid.UUID) (map[uuid.UUID]FirstDelivery, error) {
	var rows []FirstDelivery
	batch := batchByKey()
	batch.Queue(`select key, message is not null, done_at from reprise.dedupe where key = any($1)`, column(keys, rawKey)).
		Query(into(&rows, pgx.RowToStructByPos[FirstDelivery]))
	err := send(ctx, s.pool, batch)
	byKey := make(map[uuid.UUID]FirstDelivery, len(rows))
	for _, row := range rows {
		byKey[row.Key] = row
	}
	return byKey, err
}
