package workload

import (
	"errors"
	"fmt"

	"github.com/reprise-mq/reprise/bench/internal/corpus"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/wire"
)

const topicQueues, producers = 8, 128

func (t *trial) cluster() rocketmq.Cluster {
	nameServers, err := rocketmq.ParseNameServers(t.env.NameServer)
	t.check(err)
	return rocketmq.Cluster{NameServers: nameServers}
}

func (t *trial) admin() *rocketmq.Admin {
	admin, err := rocketmq.NewAdmin(t.cluster())
	t.check(err)
	t.cleanups = append(t.cleanups, func() error { admin.Close(); return nil })
	return admin
}

// topic returns a topic that holds exactly c's messages.
func (t *trial) topic(c corpus.Corpus, messages []wire.IntakeMessage) string {
	return t.fill(topicContent{Corpus: c}, func(sender *rocketmq.Sender, topic string) {
		t.concurrently(producers, len(messages), func(i int) error { return t.send(sender, topic, messages[i]) })
	})
}

// fill returns the topic with this content, which produce fills if there is none yet. It also creates
// the trial's consumer group, since a push consumer is slow to find a retry topic that appears later.
func (t *trial) fill(content topicContent, produce func(sender *rocketmq.Sender, topic string)) string {
	admin := t.admin()
	t.check(admin.CreateGroup(t.ctx, t.name))
	if topic, ok := t.lab.topics[content]; ok {
		return topic
	}
	topic := "orders-" + t.name
	t.check(admin.CreateTopic(t.ctx, topic, topicQueues))
	sender, err := rocketmq.NewSender(t.cluster())
	t.check(err)
	defer sender.Close()
	produce(sender, topic)
	t.lab.topics[content] = topic
	return topic
}

func (t *trial) send(sender *rocketmq.Sender, topic string, m wire.IntakeMessage) error {
	return sender.Send(t.ctx, rocketmq.Message{ID: m.ID, Topic: topic, Tag: m.Tag, Keys: m.Keys, Properties: m.Properties,
		Body: []byte(m.Body)})
}

func (t *trial) consume(topic string) string {
	return fmt.Sprintf("source: {consume: {topic: %s, group: %s}}", topic, t.name)
}

// awaitDeadLetters returns when all the trial's messages are in its group's dead-letter topic.
func (t *trial) awaitDeadLetters() {
	admin := t.admin()
	t.until(func() bool {
		stored, err := admin.Lag(t.ctx, t.name, rocketmq.DeadLetterTopic(t.name))
		if !errors.Is(err, rocketmq.ErrNoTopic) {
			t.check(err)
		}
		return int(stored) >= t.messages
	})
}
