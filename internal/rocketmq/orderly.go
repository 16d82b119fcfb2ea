package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

// lookForOrderly tells the handlers, once, if the group is an orderly one: its settings on a broker say so, or another
// of its members does. What a broker or a member will not say counts as a no.
func (c *consumer) lookForOrderly(ctx context.Context, brokers []Broker, members []string) error {
	outsiders := slices.DeleteFunc(slices.Clone(members), func(id string) bool { return !isOutsider(id) })
	c.shared.Store(len(outsiders) > 0)
	if c.handlers.Orderly == nil || c.orderly.Load() || c.asked != nil && slices.Equal(outsiders, c.asked) {
		return nil
	}
	found := make([]bool, len(brokers))
	answers := onEach(ctx, brokers, func(ctx context.Context, i int) error {
		if settings, err := c.client.settingsOf(ctx, brokers[i], c.group); err == nil && settings.FIFO {
			found[i] = true
			return nil
		}
		if len(outsiders) == 0 {
			return nil
		}
		h, err := c.client.habitsOf(ctx, brokers[i], c.group, outsiders[0])
		found[i] = h.orderly
		return err
	})
	if slices.Contains(found, true) {
		if err := c.handlers.Orderly(ctx); err != nil {
			return err
		}
		c.orderly.Store(true)
	}
	if slices.Contains(answers, nil) {
		c.asked = append([]string{}, outsiders...)
	}
	return nil
}

var errQueueLocked = errors.New("an orderly consumer of the group has yet to let go of a queue")

// checkUnlocked fails while an orderly consumer is still at work on the queue. It keeps no lock
// itself, since a broker dead-letters all that is sent to the retry topic of a group that has one.
func (r *queueReader) checkUnlocked(ctx context.Context) error {
	c := r.consumer
	if !c.orderly.Load() || !c.shared.Load() {
		return nil
	}
	body := fmt.Appendf(nil, `{"consumerGroup":%q,"clientId":%q,"mqSet":[%s]}`, c.group, c.id, r.queue.wireName())
	granted, err := decodeBody[struct {
		Queues []struct{} `json:"lockOKMQSet"`
	}](c.client.call(ctx, r.queue.broker.Addr, remoting.Command{Code: requestLockQueues, Body: body}))
	switch {
	case IsWithheld(err):
		return nil
	case err != nil:
		return err
	case len(granted.Queues) == 0:
		return errQueueLocked
	}
	_, err = c.client.call(ctx, r.queue.broker.Addr, remoting.Command{Code: requestUnlockQueues, Body: body})
	return err
}
