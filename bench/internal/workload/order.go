package workload

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/reprise-mq/reprise/bench/internal/handler"
	"github.com/reprise-mq/reprise/bench/internal/peer"
	"github.com/reprise-mq/reprise/bench/internal/report"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/wire"
)

const orderKeys = 10_000

var (
	takes5ms        = handler.Behaviour{Delay: 5 * time.Millisecond}
	failsNowAndThen = handler.Behaviour{Delay: 5 * time.Millisecond, Failures: 1, FailingEvery: 100, Step: peer.Step}
)

// keyed gives each message one of orderKeys keys at random, and returns a topic that has each key's messages in one queue.
func (t *trial) keyed() (messages []wire.IntakeMessage, keys []int, topic string) {
	messages, keys = t.corpus(kib).Messages(), make([]int, t.messages)
	random := rand.New(rand.NewPCG(t.lab.Seed, 0))
	for i := range keys {
		keys[i] = random.IntN(orderKeys)
		messages[i].Properties[rocketmq.ShardingKeyProperty] = fmt.Sprint("account-", keys[i])
	}
	return messages, keys, t.fill(topicContent{t.corpus(kib), true}, func(sender *rocketmq.Sender, topic string) {
		t.concurrently(producers, producers, func(producer int) error {
			for i, m := range messages {
				if keys[i]%producers != producer {
					continue
				}
				if err := t.send(sender, topic, m); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// repriseInOrder has the handler check the order, unless the route is to ignore it.
func repriseInOrder(behaviour handler.Behaviour, ordered bool) func(*trial) {
	return func(t *trial) {
		messages, keys, topic := t.keyed()
		behaviour, settings := behaviour, []string{everySecond, t.consume(topic)}
		if ordered {
			behaviour.Keys = keys
		} else {
			settings = append(settings, "order: {key: none}")
		}
		f := t.function(messages, behaviour)
		t.readTopic(t.install(httpRoute(t.name, f, settings...)), f)
	}
}

func orderlyConsumer(behaviour handler.Behaviour) func(*trial) {
	return func(t *trial) {
		messages, keys, topic := t.keyed()
		behaviour := behaviour
		behaviour.Keys = keys
		f := t.function(messages, behaviour)
		p := t.peer(peer.Job{Kind: peer.ConsumerOrderly, Topic: topic, HandlerURL: f.url})
		t.recordRate(report.Rate, t.race(p, f, func() bool { return true }).from(f.FirstCall()))
	}
}
