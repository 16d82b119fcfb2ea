package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/reprise-mq/reprise/internal/lifecycle"
)

// expiryBatch keeps each deletion short, so that it never holds up live work.
const expiryBatch = 5000

// Retention is how long things are kept once they are finished.
type Retention struct {
	// Dedupe is how long a finished message's duplicates are suppressed.
	Dedupe time.Duration
	// History is for finished messages and their attempts.
	History time.Duration
	// Discarded is how long a discard can be undone.
	Discarded time.Duration
	Audit     time.Duration
}

const setRetention = `update reprise.installation set (keep_dedupe, keep_history, keep_discarded, keep_audit) = ($1, $2, $3, $4)`

// SetRetention records the retention that every process applies from now on.
func (s *Store) SetRetention(ctx context.Context, r Retention) error {
	_, err := s.pool.Exec(ctx, setRetention, r.Dedupe, r.History, r.Discarded, r.Audit)
	return err
}

// SuggestRetention is SetRetention for an installation that shows no sign of a service: it has no
// retention and none of the service's routes, a day after its tables were made or upgraded.
func (s *Store) SuggestRetention(ctx context.Context, r Retention) error {
	_, err := s.pool.Exec(ctx, setRetention+` where keep_dedupe is null and created_at < now() - interval '1 day'
		and not exists (select from reprise.routes where not (spec->'hosted')::boolean)`, r.Dedupe, r.History,
		r.Discarded, r.Audit)
	return err
}

// ExpireHistory deletes the messages that finished or were discarded longer ago than
// they are kept. It reads no other message, and deletes none in any other state.
func (s *Store) ExpireHistory(ctx context.Context) error {
	for _, expired := range []string{
		`state = 'done' and changed_at < now() - (select keep_history from reprise.installation)`,
		`state = 'resolved' and changed_at < now() - (select keep_history from reprise.installation)`,
		`state = 'discarded' and changed_at < now() - (select keep_discarded from reprise.installation)`,
	} {
		if _, err := s.purgeAll(ctx, expired+` order by changed_at`); err != nil {
			return err
		}
	}
	return nil
}

// purgeAll deletes, a batch at a time, the messages whose ledger rows l meet a condition that ends in their order.
func (s *Store) purgeAll(ctx context.Context, condition string, args ...any) (total int, err error) {
	p := params(args)
	query := `select ` + entryColumns + ` from reprise.ledger l where ` + condition + ` limit ` + p.add(expiryBatch)
	return moveAll(ctx, s.pool, query, p, expiryBatch, func(e *Entry) *move { return newMove(e, lifecycle.Expire) })
}

// moveAll moves the entries that a query finds, again and again while it finds its limit. They must be in no cohort.
func moveAll(
	ctx context.Context, pool *pgxpool.Pool, query string, args []any, limit int, newMove func(*Entry) *move,
) (total int, err error) {
	for {
		var moved []*move
		err := transactByKey(ctx, pool, func(ctx context.Context, tx pgx.Tx) error {
			entries, err := collect(ctx, tx, scanEntry, query, args...)
			if err != nil {
				return err
			}
			moved, err = apply(ctx, tx, column(entries, newMove))
			return err
		})
		if err != nil {
			return total, err
		}
		total += len(moved)
		if len(moved) < limit {
			return total, nil
		}
	}
}

// queueForgetAttempts deletes the rows of attempts whose last message the moves have
// purged. From the rows that stay, it takes the errors of the messages that have gone.
func queueForgetAttempts(batch *pgx.Batch, moves []*move) {
	purged := column(only(moves, func(m *move) bool { return m.event == lifecycle.Expire }), (*move).id)
	if len(purged) == 0 {
		return
	}
	batch.Queue(`delete from reprise.attempts a
		where block = any($1) and (select true from reprise.ledger where id = any(a.messages) limit 1) is null`,
		blocksOf(purged))
	batch.Queue(`update reprise.attempts set errors = array(
			select case when ($2::bigint[])[width_bucket(id, $2)] = id then '' else error end
			from unnest(messages, errors) with ordinality each (id, error, place) order by place)
		where block = any($1) and cardinality(errors) > 1 and messages && $2`, blocksOf(purged), purged)
}

// ExpireTrails deletes the audit rows, and the notes of duplicates, that are older than they are kept.
func (s *Store) ExpireTrails(ctx context.Context) error {
	for table, keptFor := range map[string]string{"audit": "keep_audit", "duplicates": "keep_history"} {
		for more := true; more; {
			// IDs rise with time, so the oldest rows are the first.
			tag, err := s.pool.Exec(ctx, `delete from reprise.`+table+`
				where id = any(array(select id from reprise.`+table+` order by id limit $1))
					and at < now() - (select `+keptFor+` from reprise.installation)`, expiryBatch)
			if err != nil {
				return err
			}
			more = tag.RowsAffected() == expiryBatch
		}
	}
	return nil
}

// ExpireRoutes deletes the routes and the policies that no process has had for
// unseenFor and that no message uses, and the chores that have not been due for as long.
func (s *Store) ExpireRoutes(ctx context.Context, unseenFor time.Duration) error {
	return transact(ctx, s.pool, func(tx pgx.Tx) error {
		// Whoever adds a message holds a lock on its route, so the counts are complete once we have these.
		unseen, err := collect(ctx, tx, pgx.RowTo[string],
			`select name from reprise.routes where seen_at < now() - $1::interval and not spec ? 'on_demand'
			for update skip locked`, unseenFor)
		if err != nil {
			return err
		}
		empty, err := collect(ctx, tx, pgx.RowTo[string], `select unnest($1::text[])
			except select route from reprise.route_counts group by route having sum(n) > 0`, unseen)
		if err != nil {
			return err
		}
		var batch pgx.Batch
		queueForgetRoutes(&batch, empty)
		// A route's latest registration stays, since failures can be handed to a Go program's route while it is away.
		batch.Queue(`delete from reprise.policies p
			where seen_at < now() - $1::interval
				and registered_at < (select max(registered_at) from reprise.policies where route = p.route)
				and id not in (select policy from reprise.route_counts group by policy having sum(n) > 0)`, unseenFor)
		batch.Queue(`delete from reprise.chores where next_at < now() - $1::interval`, unseenFor)
		return send(ctx, tx, &batch)
	})
}
