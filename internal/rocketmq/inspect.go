package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-mq/reprise/internal/duration"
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

// Timing is how long a broker takes over things.
type Timing struct {
	// DelayLevels are the waits of messageDelayLevel, and Retention is how long messages are kept.
	DelayLevels []time.Duration
	Retention   time.Duration
}

// timingOf takes the retention of the broker.conf that Apache ships, which is shorter than the built-in one.
func timingOf(settings map[string]string) Timing {
	const levels = "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h"
	timing := Timing{Retention: 48 * time.Hour}
	if hours, err := strconv.Atoi(settings["fileReservedTime"]); err == nil {
		timing.Retention = time.Duration(hours) * time.Hour
	}
	for level := range strings.FieldsSeq(cmp.Or(settings["messageDelayLevel"], levels)) {
		wait, _ := duration.Parse(level) // The broker has started with it.
		timing.DelayLevels = append(timing.DelayLevels, wait)
	}
	return timing
}

// Broadcasts reports whether a broker knows the group's running consumers as broadcast ones.
func (a *Admin) Broadcasts(ctx context.Context, broker Broker, group string) (bool, error) {
	online, err := a.client.online(ctx, broker, group)
	if err == nil && online.Model == "" {
		err = fmt.Errorf("%w: %s", ErrGroupOffline, group)
	}
	return online.Model == modelBroadcast, err
}

// CheckSubscription has the brokers judge the credentials and the filter, and compares the subscription with that
// of the group's members, as [Consume] does at its start. It joins no group.
func (a *Admin) CheckSubscription(ctx context.Context, sub Subscription) error {
	c := &consumer{client: a.client, sub: sub, group: sub.BrokerGroup(), filter: sub.filter(), id: newMemberID(sub.Topic)}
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

// CheckOffsets asks for the group's place in one queue, which takes the same rights as consuming.
func (a *Admin) CheckOffsets(ctx context.Context, sub Subscription) error {
	placements, err := a.client.route(ctx, sub.Topic)
	if err == nil {
		_, err = a.client.committed(ctx, queue{sub.Topic, placements[0].Broker, 0}, sub.BrokerGroup())
	}
	return err
}

// GroupCommand is what an administrator runs to add a group to a broker.
func (a *Admin) GroupCommand(broker Broker, group string) string {
	return a.client.mqadmin("updateSubGroup", broker, "-g '"+group+"'")
}

// TopicCommand is what an administrator runs to make a topic, new or not, readable and writable on one broker.
func (a *Admin) TopicCommand(topic string, p Placement) string {
	return a.client.mqadmin("updateTopic", p.Broker, fmt.Sprintf("-t '%s' -r %d -w %d -p %d", topic, p.ReadQueues, p.WriteQueues, permRead|permWrite))
}
