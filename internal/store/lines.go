package store

import (
	"context"
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/lifecycle"
)

// line is a locked row of reprise.lines: the messages of one route that share an order key.
//
// At most one of them is moving, which is to say waiting for an attempt or for its hand-back's confirmation.
// While none is, the first unfinished one has the turn: if it is blocked it starts to move, and if it is parked it holds
// up the rest, unless the route lets them pass.
type line struct {
	name    string
	head    int64
	moving  bool
	blocked int64
	// blockedBefore is the count when the line was locked.
	blockedBefore int64
	passParked    bool
	// vacated is the shared workflow in which an attempt has just ended the head's turn.
	vacated Owner
}

// lines are by name.
type lines map[string]*line

func lineName(routeName, orderKey string) string { return routeName + ":" + orderKey }

// lineOf is lineName for the ledger row l, spelled as in the index.
const lineOf = `(l.route || ':' || l.order_key)`

// changesLine reports whether the move can change which of a line's messages has the turn.
func (m *move) changesLine() bool {
	stateChanges := m.from.State != m.to.State && m.event != lifecycle.Expire
	return m.from.OrderKey != "" && (stateChanges || m.event == lifecycle.GiveUp || m.event == lifecycle.Reroute)
}

func (m *move) leavesMoving() bool { return m.to.State.InBacklog() || m.isAwaited() }

// lockLines locks the lines that the moves change, and adds a row for each that has none.
func lockLines(ctx context.Context, tx pgx.Tx, moves []*move) (lines, error) {
	routes := map[string]string{}
	for _, m := range moves {
		routes[lineName(m.to.Route, m.from.OrderKey)] = m.to.Route
		if !isNew(m) {
			routes[lineName(m.from.Route, m.from.OrderKey)] = m.from.Route
		}
	}
	// Sorted, so that two transactions cannot wait for each other's lines.
	names := slices.Sorted(maps.Keys(routes))
	locked, err := collect(ctx, tx, func(row pgx.CollectableRow) (*line, error) {
		l := &line{}
		err := row.Scan(&l.name, &l.head, &l.moving, &l.blocked, &l.passParked)
		l.blockedBefore = l.blocked
		return l, err
	}, `insert into reprise.lines as l (name, route) select * from unnest($1::text[], $2::text[])
		on conflict (name) do update set head = l.head
		returning name, head, moving, blocked, coalesce((select `+passesParked+` from reprise.routes where name = l.route), false)`,
		names, column(names, func(name string) string { return routes[name] }))
	all := make(lines, len(locked))
	for _, l := range locked {
		all[l.name] = l
	}
	return all, err
}

// passesParked is true of a route whose parked messages hold up no others.
const passesParked = `(spec->'order' @> '{"pass_parked": true}' or spec->'order' @> '{"key": "none"}')`

// holdBack blocks each message that would start to move out of turn. The moves are in ID order.
func (all lines) holdBack(moves []*move) {
	// claimed has the message that each free line will be behind once the earlier moves are written.
	claimed := map[*line]int64{}
	for _, m := range moves {
		l := all[lineName(m.to.Route, m.from.OrderKey)]
		holds := m.to.State.InBacklog() || m.to.State == lifecycle.Parked && !l.passParked
		if l.head == 0 && claimed[l] == 0 && holds {
			claimed[l] = m.id()
		}
		if m.to.State.InBacklog() && m.id() != l.head && m.id() != claimed[l] {
			m.to.State, m.to.Cohort, m.to.WorkflowID, m.needsCohort = lifecycle.Blocked, 0, m.from.WorkflowID, false
		}
	}
}

// takeIn brings the lines up to date with moves that have been written.
func (all lines) takeIn(applied []*move) {
	for _, m := range applied {
		from, to := all[lineName(m.from.Route, m.from.OrderKey)], all[lineName(m.to.Route, m.from.OrderKey)]
		if m.from.State == lifecycle.Blocked {
			from.blocked--
		}
		switch {
		case m.to.State == lifecycle.Blocked:
			to.blocked++
		case m.leavesMoving():
			to.head, to.moving = m.id(), true
		case !isNew(m) && from.head == m.id():
			from.moving = false
			if owner := (Owner{m.from.Cohort, m.from.WorkflowID}); m.attempt != nil && owner.IsShared() {
				from.vacated = owner
			}
		}
	}
}

// advance gives the turn, in each line that has no moving message, to the first that is unfinished.
func (all lines) advance(ctx context.Context, tx pgx.Tx) error {
	firsts, now, err := all.firstUnfinished(ctx, tx)
	if err != nil {
		return err
	}
	var follows []*move
	for _, l := range all {
		if l.moving {
			continue
		}
		first := firsts[l.name]
		l.head = orZero(first).ID
		if first == nil || first.State != lifecycle.Blocked {
			continue
		}
		m := followMove(first, now)
		// Staying in the workflow saves starting one for each message of a long line.
		if l.vacated.Cohort != 0 {
			l.vacated.take([]*move{m})
		}
		follows = append(follows, m)
	}
	applied, err := write(ctx, tx, inIDOrder(follows))
	if err != nil {
		return err
	}
	all.takeIn(applied)
	return all.save(ctx, tx)
}

