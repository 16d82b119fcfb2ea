package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/route"
)

// RoutesToDispatch lists the routes that have a gathering cohort, or a workflow to start or notify.
func (s *Store) RoutesToDispatch(ctx context.Context) ([]route.Spec, error) {
	return collect(ctx, s.hot, pgx.RowTo[route.Spec], `select spec from reprise.routes
		where name in (select route from reprise.cohorts where notify_at <= now())`)
}

// Notice is a workflow that needs to be started or, if Started, told that its members changed.
type Notice struct {
	Owner
	Started  bool
	PolicyID int32
	// Until is when the notice falls due again, unless it is marked as sent.
	Until time.Time
	// MissingAttributes are the search attributes that the workflow must do without.
	MissingAttributes []string
}

// TakeNotices leases up to limit of a route's notices, starts first.
func (s *Store) TakeNotices(ctx context.Context, routeName string, limit int, lease time.Duration) ([]Notice, error) {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	return collect(ctx, s.hot, pgx.RowToStructByPos[Notice], `
		update reprise.cohorts set notify_at = now() + $3 where id = any(array(
			select id from reprise.cohorts where route = $1 and notify_at <= now() and phase <> 'gathering'
			order by phase = 'started', notify_at limit $2 for no key update skip locked))
		returning id, workflow_id, phase = 'started', policy, notify_at,
			(select missing_attributes from reprise.temporal)`, routeName, limit, lease)
}

// MarkSent clears a notice, unless a newer change has raised it again, and sets
// when to check that the workflow is still running.
func (s *Store) MarkSent(ctx context.Context, n Notice, checkIn time.Duration) error {
	_, err := s.hot.Exec(ctx, `update reprise.cohorts set phase = 'started', notify_at = nullif(notify_at, $2),
		check_at = least(check_at, now() + $3) where id = $1`, n.Cohort, n.Until, checkIn)
	return err
}

// SoleMember returns both IDs of the message in a cohort of one, or zeros if it has left.
func (s *Store) SoleMember(ctx context.Context, cohort int64) (id int64, messageID string, err error) {
	batch := batchByKey()
	batch.Queue(`select id, message_id from reprise.messages where id = (select id from reprise.ledger
		where cohort = $1 limit 1)`,
		cohort).QueryRow(func(row pgx.Row) error { return row.Scan(&id, &messageID) })
	if err = send(ctx, s.hot, batch); errors.Is(err, pgx.ErrNoRows) {
		err = nil
	}
	return id, messageID, err
}
