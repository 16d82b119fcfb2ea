// Package workertest opens the public Worker on a test's own database and task queue.
package workertest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
	"github.com/reprise-mq/reprise/worker"
)

// Queries that spell out a whole database, in order.
const (
	Attempts    = `select coalesce(string_agg(number || ' ' || outcome, ', ' order by message, number), '') from seen.attempts`
	DeadLetters = `select coalesce(string_agg(concat_ws(' ', state, reason, attempts), ', ' order by id), '') from seen.dead_letters`
)

// Open returns a Worker that closes with the test. Add routes, and then pass its Run to e.Go.
func Open(t testing.TB, e *enginetest.Engine, cluster rocketmq.Cluster) *worker.Worker {
	t.Helper()
	w, err := worker.Open(t.Context(), worker.Config{
		DatabaseURL: stacktest.Shared(t).Pooled(t, e.Options.DatabaseURL),
		Temporal:    &e.Options.Temporal, TaskQueue: e.Options.TaskQueue,
		NameServers: strings.Join(cluster.NameServers, ";"), AccessKey: cluster.AccessKey, SecretKey: cluster.SecretKey,
	})
	require.NoError(t, err)
	t.Cleanup(w.Close)
	return w
}
