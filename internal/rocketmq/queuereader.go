package rocketmq

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

const (
	pullSize = 32
	longPoll = 15 * time.Second

	pullFlagSuspend   = 2
	pullFlagOwnFilter = 4

	pulledBytes   = 16 << 20
	handlingBytes = 40 << 20
	// A batch ends with the message that takes it past batchBytes.
	batchBytes = 1 << 20
	// messageOverhead is charged per message, which also limits how many small ones are in flight.
	messageOverhead = 16 << 10
)

var (
	brokerBackoff = periodic.Backoff{First: 100 * time.Millisecond, Longest: time.Second}
	handleBackoff = periodic.Backoff{First: 100 * time.Millisecond, Longest: 5 * time.Second}
)

// QueueName names a queue for people. It is stored as an order key, so its form is frozen.
func QueueName(topic, broker string, id int) string {
	return fmt.Sprintf("%s/%s/%d", topic, broker, id)
}

// queueReader feeds one queue to the consumer's handler and commits its offset.
type queueReader struct {
	consumer *consumer
	queue    queue
	filter   filter
	// release ends the ownership that run was given.
	release  context.CancelFunc
	batches  sync.WaitGroup
	progress progress
}

// run reads while ownership lasts.
func (r *queueReader) run(ownership context.Context) {
	seek := func() error { return r.seek(ownership) }
	if !r.persist(ownership, "RocketMQ consumer cannot find its place in a queue", brokerBackoff, seek) {
		return
	}
	var committer sync.WaitGroup
	committer.Go(func() { r.keepCommitting(ownership) })
	for ownership.Err() == nil {
		r.readUntilReset(ownership)
	}
	committer.Wait()
	if err := r.commitLast(context.WithoutCancel(ownership)); err != nil {
		r.consumer.warn("RocketMQ consumer could not commit its last offset; some messages will come again", err)
	}
}

// readUntilReset returns after a reset or the end of ownership, once the handler has returned all batches.
func (r *queueReader) readUntilReset(ownership context.Context) {
	reading, stopReading := context.WithCancel(ownership)
	defer stopReading()
	r.progress.begin(stopReading)
	handle := r.consumer.handlers.Queue(reading, QueueName(r.queue.topic, r.queue.broker.Name, r.queue.id))
	for reading.Err() == nil {
		r.persist(reading, "RocketMQ consumer cannot pull", brokerBackoff, func() error { return r.readOnce(reading, handle) })
	}
	r.batches.Wait()
}

// persist repeats try until it succeeds, and reports false if ctx ended first.
func (r *queueReader) persist(ctx context.Context, trouble string, pauses periodic.Backoff, try func() error) bool {
	return pauses.Retry(ctx, func() error {
		err := try()
		if err != nil && ctx.Err() == nil {
			r.consumer.warn(trouble, err)
		}
		return err
	}) == nil
}

// seek goes to the committed offset. Without one it goes to zero, from where the broker moves a pull to the
// oldest message kept.
func (r *queueReader) seek(ctx context.Context) error {
	if err := r.checkUnlocked(ctx); err != nil {
		return err
	}
	committed, err := r.consumer.client.committed(ctx, r.queue, r.consumer.group)
	if err == nil {
		r.progress.moveTo(max(committed, 0))
	}
	return err
}

// readOnce makes one pull, and passes what came to the handler.
func (r *queueReader) readOnce(reading context.Context, handle BatchHandler) error {
	from := r.progress.position()
	response, release, err := r.pullWithinBudget(reading, from)
	defer release()
	if r.wasEmptied(response, from) {
		r.progress.moveTo(0)
		return nil
	}
	if err != nil {
		return err
	}
	next, err := strconv.ParseInt(response.Fields["nextBeginOffset"], 10, 64)
	if err != nil {
		return fmt.Errorf("read the next offset: %w", err)
	}
	if to, ok := resetIn(response, from); ok {
		r.reset(to)
		return nil
	}
	if oldest, err := strconv.ParseInt(response.Fields["minOffset"], 10, 64); err == nil {
		r.progress.forgetLeftBelow(oldest)
	}
	records, err := decodeRecords(response.Body)
	if err != nil {
		return err
	}
	records = r.ours(records)
	for len(records) > 0 {
		taken, err := r.dispatch(reading, handle, records)
		if err != nil {
			return err
		}
		records = records[taken:]
	}
	switch {
	case response.Code == statusOffsetMoved && from > 0:
		r.consumer.log.Warn("the broker moved a queue's offset: its messages expired unread, or the queue was cut short",
			"broker", r.queue.broker.Name, "queue", r.queue.id, "from", from, "to", next)
	case next == from:
		periodic.Sleep(reading, 10*time.Millisecond) // a broker can answer a long poll at once, and again, with nothing
	}
	r.progress.moveTo(next)
	return nil
}

