package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// verdictLifetime is how long a look at a group's consumers is trusted.
	verdictLifetime = 5 * time.Second
	refusalLifetime = 500 * time.Millisecond
	// unreadPatience is how long a group that no broker sees may leave its retry topic unread before it counts as offline.
	unreadPatience = time.Minute
)

// way is how a group can receive hand-backs.
type way struct {
	// relay is for a group whose broker diverts sends to the retry topic, and pop for gRPC consumers.
	relay, pop bool
	retryLimit int
}

type checkKey struct {
	group, topic string
	broker       Broker
}

// groupCheck remembers the way to a group. Holding turn guards the other fields.
type groupCheck struct {
	checkKey
	turn    chan struct{}
	refusal error
	expires time.Time
	// way was learnt while members were connected.
	way     way
	members []string
	// unreadSince is when an unseen group was first found at the offset unreadFrom, with messages after it.
	unreadSince time.Time
	unreadFrom  int64
}

func (s *Sender) checkOf(key checkKey) *groupCheck {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.checks[key] == nil {
		s.checks[key] = &groupCheck{checkKey: key, turn: make(chan struct{}, 1), way: way{retryLimit: defaultRetryLimit}}
	}
	return s.checks[key]
}

// refuse gives those who wait for the turn the same answer, so that they need not each find it out.
func (c *groupCheck) refuse(err error) {
	c.refusal, c.expires = err, time.Now().Add(refusalLifetime)
}

// lookAtGroup refuses a group that would not see a hand-back now, and sets check.way. What the broker will not
// say, as to an account without the right to ask, counts as no objection.
func (s *Sender) lookAtGroup(ctx context.Context, check *groupCheck, retry queue) error {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	presence, err := s.client.presence(ctx, retry.broker, check.group)
	switch {
	case err != nil:
		return err
	case presence == Offline:
		return fmt.Errorf("%w: no consumer is connected to its broker", ErrGroupOffline)
	case presence == Unseen:
		return s.lookAtUnseen(ctx, check, retry)
	}
	online, err := s.client.online(ctx, retry.broker, check.group)
	if errors.Is(err, ErrUnreachable) {
		return err
	}
	if _, reads := online.Subscriptions[retry.topic]; reads || len(online.Subscriptions) == 0 {
		return s.lookAtPushConsumers(ctx, check, retry, online.outsiders())
	}
	// A gRPC push consumer is passive. Only its retry topic tells a simple one from a pull consumer.
	hasPopTopic, err := s.hasTopic(ctx, popTopic(check.group, check.topic))
	if err != nil {
		return err
	}
	if online.Model == modelBroadcast || !hasPopTopic && online.Type != "CONSUME_PASSIVELY" {
		return fmt.Errorf("%w to group %s: its consumers do not read its retry topic, as pull and broadcast ones do not; %s",
			ErrCannotHandBack, check.group, UseInstead)
	}
	return s.choosePop(ctx, check, retry)
}

func (s *Sender) lookAtPushConsumers(ctx context.Context, check *groupCheck, retry queue, members []string) error {
	check.way.pop = false
	// The locks of an orderly consumer that crashed outlast it, so what was learnt stands until another one answers.
	if len(members) > 0 && !slices.Equal(members, check.members) {
		if h, err := s.client.habitsOf(ctx, retry.broker, check.group, members[0]); err == nil {
			check.way, check.members = way{relay: h.orderly, retryLimit: h.retryLimit}, members
		}
	}
	if !check.way.relay {
		return nil
	}
	diverts, err := s.mayDivert(ctx, retry.broker, check.group)
	if err == nil {
		check.way.relay = diverts
	}
	return err
}

// lookAtUnseen goes by the traces that a group's consumers leave. Only gRPC consumers' failures make a retry topic
// for each topic, and only the others commit an offset in the group's own.
func (s *Sender) lookAtUnseen(ctx context.Context, check *groupCheck, retry queue) error {
	pop, err := s.hasTopic(ctx, popTopic(check.group, check.topic))
	if err != nil {
		return err
	}
	if !pop {
		committed, err := s.client.committed(ctx, retry, check.group)
		if errors.Is(err, ErrUnreachable) {
			return err
		}
		// A gRPC group that is FIFO, or that makes no retries, has no such topic.
		settings, err := s.client.settingsOf(ctx, retry.broker, check.group)
		pop = err == nil && committed == noOffset && (settings.FIFO || settings.MaxRetries == 0)
	}
	if !pop {
		check.way, check.members = way{relay: check.way.relay, retryLimit: defaultRetryLimit}, nil
		return s.checkReading(ctx, check, retry)
	}
	if err := s.choosePop(ctx, check, retry); err != nil {
		return err
	}
	return s.checkReading(ctx, check, queue{popTopic(check.group, check.topic), retry.broker, 0})
}

func (s *Sender) choosePop(ctx context.Context, check *groupCheck, retry queue) error {
	settings, err := s.client.settingsOf(ctx, retry.broker, check.group)
	if err != nil && !IsWithheld(err) {
		return err
	}
	if settings.FIFO {
		return fmt.Errorf("%w to group %s: gRPC consumers of a FIFO group read no retry topic; %s",
			ErrCannotHandBack, check.group, UseInstead)
	}
	newerForm, err := s.hasTopic(ctx, RetryTopic(check.group)+"+"+check.topic)
	if err == nil && newerForm {
		return fmt.Errorf("%w to group %s: with enableRetryTopicV2, its retry topic cannot be sent to; %s",
			ErrCannotHandBack, check.group, UseInstead)
	}
	check.way, check.members = way{pop: true, retryLimit: settings.MaxRetries}, nil
	return err
}

// checkReading takes an unseen group for offline once it has left its retries unread for a while.
func (s *Sender) checkReading(ctx context.Context, check *groupCheck, retries queue) error {
	progress, err := Queue{s.client, retries}.Progress(ctx, check.group, ToolsGroup)
	switch {
	case errors.Is(err, ErrUnreachable):
		return err
	case err != nil || progress.Unread() == 0:
		check.unreadSince = time.Time{}
	case check.unreadSince.IsZero() || progress.Next() != check.unreadFrom:
		check.unreadSince, check.unreadFrom = time.Now(), progress.Next()
	case time.Since(check.unreadSince) > unreadPatience:
		return fmt.Errorf("%w: it has stopped reading its retry topic", ErrGroupOffline)
	}
	return nil
}

// hasTopic fails only if the name servers do not answer.
func (s *Sender) hasTopic(ctx context.Context, topic string) (bool, error) {
	_, err := s.client.lookUpAll(ctx, topic)
	if errors.Is(err, ErrUnreachable) {
		return false, err
	}
	return err == nil, nil
}
