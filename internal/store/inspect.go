package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/lifecycle"
	"github.com/reprise-mq/reprise/internal/view"
)

// Named returns the IDs of the first few messages, in any state, that ref
// names as Filter.IDs would. A route, if given, narrows them.
func (s *Store) Named(ctx context.Context, ref, route string) ([]int64, error) {
	var p params
	onRoute := scopeOf(ctx).onRoute(&p, "m.route", route)
	return collect(ctx, s.pool, pgx.RowTo[int64], `select m.id from (`+Filter{IDs: view.IDs{ref}}.lookup(&p)+`) named (id)`+
		messageOf("named.id")+`where `+onRoute+` order by m.id limit 20`, p...)
}

// Inspect returns what is known of a message at one moment, and its body, or ErrNotFound.
func (s *Store) Inspect(ctx context.Context, id int64) (view.Message, []byte, error) {
	var (
		shown     = view.Message{Revisions: []view.Revision{}, Audit: []view.AuditEntry{}}
		record    Record
		policy    reprise.Policy
		rows      []listed
		edited    int
		workflows []string
		batch     pgx.Batch
	)
	batch.Queue(`select `+recordColumns+`, coalesce(p.name, ''), p.spec, `+edits+`
		from reprise.ledger l`+messageOf("l.id")+`
		left join reprise.policies p on p.id = l.policy where l.id = $1`, id).QueryRow(func(row pgx.Row) (err error) {
		var stored *reprise.Policy
		record, err = scanRecord(row, &shown.Policy, &stored, &edited)
		policy = orZero(stored)
		return err
	})
	batch.Queue(`select `+selection{}.listedColumns()+` from reprise.ledger l`+messageOf("l.id")+`where l.id = $1`, id).
		Query(into(&rows, scanListed))
	batch.Queue(`select a.workflow_id from reprise.ledger l, lateral (select * from reprise.attempts a where `+attemptsOfEntry+`) a
		where l.id = $1 order by a.number`, id).Query(into(&workflows, pgx.RowTo[string]))
	histories := queueHistories(&batch, []int64{id})
	batch.Queue(`select number, replaced_at, actor, reason, octet_length(body), properties from reprise.revisions
		where message = $1 order by number`, id).Query(into(&shown.Revisions, pgx.RowToStructByPos[view.Revision]))
	// Sorted by an expression, or the planner could walk the whole trail in the order of its key.
	p := params{id}
	changes := `action <> '` + readAction + `' and ` + scopeOf(ctx).admitsAudit(&p)
	batch.Queue(`select `+auditColumns+` from reprise.audit
		where reprise.span(messages) @> $1::bigint and $1 = any(messages) and `+changes+` order by id + 0`, p...).
		Query(into(&shown.Audit, pgx.RowToStructByPos[view.AuditEntry]))
	if err := s.readTogether(ctx, &batch); err != nil {
		return view.Message{}, nil, notFound(err)
	}

	m := &record.Message
	shown.Summary, shown.Parking, shown.Waiting = rows[0].Summary, rows[0].Parking, rows[0].Waiting
	shown.Workflows = distinctWorkflows(append(workflows, shown.WorkflowID))
	shown.History = append([]view.Attempt{}, histories[id]...)
	if n := len(shown.History); n > 0 && lifecycle.State(shown.State).InBacklog() {
		shown.Error = shown.History[n-1].Error
	}
	// The ledger has no cause for a message that finished under release 0.1.0.
	if shown.Cause == "" {
		shown.Cause = cause.Of(shown.Error, m)
		shown.CauseID = cause.ID(shown.Cause)
	}
	shown.Properties, shown.BornAt = m.Properties, m.BornAt
	shown.IdempotencyKey = idempotencyKey(record.Key, edited)
	shown.MaxRetries = policy.MaxRetries()
	return shown, m.Body, nil
}

func distinctWorkflows(ids []string) []view.Workflow {
	ids = slices.Compact(only(ids, func(id string) bool { return id != "" }))
	return column(ids, func(id string) view.Workflow { return view.Workflow{ID: id, Shared: Owner{WorkflowID: id}.IsShared()} })
}

// Body returns a message's body as it was at a revision or, for revision 0, as it is.
func (s *Store) Body(ctx context.Context, id int64, revision int) (body []byte, err error) {
	err = s.pool.QueryRow(ctx, `
		select body from reprise.messages where id = $1 and $2 = 0
		union all
		select body from reprise.revisions where message = $1 and number = $2`, id, revision).Scan(&body)
	return body, notFound(err)
}
