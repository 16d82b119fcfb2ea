package e2e_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func TestASchemasOwnerRunsOnFourPooledConnectionsAndLeavesNothingOnThem(t *testing.T) {
	t.Parallel()
	stack := stacktest.Shared(t)
	require.NotEmpty(t, stack.Pooler, "start the stack with --pooler")
	role := strings.ReplaceAll(stacktest.Name(t, "owner"), "-", "_")
	execute(t, stack.DatabaseURL, "create role "+role+" login password 'a-password'")
	f := newFunction(t, stillBroken)
	d := e2e.Unmigrated(t, stack, "routes:\n  orders: {retry: {schedule: 100ms, max_retries: 1}, target: {http: {url: "+f.url+"}}}\n")
	pooled := succeeds(url.Parse(stack.Pooled(t, d.DatabaseURL)))(t)
	pooled.User = url.UserPassword(role, "a-password")
	d.Runner = d.Runner.With("DATABASE_URL=" + pooled.String() + "&pool_max_conns=4")
	execute(t, d.DatabaseURL, fmt.Sprintf("revoke all on schema public from public; revoke temporary on database %s from public", pooled.Path[1:]))
	requireRefusal(t, d.Run("migrate"), "have an administrator create it")

	execute(t, d.DatabaseURL, "create schema reprise authorization "+role)
	var migrations sync.WaitGroup
	results := make([]e2e.Result, 3)
	for i := range results {
		migrations.Go(func() { results[i], _ = d.Runner.Run(d.Context(), "migrate") })
	}
	migrations.Wait()
	for _, result := range results {
		require.Contains(t, result.Stdout, "up to date", result.Stderr)
	}

	const orders = 2000
	serve := d.Start("serve")
	submitOrders(t, d, "orders", orders)
	awaitOutput(d, fmt.Sprint(orders), "dlq", "count")
	f.setAnswer(succeed)
	d.MustRun("dlq", "redrive", "--route", "orders", "--yes", "--wait")
	for i := range orders {
		require.Equal(t, 1, f.successes(order(i)))
	}
	require.Empty(t, diagnose(t, d))
	require.NoError(t, serve.Stop(d.Context()))

	// With this many transactions open at once, each of the pooler's connections has one.
	db := openDatabase(t, d)
	shared := value[int](db, "select count(*) from pg_stat_activity where usename = '"+role+"'")
	require.Positive(t, shared)
	for range shared {
		conn := succeeds(pgx.Connect(t.Context(), pooled.String()+"&default_query_exec_mode=simple_protocol"))(t)
		defer func() { _ = conn.Close(t.Context()) }()
		var left []string
		require.NoError(t, succeeds(conn.Begin(t.Context()))(t).QueryRow(t.Context(), `select array(
			select name from pg_settings where source = 'session' and name <> 'application_name'
			union all select name from pg_prepared_statements
			union all select 'a lock' from pg_locks where locktype = 'advisory' and pid = pg_backend_pid())`).Scan(&left))
		require.Empty(t, left)
	}
}

func TestAProcessWarnsAtStartWhenCommitsAreNotDurable(t *testing.T) {
	t.Parallel()
	d, _ := deploy(t, newFunction(t, succeed), "")
	require.NotContains(t, d.Start("worker").Log(), "not durable")
	d.Runner = d.Runner.With("DATABASE_URL=" + d.DatabaseURL + "&synchronous_commit=off")
	require.Regexp(t, `not durable.*"off":"synchronous_commit"`, d.Start("worker").Log())
}

func TestPromotingASynchronousStandbyInMidStormLosesNothing(t *testing.T) {
	t.Parallel()
	const orders, batch = 6000, 200
	databases := stacktest.Start(t, "--database-only", "--standby", "--database-tls")
	var failed sync.Map
	var delivered atomic.Int64
	f := newFunction(t, func(body string) (int, string) {
		if _, before := failed.LoadOrStore(body, true); !before {
			return http.StatusInternalServerError, "not yet"
		}
		delivered.Add(1)
		return succeed(body)
	})
	d, route := deploy(t, f, "retry: {schedule: 200ms, max_retries: 5}, lease: 3s")
	at := func(hosts string) string {
		address := succeeds(url.Parse(databases.DatabaseURL))(t)
		require.Equal(t, "verify-full", address.Query().Get("sslmode"))
		return strings.Replace(databases.DatabaseURL, address.Host, strings.ReplaceAll(hosts, "PRIMARY", address.Host), 1)
	}

	d.Runner = d.Runner.With("DATABASE_URL=" + strings.Replace(at("PRIMARY"), "127.0.0.1", "localhost", 1))
	requireRefusal(t, d.Run("migrate"), "failed to verify certificate")
	d.Runner = d.Runner.With("DATABASE_URL=" + at("PRIMARY,"+databases.Standby) + "&target_session_attrs=read-write")
	d.MustRun("migrate")
	d.Start("serve")

	// The producer sends a batch again until it is acknowledged, and never after that.
	next := 0
	produce := func() bool {
		if _, err := d.Client().Submit(d.Context(), route, failedOrders(next, next+batch)...); err == nil {
			next += batch
		}
		return next == orders
	}
	produce()
	d.Eventually("retries are being delivered", func() bool { return delivered.Load() > 0 })
	for next < orders/2 {
		produce()
	}
	databases.Kill(stacktest.Postgres)
	require.Less(t, delivered.Load(), int64(next), "some were acknowledged, and are yet to be delivered")
	execute(t, at(databases.Standby), "select pg_promote()")
	d.Eventually("all are acknowledged", produce)

	d.Eventually("every order is delivered", func() bool {
		for i := range orders {
			if f.successes(order(i)) == 0 {
				return false
			}
		}
		return true
	})
	awaitOutput(d, "0", "retries", "count")
	require.Equal(t, "0\n", d.MustRun("dlq", "count"))
}
