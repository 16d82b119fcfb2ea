package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/view"
)

// repairBatch is how many messages one transaction of a bulk change locks.
const repairBatch = 2000

// Discard closes the parked dead letters that match f. Until they are purged, Restore undoes it.
func (s *Store) Discard(ctx context.Context, f Filter, by Change) (view.BulkResult, error) {
	f.State, by.Reason = view.StateParked, cmp.Or(strings.TrimSpace(by.Reason), "no reason given")
	return s.changeAll(ctx, "reprise.dead_letters d", f.deadLetters, by, "discard", func(tx pgx.Tx, ids []int64) ([]int64, error) {
		return discard(ctx, tx, ids, by.Reason)
	})
}

// Restore parks again the discarded dead letters that match f or, if f asks for them, the handed-back ones.
func (s *Store) Restore(ctx context.Context, f Filter, by Change) (view.BulkResult, error) {
	if f.State != view.StateHandedBack {
		f.State = view.StateDiscarded
	}
	return s.changeAll(ctx, "reprise.dead_letters d", f.deadLetters, by, "restore", func(tx pgx.Tx, ids []int64) ([]int64, error) {
		// Their workflows have closed, so they need new ones to answer signals. Without its job, this is no result of that job.
		restored, err := collect(ctx, tx, pgx.RowTo[int64], `
			update reprise.dead_letters
			set state = 'parked', note = '', generation = generation + 1, changed_at = now(),
				cohort = null, job = null, wants_workflow = reason <> 'imported'
			where id = any($1) and state || '' = $2 returning id`, ids, f.State)
		if err != nil || f.State != view.StateHandedBack {
			return restored, err
		}
		return restored, giveUpHandBacks(ctx, tx, restored)
	})
}

// giveUpHandBacks makes the messages unfinished again. A copy that returns after all is then stale.
func giveUpHandBacks(ctx context.Context, tx pgx.Tx, ids []int64) error {
	var batch pgx.Batch
	batch.Queue(`update reprise.attempts set outcome = 'unknown', error = 'outcome unknown: handed back, and then restored'
		where message = any($1) and outcome = 'handed_back'`, ids)
	batch.Queue(`update reprise.dedupe set done_at = null where key = any(array(
		select held.key from reprise.messages m cross join lateral (
			select key from reprise.dedupe where key = m.dedupe_key and message = m.id offset 0) held
		where m.id = any($1)))`, ids)
	return tx.SendBatch(ctx, &batch).Close()
}

// RetryNow makes the waiting messages that match f due.
func (s *Store) RetryNow(ctx context.Context, f Filter, by Change) (view.BulkResult, error) {
	return s.changeAll(ctx, "reprise.ledger l", f.waiting, by, "retry_now", func(tx pgx.Tx, ids []int64) ([]int64, error) {
		due, err := retryNow(ctx, tx, ids)
		if err != nil || len(due) == 0 {
			return nil, err
		}
		return due, probeNowFor(ctx, tx, due[0])
	})
}

// ParkWaiting moves the waiting messages that match f to the DLQ.
func (s *Store) ParkWaiting(ctx context.Context, f Filter, by Change) (view.BulkResult, error) {
	return s.changeAll(ctx, "reprise.ledger l", f.waiting, by, "park", func(tx pgx.Tx, ids []int64) ([]int64, error) {
		return parkWaiting(ctx, tx, ids, route.ByOperator, "")
	})
}

