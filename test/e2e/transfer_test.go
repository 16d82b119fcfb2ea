package e2e_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"

	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/javatest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func TestExportMovesDeadLettersToAnotherDeployment(t *testing.T) {
	t.Parallel()
	const orders = 30
	from, oldRoute := deploy(t, newFunction(t, stillBroken), "retry: {max_retries: 0}")
	from.Start("bridge")
	submitOrders(t, from, oldRoute, orders)
	dir := t.TempDir()
	file := filepath.Join(dir, "orders.jsonl")
	require.Contains(t, from.MustRun("dlq", "export", "--route", oldRoute, "--out", file), "Exported 30 dead letters")
	good, err := os.ReadFile(file)
	require.NoError(t, err)

	f := newFunction(t, succeed)
	to, route := deploy(t, f, "")
	to.Start("serve")
	requireRefusal(t, to.Run("dlq", "import", file), "row 30: there is no route")
	part := filepath.Join(t.TempDir(), "part.jsonl")
	require.NoError(t, os.WriteFile(part, []byte(strings.SplitAfter(string(good), "\n")[0]), 0o600))
	requireRefusal(t, to.Run("dlq", "import", part, "--route", route), "not a whole export")
	to.MustRun("dlq", "import", part, "--route", route, "--partial")
	require.Equal(t, "Added 29 dead letters; 1 already present, 0 refused.\n", to.MustRun("dlq", "import", file, "--route", route))
	require.Equal(t, e2e.JSON[view.Message](from, "dlq", "show", "m7")[0].IdempotencyKey, e2e.JSON[view.Message](to, "dlq", "show", "m7")[0].IdempotencyKey)
	to.MustRun("dlq", "redrive", "--all", "--yes", "--wait")
	require.Contains(t, to.MustRun("dlq", "import", file, "--route", route), "Added 0 ")
	for i := range orders {
		require.Equal(t, 1, f.successes(order(i)))
	}

	// The service now fails after it has begun to answer.
	execute(t, from.DatabaseURL, `alter table reprise.revisions rename to gone`)
	requireRefusal(t, from.Run("dlq", "export", "--out", file), "did not finish")
	kept, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, good, kept)
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, left, 1)
}

func TestDashboardRowAndDrainedDeadLetterAreOneMessage(t *testing.T) {
	t.Parallel()
	env, topic, group := stacktest.Shared(t), stacktest.Name(t, "orders"), stacktest.Name(t, "svc")
	cluster := rocketmq.Cluster{NameServers: strings.Split(env.NameServer, ";")}
	admin, err := rocketmq.NewAdmin(cluster)
	require.NoError(t, err)
	defer admin.Close()
	require.NoError(t, admin.CreateTopic(t.Context(), topic, 1))
	java := javatest.Client{Version: "5", Cluster: cluster}
	java.Send(t, javatest.ProducerConfig{},
		rocketmq.Message{Topic: topic, Tag: "paid", Keys: []string{"k1", "k2"}, Body: []byte(order(0))},
		rocketmq.Message{Topic: topic, Tag: "paid", Keys: []string{"k1", "k2"}, Body: []byte(order(1))})
	java.StartConsumer(t, javatest.ConsumerConfig{Group: group, Topic: topic, Failing: true})
	var failed []rocketmq.Message
	ctx, stop := context.WithTimeout(t.Context(), e2e.Patience)
	defer stop()
	reader := rocketmq.Subscription{Topic: rocketmq.DeadLetterTopic(group), Group: stacktest.Name(t, "dashboard"), FromFirst: true}
	handle := func(_ context.Context, messages []rocketmq.Message) error {
		if failed = append(failed, messages...); len(failed) == 2 {
			stop()
		}
		return nil
	}
	require.NoError(t, rocketmq.Consume(ctx, cluster, reader, brokertest.InAnyOrder(handle)))
	require.Len(t, failed, 2)

	spreadsheet := func(messages ...rocketmq.Message) string {
		book, name := excelize.NewFile(), filepath.Join(t.TempDir(), "dlqs.xlsx")
		require.NoError(t, book.SetSheetRow("Sheet1", "A1", &[]string{"topic", "msgId", "properties", "messageBody", "bodyCRC"}))
		for i, m := range messages {
			require.NoError(t, book.SetSheetRow("Sheet1", fmt.Sprint("A", i+2), &[]string{rocketmq.DeadLetterTopic(group), m.ID,
				fmt.Sprintf("{ORIGIN_MESSAGE_ID=%s, RETRY_TOPIC=%s, KEYS=k1 k2, UNIQ_KEY=%s, TAGS=paid}", m.Origin, topic, m.ID),
				string(m.Body), fmt.Sprint(crc32.ChecksumIEEE(m.Body) & math.MaxInt32)}))
		}
		require.NoError(t, book.SaveAs(name))
		return name
	}
	target := fmt.Sprintf("target: {http: {url: %q}}, retry: {max_retries: 0}", newFunction(t, succeed).url)
	d := e2e.New(t, env, "routes:\n  orders: {"+target+"}\n")
	undrained := d.Start("bridge")
	require.Contains(t, d.MustRun("dlq", "import", spreadsheet(failed[0]), "--route", "orders"), "Added 1 ")
	require.NoError(t, undrained.Stop(d.Context()))

	d.Configure(fmt.Sprintf("routes:\n  orders: {source: {dead_letters: {group: %s}}, %s}\n", group, target))
	d.Start("bridge")
	d.Eventually("both are drained", func() bool {
		lag, err := admin.Lag(t.Context(), source.DrainGroup(group), rocketmq.DeadLetterTopic(group))
		return err == nil && lag == 0 && d.MustRun("dlq", "count", failed[1].ID) == "1\n"
	})
	require.Equal(t, "Added 0 dead letters; 2 already present, 0 refused.\n", d.MustRun("dlq", "import", spreadsheet(failed...)))
	require.Equal(t, "2\n", d.MustRun("dlq", "count"))
}