// firstUnfinished has an entry for each line that is not moving and has such a message. It also returns the database's time.
func (all lines) firstUnfinished(ctx context.Context, tx pgx.Tx) (firsts map[string]*Entry, now time.Time, err error) {
	var names, states []string
	for _, l := range all {
		if !l.moving && l.blocked > 0 {
			names, states = append(names, l.name), append(states, string(lifecycle.Blocked))
		}
		if !l.moving && !l.passParked {
			names, states = append(names, l.name), append(states, string(lifecycle.Parked))
		}
	}
	if len(names) == 0 {
		return nil, now, nil
	}
	entries, err := collect(ctx, tx, func(row pgx.CollectableRow) (*Entry, error) {
		e := &Entry{}
		return e, row.Scan(append(e.fields(), &now)...)
	}, `select `+entryColumns+`, now() from unnest($1::text[], $2::text[]) wanted (line, state) cross join lateral (
			select * from reprise.ledger l where `+waitsInLine+` and `+lineOf+` = wanted.line and l.state = wanted.state
			order by l.id + 0 limit 1) l`, names, states)
	firsts = make(map[string]*Entry, len(entries))
	for _, e := range entries {
		if name := lineName(e.Route, e.OrderKey); firsts[name] == nil || e.ID < firsts[name].ID {
			firsts[name] = e
		}
	}
	return firsts, now, err
}

// waitsInLine is the condition on the ledger row l that lets a query use the index of lines.
const waitsInLine = `l.order_key is not null and l.state in ('blocked', 'parked')`

// save deletes the lines that hold up nothing. A parked head's workflow shows how many messages are behind
// it, and is told each time that their number has doubled.
func (all lines) save(ctx context.Context, tx pgx.Tx) error {
	var (
		free  []string
		held  []*line
		grown []int64
		batch pgx.Batch
	)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		l := all[name]
		if l.head == 0 {
			free = append(free, name)
			continue
		}
		held = append(held, l)
		if !l.moving && bits.Len64(uint64(l.blocked)) != bits.Len64(uint64(l.blockedBefore)) {
			grown = append(grown, l.head)
		}
	}
	if len(free) > 0 {
		batch.Queue(`delete from reprise.lines where name = any($1)`, free)
	}
	if len(held) > 0 {
		batch.Queue(`
			update reprise.lines set (head, moving, blocked, blocked_since) = (
				select ($2::bigint[])[i], ($3::boolean[])[i], ($4::bigint[])[i],
					case when $4[i] > 0 then coalesce(blocked_since, now()) end
				from width_bucket(name, $1::text[]) i)
			where name = any($1)`,
			column(held, func(l *line) string { return l.name }), column(held, func(l *line) int64 { return l.head }),
			column(held, func(l *line) bool { return l.moving }), column(held, func(l *line) int64 { return l.blocked }))
	}
	if len(grown) > 0 {
		// Others lock cohorts before lines, so this must not wait for one.
		batch.Queue(`update reprise.cohorts set notify_at = now() where id = any(array(
			select id from reprise.cohorts where id = any(array(select cohort from reprise.ledger where id = any($1)))
			for no key update skip locked))`, grown)
	}
	return send(ctx, tx, &batch)
}

// heldLines returns those of the names whose lines hold up a new message.
func heldLines(ctx context.Context, tx pgx.Tx, names []string) (map[string]bool, error) {
	if len(names) == 0 {
		return nil, nil
	}
	held, err := collect(ctx, tx, pgx.RowTo[string], `select name from reprise.lines where name = any($1)`, names)
	return setOf(held), err
}

// passParked lets go what waits behind a route's parked messages, once its settings allow that.
func (s *Store) passParked(ctx context.Context, routeName string) error {
	for more := true; more; {
		err := transactByKey(ctx, s.pool, func(ctx context.Context, tx pgx.Tx) error {
			all := lines{}
			stuck, err := collect(ctx, tx, func(row pgx.CollectableRow) (*line, error) {
				l := &line{passParked: true}
				return l, row.Scan(&l.name, &l.blocked)
			}, `select name, blocked from reprise.lines
				where name > $1 || ':' and name < $1 || ';' and not moving
					and (select `+passesParked+` from reprise.routes where name = $1)
				order by name limit $2 for update`, routeName, repairBatch)
			for _, l := range stuck {
				all[l.name] = l
			}
			if more = len(stuck) == repairBatch; err != nil {
				return err
			}
			return all.advance(ctx, tx)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
