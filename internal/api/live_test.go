package api_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/api"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

// live is a server whose route, orders, makes attempts: one retry after an hour,
// to a handler that fails the body "broken".
type live struct {
	client
	engine *enginetest.Engine
	mu     sync.Mutex
	bodies []string
}

func newLive(t *testing.T) *live {
	e := enginetest.New(t)
	l := &live{client: serve(t, api.Options{Engine: e.Engine}), engine: e}
	e.Add(route.Spec{Name: "orders", Policy: reprise.Schedule(time.Hour)}, target.Handler(func(_ context.Context, m *reprise.Message) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.bodies = append(l.bodies, string(m.Body)); string(m.Body) == "broken" {
			return errors.New("cannot parse it")
		}
		return nil
	}))
	e.Start(engine.WorkerOptions{})
	return l
}

func (l *live) delivered() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.bodies)
}

func (l *live) awaitState(id, state string) (m view.Message) {
	l.t.Helper()
	await(l.t, func() bool {
		m = l.message(id)
		return m.State == state && m.WorkflowID != ""
	})
	return m
}

func TestOfTwoOperatorsEditsExactlyOneRuns(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	as[wire.IntakeResult](l.post(intakePath, `{"messages": [{"id": "A", "body": "broken"}]}`))
	as[view.BulkResult](l.post(retries+"/now", `{"all": true}`))
	seen := l.awaitState("A", view.StateParked)

	var (
		racing    sync.WaitGroup
		operators = []string{"oncall", "support"}
		answers   = make([]answer, len(operators))
	)
	for i, name := range operators {
		racing.Go(func() {
			answers[i] = l.with(wire.ActorHeader, name).post("/v1/messages/A/edit",
				wire.EditRequest{Generation: seen.Generation, Body: new("fixed by " + name), Redrive: true, Reason: "typo"})
		})
	}
	racing.Wait()
	won := slices.IndexFunc(answers, func(a answer) bool { return a.status == http.StatusOK })
	require.NotEqual(t, -1, won)
	answers[1-won].refused(http.StatusConflict, "has changed")

	m := l.awaitState("A", view.StateResolved)
	winner := operators[won]
	require.Equal(t, []string{"broken", "fixed by " + winner}, l.delivered())
	require.Equal(t, "broken", string(l.get("/v1/messages/A/body?revision=1").body))
	require.Len(t, m.Revisions, 1)
	require.Equal(t, winner, m.Revisions[0].Actor)
	require.Equal(t, []string{"anonymous retry_now ", winner + " edit typo", winner + " redrive typo"}, trail(m.Audit))
	require.Equal(t, 1, as[wire.IntakeResult](l.post(intakePath, `{"messages": [{"id": "A", "body": "broken"}]}`)).Duplicates)

	l.engine.Expire(store.Retention{History: 0, Discarded: 0})
	require.Zero(t, enginetest.Value[int](l.engine, `select count(*) from reprise.revisions`), "the original goes when the message does")
	require.Zero(t, l.count(deadLetters, view.Filter{State: view.AnyState}))
}

func TestARestoredMessageAnswersSignalsAgain(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	as[wire.IntakeResult](l.post(intakePath, `{"messages": [{"id": "A", "body": "sound"}]}`))
	l.awaitState("A", view.StateWaiting)
	for _, step := range []string{retries + "/park", deadLetters + "/discard", deadLetters + "/restore"} {
		require.EqualValues(t, 1, as[view.BulkResult](l.post(step, `{"all": true, "reason": "test"}`)).Changed)
	}
	enginetest.Await(l.engine, 1, `select count(*) from seen.dead_letters d join reprise.cohorts c on c.id = d.cohort where c.phase = 'started'`)
	require.NoError(t, l.engine.Temporal.SignalWorkflow(t.Context(), l.message("A").WorkflowID, "", "redrive", nil))
	require.Len(t, l.awaitState("A", view.StateResolved).Audit, 4)
	require.Equal(t, []string{"sound"}, l.delivered())
}

func TestAPausedRouteAcceptsButDoesNotAttempt(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	require.True(t, as[view.Route](l.post("/v1/routes/orders/pause", wire.Why{Reason: "deploy"})).Paused)
	as[wire.IntakeResult](l.post(intakePath, `{"messages": [{"id": "A", "body": "sound"}]}`))
	l.awaitState("A", view.StateWaiting)
	require.EqualValues(t, 1, as[view.BulkResult](l.post(retries+"/now", `{"all": true}`)).Changed)
	enginetest.Await(l.engine, 1, `select count(*) from reprise.cohorts where held_at is not null`)
	require.Empty(t, l.delivered())

	require.False(t, as[view.Route](l.post("/v1/routes/orders/resume", "")).Paused)
	require.Equal(t, 2, l.awaitState("A", view.StateDone).Attempts)
	require.Equal(t, []string{"anonymous resume ", "anonymous retry_now ", "anonymous read ", "anonymous pause deploy"},
		trail(as[view.Audit](l.get("/v1/audit")).Items))
	l.post("/v1/routes/order/pause", "").refused(http.StatusNotFound, "no route")
}
