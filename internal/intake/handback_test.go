package intake_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

// secondAttempts is a return of every stored message's second attempt.
func secondAttempts(t *testing.T, e *enginetest.Engine) []intake.Return {
	rows, err := e.DB.Query(t.Context(), `select id, dedupe_key from reprise.messages`)
	require.NoError(t, err)
	returns, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (intake.Return, error) {
		back := intake.Return{Failure: intake.Failure{Error: "the consumer failed it", Deliveries: 2}, Stamp: target.Stamp{Attempt: 2}}
		err := row.Scan(&back.Stamp.Record, &back.Stamp.Key)
		return back, err
	})
	require.NoError(t, err)
	return returns
}

func TestReturnsCountOnceUnderThePolicyTheyLeftWith(t *testing.T) {
	t.Parallel()
	const n = 3000
	e := enginetest.New(t)
	spec := route.Spec{Name: "orders", Policy: reprise.Schedule(time.Millisecond, time.Hour)}
	r := e.Add(spec, target.Handler(func(context.Context, *reprise.Message) error { return target.ErrHandedBack }))
	stop := e.Start(engine.WorkerOptions{})
	e.Fail(r, "order", n)
	enginetest.Await(e, n, `select count(done_at) from seen.dedupe`)
	stop()

	restarted := enginetest.Open(t, e.Options)
	spec.Policy = spec.Policy.WithMaxRetries(0)
	r = restarted.Add(spec, nil)
	returns := secondAttempts(t, e)
	for range 2 {
		require.NoError(t, restarted.Intake.Return(t.Context(), r, append(returns, returns...)))
	}
	enginetest.Await(e, n, `select count(*) from seen.backlog where attempts = 2 and retry = 2 and due_at > now() + '50 minutes'`)
	enginetest.Await(e, 2*n, `select count(*) from seen.attempts where outcome = 'failed'`)
	enginetest.Await(e, 0, `select count(done_at) from seen.dedupe`)
}

func TestReturnEndsTheLapsedClaimOfItsHandBack(t *testing.T) {
	t.Parallel()
	e := enginetest.New(t)
	r := e.Add(route.Spec{Name: "orders"}, nil)
	e.Fail(r, "order", 1)
	// A frozen worker has handed the message back, and would record that on waking.
	_, err := e.DB.Exec(t.Context(), `insert into reprise.claims
		select 1, cohort, now() - interval '1 second', array[id], array[version] from reprise.ledger`)
	require.NoError(t, err)

	require.NoError(t, e.Intake.Return(t.Context(), r, secondAttempts(t, e)))
	require.True(t, enginetest.Value[bool](e, `select not claimed and attempts = 1 from seen.backlog`), "the message must wait for another attempt")
}

func TestRestoredHandBackIsParkedAndOutlivesExpiryAndALateReturn(t *testing.T) {
	t.Parallel()
	e := enginetest.New(t)
	r := e.Add(route.Spec{Name: "orders", Policy: reprise.Schedule(time.Hour)},
		target.Handler(func(context.Context, *reprise.Message) error { return target.ErrHandedBack }))
	e.Start(engine.WorkerOptions{})
	id, oncall := e.Fail(r, "order", 1)[0].ID, store.Change{Actor: "oncall"}
	_, err := e.Store.ParkWaiting(t.Context(), store.Filter{}, oncall)
	require.NoError(t, err)
	redrive := func() {
		edit := store.Edit{Generation: enginetest.Value[int](e, `select generation from seen.dead_letters`),
			Apply: func(*reprise.Message) error { return nil }, Redrive: &store.Redrive{NewRound: true}}
		require.NoError(t, e.Store.Edit(t.Context(), id, edit, oncall))
		enginetest.Await(e, "handed_back", `select state from seen.dead_letters`)
	}
	redrive()

	result, err := e.Store.Restore(t.Context(), store.Filter{State: view.AnyState}, oncall)
	require.NoError(t, err)
	require.Zero(t, result.Changed, "hand-backs are restored only when asked for")
	result, err = e.Store.Restore(t.Context(), store.Filter{State: view.StateHandedBack}, oncall)
	require.NoError(t, err)
	require.EqualValues(t, 1, result.Changed)
	require.NoError(t, e.Intake.Return(t.Context(), r, secondAttempts(t, e)))
	e.Expire(store.Retention{})
	require.Equal(t, "parked", enginetest.Value[string](e, `select state from seen.dead_letters`))
	require.Zero(t, enginetest.Value[int](e, `select count(done_at) from seen.dedupe`))
	redrive()
}
