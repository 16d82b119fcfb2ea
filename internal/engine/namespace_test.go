package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

func TestAnotherNamespaceIsRefusedUntilTheDatabaseIsMoved(t *testing.T) {
	f := prepare(t, route.Spec{Policy: reprise.Schedule(5 * time.Second)}, always(nil))
	options := f.Options
	options.Temporal.Namespace = "absent"
	other := enginetest.Open(t, options)
	_, err := other.AddRoute(t.Context(), route.Spec{Name: "emails"}, nil)
	require.ErrorIs(t, err, store.ErrNamespace)
	require.ErrorIs(t, other.RunDispatcher(t.Context()), store.ErrNamespace)

	// The message's workflow is one that f's namespace has never heard of.
	require.NoError(t, other.Store.MoveNamespace(t.Context(), "absent"))
	f.Fail(f.orders, "m", 1)
	f.assign()
	_, err = f.DB.Exec(t.Context(), `update reprise.cohorts set started = true, notify_at = null, check_at = now()`)
	require.NoError(t, err)
	require.ErrorContains(t, f.Migrate(t.Context()), "--move-namespace")

	require.NoError(t, f.MoveNamespace(t.Context()))
	f.Start(engine.WorkerOptions{})
	f.await(1, "attempts a join reprise.messages m on m.id = a.message where outcome = 'succeeded' and finished_at >= received_at + '5 seconds'")
	require.Zero(t, f.count("dead_letters"))
}
