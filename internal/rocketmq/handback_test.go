package rocketmq_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
)

func delivery(topic string) *target.Delivery {
	return &target.Delivery{Message: &reprise.Message{ID: rocketmq.NewID(), Topic: topic, Body: []byte("order")}}
}

func handBackPosition(t *testing.T, b broker) {
	sub := b.Subscription(t, 1)
	require.NoError(t, b.Admin.CreateGroup(t.Context(), sub.Group))
	retries := rocketmq.RetryTopic(sub.Group)
	for offset := range int64(2) {
		at, err := b.HandBack(t.Context(), sub.Group, brokertest.Order(sub.Topic))
		require.NoError(t, err)
		require.Equal(t, rocketmq.Position{Broker: "broker-a", Topic: retries, Offset: offset}, at)
	}

	err := target.NewGroup(b.Sender, sub.Group).Deliver(t.Context(), delivery(sub.Topic))
	require.ErrorIs(t, err, target.ErrHandedBack)
	require.Equal(t, &target.HandedBackAt{Broker: "broker-a", Topic: retries, Offset: 2}, err)
}
