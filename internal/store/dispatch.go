package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/route"
)

// RoutesToDispatch lists the routes that have a gathering cohort, or a workflow to start or notify.
func (s *Store) RoutesToDispatch(ctx context.Context) ([]route.Spec, error) {
	return collect(ctx, s.hot, pgx.RowTo[route.Spec], `select spec from reprise.routes
		where name in (select route from reprise.cohorts where notify_at <= now())`)
}

// Gathering is a cohort that has no workflow yet, and that new messages may still join.
type Gathering struct {
	ID int64
	Kind
	// Size may be too high, since messages that leave are not taken off.
	Size int
	Age  time.Duration
}

// Bucket is a token bucket of workflow starts. It can be overdrawn by up to maxDebt of its rate.
type Bucket struct{ Burst, Rate float64 }

const maxDebt = 10 * time.Second

// tokens is what a row of start_budgets holds now, for the Bucket in $2 and $3.
const tokens = `least(tokens + extract(epoch from clock_timestamp() - counted_at)::float8 * $3, $2)`

// Budget is what a route's own bucket and that of all routes hold.
type Budget struct {
	Own, Overall float64
	// SinceShared is the time since the route's messages last had to share workflows.
	SinceShared time.Duration
}

// Plan says which gathering cohorts get workflows now, and what that costs.
type Plan struct {
	// Split are the cohorts whose messages get a workflow each.
	Split []Gathering
	// Shared has the cohorts of one kind for each shared workflow. The others' messages move to the first.
	Shared               [][]Gathering
	OwnCost, OverallCost float64
}

// Planner decides from a route's gathering cohorts, the oldest first. It may be asked more than once.
type Planner func([]Gathering, Budget) Plan

func (p Plan) isEmpty() bool { return len(p.Split)+len(p.Shared) == 0 }

// gatheringPerPlan is more than the largest burst that a route is likely to be given.
const gatheringPerPlan = 1000

// Assign ends the gathering of a route's cohorts, as plan decides, and reports whether it ended any.
// Replicas take turns at a route.
func (s *Store) Assign(ctx context.Context, routeName string, own, overall Bucket, plan Planner) (ended bool, err error) {
	err = transactByKey(ctx, s.hot, func(ctx context.Context, tx pgx.Tx) error {
		const gathering = `select id, policy, retry, parked, size, now() - created_at from reprise.cohorts
			where route = $1 and phase = 'gathering' `
		var (
			budgets       []Budget
			overallTokens float64
			cohorts       []Gathering
			read          pgx.Batch
		)
		read.Queue(`select `+tokens+`, 0::float8, clock_timestamp() - shared_at from reprise.start_budgets
			where route = $1 for update skip locked`, routeName, own.Burst, own.Rate).
			Query(into(&budgets, pgx.RowToStructByPos[Budget]))
		read.Queue(`select `+tokens+` from reprise.start_budgets where route = $1`, "", overall.Burst, overall.Rate).
			QueryRow(func(row pgx.Row) error { return row.Scan(&overallTokens) })
		read.Queue(gathering+`order by created_at limit $2`, routeName, gatheringPerPlan).
			Query(into(&cohorts, pgx.RowToStructByPos[Gathering]))
		if err := send(ctx, tx, &read); err != nil || len(budgets) == 0 || len(cohorts) == 0 {
			return err
		}
		budget := budgets[0]
		budget.Overall = overallTokens
		// A locked cohort turns new messages away to another, so cohorts are locked only
		// once there is something to do. They may have grown by then.
		if plan(cohorts, budget).isEmpty() {
			return nil
		}
		cohorts, err := collect(ctx, tx, pgx.RowToStructByPos[Gathering], gathering+`and id = any($2) order by id for update`,
			routeName, column(cohorts, Gathering.id))
		if err != nil {
			return err
		}
		slices.SortFunc(cohorts, func(a, b Gathering) int { return cmp.Compare(b.Age, a.Age) })
		p := plan(cohorts, budget)
		ended = !p.isEmpty()
		if !ended {
			return nil
		}
		if err := carryOut(ctx, tx, p); err != nil {
			return err
		}
		const spend = `update reprise.start_budgets
			set tokens = greatest(` + tokens + ` - $4, -$3 * $5::float8), counted_at = clock_timestamp(),
				shared_at = case when $6 then clock_timestamp() else shared_at end
			where route = $1`
		var write pgx.Batch
		write.Queue(spend, routeName, own.Burst, own.Rate, p.OwnCost, maxDebt.Seconds(), len(p.Shared) > 0)
		write.Queue(spend, "", overall.Burst, overall.Rate, p.OverallCost, maxDebt.Seconds(), false)
		return send(ctx, tx, &write)
	})
	return ended, err
}

func (g Gathering) id() int64 { return g.ID }

// carryOut takes a plan whose cohorts are locked.
func carryOut(ctx context.Context, tx pgx.Tx, p Plan) error {
	var (
		emptied = column(p.Split, Gathering.id)
		kept    []int64
		// mergedInto maps a cohort to the one that takes its messages.
		mergedInto = map[int64]int64{}
	)
	for _, cohorts := range p.Shared {
		// A workflow that is for one message is named after it.
		if len(cohorts) == 1 && cohorts[0].Size == 1 {
			emptied = append(emptied, cohorts[0].ID)
			continue
		}
		kept = append(kept, cohorts[0].ID)
		for _, merged := range cohorts[1:] {
			emptied, mergedInto[merged.ID] = append(emptied, merged.ID), cohorts[0].ID
		}
	}
	owners, err := collect(ctx, tx, pgx.RowToStructByPos[Owner],
		`update reprise.cohorts set phase = 'starting' where id = any($1) returning id, workflow_id`, kept)
	if err != nil || len(emptied) == 0 {
		return err
	}
	members, err := membersOf(ctx, tx, emptied...)
	if err != nil {
		return err
	}
	var (
		moves = column(members, regroupMove)
		alone [][]*move
	)
	for _, m := range moves {
		if into := slices.IndexFunc(owners, func(o Owner) bool { return o.Cohort == mergedInto[m.from.Cohort] }); into >= 0 {
			owners[into].take([]*move{m})
		} else {
			alone = append(alone, []*move{m})
		}
	}
	if err := startCohorts(ctx, tx, alone); err != nil {
		return err
	}
	if _, err := apply(ctx, tx, moves); err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `delete from reprise.cohorts where id = any($1)`, emptied)
	return err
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
