package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/route"
)

// Way is how a failure reached a route that drains dead letters. A consumer can both post a message and leave it
// to the broker. The two are twins: they have different dedupe keys, and must still be one record.
type Way int

// The ways. OnlyWay is for a failure that can have no twin.
const (
	OnlyWay Way = iota
	Drained
	Posted
)

// twin is the stored message that a failure also is.
type twin struct {
	id int64
	// group is empty for one that was posted, and that no dead letter has joined.
	group string
}

// findTwins returns one for each failure, or zero. All failures that have a Way must have the same. A posted
// message stands for one dead letter only, so another group's, or another member of a batch, gets its own record.
func findTwins(ctx context.Context, tx pgx.Tx, failures []Outcome) ([]twin, error) {
	twins := make([]twin, len(failures))
	first := slices.IndexFunc(failures, func(f Outcome) bool { return f.Way != OnlyWay })
	if first < 0 {
		return twins, nil
	}
	var batch pgx.Batch
	if failures[first].Way == Posted {
		batch.Queue(`select pg_advisory_xact_lock(hashtext('reprise.twins'))`)
	} else {
		batch.Queue(`select pg_advisory_xact_lock_shared(hashtext('reprise.twins'))`)
	}
	var (
		place int
		found twin
		taken = map[int64]bool{}
	)
	batch.Queue(`
		select place - 1, m.id, coalesce(m.properties ->> $4::text, '')
		from unnest($1::text[], $2::text[], $3::uuid[]) with ordinality c (route, message_id, content, place)
		cross join lateral (select * from reprise.messages where message_id = c.message_id offset 0) m
		where m.route = c.route and `+originalContent+` = c.content order by place, m.id`,
		column(failures, func(f Outcome) string { return f.Message.Route }),
		column(failures, func(f Outcome) string { return storable(f.Message.ID) }),
		column(failures, func(f Outcome) [16]byte { return f.Content }), route.GroupProperty,
	).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&place, &found.id, &found.group}, func() error {
			f := failures[place]
			named := f.Message.Properties[route.GroupProperty]
			switch {
			case twins[place].id != 0:
			case f.Way == Posted && found.group != "" && (named == "" || named == found.group):
				twins[place] = found
			case f.Way == Drained && found.group == "" && !taken[found.id]:
				twins[place], taken[found.id] = found, true
			}
			return nil
		})
		return err
	})
	return twins, send(ctx, tx, &batch)
}

// joinTwin gives a posted message its dead letter's group. If another dead letter has just
// taken it, the transaction fails, and the next try finds no twin.
func joinTwin(ctx context.Context, tx pgx.Tx, posted int64, group string) error {
	tag, err := tx.Exec(ctx, `update reprise.messages set properties = properties || jsonb_build_object($2::text, $3::text)
		where id = $1 and not properties ? $2`, posted, route.GroupProperty, group)
	if err == nil && tag.RowsAffected() == 0 {
		return fmt.Errorf("two dead letters were matched with message %d at once", posted)
	}
	return err
}
