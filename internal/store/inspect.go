package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/view"
)

// Named returns the IDs of the first few messages, in any state, that ref
// names as Filter.IDs would. A route, if given, narrows them.
func (s *Store) Named(ctx context.Context, ref, route string) ([]int64, error) {
	var p params
	c := Filter{IDs: view.IDs{ref}}.named(&p, "m.id")
	c.where(&p, `m.route = ?`, route)
	return collect(ctx, s.pool, pgx.RowTo[int64], `select id from reprise.messages m where `+c.String()+` order by id + 0 limit 20`, p...)
}

// Inspect returns what is known of a message at one moment, and its body, or ErrNotFound.
func (s *Store) Inspect(ctx context.Context, id int64) (view.Message, []byte, error) {
	var (
		shown   = view.Message{History: []view.Attempt{}, Revisions: []view.Revision{}, Audit: []view.AuditEntry{}}
		record  Record
		policy  reprise.Policy
		dead    []view.DeadLetter
		waiting []view.Retry
		// lastWorkflow made the latest attempt.
		lastWorkflow []string
		batch        pgx.Batch
	)
	batch.Queue(`select `+recordColumns+`, p.name, p.spec, `+summaryColumns+`
		from reprise.messages m join reprise.policies p on p.id = m.policy where m.id = $1`, id).QueryRow(func(row pgx.Row) (err error) {
		record, err = scanRecord(row, append([]any{&shown.Policy, &policy}, summaryFields(&shown.Summary)...)...)
		return err
	})
	batch.Queue(`select `+deadLetterColumns+` from reprise.dead_letters d`+messageOf("d.id")+`where d.id = $1`, id).Query(into(&dead, scanDeadLetter))
	batch.Queue(`select `+retryColumns+` from reprise.ledger l`+messageOf("l.id")+`where l.id = $1`, id).Query(into(&waiting, scanRetry))
	batch.Queue(`select number, retry, finished_at, duration_ms, outcome, error from reprise.attempts
		where message = $1 order by number`, id).Query(into(&shown.History, pgx.RowToStructByPos[view.Attempt]))
	batch.Queue(`select number, replaced_at, actor, reason, octet_length(body), properties from reprise.revisions
		where message = $1 order by number`, id).Query(into(&shown.Revisions, pgx.RowToStructByPos[view.Revision]))
	batch.Queue(`select `+auditColumns+` from reprise.audit
		where reprise.span(messages) @> $1::bigint and $1 = any(messages) order by id + 0`, id).Query(into(&shown.Audit, pgx.RowToStructByPos[view.AuditEntry]))
	batch.Queue(`select workflow_id from reprise.attempts where message = $1 and workflow_id <> '' order by number desc limit 1`,
		id).Query(into(&lastWorkflow, pgx.RowTo[string]))
	err := pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		return tx.SendBatch(ctx, &batch).Close()
	})
	if err != nil {
		return view.Message{}, nil, notFound(err)
	}

	shown.State = view.StateDone
	for _, attempt := range shown.History {
		shown.Attempts = attempt.Number
		if attempt.Error != "" {
			shown.Error = attempt.Error
		}
	}
	if shown.Error != "" {
		shown.Cause = cause.Of(shown.Error, &record.Message)
		shown.CauseID = cause.ID(shown.Cause)
	}
	for _, d := range dead {
		shown.Summary, shown.Parking = d.Summary, d.Parking
	}
	for _, r := range waiting {
		shown.Summary, shown.Waiting = r.Summary, r.Waiting
		if len(dead) > 0 {
			shown.State = dead[0].State
		}
	}
	if shown.WorkflowID == "" && len(lastWorkflow) > 0 {
		shown.WorkflowID = lastWorkflow[0]
	}
	m := &record.Message
	shown.Properties, shown.BornAt, shown.IdempotencyKey, shown.MaxRetries = m.Properties, m.BornAt, m.IdempotencyKey, policy.MaxRetries()
	return shown, m.Body, nil
}

// Body returns a message's body as it was at a revision or, for revision 0, as it is.
func (s *Store) Body(ctx context.Context, id int64, revision int) (body []byte, err error) {
	err = s.pool.QueryRow(ctx, `
		select body from reprise.messages where id = $1 and $2 = 0
		union all
		select body from reprise.revisions where message = $1 and number = $2`, id, revision).Scan(&body)
	return body, notFound(err)
}

// notFound turns the lack of a row into ErrNotFound.
func notFound(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return ErrNotFound
	}
	return err
}
