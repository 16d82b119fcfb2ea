package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

const relaySuffix = "-reprise-relay"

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
	return Position{Broker: retry.broker.Name, Topic: retry.topic, Offset: NotYetQueued}, nil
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

// mayDivert is false for a 4.x broker, which diverts nothing. It refuses a group without
// retry queues, for which the broker would accept a relayed message and drop it.
func (s *Sender) mayDivert(ctx context.Context, broker Broker, group string) (bool, error) {
	settings, err := s.client.settingsOf(ctx, broker, group)
	switch {
	case errors.Is(err, ErrNotServed):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("read the settings of the orderly group %s: %w", group, err)
	case settings.RetryQueues < 1:
		return false, fmt.Errorf("%w to group %s: it has no retry queues on %s; give it one with: %s",
			ErrCannotHandBack, group, broker.Name, s.client.mqadmin("updateSubGroup", broker, "-g '"+group+"' -q 1"))
	}
	return true, nil
}
