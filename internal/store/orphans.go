package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/route"
)

// Suspect brings forward the check of these workflows, if they own anything.
func (s *Store) Suspect(ctx context.Context, workflowIDs []string) error {
	_, err := s.hot.Exec(ctx, `update reprise.cohorts set check_at = 'epoch' where id = any(array(
		select id from reprise.cohorts where workflow_id = any($1) for no key update skip locked))`, workflowIDs)
	return err
}

// TakeChecks returns up to limit workflows that are due a check. Each is checked
// again in a minute unless it is confirmed or ended meanwhile.
func (s *Store) TakeChecks(ctx context.Context, limit int) ([]Owner, error) {
	return collect(ctx, s.hot, pgx.RowToStructByPos[Owner], `
		update reprise.cohorts set check_at = now() + '1 minute' where id = any(array(
			select id from reprise.cohorts where check_at <= now() order by check_at limit $1 for no key update skip locked))
		returning id, workflow_id`, limit)
}

// ConfirmRunning puts off a workflow's next check until its next retry would be overdue.
func (s *Store) ConfirmRunning(ctx context.Context, cohort int64) error {
	batch := batchByKey()
	batch.Queue(`
		update reprise.cohorts set check_at = case when held_at is not null then now() + '10 minutes' else
			greatest(now(), coalesce(
				(select min(due_at) from reprise.ledger where cohort = $1 and state <> 'parked'),
				now() + '6 hours')) + '1 minute' end
		where id = $1 and check_at > 'epoch'`, cohort)
	return send(ctx, s.hot, batch)
}

// ParkOrphans parks the waiting messages of a workflow that someone has ended, and returns how many.
func (s *Store) ParkOrphans(ctx context.Context, owner Owner, why string) (int, error) {
	return s.endCohort(ctx, owner, func(ctx context.Context, tx pgx.Tx, waiting []*Entry) error {
		parked, err := apply(ctx, tx, column(waiting, func(e *Entry) *move { return takeAwayMove(e, route.WorkflowEnded, why) }))
		if err != nil {
			return err
		}
		var batch pgx.Batch
		queueAudit(&batch, Change{Actor: "reprise", Reason: why}, "park", waiting[0].Route, column(parked, (*move).id),
			"workflow "+owner.WorkflowID)
		return send(ctx, tx, &batch)
	})
}

// AdoptOrphans gives the waiting messages of a workflow that has gone to a new one, and returns how many.
// They keep their place in their schedules. If the old one is running after all, it finds nothing left to do.
func (s *Store) AdoptOrphans(ctx context.Context, owner Owner) (int, error) {
	return s.endCohort(ctx, owner, func(ctx context.Context, tx pgx.Tx, waiting []*Entry) error {
		_, err := apply(ctx, tx, column(waiting, regroupMove))
		return err
	})
}

// endCohort has rescue take a cohort's waiting members, and deletes the cohort.
// A member in mid-attempt is left to finish, and the cohort is then checked again soon.
func (s *Store) endCohort(ctx context.Context, owner Owner, rescue func(context.Context, pgx.Tx, []*Entry) error) (int, error) {
	var idle []*Entry
	err := transactByKey(ctx, s.hot, func(ctx context.Context, tx pgx.Tx) error {
		members, err := lockMembers(ctx, tx, owner.Cohort)
		if err != nil {
			return err
		}
		end := `delete from reprise.cohorts where id = $1`
		for _, member := range members {
			if member.claimed {
				end = `update reprise.cohorts set check_at = now() + '2 seconds', notify_at = null, joined_at = null where id = $1`
			} else if member.State.InBacklog() {
				idle = append(idle, member.Entry)
			}
		}
		if _, err := tx.Exec(ctx, end, owner.Cohort); err != nil || len(idle) == 0 {
			return err
		}
		return rescue(ctx, tx, idle)
	})
	return len(idle), err
}
