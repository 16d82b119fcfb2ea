package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/lifecycle"
	"github.com/reprise-mq/reprise/internal/route"
)

// ErrRouteInUse means that a route cannot be deleted or taken over as it is.
var ErrRouteInUse = errors.New("the route is in use")

// holdsUnfinished is true of the route r while it has a message that someone could still want delivered.
const holdsUnfinished = `(select coalesce(sum(n), 0) > 0 from reprise.route_counts
	where route = r.name and state in ('waiting', 'blocked', 'redriving', 'parked', 'handed_back'))`

// RegisterRoute stores a route's settings and returns the IDs of its policies by name. A Go program
// gets the name of one of the service's routes only if that has been removed and has no unfinished message.
func (s *Store) RegisterRoute(ctx context.Context, spec route.Spec) (map[string]int32, error) {
	policies := spec.Policies()
	ids := make(map[string]int32, len(policies))
	err := transact(ctx, s.pool, func(tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, `
			insert into reprise.routes as r (name, spec) values ($1, $2)
			on conflict (name) do update set spec = excluded.spec, registered_at = now(), seen_at = now(), removed = false,
				rate_reserved_until = case when r.spec->'rate' = excluded.spec->'rate' then r.rate_reserved_until end
			where not $3 or (r.spec->'hosted')::boolean or r.removed and not `+holdsUnfinished, spec.Name, spec, spec.Hosted)
		if err != nil {
			return err
		}
		if tag.RowsAffected() == 0 {
			return fmt.Errorf("%w: it belongs to the service's configuration: choose another name, "+
				"or take it out of that configuration and move or discard its messages", ErrRouteInUse)
		}
		var batch pgx.Batch
		batch.Queue(`insert into reprise.start_budgets (route, tokens) values ('', 'infinity'), ($1, 'infinity')
			on conflict do nothing`, spec.Name)
		for _, name := range slices.Sorted(maps.Keys(policies)) {
			batch.Queue(`insert into reprise.policies (route, name, spec) values ($1, $2, $3)
				on conflict (route, name, digest) do update set registered_at = now(), seen_at = now() returning id`,
				spec.Name, name, policies[name]).QueryRow(func(row pgx.Row) error {
				var id int32
				err := row.Scan(&id)
				ids[name] = id
				return err
			})
		}
		return send(ctx, tx, &batch)
	})
	if err != nil {
		return nil, err
	}
	return ids, s.passParked(ctx, spec.Name)
}

// ConfirmRoutes records that a process has these routes and policies, and returns those of the routes that are not stored.
func (s *Store) ConfirmRoutes(ctx context.Context, names []string, policies []int32) (missing []string, err error) {
	// Rows that another transaction has locked are passed over, since this is repeated every few seconds.
	var batch pgx.Batch
	batch.Queue(`update reprise.routes set seen_at = now(), removed = false where name = any(array(
		select name from reprise.routes where name = any($1) for no key update skip locked))`, names)
	batch.Queue(`update reprise.policies set seen_at = now() where id = any(array(
		select id from reprise.policies where id = any($1) and seen_at < now() - interval '1 minute'
		for no key update skip locked))`, policies)
	batch.Queue(`select unnest($1::text[]) except select name from reprise.routes`, names).
		Query(into(&missing, pgx.RowTo[string]))
	err = send(ctx, s.pool, &batch)
	return missing, err
}

// ConfirmWorking records that a process runs the retries of the routes on these task queues.
func (s *Store) ConfirmWorking(ctx context.Context, taskQueues []string) error {
	_, err := s.pool.Exec(ctx, `update reprise.routes set worked_at = now() where name = any(array(
		select name from reprise.routes where spec->>'task_queue' = any($1) for no key update skip locked))`, taskQueues)
	return err
}

// AnnounceWorker tells the workers of a task queue that another has begun to poll it.
func (s *Store) AnnounceWorker(ctx context.Context, taskQueue string) error {
	_, err := s.pool.Exec(ctx, `update reprise.routes set worker_joined_at = now() where name = any(array(
		select name from reprise.routes where spec->>'task_queue' = $1 order by name for no key update))`, taskQueue)
	return err
}

// MarkRemoved marks the service's routes on a task queue that its configuration
// lacks, unless a process has confirmed them more recently than unseenFor.
func (s *Store) MarkRemoved(ctx context.Context, taskQueue string, configured []string, unseenFor time.Duration) error {
	_, err := s.pool.Exec(ctx, `update reprise.routes set removed = true where name = any(array(
		select name from reprise.routes
		where not removed and not (spec->'hosted')::boolean and spec->>'task_queue' = $1
			and name <> all(coalesce($2::text[], '{}')) and seen_at <= now() - $3::interval
		order by name for no key update))`, taskQueue, configured, unseenFor)
	return err
}

// DeleteRoute forgets a route that no process has had for unseenFor or that was removed, along with its
// finished and discarded messages, and returns how many those were. It refuses while the route has any other.
func (s *Store) DeleteRoute(ctx context.Context, name string, unseenFor time.Duration, by Change) (purged int, err error) {
	if err := checkDeletable(ctx, s.pool, name, unseenFor); err != nil {
		return 0, err
	}
	for _, state := range []lifecycle.State{lifecycle.Done, lifecycle.Resolved, lifecycle.Discarded} {
		n, err := s.purgeAll(ctx, `route = $1 and state = $2 order by `+listedAt, name, state)
		if purged += n; err != nil {
			return purged, err
		}
	}
	return purged, transact(ctx, s.pool, func(tx pgx.Tx) error {
		// Whoever adds a message holds a lock on its route, so the counts are complete once we have this one.
		if _, err := tx.Exec(ctx, `select from reprise.routes where name = $1 for update`, name); err != nil {
			return err
		}
		if err := checkDeletable(ctx, tx, name, unseenFor); err != nil {
			return err
		}
		var batch pgx.Batch
		queueForgetRoutes(&batch, []string{name})
		queueAudit(&batch, by, "delete_route", name, nil, fmt.Sprintf("with %d finished or discarded messages", purged))
		return send(ctx, tx, &batch)
	})
}

func checkDeletable(ctx context.Context, q querier, name string, unseenFor time.Duration) error {
	type use struct{ Running, Holds bool }
	found, err := collect(ctx, q, pgx.RowToStructByPos[use],
		`select not removed and seen_at > now() - $2::interval, `+holdsUnfinished+` from reprise.routes r where name = $1`,
		storable(name), unseenFor)
	switch {
	case err != nil:
		return err
	case len(found) == 0:
		return fmt.Errorf("route %s %w", name, ErrNotFound)
	case found[0].Running:
		return fmt.Errorf("%w: a process still has it: take it out of the configuration, or stop its Go program", ErrRouteInUse)
	case found[0].Holds:
		return fmt.Errorf("%w: it has messages that are waiting, parked or handed back: move or discard them first",
			ErrRouteInUse)
	}
	return nil
}

func queueForgetRoutes(batch *pgx.Batch, names []string) {
	batch.Queue(`delete from reprise.routes where name = any($1)`, names)
	for _, table := range []string{"policies", "start_budgets", "answers", "cohorts", "sources", "troubles"} {
		batch.Queue(`delete from reprise.`+table+` where route = any($1)`, names)
	}
}
