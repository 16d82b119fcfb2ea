package worker

import (
	"errors"
	"fmt"
	"time"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
)

// Route says where a handler's messages come from and how they are retried. Only Name is required.
//
// A route has at most one source: Consume or DeadLettersOf. With or without one,
// it takes the failures that are posted to it through the service's HTTP intake.
type Route struct {
	// Name is up to 100 letters, digits and _ . @ -. Replicas of a program use the same one, and nothing else does.
	Name string

	// Consume reads a topic, and makes each first delivery at once.
	Consume *Subscription
	// DeadLettersOf takes the dead letters of these consumer groups. The deliveries that
	// they have had count toward the policy. The property REPRISE_GROUP names each one's group.
	DeadLettersOf []string

	// Policy applies to the messages that match no rule. The zero Policy is RocketMQ's schedule.
	Policy reprise.Policy
	// Rules choose other policies. The first match wins.
	Rules []Rule

	// DedupeKey is "property:NAME", "keys" or "json:PATH", which counts together with the topic and the tag.
	// Messages that lack it, and all
	// messages if it is empty, are known by their topic, ID and content.
	DedupeKey string
	// ConflictIsDuplicate drops, rather than parks, a message with a known DedupeKey and another body.
	ConflictIsDuplicate bool
	// OrderKey says which messages are delivered one after another, also through retries: "keys", "property:NAME",
	// "json:PATH", "queue" or "none". If it is empty, a message is ordered by its sharding key or message group
	// or else, if it is for an orderly consumer, by its queue.
	OrderKey string
	// ContinueOnPark lets the messages that are behind a parked one pass it.
	ContinueOnPark bool

	// UnsafeToRepeat parks a message, rather than trying it again, after a timeout or a crash in mid-delivery.
	UnsafeToRepeat bool

	// Timeout ends a call's context and counts as a failure. The default is 10 seconds, and the limit an hour.
	Timeout time.Duration
	// Concurrency is how many calls this process makes at once. The default is 64.
	Concurrency int
	// Rate is how many calls all replicas together start in a second. 0 is no limit.
	Rate float64
}

// Subscription is a topic as one consumer group reads it. Names include any namespace: "shop%orders".
type Subscription struct {
	Topic, Group string
	// Tags, such as "paid || refunded", or SQL, an SQL92 filter on properties, selects messages.
	Tags, SQL string
	// FromLast starts a new group at the end of the topic, not at its oldest message.
	FromLast bool
	// Instance makes this a broadcast: each instance gets every message and its own retries,
	// on the route Name@Instance. It must stay the same across restarts.
	Instance string
}

// Rule gives a policy to the messages that meet all of its conditions.
type Rule struct {
	Topic      string
	Tag        string
	Properties map[string]string
	Policy     reprise.Policy
}

func (r Route) spec(target string) route.Spec {
	spec := route.Spec{
		Name: r.Name, Hosted: true, Source: "a Go program, or HTTP intake", Target: target, Policy: r.Policy,
		Dedupe:         route.Dedupe{Key: r.DedupeKey, ConflictIsDuplicate: r.ConflictIsDuplicate},
		Order:          route.Order{Key: r.OrderKey, PassParked: r.ContinueOnPark},
		UnsafeToRepeat: r.UnsafeToRepeat, Timeout: r.Timeout, Concurrency: r.Concurrency, Rate: r.Rate,
	}
	for _, rule := range r.Rules {
		spec.Rules = append(spec.Rules, route.Rule(rule))
	}
	if r.Consume != nil {
		spec.SetReads(route.Reads{Topic: r.Consume.Topic, Group: r.Consume.Group})
		if r.Consume.Instance != "" {
			spec.Name += "@" + r.Consume.Instance
		}
	} else if len(r.DeadLettersOf) > 0 {
		spec.SetReads(route.Reads{DeadLettersOf: r.DeadLettersOf})
	}
	return spec
}

// source is nil for a route that has none.
func (r Route) source(e *engine.Engine) (from engine.Source, err error) {
	switch {
	case r.Consume == nil && len(r.DeadLettersOf) == 0:
		return nil, nil
	case r.Consume != nil && len(r.DeadLettersOf) > 0:
		err = errors.New("give either Consume or DeadLettersOf, not both")
	case len(e.Brokers.Cluster.NameServers) == 0:
		err = errors.New("its source needs RocketMQ: set ROCKETMQ_NAMESRV or Config.NameServers")
	case r.Consume != nil:
		s := r.Consume
		sub := rocketmq.Subscription{Topic: s.Topic, Group: s.Group, Tags: s.Tags, SQL: s.SQL,
			FromFirst: !s.FromLast, Broadcast: s.Instance != "", Instance: s.Instance}
		from, err = e.Consume(e.Brokers, sub), sub.Check()
	default:
		for _, group := range r.DeadLettersOf {
			err = errors.Join(err, rocketmq.CheckGroup(group))
		}
		from = e.Drain(e.Brokers, source.DeadLetters{Groups: r.DeadLettersOf})
	}
	if err != nil {
		return nil, fmt.Errorf("route %s: %w", r.Name, err)
	}
	return from, nil
}
