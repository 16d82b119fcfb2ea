package e2e_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/seen"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// database looks at a deployment's tables, also while none of its processes runs.
type database struct {
	*pgxpool.Pool
	d *e2e.Deployment
	t *testing.T
}

func openDatabase(t *testing.T, d *e2e.Deployment) database {
	pool, err := pgxpool.New(t.Context(), d.DatabaseURL)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	db := database{pool, d, t}
	db.exec(seen.Views)
	return db
}

func (db database) exec(sql string) {
	db.t.Helper()
	_, err := db.Exec(db.t.Context(), sql)
	require.NoError(db.t, err)
}

func value[T any](db database, sql string) (v T) {
	db.t.Helper()
	require.NoError(db.t, db.QueryRow(db.t.Context(), sql).Scan(&v), sql)
	return v
}

func (db database) count(from string) int {
	db.t.Helper()
	return value[int](db, seen.Count(from))
}

func (db database) await(want int, from string) {
	db.t.Helper()
	db.d.Eventually(fmt.Sprintf("there are %d %s", want, from), func() bool { return db.count(from) == want })
}

// topic is a new topic, with a consumer group of the same name.
type topic struct {
	name   string
	admin  *rocketmq.Admin
	sender *rocketmq.Sender
	t      *testing.T
}

func newTopic(t *testing.T, stack stacktest.Env) topic {
	cluster := rocketmq.Cluster{NameServers: []string{stack.NameServer}}
	admin, err := rocketmq.NewAdmin(cluster)
	require.NoError(t, err)
	t.Cleanup(admin.Close)
	sender, err := rocketmq.NewSender(cluster)
	require.NoError(t, err)
	t.Cleanup(sender.Close)
	name := stacktest.Name(t, "orders")
	require.NoError(t, admin.CreateTopic(t.Context(), name, 2))
	return topic{name, admin, sender, t}
}

func (p topic) source() string {
	return fmt.Sprintf("source: {consume: {topic: %s, group: %[1]s}}", p.name)
}

// send publishes the orders from first up to, but without, end.
func (p topic) send(first, end int) {
	for i := first; i < end; i++ {
		require.NoError(p.t, p.sender.Send(p.t.Context(), rocketmq.Message{Topic: p.name, Body: []byte(order(i))}))
	}
}

// unacknowledged counts the messages from the group's committed offsets on.
func (p topic) unacknowledged() int {
	lag, err := p.admin.Lag(p.t.Context(), p.name, p.name)
	require.NoError(p.t, err)
	return int(lag)
}

func dialTemporal(t *testing.T) client.Client {
	stack := stacktest.Shared(t)
	c, err := client.NewLazyClient(client.Options{HostPort: stack.TemporalAddress, Namespace: stack.TemporalNamespace})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func historyOf(t *testing.T, c client.Client, workflowID string) (all []*history.HistoryEvent) {
	for events := c.GetWorkflowHistory(t.Context(), workflowID, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(t, err)
		all = append(all, event)
	}
	return all
}
