package engine_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

func (f *fixture) runAll() {
	f.Go(func(ctx context.Context) error {
		return f.Run(ctx, engine.Parts{Sources: true, Worker: &engine.WorkerOptions{}})
	})
}

func TestARouteIsReplacedUnderLoadWithNothingLostOrRepeated(t *testing.T) {
	const messages = 3000
	f := prepare(t, route.Spec{Policy: reprise.Schedule(step)}, always(nil))
	f.runAll()
	var (
		// acknowledged is the source's offset, and running has each version's handlers that are at work.
		acknowledged atomic.Int64
		running      [4]atomic.Int64
		overlapped   atomic.Bool
	)
	released := 0
	setup := func(version int) engine.Setup {
		return engine.Setup{
			Spec:    route.Spec{Name: "payments", Hosted: true, Policy: reprise.Schedule(step), Cohort: route.Cohort{Burst: 1}},
			Release: func() { released++ },
			Source: func(ctx context.Context, r *delivery.Route) error {
				for next := acknowledged.Load(); next < int64(version+1)*messages/4; next = acknowledged.Add(50) {
					var arrivals []intake.Arrival
					for i := range int64(50) {
						arrivals = append(arrivals, arrival(fmt.Sprint("p", next+i), "x"))
					}
					if err := f.Intake.Deliver(ctx, r, arrivals); err != nil {
						return err
					}
				}
				return nil
			},
			Target: target.Handler(func(ctx context.Context, m *reprise.Message) error {
				running[version].Add(1)
				defer running[version].Add(-1)
				if version > 0 && running[version-1].Load() > 0 {
					overlapped.Store(true)
				}
				time.Sleep(20 * time.Millisecond)
				return errors.Join(f.handle(ctx, m), succeedOn(2)(ctx, m))
			}),
		}
	}
	for version := range 4 {
		_, err := f.ReplaceRoute(t.Context(), setup(version))
		require.NoError(t, err)
		f.eventually(func() bool { return acknowledged.Load() > int64(version)*messages/4+messages/8 })
	}
	broken := setup(3)
	broken.Spec.Concurrency = -1
	_, err := f.ReplaceRoute(t.Context(), broken)
	require.ErrorContains(t, err, "concurrency")

	f.await(messages, "ledger where state = 'done'")
	require.Equal(t, 2*messages, f.total(), "each fails once and succeeds once")
	require.False(t, overlapped.Load())
	require.Equal(t, 3, released)
}

func TestAStoppedRouteKeepsItsMessagesUntilItIsAddedAgain(t *testing.T) {
	f := prepare(t, route.Spec{Policy: reprise.Schedule(step)}, always(nil))
	f.runAll()
	payments := engine.Setup{Spec: route.Spec{Name: "payments", Hosted: true, Policy: reprise.Schedule(step)}, Target: target.Handler(f.handle)}
	r, err := f.AddRoute(t.Context(), payments)
	require.NoError(t, err)
	_, err = f.AddRoute(t.Context(), payments)
	require.ErrorContains(t, err, "defined twice")

	f.StopRoute("payments")
	f.Fail(r, "payment", 1)
	f.Fail(f.orders, "order", 1)
	f.await(1, "ledger where state = 'done'")
	require.Empty(t, f.of("payment-0"))

	_, err = f.AddRoute(t.Context(), payments)
	require.NoError(t, err)
	f.await(2, "ledger where state = 'done'")
	require.Len(t, f.of("payment-0"), 1)
}

func TestASourceThatIsRefusedEndsTheRunAndNamesItsRoute(t *testing.T) {
	f := prepare(t, route.Spec{}, always(nil))
	_, err := f.AddRoute(t.Context(), engine.Setup{Spec: route.Spec{Name: "emails"},
		Source: func(context.Context, *delivery.Route) error { return errDeclined }})
	require.NoError(t, err)

	err = f.Run(t.Context(), engine.Parts{Sources: true})
	require.ErrorIs(t, err, errDeclined)
	require.ErrorContains(t, err, "route emails")
}

func TestAGoProgramTakesOverOnlyARouteThatIsRemovedAndEmpty(t *testing.T) {
	f := prepare(t, route.Spec{}, always(nil))
	f.Fail(f.orders, "m", 1)
	f.StopRoute("orders")
	takeOver := func() error {
		_, err := f.AddRoute(t.Context(), engine.Setup{Spec: route.Spec{Name: "orders", Hosted: true}})
		return err
	}
	require.ErrorIs(t, takeOver(), store.ErrRouteInUse)
	require.NoError(t, f.MarkRemovedRoutes(t.Context()))
	require.ErrorIs(t, takeOver(), store.ErrRouteInUse)

	_, err := f.Store.ParkWaiting(t.Context(), store.Filter{}, store.Change{})
	require.NoError(t, err)
	_, err = f.Store.Discard(t.Context(), store.Filter{}, store.Change{})
	require.NoError(t, err)
	require.NoError(t, takeOver())
	require.Zero(t, f.count("routes where removed"))
}
