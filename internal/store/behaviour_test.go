package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

// listed returns the state of each dead letter that the filter finds, and checks its count and its export.
func (d *database) listed(f store.Filter) (states []string) {
	d.t.Helper()
	for _, item := range must(d.DeadLetters(d.ctx, f, view.Page{Limit: 100}))(d).Items {
		states = append(states, item.State)
	}
	require.EqualValues(d.t, len(states), must(d.CountDeadLetters(d.ctx, f))(d))
	var exported []string
	require.NoError(d.t, d.EachLetter(d.ctx, must(d.DeadLetterIDs(d.ctx, f))(d), func(l *store.Letter) error {
		exported = append(exported, l.State)
		return nil
	}))
	require.ElementsMatch(d.t, states, exported)
	return states
}

func TestAScheduledRetryThatIsHandedBackIsListedKeptAndRestored(t *testing.T) {
	d := newDatabase(t)
	id := d.add("m", 1, failed("timeout"))[0]
	d.attempt(id, handedBack)
	d.expire(store.Retention{})

	require.Equal(t, []string{"handed_back"}, d.listed(store.Filter{State: view.StateHandedBack}))
	require.Equal(t, "broker-a %RETRY%shop 7", value[string](d, `select concat_ws(' ', broker, topic, queue_offset) from reprise.hand_backs`))
	require.EqualValues(t, 1, must(d.Restore(d.ctx, store.Filter{State: view.StateHandedBack}, oncall))(d).Changed)
	m := d.show(id)
	require.Equal(t, []string{"parked", "operator", "timeout (in full)"}, []string{m.State, m.Reason, m.Error})
	require.False(t, m.ParkedAt.IsZero())
}

func TestAMessageThatARetryFinishedIsFoundByItsKeyWithItsAttempts(t *testing.T) {
	d := newDatabase(t)
	id := d.add("m", 2, failed("timeout"))[0]
	d.attempt(id, succeeded)

	require.Equal(t, []string{"done"}, d.listed(store.Filter{State: view.AnyState, Key: "m-0"}))
	require.Equal(t, []string{"done"}, d.listed(store.Filter{State: view.StateDone, Error: "IN FULL"}))
	require.Empty(t, d.listed(store.Filter{State: view.AnyState}), "it has never been a dead letter")
	history := d.show(id).History
	require.Equal(t, []string{"failed", "succeeded"}, []string{history[0].Outcome, history[1].Outcome})
}

