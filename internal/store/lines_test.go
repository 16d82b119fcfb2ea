package store_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

// inLine is a failure on the route orders that has an order key.
func (d *database) inLine(key, name string, result route.Result) store.Outcome {
	c := d.message("orders", name)
	c.Entry.OrderKey = key
	return outcome(c, result)
}

// addLine stores n failures that share an order key, and returns their IDs.
func (d *database) addLine(key string, n int, result route.Result) (ids []int64) {
	failures := make([]store.Outcome, n)
	for i := range failures {
		failures[i] = d.inLine(key, fmt.Sprint(key, "-", i), result)
	}
	for _, admission := range must(d.Admit(d.ctx, failures))(d) {
		ids = append(ids, admission.ID)
	}
	return ids
}

func (d *database) states() string {
	return value[string](d, `select string_agg(state, ' ' order by id) from reprise.ledger`)
}

// brokenLines says what is wrong with the lines, by the ledger alone. $1 has the messages that were
// moving a step ago, and $2 says whether a parked message holds up others.
const brokenLines = `
	with l as (
		select id, state, cohort, order_key as key,
			state in ('waiting', 'redriving') or id in (select message from reprise.hand_backs) as moving,
			state = 'blocked' or $2 and state = 'parked' as waits
		from reprise.ledger
	), due as (
		select 'orders:' || key as name, coalesce(min(id) filter (where moving), min(id) filter (where waits)) as head,
			bool_or(moving) as moving, count(*) filter (where state = 'blocked') as blocked
		from l group by key having bool_or(moving or waits)
	)
	select array(
		select 'two of ' || key || ' move' from l where moving group by key having count(*) > 1
		union all select id || ' has overtaken' from l where moving and id <> all($1)
			and exists (select from l earlier where key = l.key and id < l.id and waits)
		union all select id || ' is blocked by nothing' from l join due on id = head where state = 'blocked'
		union all select id || ' is blocked and has a workflow' from l where state = 'blocked' and cohort is not null
		union all select 'no workflow will attempt ' || id from seen.backlog b
			where not exists (select from reprise.cohorts where id = b.cohort)
		union all select 'missing: ' || wrong from (table due except select name, head, moving, blocked from reprise.lines) wrong
		union all select 'left over: ' || name from reprise.lines where name not in (select name from due)),
		array(select id from l where moving)`

func TestRandomStepsKeepEveryLineInOrder(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{database: newDatabase(t), random: rand.New(rand.NewPCG(seed, 1))}
			blocks := seed%2 == 0
			m.register(route.Spec{Name: "orders", Policy: policy, Order: route.Order{PassParked: !blocks}})
			moving, mostBlocked := []int64{}, 0
			for n := range 300 {
				step := m.stepInLines()
				var broken []string
				require.NoError(t, m.sql.QueryRow(m.ctx, brokenLines, moving, blocks).Scan(&broken, &moving))
				require.Empty(t, broken, "after step %d, %s", n, step)
				m.requireCountsMatchRows()
				mostBlocked = max(mostBlocked, value[int](m.database, `select count(*) from reprise.ledger where state = 'blocked'`))
			}
			require.Greater(t, mostBlocked, 5)
		})
	}
}

