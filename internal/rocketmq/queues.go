package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// bound is one end of a queue, as a request asks for it and as the answer to a pull names it.
type bound struct {
	request int
	field   string
}

var (
	queueStart = bound{requestMinOffset, "minOffset"}
	queueEnd   = bound{requestMaxOffset, "maxOffset"}
)

// bound returns the oldest offset that the queue has, or the one that its next message will get.
func (c *client) bound(ctx context.Context, q queue, readAs string, which bound) (int64, error) {
	offset, err := c.offset(ctx, q, q.request(which.request, ""))
	if !errors.Is(err, ErrDenied) {
		return offset, err
	}
	// ACL 2.0 wants GET for that question, but the answer to any pull has both ends too.
	response, err := c.pull(ctx, q, readAs, everything(q.topic), 0, 1, 0)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(response.Fields[which.field], 10, 64)
}

// Queue is one of a topic's queues, to look into.
type Queue struct {
	client *client
	queue  queue
}

// Queues lists a topic's readable queues, or returns [ErrNoTopic]. Those of a broker that has
// only slaves running are among them, and every question about one is an [ErrUnreachable].
func (a *Admin) Queues(ctx context.Context, topic string) ([]Queue, error) {
	placements, err := a.client.lookUpAll(ctx, topic)
	var queues []Queue
	for _, q := range readableQueues(topic, placements) {
		queues = append(queues, Queue{a.client, q})
	}
	return queues, err
}

// Broker is the name of the queue's broker.
func (q Queue) Broker() string { return q.queue.broker.Name }

// ID is the queue's number on its broker.
func (q Queue) ID() int32 { return int32(q.queue.id) }

// Progress is how far a group has come in one queue.
type Progress struct {
	// Committed is the first offset that the group has not acknowledged, or -1.
	// Oldest is the first that the queue still has, and End the one that its next message will get.
	Committed, Oldest, End int64
}

// Next is the offset of the oldest unread message, if that is below End.
func (p Progress) Next() int64 { return max(p.Committed, p.Oldest, 0) }

// Unread counts the messages from there on.
func (p Progress) Unread() int64 { return max(p.End-p.Next(), 0) }

// Progress asks three questions. Where the account may only consume, it pulls as the group readAs. A pull
// takes away an operator's pending offset reset, so that should not be a group whose consumers need to hear of one.
func (q Queue) Progress(ctx context.Context, group, readAs string) (p Progress, err error) {
	if q.queue.broker.masterless() {
		return p, fmt.Errorf("%w: broker %s has no master running", ErrUnreachable, q.Broker())
	}
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	if p.Committed, err = q.client.committed(ctx, q.queue, group); err != nil {
		return p, err
	}
	if p.Oldest, err = q.client.bound(ctx, q.queue, readAs, queueStart); err != nil {
		return p, err
	}
	p.End, err = q.client.bound(ctx, q.queue, readAs, queueEnd)
	return p, err
}

// StoredAt returns when the broker stored the message at an offset, or zero if there is none.
func (q Queue) StoredAt(ctx context.Context, readAs string, offset int64) (time.Time, error) {
	records, _, err := q.read(ctx, readAs, everything(q.queue.topic), offset, 1)
	if err != nil || len(records) == 0 {
		return time.Time{}, err
	}
	return time.UnixMilli(records[0].storedMillis), nil
}

// OffsetAt returns an offset from which on the queue has all that was stored after a time.
func (q Queue) OffsetAt(ctx context.Context, at time.Time) (int64, error) {
	request := q.queue.request(requestOffsetAt, "")
	request.Fields["timestamp"] = strconv.FormatInt(at.UnixMilli(), 10)
	offset, err := q.client.offset(ctx, q.queue, request)
	if errors.Is(err, ErrDenied) {
		return 0, nil
	}
	return max(offset, 0), err
}

// Scan visits the messages that have a property, from an offset up to end. It returns the offset to go on from.
func (q Queue) Scan(
	ctx context.Context, readAs, property string, from, end int64, visit func(offset int64, m Message),
) (int64, error) {
	for from < end {
		records, next, err := q.read(ctx, readAs, everything(q.queue.topic), from, pullSize)
		if err != nil {
			return from, err
		}
		if next <= from {
			return from, fmt.Errorf("broker %s shows nothing at offset %d of %s", q.Broker(), from, q.queue.topic)
		}
		for _, r := range records {
			if r.properties[property] != "" {
				visit(r.queueOffset, r.message())
			}
		}
		from = next
	}
	return from, nil
}

func (q Queue) read(ctx context.Context, readAs string, f filter, from int64, count int) (records []record, next int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	response, err := q.client.pull(ctx, q.queue, readAs, f, from, count, 0)
	if errors.Is(err, ErrNoGroup) {
		return nil, 0, fmt.Errorf("%w: broker %s lacks %s; create it with: %s", ErrNoGroup, q.Broker(), readAs,
			q.client.mqadmin("updateSubGroup", q.queue.broker, "-g '"+readAs+"'"))
	}
	if err != nil {
		return nil, 0, err
	}
	if next, err = strconv.ParseInt(response.Fields["nextBeginOffset"], 10, 64); err != nil {
		return nil, 0, err
	}
	records, err = decodeRecords(response.Body)
	return records, next, err
}

// Presence says whether a consumer of the queue's broker is running in a group.
func (q Queue) Presence(ctx context.Context, group string) (Presence, error) {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	return q.client.presence(ctx, q.queue.broker, group)
}

// Timing is that of the queue's broker. Through an account or a proxy that may not read it, it is RocketMQ's default.
func (q Queue) Timing(ctx context.Context) (Timing, error) {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	settings, err := (&Admin{q.client}).Settings(ctx, q.queue.broker)
	if err != nil && !IsWithheld(err) {
		return Timing{}, err
	}
	return timingOf(settings), nil
}

// Lag counts the topic's messages from the group's committed offsets on.
func (a *Admin) Lag(ctx context.Context, group, topic string) (lag int64, err error) {
	queues, err := a.Queues(ctx, topic)
	for _, q := range queues {
		progress, err := q.Progress(ctx, group, group)
		if err != nil {
			return 0, err
		}
		lag += progress.Unread()
	}
	return lag, err
}
