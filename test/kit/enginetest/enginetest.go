// Package enginetest gives a test its own engine, database and task queue on real servers.
package enginetest

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/test/kit/seen"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// Patience is how long a test waits for a condition. It allows for a loaded machine.
const Patience = 2 * time.Minute

// Engine is a migrated engine that closes with its test.
type Engine struct {
	*engine.Engine
	Options engine.Options
	// DB is for the test's own queries, which may use the views of package seen, and for transactional handlers.
	DB *pgxpool.Pool
	t  testing.TB
}

// New opens an engine on the shared stack, whose messages are numbered from 1. Add routes, and then call Start.
func New(t testing.TB) *Engine {
	env := stacktest.Shared(t)
	e := Open(t, engine.Options{
		DatabaseURL: env.NewDatabase(t),
		Temporal:    client.Options{HostPort: env.TemporalAddress, Namespace: env.TemporalNamespace},
		TaskQueue:   stacktest.Name(t, "queue"),
	})
	require.NoError(t, e.Migrate(t.Context()))
	_, err := e.DB.Exec(t.Context(), `alter sequence reprise.message_ids restart 1;`+seen.Views)
	require.NoError(t, err)
	return e
}

// Open opens an engine without migrating. With another engine's Options it is a second replica.
// The engine goes through the shared stack's pooler, if that has one.
func Open(t testing.TB, options engine.Options) *Engine {
	pooled := options
	pooled.DatabaseURL = stacktest.Shared(t).Pooled(t, options.DatabaseURL)
	e, err := engine.Open(t.Context(), pooled)
	require.NoError(t, err)
	t.Cleanup(e.Close)
	db, err := pgxpool.New(t.Context(), options.DatabaseURL)
	require.NoError(t, err)
	t.Cleanup(db.Close)
	return &Engine{Engine: e, Options: options, DB: db, t: t}
}

// Add adds a route.
func (e *Engine) Add(spec route.Spec, to target.Target) *delivery.Route {
	r, err := e.AddRoute(e.t.Context(), engine.Setup{Spec: spec, Target: to})
	require.NoError(e.t, err)
	return r
}

// Start runs the dispatcher and a worker until stop is called or the test ends.
func (e *Engine) Start(options engine.WorkerOptions) (stop func()) {
	return e.Go(e.RunDispatcher, func(ctx context.Context) error { return e.RunWorker(ctx, options) })
}

// Go runs each function until stop is called or the test ends. None may fail.
func (e *Engine) Go(functions ...func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, run := range functions {
		running.Go(func() { assert.NoError(e.t, run(ctx)) })
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	e.t.Cleanup(stop)
	return stop
}

// Fail hands in n messages, with IDs prefix-0 and up, that have failed once.
func (e *Engine) Fail(r *delivery.Route, prefix string, n int) []intake.Receipt {
	failures := make([]intake.Failure, n)
	for i := range failures {
		id := fmt.Sprintf("%s-%d", prefix, i)
		failures[i] = intake.Failure{Message: reprise.Message{ID: id, Topic: "orders", Body: fmt.Appendf(nil, `{"order":%q}`, id)}, Error: "first delivery failed"}
	}
	receipts, err := e.Intake.Accept(e.t.Context(), r, failures)
	require.NoError(e.t, err)
	return receipts
}

// Expire deletes all that would go if it were kept for this long.
func (e *Engine) Expire(keep store.Retention) {
	require.NoError(e.t, e.Store.SetRetention(e.t.Context(), keep))
	// Keys leave one partition at a time, and there are four.
	for range 4 {
		require.NoError(e.t, e.Engine.Expire(e.t.Context()))
	}
}

// Value runs a query that returns one value.
func Value[T any](e *Engine, sql string, args ...any) T {
	e.t.Helper()
	var value T
	require.NoError(e.t, e.DB.QueryRow(e.t.Context(), sql, args...).Scan(&value), sql)
	return value
}

// Await waits until a query that returns one value returns want.
func Await[T comparable](e *Engine, want T, sql string, args ...any) {
	e.t.Helper()
	require.EventuallyWithT(e.t, func(c *assert.CollectT) {
		var got T
		require.NoError(c, e.DB.QueryRow(context.Background(), sql, args...).Scan(&got))
		require.Equal(c, want, got)
	}, Patience, 100*time.Millisecond, sql)
}
