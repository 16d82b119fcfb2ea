package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func TestOutageOfTemporalAndThenPostgresLosesNothingAndSpendsNoRetry(t *testing.T) {
	t.Parallel()
	const batch, attempts = 10, 3
	stack := stacktest.Start(t, "--no-ui")
	decline := func(string) (int, string) { return http.StatusInternalServerError, "declined" }
	f := newFunction(t, decline)
	orders := newTopic(t, stack.Env)
	d := e2e.New(t, stack.Env, fmt.Sprintf("routes:\n  orders: {%s, target: {http: {url: %q, timeout: 5m}}, retry: {schedule: 2s 2s}, lease: 1m}\n", orders.source(), f.url))
	db := openDatabase(t, d)
	acknowledged := func() bool { return orders.unacknowledged() == 0 }
	d.Start("worker")
	bridge := d.Start("bridge")
	orders.send(0, batch)
	db.await(batch, "cohorts where phase = 'started'")

	stack.Kill(stacktest.Temporal)
	orders.send(batch, 2*batch)
	d.Eventually("the bridge accepts without Temporal", acknowledged)
	require.NoError(t, bridge.Stop(d.Context()))
	bridge = d.Start("bridge")
	require.Equal(t, http.StatusOK, status(t, bridge.URL+"/readyz"))
	submitOrders(t, d, "orders", batch)
	require.Equal(t, 3*batch, db.count("messages"))

	// One batch is with the handler when Postgres stops, and another arrives while it is down.
	holding, letGo := context.WithCancel(t.Context())
	defer letGo()
	var entered atomic.Int64
	f.setAnswer(func(body string) (int, string) {
		entered.Add(1)
		<-holding.Done()
		return decline(body)
	})
	orders.send(3*batch, 4*batch)
	d.Eventually("the handler has them", func() bool { return entered.Load() >= batch })
	stack.Stop(stacktest.Postgres)
	letGo()
	orders.send(4*batch, 5*batch)
	d.Eventually("the bridge has failures that it cannot store", func() bool { return strings.Contains(bridge.Log(), "cannot commit") })
	for until := time.Now().Add(3 * time.Second); time.Now().Before(until); time.Sleep(100 * time.Millisecond) {
		require.Equal(t, 2*batch, orders.unacknowledged(), "the offset passed a message that is not stored")
	}
	require.Equal(t, http.StatusServiceUnavailable, status(t, bridge.URL+"/readyz"))

	stack.Resume(stacktest.Postgres)
	db.Reset()
	d.Eventually("the bridge catches up", acknowledged)
	require.Equal(t, 5*batch, db.count("messages"))
	stack.Resume(stacktest.Temporal)
	db.await(5*batch, fmt.Sprint("dead_letters where reason = 'exhausted' and attempts = ", attempts))
	// What came by HTTP intake had its first failure elsewhere.
	made := 5*batch*attempts - batch
	require.Equal(t, made, db.count("attempts where outcome = 'failed' and error like '%declined%'"))
	require.Equal(t, made, f.callCount())
}
