// Package source reads messages from RocketMQ into intake.
package source

import (
	"context"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
)

// Consume delivers a topic's messages to the route's target until ctx ends. A
// message is acknowledged once it is done or its failure is committed.
func Consume(ctx context.Context, cluster rocketmq.Cluster, sub rocketmq.Subscription, in *intake.Intake, r *delivery.Route) error {
	return rocketmq.Consume(ctx, cluster, sub, func(ctx context.Context, messages []rocketmq.Message) error {
		return Deliver(ctx, in, r, messages)
	})
}

// Deliver makes the first delivery of messages from a broker, and parks those whose body could not be decoded.
func Deliver(ctx context.Context, in *intake.Intake, r *delivery.Route, messages []rocketmq.Message) error {
	arrivals := make([]intake.Arrival, 0, len(messages))
	var damaged []intake.Failure
	for _, m := range messages {
		if m.Damage != "" {
			damaged = append(damaged, intake.Failure{Message: Plain(m), Error: m.Damage, Park: route.Undecodable})
			continue
		}
		arrival := intake.Arrival{Message: Plain(m), Deliveries: m.Deliveries}
		if m.SentBack {
			// In a retry topic the members of a producer's batch can share an ID.
			arrival.Member = m.Origin
		}
		arrivals = append(arrivals, arrival)
	}
	if _, err := in.Accept(ctx, r, damaged); err != nil {
		return err
	}
	return in.Deliver(ctx, r, arrivals)
}

// Plain is a broker's message as handlers see it.
func Plain(m rocketmq.Message) reprise.Message {
	return reprise.Message{ID: m.ID, Topic: m.Topic, Tag: m.Tag, Keys: m.Keys, Properties: m.Properties, Body: m.Body, Flag: m.Flag, BornAt: m.BornAt}
}
