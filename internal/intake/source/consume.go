// Package source reads messages from RocketMQ into intake.
package source

import (
	"context"
	"sync/atomic"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
)

// Consume delivers a topic's messages to the route's target until ctx ends. A
// message is acknowledged once it is done or has been committed to the ledger.
func Consume(ctx context.Context, cluster rocketmq.Cluster, sub rocketmq.Subscription, in *intake.Intake, r *delivery.Route) error {
	var foundOrderly atomic.Bool
	return rocketmq.Consume(ctx, cluster, sub, rocketmq.Handlers{
		Orderly: func(ctx context.Context) error {
			foundOrderly.Store(true)
			return in.NoteOrderlyGroup(ctx, r, sub.Group)
		},
		Queue: func(ctx context.Context, name string) rocketmq.BatchHandler {
			sequence := in.NewSequence(ctx, r)
			return func(messages []rocketmq.Message) func() error {
				queue := route.Queue{Name: name, Orderly: foundOrderly.Load() || r.OrderlyGroup() == sub.Group}
				arrivals := make([]intake.Arrival, len(messages))
				for i, m := range messages {
					arrivals[i] = ArrivalOf(m, queue)
				}
				return sequence.Add(arrivals)
			}
		},
	})
}

// ArrivalOf is a broker's message as intake takes it.
func ArrivalOf(m rocketmq.Message, from route.Queue) intake.Arrival {
	arrival := intake.Arrival{Message: Plain(m), Deliveries: m.Deliveries, Queue: from, Damage: m.Damage}
	// In a retry topic, and for rocketmq-client-go, the members of a producer's batch can share an ID.
	if m.SentBack || m.MayShareID {
		arrival.Member = m.Origin
	}
	return arrival
}

// Plain is a broker's message as handlers see it.
func Plain(m rocketmq.Message) reprise.Message {
	return reprise.Message{ID: m.ID, Topic: m.Topic, Tag: m.Tag, Keys: m.Keys, Properties: m.Properties, Body: m.Body, Flag: m.Flag, BornAt: m.BornAt}
}
