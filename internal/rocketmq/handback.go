package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

// UseInstead is the advice for a group that cannot receive hand-backs.
const UseInstead = "use an HTTP or Go handler, or republish to the topic, where every group will see the message"

// errDiverted may pass: the next hand-back to the group is relayed.
var errDiverted = errors.New("the broker dead-lettered the hand-back, because an orderly consumer has locked the group's queues; " +
	"the next one will go by a way that reaches it")

// HandedBack is where a hand-back was stored, and what it takes to learn its fate.
type HandedBack struct {
	Position
	// RetriesLeft counts the failures that the consumer would still send round the broker, and not to its dead letters.
	RetriesLeft int
}

// IsPopTopic reports whether a hand-back's topic is one that gRPC consumers of the group read. Their
// offsets move when they are given a message, and so do not show that they have handled it.
func IsPopTopic(topic, group string) bool { return topic != RetryTopic(group) }

func popTopic(group, topic string) string { return RetryTopic(group) + "_" + topic }

// HandBack delivers m to one consumer group and no other, through the retry topic that the group reads. Its
// consumers see m's topic, ID, tag, keys, properties and body. A nil error means stored, and not yet handled.
// It chooses among brokers as [Sender.Send] does.
//
// m.Deliveries goes along as the broker's retry count. A consumer whose own retries that count has used up
// returns a new failure to its dead-letter topic at once; otherwise the broker first makes the rest.
//
// Having sent nothing, it returns [ErrNoGroup] if the group has no retry topic, [ErrGroupOffline] if none of its
// consumers runs, and [ErrCannotHandBack] if they read no retry topic (pull, broadcast and gRPC FIFO consumers).
//
// From 5.1.1, a broker diverts sends to the dead-letter topic while an orderly consumer of the group is online.
// Such a group's messages are relayed, and their offset is then NotYetQueued.
//
// The broker reports a diverted message as sent, so HandBack reads one back every few seconds. That message
// reaches the dead-letter topic although HandBack returned an error, and others can be diverted unnoticed
// between two looks. [Message.Bounced] recognises both there. A real failure comes back with Deliveries
// above what was sent, except from an orderly Java 4.x consumer, which keeps the count; SentBack marks those.
func (s *Sender) HandBack(ctx context.Context, group string, m Message) (at HandedBack, err error) {
	if err := errors.Join(CheckGroup(group), CheckTopic(m.Topic)); err != nil {
		return at, err
	}
	if m.ID == "" {
		m.ID = NewID()
	}
	m.Deliveries = min(max(m.Deliveries, 0), math.MaxInt32-2)
	for _, topic := range []string{RetryTopic(group), popTopic(group, m.Topic)} {
		tried := false
		err = s.onAnyBroker(ctx, topic, func(retry queue) (err error) {
			tried, retry.topic = true, RetryTopic(group)
			at, err = s.handBackOn(ctx, group, retry, m)
			return err
		})
		if tried || !errors.Is(err, ErrNoTopic) {
			return at, err
		}
	}
	return at, fmt.Errorf("%w: %s has no retry topic on a running broker; start its brokers, or check the name and "+
		"start one of its consumers once", ErrNoGroup, group)
}

func (s *Sender) handBackOn(ctx context.Context, group string, retry queue, m Message) (HandedBack, error) {
	check := s.checkOf(checkKey{group, m.Topic, retry.broker})
	select {
	case check.turn <- struct{}{}:
	case <-ctx.Done():
		return HandedBack{}, fmt.Errorf("%w: %s: %w", ErrUnreachable, retry.broker.Addr, ctx.Err())
	}
	if time.Now().After(check.expires) {
		defer func() { <-check.turn }()
		return s.checkAndHandBack(ctx, check, retry, m)
	}
	refusal, way := check.refusal, check.way
	<-check.turn
	if refusal != nil {
		return HandedBack{}, refusal
	}
	at, _, err := s.sendBy(ctx, way, group, retry, m)
	return at, err
}

