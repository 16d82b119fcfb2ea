package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/javatest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func TestARefundUnderItsPaymentsKeyIsDeliveredAndATrueDuplicateCanBeFound(t *testing.T) {
	f := newFeed(t, succeed, "dedupe: {key: keys}")
	f.Start("serve")
	publish := func(id, tag string) {
		m := rocketmq.Message{ID: id, Topic: f.sub.Topic, Tag: tag, Keys: []string{"order-7"}, Body: []byte("7")}
		brokertest.Shared(t).Publish(t, m)
		brokertest.Shared(t).AwaitLag(t, f.sub, 0)
	}
	publish("payment", "paid")
	publish("refund", "refunded")
	publish("resent", "paid")

	require.Equal(t, 2, f.successes("7"))
	for _, filter := range [][]string{{"--key", "order-7"}, {"--message-id", "resent"}, {"--route", f.route}} {
		dropped := e2e.JSON[view.Duplicate](f.Deployment, append([]string{"duplicates"}, filter...)...)
		require.Len(t, dropped, 1, filter)
		require.Equal(t, []string{"resent", "paid", "order-7"}, append([]string{dropped[0].MessageID, dropped[0].Tag}, dropped[0].Keys...))
		require.NotZero(t, dropped[0].OriginalDoneAt)
	}
	require.Empty(t, e2e.JSON[view.Duplicate](f.Deployment, "duplicates", "--key", "order-8"))

	failure := wire.IntakeMessage{ID: "failed", Keys: []string{"order-8"}, Body: "8"}
	stored := succeeds(f.Client().Submit(f.Context(), f.route, failure, failure))(t).Messages[0].ID
	require.Contains(t, f.MustRun("duplicates", "--key", "order-8"), "message "+fmt.Sprint(stored))
}

func TestAnEditHasItsOwnIdempotencyKeyAndStillStopsDuplicatesOfTheOriginal(t *testing.T) {
	t.Parallel()
	keys := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		keys <- r.Header.Get("Idempotency-Key")
		w.WriteHeader(http.StatusUnprocessableEntity)
	}))
	defer server.Close()
	d, route := deploy(t, &function{url: server.URL}, "retry: {schedule: 100ms}")
	d.Start("serve")
	failure := wire.IntakeMessage{ID: "m", Body: "wrong"}
	succeeds(d.Client().Submit(d.Context(), route, failure))(t)
	original := <-keys
	awaitOutput(d, "1", "dlq", "count")

	d.MustRun("dlq", "edit", "m", "--body", "right")
	d.Run("dlq", "redrive", "m", "--wait")
	d.Run("dlq", "redrive", "m", "--wait")
	edited := <-keys
	require.NotEqual(t, original, edited)
	require.Equal(t, edited, <-keys)
	require.Equal(t, edited, succeeds(d.Client().Message(d.Context(), "m", ""))(t).IdempotencyKey)
	require.Equal(t, 1, succeeds(d.Client().Submit(d.Context(), route, failure))(t).Duplicates)

	file := filepath.Join(t.TempDir(), "edited.jsonl")
	d.MustRun("dlq", "export", "--out", file)
	other, otherRoute := deploy(t, &function{url: server.URL}, "")
	other.Start("serve")
	other.MustRun("dlq", "import", file, "--route", otherRoute)
	require.Equal(t, edited, succeeds(other.Client().Message(other.Context(), "m", ""))(t).IdempotencyKey)
}

func TestAReportedFailureOfAHandBackContinuesItsRecord(t *testing.T) {
	t.Parallel()
	b := brokertest.Shared(t)
	sub := b.Subscription(t, 1)
	consumer := b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: sub.Group, Topic: sub.Topic})
	d := e2e.New(t, stacktest.Shared(t), "routes: {orders: {target: {consumer_group: "+sub.Group+"}, retry: {schedule: 100ms 100ms}}}")
	d.Start("serve")
	report := func(properties map[string]string) wire.Receipt {
		failure := wire.IntakeMessage{ID: "m", Topic: sub.Topic, Body: "7", Properties: properties, Error: "out of stock"}
		return succeeds(d.Client().Submit(d.Context(), "orders", failure))(t).Messages[0]
	}
	awaitDelivery := func(n int) map[string]string {
		d.Eventually("the consumer gets it", func() bool { return len(consumer.Deliveries()) == n })
		return consumer.Deliveries()[n-1].Properties
	}
	own := map[string]string{"region": "east"}
	record := report(own).ID

	first := awaitDelivery(1)
	require.Equal(t, "duplicate", report(own).Status, "the first report, sent again")
	require.Equal(t, wire.Receipt{ID: record, MessageID: "m", Status: "waiting"}, report(first))
	awaitDelivery(2)
	require.Equal(t, "duplicate", report(first).Status, "the second report, sent again")
	require.Equal(t, wire.Receipt{ID: record, MessageID: "m", Status: "parked"}, report(nil))
	require.Equal(t, 3, strings.Count(d.MustRun("dlq", "show", "m", "--json"), `"outcome":"failed"`))
}
