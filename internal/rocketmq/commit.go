package rocketmq

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/reprise-mq/reprise/internal/periodic"
)

const (
	commitInterval = 250 * time.Millisecond
	// watchInterval is how often an unchanged offset is compared with the broker's, which an operator may have
	// reset, and which a broker forgets if it crashes soon after a commit.
	watchInterval = 2 * time.Second
)

// keepCommitting begins with the starting position, so that a new group's place is fixed even if it crashes.
func (r *queueReader) keepCommitting(ctx context.Context) {
	handled, stored := r.progress.handledUpTo(), int64(noOffset)
	var syncedAt time.Time
	for {
		if now := r.progress.handledUpTo(); now != handled || time.Since(syncedAt) > watchInterval {
			if offset, err := r.syncOffset(ctx, stored); err == nil {
				handled, stored, syncedAt = now, offset, time.Now()
			} else if ctx.Err() == nil {
				r.consumer.warn("RocketMQ consumer cannot commit its offset", err)
			}
			r.warnOfLeftRetries()
		}
		if !periodic.Sleep(ctx, commitInterval) {
			return
		}
	}
}

// syncOffset looks before it commits, so as not to overwrite a reset. It takes the offset that the broker had
// after the last call, or noOffset at the first, and returns the one that it has now.
func (r *queueReader) syncOffset(ctx context.Context, expected int64) (int64, error) {
	c := r.consumer
	stored, err := c.client.committed(ctx, r.queue, c.group)
	if err != nil {
		return 0, err
	}
	if stored != expected && expected != noOffset {
		if err := r.collectReset(ctx); err != nil {
			return 0, err
		}
	}
	offset := r.progress.reconcile(stored)
	// A 4.x broker also says 0 when it has no offset.
	if offset == stored && offset != 0 {
		return offset, nil
	}
	return offset, c.client.commit(ctx, r.queue, c.group, offset)
}

// commitLast leaves alone an offset that the queue's next owner has already taken further.
func (r *queueReader) commitLast(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	_, err := r.syncOffset(ctx, noOffset)
	return err
}

func (r *queueReader) warnOfLeftRetries() {
	if count, topic := r.progress.leftForOthers(); count > 0 {
		r.consumer.warn("RocketMQ consumer is leaving retries on the broker, where they will expire", fmt.Errorf(
			"%d in %s on %s are for another topic or tag, one of them for topic %s; run their consumer in this group",
			count, r.queue.topic, r.queue.broker.Name, topic))
	}
}

// committed returns a group's offset in a queue, or noOffset. A 4.x broker says 0 instead of noOffset while the
// queue's first message is in its memory.
func (c *client) committed(ctx context.Context, q queue, group string) (int64, error) {
	request := q.request(requestQueryOffset, group)
	request.Fields["setZeroIfNotFound"] = "false"
	return c.offset(ctx, q, request)
}

func (c *client) commit(ctx context.Context, q queue, group string, offset int64) error {
	request := q.request(requestCommitOffset, group)
	request.Fields["commitOffset"] = strconv.FormatInt(offset, 10)
	_, err := c.call(ctx, q.broker.Addr, request)
	return err
}