// checkAndHandBack renews the check, whose turn the caller holds.
func (s *Sender) checkAndHandBack(ctx context.Context, check *groupCheck, retry queue, m Message) (HandedBack, error) {
	if err := s.lookAtGroup(ctx, check, retry); err != nil {
		if errors.Is(err, ErrUnreachable) {
			s.health.failed(retry.broker)
		}
		if ctx.Err() == nil {
			check.refuse(err)
		}
		return HandedBack{}, err
	}
	check.refusal = nil
	at, offsetID, err := s.sendBy(ctx, check.way, check.group, retry, m)
	if errors.Is(err, ErrUnreachable) && ctx.Err() == nil {
		check.refuse(fmt.Errorf("%w: broker %s does not answer", ErrUnreachable, retry.broker.Name))
	}
	if err != nil {
		return HandedBack{}, err
	}
	if offsetID != "" && s.storedTopic(ctx, retry, offsetID) == DeadLetterTopic(check.group) {
		check.way.relay = true
		return HandedBack{}, fmt.Errorf("group %s: %w", check.group, errDiverted)
	}
	check.expires = time.Now().Add(verdictLifetime)
	return at, nil
}

// sendBy also returns the offset ID of a message that the broker may have diverted.
func (s *Sender) sendBy(ctx context.Context, by way, group string, retry queue, m Message) (HandedBack, string, error) {
	if by.pop {
		at, err := s.sendForPop(ctx, group, min(m.Deliveries, by.retryLimit), m)
		return HandedBack{Position: at}, "", err
	}
	properties := m.wireProperties(isSystemProperty)
	properties[propertyRetryTopic] = m.Topic
	request, err := handBackRequest(group, retry.topic, m.Deliveries, m, properties)
	if err != nil {
		return HandedBack{}, "", err
	}
	if by.relay {
		at, err := s.relay(ctx, group, retry, request)
		return HandedBack{Position: at}, "", err
	}
	response, err := s.send(ctx, retry, request)
	if err != nil {
		return HandedBack{}, "", err
	}
	at, err := positionOf(retry, response)
	return HandedBack{at, max(by.retryLimit-m.Deliveries, 0)}, response.Fields["msgId"], err
}

func handBackRequest(group, topic string, deliveries int, m Message, properties map[string]string) (remoting.Command, error) {
	request, err := sendRequest(m, topic, properties)
	if err == nil {
		request.Fields[sendGroup] = group // ACL checks a send to a retry topic against this field
		request.Fields[sendDeliveries] = strconv.Itoa(deliveries)
	}
	return request, err
}

// sendForPop takes a count of deliveries within the group's limit, since the proxy dead-letters a message beyond it unseen.
// Consumers read that topic only in queue 0 and on the business topic's brokers, and before 5.3.1 only where it existed.
func (s *Sender) sendForPop(ctx context.Context, group string, deliveries int, m Message) (at Position, err error) {
	topic := popTopic(group, m.Topic)
	request, err := handBackRequest(group, topic, deliveries, m, m.wireProperties(isSystemProperty))
	if err != nil {
		return at, err
	}
	request.Fields[sendTemplateSize] = "1"
	brokersTopic := topic
	if _, err := s.routes.writable(ctx, topic); errors.Is(err, ErrNoTopic) {
		brokersTopic = m.Topic
	}
	err = s.onAnyBroker(ctx, brokersTopic, func(chosen queue) error {
		target := queue{topic, chosen.broker, 0}
		response, err := s.send(ctx, target, request)
		if errors.Is(err, ErrNoGroup) {
			name := strings.TrimPrefix(topic, retryPrefix)
			return fmt.Errorf("%w: broker %s takes a gRPC group's hand-backs only if it has a group %s; create it with: %s",
				ErrNoGroup, chosen.broker.Name, name, s.client.mqadmin("updateSubGroup", chosen.broker, "-g '"+name+"'"))
		}
		if err == nil {
			at, err = positionOf(target, response)
		}
		return err
	})
	return at, err
}

// storedTopic reads a message back by its offset ID. It returns "" when the broker will not say: the message is
// stored all the same.
func (s *Sender) storedTopic(ctx context.Context, target queue, offsetID string) string {
	position, err := logPosition(offsetID)
	if err != nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	response, err := s.client.call(ctx, target.broker.Addr, remoting.Command{
		Code:   requestViewMessage,
		Fields: remoting.Fields{"topic": target.topic, "offset": strconv.FormatInt(position, 10)},
	})
	if err != nil {
		return ""
	}
	records, err := decodeRecords(response.Body)
	if err != nil || len(records) != 1 {
		return ""
	}
	return records[0].topic
}
