package workload

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/reprise-mq/reprise/bench/internal/corpus"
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

// behindAParkedOne times healthy keys while as many messages again arrive among them, all behind one dead letter.
// The handler does not know those, so the check fails if one is delivered.
func behindAParkedOne(t *trial) {
	const stuckKey = "stuck"
	both := corpus.Corpus{Seed: t.lab.Seed, Count: 2*t.messages + 1, Size: kib}
	all := both.Messages()
	for i, m := range all {
		m.Properties[rocketmq.ShardingKeyProperty] = stuckKey
		if i < t.messages {
			m.Properties[rocketmq.ShardingKeyProperty] = fmt.Sprint("account-", i%orderKeys)
		}
	}
	healthy, stuck, blocker := all[:t.messages], all[t.messages:], all[len(all)-1]
	topic := t.fill(topicContent{both, true}, func(sender *rocketmq.Sender, topic string) {
		t.concurrently(producers, t.messages, func(i int) error {
			return errors.Join(t.send(sender, topic, healthy[i]), t.send(sender, topic, stuck[i]))
		})
	})
	f := t.function(healthy, succeeds)
	s := t.install(httpRoute(t.name, f, parkAtOnce))
	stop := s.start("serve")
	t.check(s.accept(t.name, blocker))
	stop()

	s = t.install(httpRoute(t.name, f, parkAtOnce, t.consume(topic)))
	took := t.clock(func() {
		s.start("serve")
		t.await(f)
	})
	t.until(func() bool {
		return ask[int](t, `select coalesce(sum(n), 0)::bigint from reprise.route_counts where state = 'blocked'`) == t.messages
	})
	t.verify(f)
	t.recordRate("the other keys' rate", took.from(f.FirstCall()))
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
