package store

import (
	"cmp"
	"context"
	"math/bits"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/route"
)

// Gathering is a cohort that messages may still join.
type Gathering struct {
	ID int64
	Kind
	// Size may be too high, since messages that leave are not taken off.
	Size int
	Age  time.Duration
	// HasWorkflow means that its own gathering has ended. Only the dispatcher then adds to it.
	HasWorkflow bool
	// Wait is what its members' policy has them wait for their retry.
	Wait time.Duration `db:"-"`
}

func (g Gathering) id() int64 { return g.ID }

// Bucket is a token bucket of workflow starts. It can be overdrawn by up to maxDebt of its rate.
type Bucket struct{ Burst, Rate float64 }

const maxDebt = 10 * time.Second

// tokens is what a row of start_budgets holds now, for the Bucket in $2 and $3.
const tokens = `least(tokens + extract(epoch from clock_timestamp() - counted_at)::float8 * $3, $2)`

// overallTokens reads the bucket of all routes, whose name in $1 is empty.
const overallTokens = `select ` + tokens + ` from reprise.start_budgets where route = $1`

// Budget is what a route can afford.
type Budget struct {
	// Own and Overall are what its bucket and that of all routes hold.
	Own, Overall float64
	// SinceShared is the time since the route's messages last had to share workflows.
	SinceShared time.Duration
	// Held means that the route is paused, or that its breaker is open.
	Held bool
	// Crowded means that the route has ten times its burst in open workflows, and at least a thousand.
	Crowded bool
}

// Plan says which gathering cohorts get workflows now, and what that costs.
type Plan struct {
	// Split are the cohorts whose messages get a workflow each.
	Split []Gathering
	// Shared has the cohorts for each shared workflow. The others' messages move to the first, which may have its workflow.
	Shared               [][]Gathering
	OwnCost, OverallCost float64
}

// Planner decides from a route's cohorts that messages may join, the oldest first. It may be asked more than once.
type Planner func([]Gathering, Budget) Plan

func (p Plan) cohorts() []Gathering { return slices.Concat(p.Split, slices.Concat(p.Shared...)) }

const (
	// gatheringPerPlan is more than the largest burst that a route is likely to be given.
	gatheringPerPlan = 1000

	gatheringOf = `select id, policy, retry, parked, follows, size, now() - created_at, phase <> 'gathering'
		from reprise.cohorts where route = $1 and `
	// isJoinable is true of a shared workflow with room, for as long as its incident lasts. A signal
	// to it reaches all its members, so one that someone may have looked at yesterday takes no new ones.
	isJoinable = `joined_at > now() - interval '10 minutes' and check_at is distinct from 'epoch'
		and size < (select (spec->'cohort'->>'max_size')::int from reprise.routes where name = $1)`
)

