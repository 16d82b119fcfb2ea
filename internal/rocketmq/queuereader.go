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

	commitInterval = 250 * time.Millisecond
	// recommitInterval repeats an unchanged offset, which a broker forgets if it crashes soon after.
	recommitInterval = 10 * time.Second
)

var (
	brokerBackoff = periodic.Backoff{First: 100 * time.Millisecond, Longest: time.Second}
	handleBackoff = periodic.Backoff{First: 100 * time.Millisecond, Longest: 5 * time.Second}
)

// queueReader feeds one queue to the consumer's handler and commits its offset.
type queueReader struct {
	consumer  *consumer
	queue     queue
	filter    filter
	fromFirst bool
	batches   sync.WaitGroup

	mu sync.Mutex
	// next is the offset after all that has gone to the handler; unfinished has each open batch's first offset.
	next       int64
	unfinished []int64
}

// run reads while ownership lasts. Batches already with the handler may then finish under ctx.
func (r *queueReader) run(ctx, ownership context.Context) {
	if !r.persist(ownership, "RocketMQ consumer cannot find its place in a queue", brokerBackoff, func() error { return r.seek(ownership) }) {
		return
	}
	var committer sync.WaitGroup
	committer.Go(func() { r.keepCommitting(ownership) })
	for ownership.Err() == nil {
		r.persist(ownership, "RocketMQ consumer cannot pull", brokerBackoff, func() error { return r.readOnce(ctx, ownership) })
	}
	committer.Wait()
	r.batches.Wait()
	if err := r.commitLast(context.WithoutCancel(ctx)); err != nil {
		r.consumer.warn("RocketMQ consumer could not commit its last offset; some messages will come again", err)
	}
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

// seek asks for the fallback position first, so that a message which arrives meanwhile is not skipped.
func (r *queueReader) seek(ctx context.Context) error {
	c, q := r.consumer, r.queue
	edge := requestMaxOffset
	if r.fromFirst {
		edge = requestMinOffset
	}
	start, err := c.client.offset(ctx, q, q.request(edge, ""))
	if err != nil {
		return err
	}
	committed, err := c.client.offset(ctx, q, q.request(requestQueryOffset, c.group))
	if committed != noOffset {
		start = committed
	}
	r.advance(max(start, 0))
	return err
}

// readOnce pulls from next, and passes what came to the handler.
func (r *queueReader) readOnce(ctx, ownership context.Context) error {
	response, release, err := r.pullWithinBudget(ownership)
	defer release()
	if r.wasEmptied(response) {
		r.advance(0)
		return nil
	}
	if err != nil {
		return err
	}
	next, err := strconv.ParseInt(response.Fields["nextBeginOffset"], 10, 64)
	if err != nil {
		return fmt.Errorf("read the next offset: %w", err)
	}
	records, err := decodeRecords(response.Body)
	if err != nil {
		return err
	}
	records = slices.DeleteFunc(records, func(rec record) bool { return !r.filter.keeps(rec) })
	for len(records) > 0 {
		taken, err := r.dispatch(ctx, ownership, records)
		if err != nil {
			return err
		}
		records = records[taken:]
	}
	if response.Code == statusOffsetMoved {
		r.consumer.log.Warn("the broker moved a queue's offset: it was reset, or its messages expired unread",
			"broker", r.queue.broker.Name, "queue", r.queue.id, "from", r.next, "to", next)
	} else if next == r.next {
		periodic.Sleep(ownership, 10*time.Millisecond) // a broker can answer a long poll at once, and again, with nothing
	}
	r.advance(next)
	return nil
}

// wasEmptied reports that a dead-letter topic was deleted, which is how operators clear one. It comes back
// numbered from zero, and the broker would move us to its end, past the new dead letters. A business topic
// gets no such rewind: there, the same signs can follow a failover, and history must not be replayed.
func (r *queueReader) wasEmptied(response remoting.Command) bool {
	if r.next == 0 || !isDeadLetterTopic(r.queue.topic) {
		return false
	}
	end, err := strconv.ParseInt(response.Fields["maxOffset"], 10, 64)
	return response.Code == statusNoTopic || response.Code == statusOffsetMoved && err == nil && end < r.next
}

// pullWithinBudget cannot reserve memory before a long poll, or idle queues would hold it all. So a response
// that does not fit is dropped, and pulled again once there is room.
func (r *queueReader) pullWithinBudget(ctx context.Context) (response remoting.Command, release func(), err error) {
	budget := r.consumer.pulled
	response, err = r.pull(ctx, longPoll)
	size := min(int64(len(response.Body)), pulledBytes)
	if size > 0 && !budget.TryAcquire(size) {
		if err := budget.Acquire(ctx, size); err != nil {
			return remoting.Command{}, func() {}, err
		}
		response, err = r.pull(ctx, 0)
	}
	return response, func() { budget.Release(size) }, err
}

func (r *queueReader) pull(ctx context.Context, wait time.Duration) (remoting.Command, error) {
	flags := pullFlagOwnFilter
	if wait > 0 {
		flags |= pullFlagSuspend
	}
	request := r.queue.request(requestPull, r.consumer.group)
	request.Fields["queueOffset"] = strconv.FormatInt(r.next, 10)
	request.Fields["maxMsgNums"] = strconv.Itoa(pullSize)
	request.Fields["sysFlag"] = strconv.Itoa(flags)
	request.Fields["suspendTimeoutMillis"] = strconv.FormatInt(wait.Milliseconds(), 10)
	request.Fields["expressionType"] = r.filter.Type
	request.Fields["subscription"] = r.filter.Expression
	request.Fields["subVersion"] = "0"
	request.Fields["commitOffset"] = "0" // required, but unused without its flag
	return r.consumer.client.call(ctx, r.queue.broker.Addr, request, statusNoNewMessage, statusNoneMatched, statusOffsetMoved)
}

// dispatch starts the handler on a batch from the front of records, once there is room, and returns its length.
func (r *queueReader) dispatch(ctx, ownership context.Context, records []record) (int, error) {
	c := r.consumer
	if err := c.unpacking.Acquire(ownership, 1); err != nil {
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
		m := rec.message()
		batch = append(batch, m)
		size += cap(m.Body)
	}
	weight := min(int64(size+len(batch)*messageOverhead), handlingBytes)
	if err := c.handling.Acquire(ownership, weight); err != nil {
		return 0, err
	}

	first := records[0].queueOffset
	r.mu.Lock()
	r.unfinished = append(r.unfinished, first)
	r.mu.Unlock()
	r.batches.Go(func() {
		defer c.handling.Release(weight)
		if r.persist(ownership, "RocketMQ consumer is holding a batch to try it again", handleBackoff, func() error { return c.handle(ctx, batch) }) {
			r.finish(first)
		}
	})
	return len(batch), nil
}

func (r *queueReader) advance(next int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next = next
}

func (r *queueReader) finish(first int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.Index(r.unfinished, first)
	r.unfinished = slices.Delete(r.unfinished, i, i+1)
}

// handledUpTo is the offset below which every message has been handled.
func (r *queueReader) handledUpTo() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.unfinished) == 0 {
		return r.next
	}
	return min(r.next, slices.Min(r.unfinished))
}

