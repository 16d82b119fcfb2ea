package rocketmq

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

const (
	// verdictLifetime is how long a look at a group's consumers is trusted.
	verdictLifetime = 5 * time.Second

	// UseInstead is the advice for a group that cannot receive hand-backs.
	UseInstead = "use an HTTP or Go handler, or republish to the topic, where every group will see the message"
)

type groupOnBroker struct {
	group  string
	broker Broker
}

// groupCheck remembers whether a group can receive hand-backs. Holding turn guards the other fields.
type groupCheck struct {
	turn    chan struct{}
	refusal error
	expires time.Time
}

// HandBack makes one try to deliver m to one consumer group and no other, through the group's retry topic.
// The group's push consumers see m's topic, ID, tag, keys, properties and body. A nil error means stored,
// at the position returned, and not yet handled.
//
// m.Deliveries goes along as the broker's retry count. A consumer whose own retries that count has used up
// returns a new failure to its dead-letter topic at once; otherwise the broker first makes the rest.
//
// It returns [ErrNoGroup], and creates nothing, if the group has no retry topic. It returns
// [ErrCannotHandBack] if the group's consumers do not read that topic (gRPC, pull and broadcast consumers),
// or if the broker diverts hand-backs to the dead-letter topic, as 5.1.1 and later do while an orderly
// consumer is online.
//
// The broker reports a diverted message as sent, so HandBack reads one back every few seconds. That message
// reaches the dead-letter topic although HandBack returned an error, and others can be diverted unnoticed
// between two looks. [Message.Bounced] recognises both there. A real failure comes back with Deliveries
// above what was sent, except from an orderly Java 4.x consumer, which keeps the count; SentBack marks those.
func (s *Sender) HandBack(ctx context.Context, group string, m Message) (Position, error) {
	if err := errors.Join(CheckGroup(group), CheckTopic(m.Topic)); err != nil {
		return Position{}, err
	}
	properties := m.wireProperties(isSystemProperty)
	properties[propertyRetryTopic] = m.Topic
	request, err := sendRequest(m, retryPrefix+group, properties)
	if err != nil {
		return Position{}, err
	}
	request.Fields[sendGroup] = group // ACL 1.0 checks a send to a retry topic against this field
	request.Fields[sendDeliveries] = strconv.Itoa(min(max(m.Deliveries, 0), math.MaxInt32-2))

	target, err := s.pick(ctx, retryPrefix+group)
	if errors.Is(err, ErrNoTopic) {
		return Position{}, s.explainMissingRetryTopic(ctx, group, m.Topic)
	}
	if err != nil {
		return Position{}, err
	}

	check := s.checkOf(groupOnBroker{group, target.broker})
	select {
	case check.turn <- struct{}{}:
	case <-ctx.Done():
		return Position{}, fmt.Errorf("%w: %s: %w", ErrUnreachable, target.broker.Addr, ctx.Err())
	}
	if time.Now().After(check.expires) {
		defer func() { <-check.turn }()
		at, err := s.sendAndVerify(ctx, group, target, request)
		if err == nil || errors.Is(err, ErrCannotHandBack) {
			check.refusal, check.expires = err, time.Now().Add(verdictLifetime)
		}
		return at, err
	}
	refusal := check.refusal
	<-check.turn
	if refusal != nil {
		return Position{}, refusal
	}
	response, err := s.send(ctx, target, request)
	if err != nil {
		return Position{}, err
	}
	return positionOf(target, response)
}

func (s *Sender) checkOf(key groupOnBroker) *groupCheck {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.checks[key] == nil {
		s.checks[key] = &groupCheck{turn: make(chan struct{}, 1)}
	}
	return s.checks[key]
}

func (s *Sender) explainMissingRetryTopic(ctx context.Context, group, topic string) error {
	for _, separator := range []string{"_", "+"} {
		if _, err := s.client.lookUp(ctx, retryPrefix+group+separator+topic); err == nil {
			return fmt.Errorf("%w to group %s: it has only a POP retry topic, as gRPC consumers do, and that cannot be published to; %s",
				ErrCannotHandBack, group, UseInstead)
		}
	}
	return fmt.Errorf("%w: %s has no retry topic; check the name, and start one of its push consumers once (gRPC consumers cannot receive hand-backs)",
		ErrNoGroup, group)
}

func (s *Sender) sendAndVerify(ctx context.Context, group string, target queue, request remoting.Command) (Position, error) {
	if s.ignoresRetryTopic(ctx, group, target) {
		return Position{}, fmt.Errorf("%w to group %s: its consumers do not read its retry topic, which only clustering push consumers do, not gRPC, pull or broadcast ones; %s",
			ErrCannotHandBack, group, UseInstead)
	}
	response, err := s.send(ctx, target, request)
	if err != nil {
		return Position{}, err
	}
	if s.storedTopic(ctx, target, response.Fields["msgId"]) == DeadLetterTopic(group) {
		return Position{}, fmt.Errorf("%w to group %s: the broker dead-letters hand-backs while an orderly consumer of the group is online; %s",
			ErrCannotHandBack, group, UseInstead)
	}
	return positionOf(target, response)
}

// ignoresRetryTopic is false when the group is offline or the broker will not say.
func (s *Sender) ignoresRetryTopic(ctx context.Context, group string, retry queue) bool {
	online, err := decodeBody[struct {
		Subscriptions map[string]json.RawMessage `json:"subscriptionTable"`
	}](s.client.call(ctx, retry.broker.Addr, remoting.Command{Code: requestGroupConnections, Fields: remoting.Fields{"consumerGroup": group}}))
	return err == nil && len(online.Subscriptions) > 0 && online.Subscriptions[retry.topic] == nil
}

// storedTopic reads a message back by its offset ID, which ends in its commit log position. It returns ""
// when the broker will not say: the message is stored all the same.
func (s *Sender) storedTopic(ctx context.Context, target queue, offsetID string) string {
	position, err := strconv.ParseInt(offsetID[max(len(offsetID)-16, 0):], 16, 64)
	if err != nil {
		return ""
	}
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
