package rocketmq_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
)

func delivered(topic string, properties map[string]string) *primitive.MessageExt {
	ext := &primitive.MessageExt{Message: primitive.Message{Topic: topic, Body: []byte("body")}, OffsetMsgId: "OFFSET"}
	ext.WithProperties(properties)
	return ext
}

func TestBusinessTopicIsRestored(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ stored, noted, want string }{
		{"orders", "forwarded-by-an-application", "orders"},
		{"%RETRY%svc", "orders", "orders"},
		{"%DLQ%svc", "orders", "orders"},
		{"%DLQ%svc", "svc_orders", "svc_orders"},
		{"%DLQ%order_svc", "%RETRY%order_svc_new_orders", "new_orders"},
		{"%DLQ%svc", "%RETRY%svc+orders", "orders"},
		{"%DLQ%ns%svc", "%RETRY%ns%svc_ns%orders", "ns%orders"},
		{"%DLQ%svc", "", "%DLQ%svc"},
	} {
		require.Equal(t, c.want, rocketmq.FromClient(delivered(c.stored, map[string]string{"RETRY_TOPIC": c.noted})).Topic, c)
	}
}

func TestIDFallsBackToTheFirstStoredCopy(t *testing.T) {
	t.Parallel()
	id := func(topic string, properties map[string]string) string {
		return rocketmq.FromClient(delivered(topic, properties)).ID
	}
	require.Equal(t, "OWN", id("%DLQ%svc", map[string]string{"UNIQ_KEY": "OWN", "ORIGIN_MESSAGE_ID": "FIRST"}))
	require.Equal(t, "FIRST", id("%DLQ%svc", map[string]string{"ORIGIN_MESSAGE_ID": "FIRST"}))
	require.Equal(t, "OFFSET", id("%DLQ%svc", nil))
	require.Equal(t, "OFFSET", id("orders", map[string]string{"ORIGIN_MESSAGE_ID": "ANOTHER MESSAGE'S"}))
}

func TestClientMessageRoundTrips(t *testing.T) {
	t.Parallel()
	m := brokertest.Order("orders")
	m.Deliveries, m.Origin, m.BornAt = 3, "FIRST", time.UnixMilli(1_700_000_000_123)
	ext := rocketmq.ToClient(m)
	require.Equal(t, "paid", ext.GetTags())
	require.Contains(t, ext.String(), m.ID)
	require.Equal(t, m, rocketmq.FromClient(ext))
	require.Equal(t, "paid", ext.GetTags(), "the callback's message is left as it was")
}

func TestFromClientFinishesDecompression(t *testing.T) {
	t.Parallel()
	plain := bytes.Repeat([]byte("paid "), 1000)
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	for _, c := range []struct {
		sysFlag    int32
		body, want []byte
		damage     string
	}{
		{0x301, plain, plain, ""}, // the client has already inflated zlib
		{0x201, encoder.EncodeAll(plain, nil), plain, ""},
		{0x201, []byte("torn"), []byte("torn"), "marked as zstd"},
		{0x101, []byte("torn"), []byte("torn"), "marked as LZ4"},
		{0x701, plain, plain, "unknown"},
	} {
		ext := delivered("orders", nil)
		ext.SysFlag, ext.Body = c.sysFlag, c.body
		m := rocketmq.FromClient(ext)
		require.Equal(t, c.want, m.Body)
		require.Contains(t, m.Damage, c.damage)
		require.Equal(t, c.damage == "", m.Damage == "")
	}
}

func TestParseNameServers(t *testing.T) {
	t.Parallel()
	servers, err := rocketmq.ParseNameServers(" 10.0.0.1:9876; namesrv ,http://other:9877;[::1]:9876;namesrv:9876;\r\n")
	require.NoError(t, err)
	require.Equal(t, []string{"10.0.0.1:9876", "namesrv:9876", "other:9877", "[::1]:9876"}, servers)
	for _, bad := range []string{"", " ; ", ":9876", "host:port", "host:0", "host:70000", "http://host:8080/nsaddr", "http://host/nsaddr", "tcp://host:9876"} {
		_, err := rocketmq.ParseNameServers(bad)
		require.ErrorContains(t, err, "host:port", bad)
	}
	_, err = rocketmq.NewSender(rocketmq.Cluster{})
	require.ErrorContains(t, err, "no RocketMQ name server")
}

func TestImpossibleSubscriptionsAreRefused(t *testing.T) {
	t.Parallel()
	for cause, sub := range map[string]rocketmq.Subscription{
		"not both":      {Topic: "t", Group: "g", Tags: "a", SQL: "b > 1"},
		"instance name": {Topic: "t", Group: "g", Broadcast: true},
		"topic name":    {Group: "g"},
		"group name":    {Topic: "t", Group: "order svc"},
	} {
		require.ErrorIs(t, sub.Check(), rocketmq.ErrInvalid)
		require.ErrorContains(t, sub.Check(), cause)
	}
}
