package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

const (
	// verdictLifetime is how long a look at a group's consumers is trusted.
	verdictLifetime = 5 * time.Second
	refusalLifetime = 500 * time.Millisecond

	// UseInstead is the advice for a group that cannot receive hand-backs.
	UseInstead = "use an HTTP or Go handler, or republish to the topic, where every group will see the message"
)

type groupOnBroker struct {
	group  string
	broker Broker
}

// errDiverted may pass: the next hand-back to the group is relayed.
var errDiverted = errors.New("the broker dead-lettered the hand-back, because an orderly consumer has locked the group's queues; " +
	"the next one will go by a way that reaches it")

// groupCheck remembers how a group can receive hand-backs. Holding turn guards the other fields.
type groupCheck struct {
	turn    chan struct{}
	refusal error
	expires time.Time
	// relay is whether the broker diverts sends to the retry topic. It was learnt while members were connected.
	relay   bool
	members []string
}

// refuse gives those who wait for the turn the same answer, so that they need not each find it out.
func (c *groupCheck) refuse(err error) {
	c.refusal, c.expires = err, time.Now().Add(refusalLifetime)
}

// HandBack delivers m to one consumer group and no other, through the group's retry topic. The group's push
// consumers see m's topic, ID, tag, keys, properties and body. A nil error means stored, at the position
// returned, and not yet handled. It chooses among brokers as [Sender.Send] does.
//
// m.Deliveries goes along as the broker's retry count. A consumer whose own retries that count has used up
// returns a new failure to its dead-letter topic at once; otherwise the broker first makes the rest.
//
// It returns [ErrNoGroup], and creates nothing, if the group has no retry topic. It returns
// [ErrCannotHandBack] if the group's consumers do not read that topic (gRPC, pull and broadcast consumers).
//
// From 5.1.1, a broker diverts sends to the dead-letter topic while an orderly consumer of the group is online.
// Such a group's messages are relayed, and the position is then in the relay topic, not in the retry topic.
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

	var at Position
	tried := false
	err = s.onAnyBroker(ctx, retryPrefix+group, func(retry queue) (err error) {
		tried = true
		at, err = s.handBackOn(ctx, group, retry, request)
		return err
	})
	if !tried && errors.Is(err, ErrNoTopic) {
		err = s.explainMissingRetryTopic(ctx, group, m.Topic)
	}
	return at, err
}

func (s *Sender) handBackOn(ctx context.Context, group string, retry queue, request remoting.Command) (Position, error) {
	check := s.checkOf(groupOnBroker{group, retry.broker})
	select {
	case check.turn <- struct{}{}:
	case <-ctx.Done():
		return Position{}, fmt.Errorf("%w: %s: %w", ErrUnreachable, retry.broker.Addr, ctx.Err())
	}
	if time.Now().After(check.expires) {
		defer func() { <-check.turn }()
		return s.checkAndHandBack(ctx, check, group, retry, request)
	}
	refusal, relay := check.refusal, check.relay
	<-check.turn
	switch {
	case refusal != nil:
		return Position{}, refusal
	case relay:
		return s.relay(ctx, group, retry, request)
	}
	response, err := s.send(ctx, retry, request)
	if err != nil {
		return Position{}, err
	}
	return positionOf(retry, response)
}

// checkAndHandBack renews the check, whose turn the caller holds.
func (s *Sender) checkAndHandBack(
	ctx context.Context, check *groupCheck, group string, retry queue, request remoting.Command,
) (Position, error) {
	if err := s.lookAtGroup(ctx, check, group, retry); err != nil {
		if errors.Is(err, ErrUnreachable) {
			s.health.failed(retry.broker)
		}
		if ctx.Err() == nil {
			check.refuse(err)
		}
		return Position{}, err
	}
	check.refusal = nil
	if check.relay {
		check.expires = time.Now().Add(verdictLifetime)
		return s.relay(ctx, group, retry, request)
	}
	response, err := s.send(ctx, retry, request)
	if errors.Is(err, ErrUnreachable) && ctx.Err() == nil {
		check.refuse(fmt.Errorf("%w: broker %s does not answer", ErrUnreachable, retry.broker.Name))
	}
	if err != nil {
		return Position{}, err
	}
	if s.storedTopic(ctx, retry, response.Fields["msgId"]) == DeadLetterTopic(group) {
		check.relay = true
		return Position{}, fmt.Errorf("group %s: %w", group, errDiverted)
	}
	check.expires = time.Now().Add(verdictLifetime)
	return positionOf(retry, response)
}

// lookAtGroup refuses a group that would not see a hand-back, and sets check.relay. What the broker will not
// say, as to an account without the right to ask, counts as no objection.
func (s *Sender) lookAtGroup(ctx context.Context, check *groupCheck, group string, retry queue) error {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	online, err := s.client.online(ctx, retry.broker, group)
	if errors.Is(err, ErrUnreachable) {
		return err
	}
	if _, reads := online.Subscriptions[retry.topic]; !reads && len(online.Subscriptions) > 0 {
		return fmt.Errorf("%w to group %s: its consumers do not read its retry topic, which only clustering "+
			"push consumers do, not gRPC, pull or broadcast ones; %s", ErrCannotHandBack, group, UseInstead)
	}
	// A consumer is orderly or not for life, so it is asked once. The locks of one that crashed outlast it.
	if members := online.outsiders(); len(members) > 0 && !slices.Equal(members, check.members) {
		if orderly, answered := s.isOrderly(ctx, retry.broker, group, members[0]); answered {
			check.relay, check.members = orderly, members
		}
	}
	if !check.relay {
		return nil
	}
	diverts, err := s.mayDivert(ctx, retry.broker, group)
	if err == nil {
		check.relay = diverts
	}
	return err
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
	return fmt.Errorf("%w: %s has no retry topic on a running broker; start its brokers, or check the name and "+
		"start one of its push consumers once (gRPC consumers cannot receive hand-backs)", ErrNoGroup, group)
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