// ours returns the records that are for the handler. The topic's other messages are skipped, as by any filter.
// Other retries are failures that some consumer wanted, so the group's offset is kept from passing them.
func (r *queueReader) ours(records []record) []record {
	c := r.consumer
	if r.queue.topic == c.sub.Topic {
		return slices.DeleteFunc(records, func(rec record) bool { return !r.filter.keeps(rec) })
	}
	return slices.DeleteFunc(records, func(rec record) bool {
		if c.isOurRetry(rec) {
			return false
		}
		r.progress.leave(rec.queueOffset, businessTopic(rec.topic, rec.properties[propertyRetryTopic]))
		return true
	})
}

// wasEmptied reports that a dead-letter topic was deleted, which is how operators clear one. It comes back
// numbered from zero, and the broker would move us to its end, past the new dead letters. A business topic
// gets no such rewind: there, the same signs can follow a failover, and history must not be replayed.
func (r *queueReader) wasEmptied(response remoting.Command, from int64) bool {
	if from == 0 || !isDeadLetterTopic(r.queue.topic) {
		return false
	}
	end, err := strconv.ParseInt(response.Fields["maxOffset"], 10, 64)
	return response.Code == statusNoTopic || response.Code == statusOffsetMoved && err == nil && end < from
}

// pullWithinBudget cannot reserve memory before a long poll, or idle queues would hold it all. So a response
// that does not fit is dropped, and pulled again once there is room.
func (r *queueReader) pullWithinBudget(ctx context.Context, from int64) (response remoting.Command, release func(), err error) {
	budget := r.consumer.pulled
	response, err = r.pull(ctx, from, pullSize, longPoll)
	size := min(int64(len(response.Body)), pulledBytes)
	if size > 0 && !budget.TryAcquire(size) {
		if err := budget.Acquire(ctx, size); err != nil {
			return remoting.Command{}, func() {}, err
		}
		response, err = r.pull(ctx, from, pullSize, 0)
	}
	return response, func() { budget.Release(size) }, err
}

func (r *queueReader) pull(ctx context.Context, from int64, count int, wait time.Duration) (remoting.Command, error) {
	return r.consumer.client.pull(ctx, r.queue, r.consumer.group, r.filter, from, count, wait)
}

// pull commits nothing.
func (c *client) pull(
	ctx context.Context, q queue, group string, f filter, from int64, count int, wait time.Duration,
) (remoting.Command, error) {
	flags := pullFlagOwnFilter
	if wait > 0 {
		flags |= pullFlagSuspend
	}
	request := q.request(requestPull, group)
	request.Fields["queueOffset"] = strconv.FormatInt(from, 10)
	request.Fields["maxMsgNums"] = strconv.Itoa(count)
	request.Fields["sysFlag"] = strconv.Itoa(flags)
	request.Fields["suspendTimeoutMillis"] = strconv.FormatInt(wait.Milliseconds(), 10)
	request.Fields["expressionType"] = f.Type
	request.Fields["subscription"] = f.Expression
	request.Fields["subVersion"] = "0"
	request.Fields["commitOffset"] = "0" // required, but unused without its flag
	return c.call(ctx, q.broker.Addr, request, statusNoNewMessage, statusNoneMatched, statusOffsetMoved)
}

// dispatch starts the handler on a batch from the front of records, once there is room, and returns its length.
func (r *queueReader) dispatch(reading context.Context, handle BatchHandler, records []record) (int, error) {
	c := r.consumer
	if err := c.unpacking.Acquire(reading, 1); err != nil {
		return 0, err
	}
	defer c.unpacking.Release(1)
	batch := make([]Message, 0, len(records))
	size := 0
	for len(batch) < len(records) && size <= batchBytes {
		rec := records[len(batch)]
		for name, value := range rec.properties {
			size += len(name) + len(value)
		}
		if c.sub.DeadLettersOf != "" {
			rec = rec.asDeadLetterOf(c.sub.DeadLettersOf)
		}
		m := rec.message()
		batch = append(batch, m)
		size += cap(m.Body)
	}
	weight := min(int64(size+len(batch)*messageOverhead), handlingBytes)
	if err := c.handling.Acquire(reading, weight); err != nil {
		return 0, err
	}

	first := records[0].queueOffset
	r.progress.open(first)
	settle := handle(batch)
	r.batches.Go(func() {
		defer c.handling.Release(weight)
		if r.persist(reading, "RocketMQ consumer is holding a batch to try it again", handleBackoff, settle) {
			r.progress.finish(first)
		}
	})
	return len(batch), nil
}
