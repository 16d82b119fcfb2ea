package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"strconv"
	"time"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

const (
	relaySuffix = "-reprise-relay"
	// consumerPatience bounds a question that the broker passes on to a consumer.
	consumerPatience = 3 * time.Second
)

// relayTopic begins with the group's name, and so shares its namespace. Nobody reads it, so two long names may meet.
func relayTopic(group string) string {
	return group[:min(len(group), maxTopicLength-len(relaySuffix))] + relaySuffix
}

// relay hands a message back to a group whose broker would divert a send. It stores the message in a topic that
// nobody reads, and then reports it as failed by the group. The broker copies it to the retry topic after its
// first delay level, and diverts no such copy.
func (s *Sender) relay(ctx context.Context, group string, retry queue, handBack remoting.Command) (Position, error) {
	stage := queue{relayTopic(group), retry.broker, 0}
	response, err := s.stage(ctx, stage, handBack)
	if err != nil {
		return Position{}, fmt.Errorf("a hand-back to the orderly group %s goes through topic %s: %w", group, stage.topic, err)
	}
	at, err := positionOf(stage, response)
	if err != nil {
		return Position{}, err
	}
	position, err := logPosition(response.Fields["msgId"])
	if err != nil {
		return Position{}, fmt.Errorf("broker %s did not say where it put the message: %w", retry.broker.Name, err)
	}
	_, err = s.store(ctx, retry, remoting.Command{Code: requestSendBack, Fields: remoting.Fields{
		"group":             group,
		"offset":            strconv.FormatInt(position, 10),
		"delayLevel":        "1",
		"maxReconsumeTimes": strconv.Itoa(math.MaxInt32),
		"bname":             retry.broker.Name,
	}})
	if err != nil {
		return Position{}, err
	}
	return at, nil
}

// stage stores a hand-back in the relay topic, and creates that topic if the broker does not.
func (s *Sender) stage(ctx context.Context, stage queue, handBack remoting.Command) (remoting.Command, error) {
	deliveries, err := strconv.Atoi(handBack.Fields[sendDeliveries])
	if err != nil {
		return remoting.Command{}, err
	}
	request := handBack
	request.Fields = maps.Clone(handBack.Fields)
	request.Fields[sendTopic] = stage.topic
	request.Fields[sendTemplateSize] = "1"
	request.Fields[sendDeliveries] = strconv.Itoa(max(deliveries-1, 0)) // the broker's copy counts one more

	response, err := s.send(ctx, stage, request)
	if !errors.Is(err, ErrNoTopic) {
		return response, err
	}
	writeOnly := Placement{Broker: stage.broker, Writable: true, ReadQueues: 1, WriteQueues: 1}
	if err := (&Admin{s.client}).SetPlacement(ctx, stage.topic, writeOnly); err != nil {
		return remoting.Command{}, err
	}
	return s.send(ctx, stage, request)
}

// The answer is not JSON, because one of its maps has objects for keys.
var orderlyProperty = regexp.MustCompile(`"PROP_CONSUMEORDERLY":\s*"?true`)

// isOrderly has the broker ask a consumer, as mqadmin consumerStatus does.
func (s *Sender) isOrderly(ctx context.Context, broker Broker, group, member string) (orderly, answered bool) {
	ctx, cancel := context.WithTimeout(ctx, consumerPatience)
	defer cancel()
	response, err := s.client.call(ctx, broker.Addr, remoting.Command{Code: requestRunningInfo, Fields: remoting.Fields{
		"consumerGroup": group, "clientId": member, "jstackEnable": "false",
	}})
	return orderlyProperty.Match(response.Body), err == nil
}

// mayDivert is false for a 4.x broker, which diverts nothing and does not know this request. It refuses a group
// without retry queues, for which the broker would accept a relayed message and drop it.
func (s *Sender) mayDivert(ctx context.Context, broker Broker, group string) (bool, error) {
	request := remoting.Command{Code: requestGroupSettings, Fields: remoting.Fields{"group": group}}
	response, err := s.client.call(ctx, broker.Addr, request)
	if response.Code == statusNotSupported {
		return false, nil
	}
	settings, err := decodeBody[struct {
		RetryQueues int `json:"retryQueueNums"`
	}](response, err)
	if err != nil {
		return false, fmt.Errorf("read the settings of the orderly group %s: %w", group, err)
	}
	if settings.RetryQueues < 1 {
		return false, fmt.Errorf("%w to group %s: it has no retry queues on %s; give it one with: %s",
			ErrCannotHandBack, group, broker.Name, s.client.mqadmin("updateSubGroup", broker, "-g '"+group+"' -q 1"))
	}
	return true, nil
}