// stepInLines does one thing to some of the stored messages, whatever their state, and returns its name.
func (m *model) stepInLines() string {
	where := func(condition string) []int64 {
		return slices.DeleteFunc(value[[]int64](m.database, `select array(select id from reprise.ledger where `+condition+` order by id)`),
			func(int64) bool { return m.chance() })
	}
	topic := store.RetryTopic{Route: "orders", Broker: handedBack.StoredAt.Broker, Topic: handedBack.StoredAt.Topic}
	step := pick(m, "intake", "intake", "attempt", "attempt", "attempt", "job", "withdraw", "park", "discard", "restore", "give up", "return")
	switch step {
	case "intake":
		var failures []store.Outcome
		for range 1 + m.random.IntN(4) {
			m.names++
			result := pick(m, failed("timeout"), route.Result{Cause: "behind"}, route.Result{Cause: "behind"}, parkedAs(route.Permanent))
			failures = append(failures, m.inLine(fmt.Sprint("k", m.names/12, m.random.IntN(2)), fmt.Sprint("m", m.names), result))
		}
		must(m.Admit(m.ctx, failures))(m.database)
	case "attempt":
		m.dispatch()
		var outcomes []store.Outcome
		for _, id := range where(`state in ('waiting', 'redriving')`) {
			result := pick(m, succeeded, succeeded, handedBack, failed("timeout"), parkedAs(route.Permanent))
			outcomes = append(outcomes, outcome(m.claimOne(id), result))
		}
		must(m.RecordOutcomes(m.ctx, outcomes))(m.database)
	case "job":
		if parked := where(`state = 'parked'`); len(parked) > 0 {
			must(m.redrive(named(parked...), store.JobOptions{NewRound: m.chance()}, m.chance()))(m.database)
		}
	case "withdraw":
		if job := value[int64](m.database, `select coalesce(max(id), 0) from reprise.jobs`); job != 0 {
			require.NoError(m.t, m.ChangeJobs(m.ctx, func(tx store.JobTx) error { return must(tx.Lock(m.ctx, job))(m.database).Withdraw(m.ctx) }))
		}
	case "park":
		must(m.ParkWaiting(m.ctx, named(where(fmt.Sprint("id % 4 = ", m.random.IntN(4)))...), oncall))(m.database)
	case "discard":
		must(m.Discard(m.ctx, named(where("true")...), oncall))(m.database)
	case "restore":
		must(m.Restore(m.ctx, named(where(fmt.Sprint("id % 4 = ", m.random.IntN(4)))...), oncall))(m.database)
	case "give up":
		require.NoError(m.t, m.LeaveAllUnconfirmed(m.ctx, topic, "no proof"))
	case "return":
		var returns []store.Return
		for _, id := range where(`state = 'handed_back'`) {
			shown := m.show(id)
			returns = append(returns, store.Return{Record: id, Key: m.message("", shown.MessageID).Key,
				Attempt: int32(shown.Attempts), Result: failed("returned")})
		}
		must(m.RecordReturns(m.ctx, returns, route.Decide))(m.database)
	}
	return step
}

func TestAFailureThatMustBeAdmittedAgainKeepsItsPlace(t *testing.T) {
	d := newDatabase(t)
	first, second, other := d.inLine("k", "first", failed("x")), d.inLine("k", "second", failed("x")), d.inLine("l", "other", failed("x"))
	claim := store.NewClaim(forever)
	must(d.ClaimKeys(d.ctx, []store.KeyClaim{{Key: first.Key, Content: first.Content, Claim: claim}}))(d)
	stateOf := func(failures ...store.Outcome) (states []store.KeyState) {
		for _, admission := range must(d.Admit(d.ctx, failures))(d) {
			states = append(states, admission.State)
		}
		return states
	}
	require.Equal(t, []store.KeyState{store.KeyBusy, store.KeyBusy, store.KeyWon}, stateOf(first, second, other))

	first.Token = claim.Token
	must(d.RecordOutcomes(d.ctx, []store.Outcome{first}))(d)
	require.Equal(t, []store.KeyState{store.KeyDuplicate, store.KeyWon}, stateOf(first, second))
	require.Equal(t, "waiting waiting blocked", d.states())
}

func TestWhatBlocksAndWhatIsBlockedCanBeSeen(t *testing.T) {
	d := newDatabase(t)
	ids := d.addLine("order-7", 3, failed("timeout"))
	d.attempt(ids[0], parkedAs(route.Permanent))

	require.Equal(t, view.Line{OrderKey: "order-7", Blocks: 2}, d.show(ids[0]).Line)
	require.Equal(t, view.Line{OrderKey: "order-7", Behind: ids[0]}, d.show(ids[2]).Line)
	require.EqualValues(t, 2, must(d.CountBlockedBy(d.ctx, store.Filter{}))(d))
	require.Equal(t, 2, must(d.Members(d.ctx, d.cohortOf(ids[0])))(d).Blocks)
	keys := must(d.BlockedKeys(d.ctx, "", 10))(d).Items
	require.Equal(t, []view.BlockedKey{{Route: "orders", OrderKey: "order-7", Blocked: 2, Since: keys[0].Since,
		Head: ids[0], HeadState: "parked", HeadCause: "declined"}}, keys)

	d.register(route.Spec{Name: "orders", Policy: policy, Order: route.Order{PassParked: true}})
	require.Equal(t, "parked waiting blocked", d.states(), "a change to on_park: continue lets them go")
}

func TestALongLineCostsNoMoreForEachOfItsMessages(t *testing.T) {
	d := newDatabase(t)
	d.exec(`analyze reprise.ledger`)
	var ids []int64
	d.reads(func(d *database) { ids = d.addLine("k", 20_000, failed("timeout")) })
	read := d.reads(func(d *database) {
		for _, id := range ids[:10] {
			must(d.ParkWaiting(d.ctx, named(id), oncall))(d)
			must(d.Discard(d.ctx, named(id), oncall))(d)
		}
	})
	require.Less(t, read, 6000)
	require.Equal(t, "waiting", d.show(ids[10]).State)
}
