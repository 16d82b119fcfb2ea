package rocketmq

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"time"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

const (
	// consumerPatience bounds a question that the broker passes on to a consumer.
	consumerPatience = 3 * time.Second
	// defaultRetryLimit is the maxReconsumeTimes of a concurrent consumer that sets none.
	defaultRetryLimit = 16
)

// Presence is what a broker can say of whether a group has a consumer running.
type Presence int

// The kinds of presence.
const (
	Offline Presence = iota
	Online
	// Unseen means that the broker sees none, but that a proxy may hide one.
	Unseen
)

func (c *client) presence(ctx context.Context, broker Broker, group string) (Presence, error) {
	members, err := c.members(ctx, broker, group)
	switch {
	case errors.Is(err, ErrDenied):
		return Unseen, nil
	case err != nil:
		return Offline, err
	case len(members) > 0:
		return Online, nil
	}
	if _, err = c.lookUpAll(ctx, proxiesTopic); errors.Is(err, ErrNoTopic) {
		return Offline, nil
	}
	if errors.Is(err, ErrUnreachable) {
		return Offline, err
	}
	return Unseen, nil
}

// habits are what a consumer says of itself. They stay the same for its life.
type habits struct {
	orderly bool
	// retryLimit is the count of deliveries from which on a failure goes straight to the dead-letter topic.
	retryLimit int
}

// The answer is not JSON, because one of its maps has objects for keys.
var (
	orderlyProperty    = regexp.MustCompile(`"PROP_CONSUMEORDERLY":\s*"?true`)
	retryLimitProperty = regexp.MustCompile(`"maxReconsumeTimes":\s*"?(\d+)`)
)

// habitsOf has the broker ask a consumer, as mqadmin consumerStatus does. Only Java's tell their limit.
func (c *client) habitsOf(ctx context.Context, broker Broker, group, member string) (habits, error) {
	ctx, cancel := context.WithTimeout(ctx, consumerPatience)
	defer cancel()
	response, err := c.call(ctx, broker.Addr, remoting.Command{Code: requestRunningInfo, Fields: remoting.Fields{
		"consumerGroup": group, "clientId": member, "jstackEnable": "false",
	}})
	h := habits{orderly: orderlyProperty.Match(response.Body), retryLimit: defaultRetryLimit}
	if limit := retryLimitProperty.FindSubmatch(response.Body); limit != nil {
		h.retryLimit, _ = strconv.Atoi(string(limit[1])) // It is a Java int.
	}
	// An orderly consumer makes its retries in place, before its offset moves.
	if h.orderly {
		h.retryLimit = 0
	}
	return h, err
}

// groupSettings are a group's on a 5.x broker.
type groupSettings struct {
	RetryQueues int `json:"retryQueueNums"`
	// MaxRetries and FIFO bind gRPC consumers. Others have settings of their own.
	MaxRetries int  `json:"retryMaxTimes"`
	FIFO       bool `json:"consumeMessageOrderly"`
}

// settingsOf returns [ErrNotServed] from a 4.x broker or a proxy. It creates the group where the broker creates groups.
func (c *client) settingsOf(ctx context.Context, broker Broker, group string) (groupSettings, error) {
	request := remoting.Command{Code: requestGroupSettings, Fields: remoting.Fields{"group": group}}
	return decodeBody[groupSettings](c.call(ctx, broker.Addr, request))
}
