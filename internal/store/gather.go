package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/lifecycle"
)

// Kind is what the messages that join one cohort have in common, besides their route.
type Kind struct {
	Policy int32
	// Retry is which retry comes next, or 0 for parked messages.
	Retry  int32
	Parked bool
	// Follows is for messages whose turn in their line has come. They share a workflow, so that their successors can too.
	Follows bool
}

// routeKind is a Kind on one route.
type routeKind struct {
	route string
	Kind
}

func (m *move) kind() routeKind {
	if m.to.State == lifecycle.Parked {
		return routeKind{m.to.Route, Kind{Policy: m.to.Policy, Parked: true}}
	}
	return routeKind{m.to.Route, Kind{Policy: m.to.Policy, Retry: m.to.Retry, Follows: m.event == lifecycle.Follow}}
}

// Owner is a workflow and its row in the cohorts table.
type Owner struct {
	Cohort     int64
	WorkflowID string
}

// sharedName takes the place of a message's ID in the ID of a workflow that several messages may share.
const sharedName = "cohort"

var unsafeInWorkflowID = regexp.MustCompile(`[^A-Za-z0-9_.@=+-]`)

// newOwner names a cohort that has yet to be inserted. A workflow ID is the route, the name and a random part.
//
// The cohort's ID is random too, because a sequence goes back when a backup is restored, and a workflow
// started since then would take another's messages for its own. It is small enough for any reader of JSON.
func newOwner(routeName, name string) Owner {
	name = unsafeInWorkflowID.ReplaceAllString(name, "_")
	return Owner{1 + rand.Int64N(9e15), fmt.Sprintf("%s:%.128s:%012x", routeName, name, rand.Int64N(1<<48))}
}

// IsShared reports whether the workflow is not named after a message, so that others may join it.
func (o Owner) IsShared() bool { return strings.Contains(o.WorkflowID, ":"+sharedName+":") }

func (o Owner) take(moves []*move) {
	for _, m := range moves {
		m.to.Cohort, m.to.WorkflowID, m.needsCohort = o.Cohort, o.WorkflowID, false
	}
}

// queueCohort inserts a cohort for moves of one kind, and has the dispatcher look at it.
func queueCohort(batch *pgx.Batch, phase, name string, moves []*move) {
	kind := moves[0].kind()
	owner := newOwner(kind.route, name)
	owner.take(moves)
	batch.Queue(`insert into reprise.cohorts (id, workflow_id, route, policy, retry, parked, follows, size, phase, notify_at)
		values ($1, $2, $3, $4, $5, $6, $7, $8, $9, now())`,
		owner.Cohort, owner.WorkflowID, kind.route, kind.Policy, kind.Retry, kind.Parked, kind.Follows, len(moves), phase)
}

// cohortRoom is where moves of one kind can go.
type cohortRoom struct {
	maxSize int
	// open is the fullest cohort that they may join, if it has an ID, and size is how many it has.
	open Owner
	size int
}

// findRoom locks, for each group of moves, its route against deletion and a gathering cohort of its kind.
// It never waits for a cohort, so the caller may hold any locks.
func findRoom(ctx context.Context, tx pgx.Tx, groups [][]*move) ([]cohortRoom, error) {
	var batch pgx.Batch
	rooms := make([]cohortRoom, len(groups))
	for i, moves := range groups {
		kind, room := moves[0].kind(), &rooms[i]
		batch.Queue(`
			select max_size, coalesce(id, 0), coalesce(workflow_id, ''), coalesce(size, 0)
			from (select (spec->'cohort'->>'max_size')::int from reprise.routes where name = $1 for key share) r (max_size)
			left join lateral (
				select id, workflow_id, size from reprise.cohorts
				where route = $1 and phase = 'gathering' and (policy, retry, parked, follows) = ($2, $3, $4, $5)
					and size < max_size
				order by size desc limit 1 for no key update skip locked) open on true`,
			kind.route, kind.Policy, kind.Retry, kind.Parked, kind.Follows).QueryRow(func(row pgx.Row) error {
			err := row.Scan(&room.maxSize, &room.open.Cohort, &room.open.WorkflowID, &room.size)
			if errors.Is(err, pgx.ErrNoRows) {
				return fmt.Errorf("route %s has been deleted", kind.route)
			}
			return err
		})
	}
	return rooms, send(ctx, tx, &batch)
}

// gather puts messages in gathering cohorts. In a storm such a cohort becomes a workflow
// as it is, so a message's row is not written to again to give it one.
func gather(ctx context.Context, tx pgx.Tx, moves []*move) error {
	groups := groupBy(moves, (*move).kind)
	rooms, err := findRoom(ctx, tx, groups)
	if err != nil {
		return err
	}
	var batch pgx.Batch
	for i, rest := range groups {
		room := rooms[i]
		if room.open.Cohort != 0 {
			joining := min(len(rest), room.maxSize-room.size)
			room.open.take(rest[:joining])
			batch.Queue(`update reprise.cohorts set size = size + $2 where id = $1`, room.open.Cohort, joining)
			rest = rest[joining:]
		}
		for part := range slices.Chunk(rest, room.maxSize) {
			queueCohort(&batch, "gathering", sharedName, part)
		}
	}
	return send(ctx, tx, &batch)
}

// startCohorts gives each group of moves a new cohort, whose workflow the dispatcher starts whatever its budget.
func startCohorts(ctx context.Context, tx pgx.Tx, groups [][]*move) error {
	var (
		alone     = only(groups, func(moves []*move) bool { return len(moves) == 1 })
		names     = map[int64]string{}
		id        int64
		messageID string
	)
	if len(alone) > 0 {
		rows, err := tx.Query(ctx, `select id, left(message_id, 128) from reprise.messages where id = any($1)`,
			column(alone, func(moves []*move) int64 { return moves[0].id() }))
		if err != nil {
			return err
		}
		if _, err := pgx.ForEachRow(rows, []any{&id, &messageID}, func() error {
			names[id] = messageID
			return nil
		}); err != nil {
			return err
		}
	}
	var batch pgx.Batch
	for _, moves := range groups {
		name, isAlone := names[moves[0].id()]
		if !isAlone {
			name = sharedName
		}
		queueCohort(&batch, "starting", name, moves)
	}
	return send(ctx, tx, &batch)
}

// startFullCohorts is startCohorts with as few cohorts as the moves' kinds and their routes allow.
func startFullCohorts(ctx context.Context, tx pgx.Tx, moves []*move) error {
	kinds := groupBy(moves, (*move).kind)
	rooms, err := findRoom(ctx, tx, kinds)
	if err != nil {
		return err
	}
	var groups [][]*move
	for i, alike := range kinds {
		groups = slices.AppendSeq(groups, slices.Chunk(alike, rooms[i].maxSize))
	}
	return startCohorts(ctx, tx, groups)
}
