package rocketmq

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

// mostFound is how many messages Find asks each broker for. Brokers give at most 64.
const mostFound = 32

// Find asks the index of each of a topic's brokers for the messages that have ref as their ID or as a key.
// After an error, it returns what the other brokers have.
func (a *Admin) Find(ctx context.Context, topic, ref string) (found []Message, err error) {
	placements, err := a.client.lookUpAll(ctx, topic)
	for _, p := range placements {
		request := remoting.Command{Code: requestFindMessages, Fields: remoting.Fields{
			"topic": topic, "key": ref, "maxNum": strconv.Itoa(mostFound), "bname": p.Broker.Name,
			"beginTimestamp": "0", "endTimestamp": strconv.FormatInt(math.MaxInt64, 10),
		}}
		response, failure := a.client.call(ctx, p.Broker.Addr, request, statusNotFound)
		var records []record
		if failure == nil {
			records, failure = decodeRecords(response.Body)
		}
		if failure != nil {
			err = failure
		}
		for _, r := range records {
			// The index holds only hashes.
			if m := r.message(); r.topic == topic && (m.ID == ref || slices.Contains(m.Keys, ref)) {
				found = append(found, m)
			}
		}
	}
	return found, err
}

// Reread visits, in each queue's order, the messages that the subscription's group has read and that were stored from
// since up to until. It moves no offset. queue is as from [QueueName].
func (a *Admin) Reread(ctx context.Context, sub Subscription, since, until time.Time, visit func(queue string, batch []Message) error) error {
	queues, err := a.Queues(ctx, sub.Topic)
	if err != nil {
		return err
	}
	for _, q := range queues {
		name := QueueName(sub.Topic, q.Broker(), q.queue.id)
		if err := q.reread(ctx, sub, since, until, func(batch []Message) error { return visit(name, batch) }); err != nil {
			return err
		}
	}
	return nil
}

func (q Queue) reread(ctx context.Context, sub Subscription, since, until time.Time, visit func([]Message) error) error {
	progress, err := q.Progress(ctx, sub.Group, sub.Group)
	if err != nil {
		return err
	}
	from, err := q.OffsetAt(ctx, since)
	if err != nil {
		return err
	}
	wanted, end := sub.filter(), min(progress.Committed, progress.End)
	for from = max(from, progress.Oldest); from < end; {
		records, next, err := q.read(ctx, sub.Group, wanted, from, pullSize)
		if err != nil {
			return err
		}
		if next <= from {
			return fmt.Errorf("broker %s shows nothing at offset %d of %s", q.Broker(), from, sub.Topic)
		}
		var batch []Message
		for _, r := range records {
			switch stored := time.UnixMilli(r.storedMillis); {
			case r.queueOffset >= end || !stored.Before(until):
				next = end
			case !stored.Before(since) && wanted.keeps(r):
				batch = append(batch, r.message())
			}
		}
		if err := visit(batch); err != nil {
			return err
		}
		from = next
	}
	return nil
}
