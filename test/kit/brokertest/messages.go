package brokertest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
)

// Order returns a message with every field that a producer can set.
func Order(topic string) rocketmq.Message {
	return rocketmq.Message{
		ID:         rocketmq.NewID(),
		Topic:      topic,
		Tag:        "paid",
		Keys:       []string{"order-1", "客户-7"},
		Properties: map[string]string{"biz_type": "支付 😀", "note": `a="b", {0:1}`},
		Body:       []byte("\x00\xff{\"amount\": 12}"),
		Flag:       7,
	}
}

// Numbered returns n messages with the bodies "message 0" and up.
func Numbered(topic string, n int) []rocketmq.Message {
	messages := make([]rocketmq.Message, n)
	for i := range messages {
		messages[i] = rocketmq.Message{ID: rocketmq.NewID(), Topic: topic, Body: fmt.Appendf(nil, "message %d", i)}
	}
	return messages
}

// Content is the part of a message that its producer chose.
func Content(m rocketmq.Message) rocketmq.Message {
	return rocketmq.Message{ID: m.ID, Topic: m.Topic, Tag: m.Tag, Keys: m.Keys, Properties: m.Properties, Body: m.Body, Flag: m.Flag, Damage: m.Damage}
}

// RequireSaw compares content, and allows for the properties that a consumer sees besides the producer's.
func RequireSaw(t testing.TB, want, got rocketmq.Message) {
	t.Helper()
	require.Subset(t, got.Properties, want.Properties)
	got.Properties = want.Properties
	require.Equal(t, Content(want), Content(got))
}