// changeAll selects rows once, then changes them in batches of one route, each of which
// commits with its audit row. A row that someone changes in between is skipped.
// On an error, the result counts the batches that did commit.
func (s *Store) changeAll(ctx context.Context, table string, where func(*params) string, by Change, action string,
	change func(pgx.Tx, []int64) ([]int64, error)) (view.BulkResult, error) {
	type selection struct {
		Route       string
		IDs         []int64
		Generations []int32
	}
	var (
		p      params
		result view.BulkResult
	)
	batches, err := collect(ctx, s.pool, pgx.RowToStructByPos[selection], `
		select route, array_agg(id), array_agg(generation)
		from (select route, id, generation, row_number() over (partition by route order by id) - 1 as position
			from `+table+` where `+where(&p)+`) matches
		group by route, position / `+p.add(repairBatch)+` order by min(id)`, p...)
	if err != nil {
		return result, err
	}
	for _, selected := range batches {
		var changed []int64
		err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, byIndex, true); err != nil {
				return err
			}
			unchanged, err := collect(ctx, tx, pgx.RowTo[int64], `
				select s.id from (select * from unnest($1::bigint[], $2::int[]) u (id, generation) order by id) s
				cross join lateral (select generation from `+table+` where id = s.id for update) locked
				where locked.generation = s.generation`, selected.IDs, selected.Generations)
			if err != nil {
				return err
			}
			if changed, err = change(tx, unchanged); err != nil || len(changed) == 0 {
				return err
			}
			var batch pgx.Batch
			queueAudit(&batch, by, action, selected.Route, changed, "")
			return tx.SendBatch(ctx, &batch).Close()
		})
		if err != nil {
			return result, err
		}
		result.Changed += int64(len(changed))
		result.Skipped += int64(len(selected.IDs) - len(changed))
	}
	return result, nil
}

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
// keeps its dedupe key, so a late duplicate of the original is still a duplicate.
func (s *Store) Edit(ctx context.Context, id int64, edit Edit, by Change) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		var (
			state      string
			generation int
		)
		err := tx.QueryRow(ctx, `select state, generation from reprise.dead_letters where id = $1 for update`, id).Scan(&state, &generation)
		switch {
		case errors.Is(err, pgx.ErrNoRows):
			return fmt.Errorf("%w: message %d is not a dead letter; if it is waiting, park it first", ErrEditConflict, id)
		case err != nil:
			return err
		case generation != edit.Generation:
			return fmt.Errorf("%w: message %d has changed since generation %d and is now %s, at generation %d; look at it again",
				ErrEditConflict, id, edit.Generation, state, generation)
		case state != view.StateParked:
			return fmt.Errorf("%w: message %d is %s, and only a parked message can be edited", ErrEditConflict, id, state)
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
		var batch pgx.Batch
		if err := queueRevision(&batch, record, &edited, by); err != nil {
			return err
		}
		if edit.Redrive != nil {
			queueAudit(&batch, by, "redrive", edited.Route, []int64{id}, "")
		}
		if err := tx.SendBatch(ctx, &batch).Close(); err != nil || edit.Redrive == nil {
			return err
		}
		if _, err := redrive(ctx, tx, []int64{id}, *edit.Redrive); err != nil {
			return err
		}
		return probeNowFor(ctx, tx, id)
	})
}

// queueRevision replaces a message with its edited form, unless they are the same.
func queueRevision(batch *pgx.Batch, was Record, edited *reprise.Message, by Change) error {
	var parts []string
	if !bytes.Equal(was.Message.Body, edited.Body) {
		parts = append(parts, "body")
	}
	if !maps.Equal(was.Message.Properties, edited.Properties) {
		parts = append(parts, "properties")
	}
	if len(parts) == 0 {
		return nil
	}
	h, raw, err := storableHeaders(edited)
	batch.Queue(`
		insert into reprise.revisions (message, number, actor, reason, properties, raw_headers, body)
		select id, (select count(*) + 1 from reprise.revisions where message = $1), $2, $3, properties, raw_headers, body
		from reprise.messages where id = $1`, was.ID, storable(by.Actor), storable(by.Reason))
	batch.Queue(`update reprise.messages set properties = $2, raw_headers = $3, body = coalesce($4::bytea, '') where id = $1`,
		was.ID, h.Properties, raw, edited.Body)
	batch.Queue(`update reprise.dead_letters set generation = generation + 1, changed_at = now() where id = $1`, was.ID)
	queueAudit(batch, by, "edit", edited.Route, []int64{was.ID}, "changed the "+strings.Join(parts, " and "))
	return err
}
