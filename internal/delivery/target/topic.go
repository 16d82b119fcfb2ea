package target

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
)

type topicTarget struct {
	sender *rocketmq.Sender
	topic  string
}

// NewTopic returns a target that publishes each message, under its own ID, to a topic, where every
// subscribed group will see it. With an empty name, each message goes to its own topic.
func NewTopic(sender *rocketmq.Sender, topic string) Target {
	return topicTarget{sender, topic}
}

func (t topicTarget) Deliver(ctx context.Context, d *Delivery) error {
	m := Outgoing(d.Message)
	m.Topic = cmp.Or(t.topic, m.Topic)
	// The group that failed it may read this topic too, and fail it again as a new message.
	if d.Message.Properties[route.GroupProperty] != "" && !Republished(d.Message.Route, m) {
		m.Properties[trailProperty] = strings.TrimSpace(m.Properties[trailProperty] + " " + d.Message.Route)
	}
	err := t.sender.Send(ctx, m)
	// One message's own topic may be a wrong name, and must not hold up those for other topics.
	if err == nil || t.topic == "" && errors.Is(err, rocketmq.ErrNoTopic) {
		return err
	}
	return judgeSend(err)
}
