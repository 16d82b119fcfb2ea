package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

// startGrace is how long a member that started at the same moment gets to finish committing a new group's offsets.
const startGrace = time.Second

// startAtEnd commits the end of every queue, ours or not, if the group has no offset in the topic. From then on,
// a queue without an offset is one that was added later, whichever member finds it and however much later.
//
// It needs an answer from each of the brokers, since a silent one may have the group's offsets.
func (c *consumer) startAtEnd(ctx context.Context, queues []queue) error {
	known := make([]bool, len(queues))
	failures := make([]error, len(queues))
	var silent []Broker
	for i, q := range queues {
		if slices.Contains(silent, q.broker) {
			continue
		}
		if known[i], failures[i] = c.hasOffset(ctx, q); failures[i] != nil {
			silent = append(silent, q.broker)
		}
	}
	if slices.Contains(known, true) {
		if slices.Contains(known, false) {
			periodic.Sleep(ctx, startGrace)
		}
		return nil
	}
	if err := cmp.Or(failures...); err != nil {
		return err
	}
	return c.commitEnds(ctx, queues)
}

// commitEnds tries again for a while, because a queue that it leaves out will be read from its start.
func (c *consumer) commitEnds(ctx context.Context, queues []queue) error {
	ends := make([]int64, len(queues))
	for i, q := range queues {
		var err error
		if ends[i], err = c.client.bound(ctx, q, c.group, queueEnd); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	failures := make([]error, len(queues))
	for i, q := range queues {
		failures[i] = brokerBackoff.Retry(ctx, func() error {
			err := c.client.commit(ctx, q, c.group, ends[i])
			if errors.Is(err, ErrUnreachable) {
				return err
			}
			return periodic.Final(err)
		})
	}
	return cmp.Or(failures...)
}

// hasOffset reports whether the group has ever committed an offset in the queue.
func (c *consumer) hasOffset(ctx context.Context, q queue) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	offset, err := c.client.committed(ctx, q, c.group)
	if err != nil || offset != 0 {
		return offset > 0, err
	}
	// On 4.x, only the table of all offsets tells a committed 0 from none.
	all, err := decodeBody[struct {
		Offsets map[string]map[int]int64 `json:"offsetTable"`
	}](c.client.call(ctx, q.broker.Addr, remoting.Command{Code: requestAllOffsets}))
	if errors.Is(err, ErrUnreachable) {
		return false, err
	}
	_, listed := all.Offsets[q.topic+"@"+c.group][q.id]
	return listed || err != nil, nil // if the broker will not show the table, skip nothing
}
