package rocketmq_test

import (
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
)

func TestSendRefusesWhatCanNeverBeStored(t *testing.T) {
	t.Parallel()
	b := sharedBroker(t)
	topic := b.Subscription(t, 1).Topic
	for cause, spoil := range map[string]func(*rocketmq.Message){
		"body is empty":      func(m *rocketmq.Message) { m.Body = nil },
		"4194305 bytes":      func(m *rocketmq.Message) { m.Body = noise(4<<20 + 1) },
		"16777217 bytes":     func(m *rocketmq.Message) { m.Body = make([]byte, rocketmq.MaxBodyBytes+1) },
		`"note"`:             func(m *rocketmq.Message) { m.Properties["note"] = "a\x02DELAY\x0118" },
		`"latin"`:            func(m *rocketmq.Message) { m.Properties["latin"] = "caf\xe9" },
		`"TAGS"`:             func(m *rocketmq.Message) { m.Tag = "a\x01" },
		"the limit is 32767": func(m *rocketmq.Message) { m.Properties["note"] = strings.Repeat("x", 32767) },
		`"a.b"`:              func(m *rocketmq.Message) { m.Topic = "a.b" },
		"1 to 127":           func(m *rocketmq.Message) { m.Topic = strings.Repeat("t", 128) },
		// Within our limit, until the broker adds its own properties.
		"illegal": func(m *rocketmq.Message) {
			*m = rocketmq.Message{ID: "1", Topic: m.Topic, Body: m.Body, Properties: map[string]string{"a": strings.Repeat("x", 32750)}}
		},
	} {
		m := brokertest.Order(topic)
		spoil(&m)
		err := b.Send(t.Context(), m)
		require.ErrorIs(t, err, rocketmq.ErrInvalid, cause)
		require.ErrorContains(t, err, cause)
	}
}

func TestSendKeepsAProducersDelayButNotItsTransactionMark(t *testing.T) {
	t.Parallel()
	b := sharedBroker(t)
	sub := b.Subscription(t, 1)
	in := b.collect(t, sub)
	produced := primitive.NewMessage(sub.Topic, []byte("later")).WithDelayTimeLevel(1).WithTag("paid").WithShardingKey("customer-7")
	m := rocketmq.FromProducer(produced)
	m.Properties["TRAN_MSG"] = "true"
	sentAt := time.Now()
	b.Publish(t, m)

	got := in.await(t, 1)[0]
	require.GreaterOrEqual(t, time.Since(sentAt), 990*time.Millisecond)
	require.Len(t, got.ID, 32)
	require.Equal(t, "paid", got.Tag)
	require.Equal(t, map[string]string{"SHARDING_KEY": "customer-7"}, got.Properties)
}