func TestAttemptsThatEndAlikeShareARowAndStillReadApart(t *testing.T) {
	d := newDatabase(t)
	d.exec(`alter sequence reprise.message_ids restart 256`)
	ids := d.add("m", 256, failed("timeout"))
	_, claimed := d.claim(d.cohortOf(ids[0]), func(int64) bool { return true })
	outcomes := make([]store.Outcome, len(claimed))
	for i, c := range claimed {
		result := failed([]string{"even", `"odd"\`}[i%2])
		result.Duration = time.Duration(i) * time.Millisecond
		outcomes[i] = outcome(c, result)
	}
	must(d.RecordOutcomes(d.ctx, outcomes))(d)

	require.Equal(t, 4, value[int](d, `select count(*) from reprise.attempts`))
	m := d.show(ids[101])
	require.Equal(t, `"odd"\ (in full)`, m.Error)
	require.Equal(t, view.Attempt{Number: 2, Retry: 1, FinishedAt: m.History[1].FinishedAt, DurationMS: 101, Outcome: "failed", Error: m.Error}, m.History[1])
	require.EqualValues(t, 128, must(d.CountRetries(d.ctx, store.Filter{Error: "even"}))(d))
}

func TestADeadLetterKeepsItsCauseThroughAnOutage(t *testing.T) {
	d := newDatabase(t)
	id := d.add("m", 1, parkedAs(route.Permanent))[0]
	job := must(d.redrive(named(id), store.JobOptions{}, true))(d)
	d.attempt(id, route.Result{Outcome: route.Held, Error: "connection refused", Cause: "connection refused"})
	require.NoError(t, d.ChangeJobs(d.ctx, func(tx store.JobTx) error { return must(tx.Lock(d.ctx, job))(d).Withdraw(d.ctx) }))

	m := d.show(id)
	require.Equal(t, []string{"parked", "declined", "declined (in full)"}, []string{m.State, m.Cause, m.Error})
}

func TestADeliveryThatIsUnsafeToRepeatAndWasCutOffIsParkedAsUnknown(t *testing.T) {
	t.Run("when its failure is then reported", func(t *testing.T) {
		d := newDatabase(t)
		c, claim := d.message("orders", "m-0"), store.NewClaim(time.Millisecond)
		must(d.ClaimKeys(d.ctx, []store.KeyClaim{{Key: c.Key, Content: c.Content, Claim: claim}}))(d)
		c.Token = claim.Token
		require.NoError(t, d.MarkBeginning(d.ctx, c, store.Unsuspected, true))
		d.exec(`select pg_sleep(0.01)`)

		require.Equal(t, "outcome_unknown", d.show(d.add("m", 1, failed("timeout"))[0]).Reason)
	})
	for name, takeAway := range map[string]func(*database, int64){
		"when its workflow is terminated": func(d *database, id int64) {
			must(d.ParkOrphans(d.ctx, store.Owner{Cohort: d.cohortOf(id)}, "its workflow was terminated"))(d)
		},
		"when someone parks it": func(d *database, id int64) { must(d.ParkWaiting(d.ctx, named(id), oncall))(d) },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDatabase(t)
			id := d.add("m", 1, failed("timeout"))[0]
			require.NoError(t, d.MarkBeginning(d.ctx, d.claimOne(id), store.Unsuspected, true))
			d.lapseClaims()
			takeAway(d, id)

			require.Equal(t, "outcome_unknown", d.show(id).Reason)
		})
	}
}

func TestAnUndecodableMessageIsRedrivenOnlyOnceEditedOrByName(t *testing.T) {
	d := newDatabase(t)
	damaged, sound := d.add("damaged", 3, parkedAs(route.Undecodable)), d.add("sound", 1, parkedAs(route.Permanent))
	edit := func(id int64, change func(*reprise.Message)) {
		require.NoError(t, d.Edit(d.ctx, id, store.Edit{Generation: 1, Apply: func(m *reprise.Message) error { change(m); return nil }}, oncall))
	}
	edit(damaged[0], func(m *reprise.Message) { m.Body = []byte("mended") })
	edit(damaged[1], func(m *reprise.Message) { m.Properties["note"] = "still compressed" })
	redriving := func() []int64 { return value[[]int64](d, `select array(select id from seen.backlog order by id)`) }

	must(d.ApplySignal(d.ctx, store.Signal{Owner: store.Owner{Cohort: d.cohortOf(sound[0])}, Route: "orders", Action: "redrive"}))(d)
	require.Equal(t, []int64{damaged[0], sound[0]}, redriving())
	_, err := d.redrive(store.Filter{Route: "orders"}, store.JobOptions{}, true)
	require.ErrorIs(t, err, store.ErrNothingSelected)

	must(d.redrive(named(damaged[2]), store.JobOptions{}, true))(d)
	d.attempt(damaged[2], failed("not JSON"))
	require.Equal(t, "redrive_failed", d.show(damaged[2]).Reason)
	_, err = d.redrive(store.Filter{Route: "orders"}, store.JobOptions{}, true)
	require.ErrorIs(t, err, store.ErrNothingSelected, "its body is as it was, whatever its reason is now")
}

func TestEveryTableCanBeReplicated(t *testing.T) {
	d := newDatabase(t)
	require.Equal(t, []string{}, value[[]string](d, `select array(
		select relname::text from pg_class c
		where relnamespace = 'reprise'::regnamespace and relkind = 'r' and relreplident <> 'f'
			and not exists (select from pg_index where indrelid = c.oid and indisprimary))`))
}

func TestWritesWaitOutAFailoverAndThenWorkOnTheSameStore(t *testing.T) {
	d := newDatabase(t)
	setReadOnly := func(value string) {
		d.exec(`do $$ begin execute format('alter database %I set default_transaction_read_only = ` + value + `', current_database()); end $$`)
	}
	setReadOnly("on")
	during, err := store.Open(d.ctx, d.url)
	require.NoError(t, err)
	defer during.Close()
	admit := func() error {
		_, err := during.Admit(d.ctx, []store.Outcome{outcome(d.message("orders", uuid.NewString()), failed("timeout"))})
		return err
	}
	require.True(t, store.Unavailable(admit()))
	require.Error(t, during.Ping(d.ctx))

	setReadOnly("off")
	require.NoError(t, admit())
	require.NoError(t, during.Ping(d.ctx))
}

func TestARouteHasABoundedNumberOfCauses(t *testing.T) {
	d := newDatabase(t)
	park := func(from, to int) (last int64) {
		var failures []store.Outcome
		for i := from; i < to; i++ {
			result := failed(fmt.Sprint("bug ", i))
			result.Park = route.Permanent
			failures = append(failures, outcome(d.message("orders", fmt.Sprint(from, "-", i)), result))
		}
		return must(d.Admit(t.Context(), failures))(d)[len(failures)-1].ID
	}
	park(0, store.MaxCauses-1)
	beyond := d.show(park(store.MaxCauses-1, store.MaxCauses+50))

	require.Equal(t, store.OtherCauses, beyond.Cause)
	require.Contains(t, beyond.Error, fmt.Sprint("bug ", store.MaxCauses+49))
	require.Equal(t, "bug 7", d.show(park(7, 8)).Cause)
	require.Equal(t, store.MaxCauses+1, value[int](d, `select count(distinct cause_id) from reprise.ledger`))
	d.requireCountsMatchRows()
}

func TestWorkflowsThatABulkRedriveEmptiesAreToldOverTime(t *testing.T) {
	d := newDatabase(t)
	ids := d.add("m", 203, parkedAs(route.Exhausted))
	must(d.Assign(d.ctx, "orders", store.Bucket{}, store.Bucket{},
		func(cohorts []store.Gathering, _ store.Budget) store.Plan { return store.Plan{Split: cohorts} }))(d)
	toldLater := func(redriven []int64) int {
		d.exec(`update reprise.cohorts set phase = 'started', notify_at = null`)
		cohorts := value[[]int64](d, `select array_agg(cohort) from reprise.ledger where id = any($1)`, redriven)
		must(d.redrive(named(redriven...), store.JobOptions{}, true))(d)
		require.Equal(t, len(redriven),
			value[int](d, `select count(*) from reprise.cohorts where id = any($1) and notify_at < now() + '21 seconds'`, cohorts))
		return value[int](d, `select count(*) from reprise.cohorts where id = any($1)
			and notify_at > (select max(changed_at) from reprise.ledger)`, cohorts)
	}
	require.Zero(t, toldLater(ids[:3]))
	require.Greater(t, toldLater(ids[3:]), 190)
}