// Assign ends the gathering of a route's cohorts, as plan decides, and reports whether it ended any.
// Replicas take turns at a route.
func (s *Store) Assign(ctx context.Context, routeName string, own, overall Bucket, plan Planner) (ended bool, err error) {
	err = transactByKey(ctx, s.hot, func(ctx context.Context, tx pgx.Tx) error {
		cohorts, budget, err := s.readGathering(ctx, tx, routeName, own, overall)
		if err != nil || len(cohorts) == 0 {
			return err
		}
		// A locked cohort turns new messages away to another, so cohorts are locked only
		// once there is something to do. They may have grown by then.
		draft := plan(cohorts, budget)
		planned := draft.cohorts()
		if len(planned) == 0 {
			return nil
		}
		if draft.OverallCost > 1 {
			// Routes whose storms begin together must not each spend the same tokens.
			if err := tx.QueryRow(ctx, overallTokens+` for update`, "", overall.Burst, overall.Rate).Scan(&budget.Overall); err != nil {
				return err
			}
		}
		cohorts, err = collect(ctx, tx, pgx.RowToStructByPos[Gathering],
			gatheringOf+`id = any($2) and (phase = 'gathering' or `+isJoinable+`) order by id for update`,
			routeName, column(planned, Gathering.id))
		if err != nil {
			return err
		}
		if err := s.completeGathering(ctx, tx, cohorts); err != nil {
			return err
		}
		p := plan(cohorts, budget)
		if ended = len(p.cohorts()) > 0; !ended {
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
		if p.OverallCost > 0 {
			write.Queue(spend, "", overall.Burst, overall.Rate, p.OverallCost, maxDebt.Seconds(), false)
		}
		return send(ctx, tx, &write)
	})
	return ended, err
}

// readGathering takes the route's turn. It returns no cohorts if another replica has that, or none is without a workflow.
func (s *Store) readGathering(ctx context.Context, tx pgx.Tx, routeName string, own, overall Bucket) ([]Gathering, Budget, error) {
	var (
		budgets             []Budget
		overallNow          float64
		gathering, joinable []Gathering
		read                pgx.Batch
	)
	read.Queue(`
		select `+tokens+`, 0::float8, clock_timestamp() - shared_at,
			exists (select from reprise.routes where name = $1 and (paused or breaker = 'open')),
			exists (select from reprise.cohorts where route = $1 offset $4)
		from reprise.start_budgets where route = $1 for update skip locked`,
		routeName, own.Burst, own.Rate, max(1000, 10*int64(own.Burst))).Query(into(&budgets, pgx.RowToStructByPos[Budget]))
	read.Queue(overallTokens, "", overall.Burst, overall.Rate).QueryRow(func(row pgx.Row) error { return row.Scan(&overallNow) })
	read.Queue(gatheringOf+`phase = 'gathering' order by created_at limit $2`, routeName, gatheringPerPlan).
		Query(into(&gathering, pgx.RowToStructByPos[Gathering]))
	read.Queue(gatheringOf+isJoinable, routeName).Query(into(&joinable, pgx.RowToStructByPos[Gathering]))
	if err := send(ctx, tx, &read); err != nil || len(budgets) == 0 || len(gathering) == 0 {
		return nil, Budget{}, err
	}
	budget, cohorts := budgets[0], append(gathering, joinable...)
	budget.Overall = overallNow
	return cohorts, budget, s.completeGathering(ctx, tx, cohorts)
}

// completeGathering fills in the cohorts' waits, and puts the oldest first.
func (s *Store) completeGathering(ctx context.Context, tx pgx.Tx, cohorts []Gathering) (err error) {
	slices.SortFunc(cohorts, func(a, b Gathering) int { return cmp.Compare(b.Age, a.Age) })
	for i, c := range cohorts {
		if cohorts[i].Wait, err = s.waitBefore(ctx, tx, c.Policy, int(c.Retry)); err != nil {
			return err
		}
	}
	return nil
}

// carryOut takes a plan whose cohorts are locked.
func carryOut(ctx context.Context, tx pgx.Tx, p Plan) error {
	var (
		emptied = column(p.Split, Gathering.id)
		// mergedInto maps a cohort to the one that takes its messages.
		mergedInto = map[int64]*Owner{}
		owners     = make([]Owner, len(p.Shared))
		keep       pgx.Batch
	)
	for i, cohorts := range p.Shared {
		for _, merged := range cohorts[1:] {
			emptied, mergedInto[merged.ID] = append(emptied, merged.ID), &owners[i]
		}
		keep.Queue(`update reprise.cohorts
			set phase = case phase when 'gathering' then 'starting' else phase end, size = $2, joined_at = now()
			where id = $1 returning id, workflow_id`, cohorts[0].ID, SizeOf(cohorts)).
			QueryRow(func(row pgx.Row) error { return row.Scan(&owners[i].Cohort, &owners[i].WorkflowID) })
	}
	if err := send(ctx, tx, &keep); err != nil || len(emptied) == 0 {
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
		if owner := mergedInto[m.from.Cohort]; owner != nil {
			owner.take([]*move{m})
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
	var finish pgx.Batch
	finish.Queue(`delete from reprise.cohorts where id = any($1)`, emptied)
	for _, cohorts := range p.Shared {
		if cohorts[0].HasWorkflow {
			queueWake(&finish, cohorts, only(moves, func(m *move) bool { return m.to.Cohort == cohorts[0].ID }))
		}
	}
	return send(ctx, tx, &finish)
}

// queueWake has the dispatcher tell a workflow of the messages that have joined it, unless it will find them in time
// by itself. It is also told each time that their number has doubled, which keeps its page about right, and
// if it is held and has no member that is as good a probe.
func queueWake(batch *pgx.Batch, cohorts []Gathering, joined []*move) {
	doubled := bits.Len(uint(SizeOf(cohorts))) > bits.Len(uint(cohorts[0].Size))
	var by *time.Time
	for _, m := range joined {
		if latest := m.from.DueAt.Add(route.BatchingDelay(cohorts[1].Wait)); m.to.State.InBacklog() && (by == nil || latest.Before(*by)) {
			by = &latest
		}
	}
	batch.Queue(`update reprise.cohorts set notify_at = now() where id = $1 and ($2 or $3::timestamptz is not null and
		case when held_at is null then coalesce(wakes_at, 'infinity') > $3 else not untried end)`, cohorts[0].ID, doubled, by)
}

// SizeOf adds up the cohorts' sizes.
func SizeOf(cohorts []Gathering) (messages int) {
	for _, c := range cohorts {
		messages += c.Size
	}
	return messages
}