// keepCommitting begins with the starting position, so that a new group's place is fixed even if it crashes.
func (r *queueReader) keepCommitting(ctx context.Context) {
	var committed int64
	var committedAt time.Time
	for {
		if offset := r.handledUpTo(); offset != committed || time.Since(committedAt) > recommitInterval {
			if err := r.commit(ctx, offset); err == nil {
				committed, committedAt = offset, time.Now()
			} else if ctx.Err() == nil {
				r.consumer.warn("RocketMQ consumer cannot commit its offset", err)
			}
		}
		if !periodic.Sleep(ctx, commitInterval) {
			return
		}
	}
}

// commitLast leaves alone an offset that the queue's next owner has already taken further.
func (r *queueReader) commitLast(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	offset := r.handledUpTo()
	committed, err := r.consumer.client.offset(ctx, r.queue, r.queue.request(requestQueryOffset, r.consumer.group))
	if err != nil || committed > offset {
		return err
	}
	return r.commit(ctx, offset)
}

func (r *queueReader) commit(ctx context.Context, offset int64) error {
	request := r.queue.request(requestCommitOffset, r.consumer.group)
	request.Fields["commitOffset"] = strconv.FormatInt(offset, 10)
	_, err := r.consumer.client.call(ctx, r.queue.broker.Addr, request)
	return err
}
