package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/view"
)

// behind is the message that the ledger row l is blocked by, and blocks how many l blocks. Each is 0 for none.
const (
	behind = `case when l.state = 'blocked' then coalesce((select head from reprise.lines where name = ` + lineOf + `), 0) else 0 end`
	blocks = `case when l.order_key is null then 0 else coalesce((
		select blocked from reprise.lines where name = ` + lineOf + ` and head = l.id), 0) end`
)

// BlockedKeys lists the order keys that have blocked messages, on a route or on all, those blocked longest first.
func (s *Store) BlockedKeys(ctx context.Context, routeName string, limit int) (view.BlockedKeys, error) {
	p := params{limit}
	onRoute := scopeOf(ctx).onRoute(&p, "r.name", routeName)
	keys, err := collectInOrder(ctx, s.pool, pgx.RowToStructByPos[view.BlockedKey], `
		select k.route, l.order_key, k.blocked, k.blocked_since, l.id, l.state, l.cause
		from (select k.* from reprise.routes r cross join lateral (
				select * from reprise.lines where route = r.name and blocked_since is not null order by blocked_since limit $1) k
			where `+onRoute+` order by blocked_since limit $1) k
		cross join lateral (select * from reprise.ledger where id = k.head offset 0) l
		order by k.blocked_since`, p...)
	return view.BlockedKeys{Items: append([]view.BlockedKey{}, keys...)}, err
}

// CountBlockedBy counts the messages that are blocked by the dead letters that match f.
func (s *Store) CountBlockedBy(ctx context.Context, f Filter) (int64, error) {
	var p params
	counts, err := search(ctx, s.pool, pgx.RowTo[int64], `select coalesce(sum(`+blocks+`), 0)::bigint
		from `+f.deadLetters(ctx).rows(&p)+` and exists (select from reprise.lines where blocked_since is not null)`, p...)
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}

// NoteOrderlyGroup records that the consumer group which a route has taken over is an orderly one.
func (s *Store) NoteOrderlyGroup(ctx context.Context, routeName, group string) error {
	_, err := s.pool.Exec(ctx, `update reprise.routes set orderly_group = $2 where name = $1`, routeName, group)
	return err
}
