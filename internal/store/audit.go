package store

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/view"
)

// Change says who is making a change and why. Every change leaves an audit row.
type Change struct {
	Actor  string
	Reason string
	// Job is the redrive job that the change is part of, or 0.
	Job int64
	// AsOf, if set, keeps a bulk change off the messages that entered their state after the person looked.
	AsOf time.Time
	// Generation, if set, keeps it off those that have another.
	Generation int
}

// queueAudit records an action on a route, on messages, or on neither.
func queueAudit(batch *pgx.Batch, by Change, action, route string, messages []int64, detail string) {
	batch.Queue(`insert into reprise.audit (actor, action, reason, route, messages, job, detail)
		values ($1, $2, $3, $4, coalesce($5::bigint[], '{}'), nullif($6::bigint, 0), $7)`,
		storable(by.Actor), action, storable(by.Reason), route, messages, by.Job, storable(detail))
}

const (
	readAction = "read"
	// rereadWithin is how long one row stands for a person's reading of a message, which an open page repeats.
	rereadWithin = 10 * time.Minute
)

// RecordReading notes that someone has been shown a message's body.
func (s *Store) RecordReading(ctx context.Context, id int64, by Change) error {
	_, err := s.pool.Exec(ctx, `
		insert into reprise.audit (actor, action, route, messages)
		select $2, $3, route, array[id] from reprise.ledger where id = $1 and not exists (
			select from (select * from reprise.audit where reprise.span(messages) @> $1::bigint offset 0) near
			where messages = array[$1::bigint] and actor = $2 and action = $3 and at > now() - $4::interval)`,
		id, storable(by.Actor), readAction, rereadWithin)
	return err
}

// RecordAction writes the audit row of something that changed no message: an export, an import that added nothing, a reload.
func (s *Store) RecordAction(ctx context.Context, by Change, action, route, detail string) error {
	var batch pgx.Batch
	queueAudit(&batch, by, action, route, nil, detail)
	return s.pool.SendBatch(ctx, &batch).Close()
}

// AuditFilter selects audit rows. A row must match every field that is set.
type AuditFilter struct {
	Route, Actor, Action string
	Job                  int64
	// Text is looked for in the reason and the detail, in any case.
	Text string
}

// auditColumns are in the order of view.AuditEntry's fields.
const auditColumns = `id, at, actor, action, reason, route, coalesce(job, 0), detail, cardinality(messages), messages[:20]`

// Audit returns a page of the audit trail, newest first.
func (s *Store) Audit(ctx context.Context, f AuditFilter, page view.Page) (view.Audit, error) {
	var (
		p params
		c conditions
	)
	c = append(c, scopeOf(ctx).admitsAudit(&p))
	c.where(&p, `route = ?`, f.Route)
	c.where(&p, `actor = ?`, f.Actor)
	c.where(&p, `action = ?`, f.Action)
	c.where(&p, `strpos(lower(reason || ' ' || detail), lower(?)) > 0`, f.Text)
	if f.Job != 0 {
		c = append(c, `job = `+p.add(f.Job))
	}
	if err := c.before(&p, "id", page.Cursor); err != nil {
		return view.Audit{}, err
	}
	rows, err := collectInOrder(ctx, s.pool, pgx.RowToStructByPos[view.AuditEntry],
		`select `+auditColumns+` from reprise.audit where `+c.String()+` order by id desc limit `+p.add(page.Limit+1), p...)
	var list view.Audit
	list.Items, list.Next = cutPage(rows, page.Limit, func(e view.AuditEntry) string { return strconv.FormatInt(e.ID, 10) })
	return list, err
}
