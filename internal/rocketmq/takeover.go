package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

const modelBroadcast = "BROADCASTING"

// onlineGroup is what a broker knows of a group's connected consumers.
type onlineGroup struct {
	Members []struct {
		ID string `json:"clientId"`
	} `json:"connectionSet"`
	// Subscriptions are by topic, and come from whichever member sent the last heartbeat.
	Subscriptions map[string]filter `json:"subscriptionTable"`
	Model         string            `json:"messageModel"`
	Type          string            `json:"consumeType"`
}

// outsiders returns the sorted IDs of the members that are not Reprise's.
func (g onlineGroup) outsiders() []string {
	var ids []string
	for _, member := range g.Members {
		if isOutsider(member.ID) {
			ids = append(ids, member.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

// online returns an empty onlineGroup if no consumer is connected.
func (c *client) online(ctx context.Context, broker Broker, group string) (onlineGroup, error) {
	request := remoting.Command{Code: requestGroupConnections, Fields: remoting.Fields{"consumerGroup": group}}
	response, err := c.call(ctx, broker.Addr, request)
	if response.Code == statusGroupOffline {
		return onlineGroup{}, nil
	}
	return decodeBody[onlineGroup](response, err)
}

// checkMembers refuses a group in which another client subscribes differently. Such a client gives us a share of
// each topic that it reads, which then goes unread, and our heartbeats erase its subscriptions on the broker.
// For the same reason, the check must come before a heartbeat. One broker that is down does not hold up the rest.
func (c *consumer) checkMembers(ctx context.Context, brokers []Broker) error {
	return verdictOf(onEach(ctx, brokers, func(ctx context.Context, i int) error {
		members, err := c.client.members(ctx, brokers[i], c.group)
		outsider := slices.IndexFunc(members, isOutsider)
		if err != nil || outsider < 0 {
			return err
		}
		online, err := c.client.online(ctx, brokers[i], c.group)
		if errors.Is(err, ErrDenied) {
			return fmt.Errorf("group %s has the member %s, and comparing subscriptions with it takes GET on the group: %w",
				c.group, members[outsider], err)
		}
		if err != nil {
			return err
		}
		if difference := c.differenceFrom(online); difference != "" {
			return fmt.Errorf("%w: in group %s, %s %s; stop that consumer, or give the route a group of its own",
				ErrOtherSubscription, c.group, members[outsider], difference)
		}
		return nil
	}))
}

// differenceFrom says what the group's members do that we do not, or nothing.
func (c *consumer) differenceFrom(online onlineGroup) string {
	if online.Model == modelBroadcast {
		return "is a broadcast consumer"
	}
	for _, topic := range slices.Sorted(maps.Keys(online.Subscriptions)) {
		theirs := online.Subscriptions[topic]
		switch {
		case topic == c.sub.Topic && !c.filter.sameAs(theirs):
			return fmt.Sprintf("filters %s by %q, and this route by %q", topic, theirs.Expression, c.filter.Expression)
		case topic != c.sub.Topic && !strings.HasPrefix(topic, retryPrefix):
			return fmt.Sprintf("reads %s, which this route does not", topic)
		}
	}
	return ""
}

// isOurRetry reports whether a record of the group's retry topic has our topic and one of our tags. An SQL92
// filter is not applied, because only the broker can evaluate it.
func (c *consumer) isOurRetry(rec record) bool {
	topic := businessTopic(rec.topic, rec.properties[propertyRetryTopic])
	if topic == rec.topic || IsGroupTopic(c.sub.Topic) {
		return true // nothing says which subscription it came by
	}
	// A Java client that stores a retry itself notes the topic without its namespace.
	_, bare, _ := strings.Cut(c.sub.Topic, "%")
	return (topic == c.sub.Topic || topic == bare) && c.filter.keeps(rec)
}
