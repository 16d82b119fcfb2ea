package engine_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

func TestReplicasShareOneRate(t *testing.T) {
	const messages, rate = 400, 100
	spec := route.Spec{Name: "orders", Policy: reprise.Schedule(step), Rate: rate, Cohort: route.Cohort{Burst: 1, MaxSize: 16}}
	f := start(t, spec, always(nil))
	var bySecond atomic.Int64
	second := enginetest.Open(t, f.Options)
	second.Add(spec, target.Handler(func(ctx context.Context, m *reprise.Message) error {
		bySecond.Add(1)
		return f.handle(ctx, m)
	}))
	second.Start(engine.WorkerOptions{})

	began := time.Now().Add(step)
	f.Fail(f.orders, "m", messages)
	f.await(0, "backlog")
	require.Positive(t, bySecond.Load())
	require.Less(t, bySecond.Load(), int64(messages))
	var calls []time.Time
	for _, times := range f.calls {
		calls = append(calls, times...)
	}
	require.Len(t, calls, messages)
	// The last replica to reserve may make its calls up to a fifth of a second early.
	span := slices.MaxFunc(calls, time.Time.Compare).Sub(began)
	require.Greater(t, span, messages/rate*time.Second-300*time.Millisecond)
}

func TestAWorkerThatJoinsInAStormTakesOverWaitingCohorts(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	spec := route.Spec{Name: "orders", Policy: reprise.Schedule(step), Concurrency: 1, Timeout: time.Hour,
		Cohort: route.Cohort{Burst: 1, MaxSize: 20}}
	f := start(t, spec, func(context.Context, *reprise.Message) error {
		<-release
		return nil
	})
	const cohorts = 20
	f.Fail(f.orders, "m", cohorts*20)
	f.await(cohorts, "cohorts where phase = 'started'")
	for _, id := range enginetest.Value[[]string](f.Engine, `select array_agg(workflow_id) from reprise.cohorts`) {
		f.eventually(func() bool {
			description, err := f.Temporal.DescribeWorkflow(t.Context(), id, "")
			if err != nil {
				return false
			}
			pending := description.RawResponse.GetPendingActivities()
			return len(pending) == 1 && pending[0].GetLastStartedTime() != nil
		})
	}

	// The first worker has every cohort's activity, and its one call hangs.
	var bySecond atomic.Int64
	second := enginetest.Open(t, f.Options)
	second.Add(spec, target.Handler(func(context.Context, *reprise.Message) error {
		bySecond.Add(1)
		return nil
	}))
	second.Start(engine.WorkerOptions{})
	f.eventually(func() bool { return bySecond.Load() >= 20 })
	require.Equal(t, 1, f.total())
}

func TestAProgramsCodecTouchesOnlyItsOwnRoutes(t *testing.T) {
	f := prepare(t, route.Spec{Policy: reprise.Schedule(step)}, always(nil))
	options := f.Options
	options.Temporal.DataConverter = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(),
		converter.NewZlibCodec(converter.ZlibCodecOptions{AlwaysEncode: true}))
	program := enginetest.Open(t, options)
	own := program.Add(route.Spec{Name: "emails", Hosted: true, Policy: reprise.Schedule(step)}, target.Handler(f.handle))
	program.Start(engine.WorkerOptions{})

	f.Fail(f.orders, "order", 1)
	program.Fail(own, "email", 1)
	f.await(1, "ledger where state = 'done'")
	require.Equal(t, 1, f.count("cohorts where route = 'orders' and phase = 'gathering'"), "the program left it alone")

	f.Start(engine.WorkerOptions{})
	f.await(0, "backlog")
	require.Equal(t, 2, f.total())
}
