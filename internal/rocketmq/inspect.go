package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

const requestBrokerConfig = 26

// Settings returns a broker's configuration. With ACL on, only an administrator may read it.
func (a *Admin) Settings(ctx context.Context, broker Broker) (map[string]string, error) {
	response, err := a.client.call(ctx, broker.Addr, remoting.Command{Code: requestBrokerConfig})
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for line := range strings.Lines(string(response.Body)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[name] = value
	}
	return settings, nil
}

// CheckSubscription has the brokers judge the credentials and the filter, and compares the subscription with that
// of the group's members, as [Consume] does at its start. It joins no group.
func (a *Admin) CheckSubscription(ctx context.Context, sub Subscription) error {
	c := &consumer{client: a.client, sub: sub, group: sub.brokerGroup(), filter: sub.filter(), id: newMemberID(sub.Topic)}
	if err := c.checkSubscription(ctx, nil); err != nil {
		return err
	}
	brokers, err := a.client.brokers(ctx)
	if err != nil {
		return err
	}
	// An account that may not list the members has still passed the rest.
	if err := c.checkMembers(ctx, brokers); errors.Is(err, ErrOtherSubscription) {
		return err
	}
	return nil
}

// GroupCommand is what an administrator runs to add a group to a broker.
func (a *Admin) GroupCommand(broker Broker, group string) string {
	return a.client.mqadmin("updateSubGroup", broker, "-g '"+group+"'")
}

// TopicCommand is what an administrator runs to make a topic, new or not, readable and writable on one broker.
func (a *Admin) TopicCommand(topic string, p Placement) string {
	return a.client.mqadmin("updateTopic", p.Broker, fmt.Sprintf("-t '%s' -r %d -w %d -p %d", topic, p.ReadQueues, p.WriteQueues, permRead|permWrite))
}
