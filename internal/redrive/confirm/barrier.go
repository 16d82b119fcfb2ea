package confirm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/store"
)

const (
	// schedulerLag is how late a broker may be with a delayed retry.
	schedulerLag = 5 * time.Second
	// firstRetryLevel is the index of the delay level that a message's first retry waits for.
	firstRetryLevel = 2
)

// barrier is where a group's dead letters ended at one moment. Once the drain is past that,
// whatever the group had failed before readBefore has returned to its record.
type barrier struct {
	readBefore time.Time
	ends       map[queueName]int64
}

type queueName struct {
	broker string
	id     int32
}

// confirmRead follows a look in which the retry topic's copies were all followed.
func (w *watch) confirmRead(ctx context.Context, retries rocketmq.Queue, awaited store.Awaited) error {
	if awaited.Read == 0 {
		w.barrier = nil
		return nil
	}
	drain, err := w.drainProgress(ctx)
	if err != nil {
		return err
	}
	if w.barrier == nil {
		w.barrier = &barrier{readBefore: awaited.Now.Add(-indexLag), ends: map[queueName]int64{}}
		for q, progress := range drain {
			w.barrier.ends[q] = progress.End
		}
	}
	for q, end := range w.barrier.ends {
		progress, listed := drain[q]
		if !listed {
			w.barrier = nil
		}
		if !listed || progress.Next() < min(end, progress.End) {
			return nil
		}
	}
	var waits []time.Duration
	if awaited.MayMove {
		if waits, err = retryWaits(ctx, retries); err != nil {
			return err
		}
	}
	readBefore := w.barrier.readBefore
	w.barrier = nil
	return w.store.ConfirmRead(ctx, w.RetryTopic, readBefore, waits)
}

// drainProgress covers every broker, because a consumer that cannot reach one sends its failure to another.
func (w *watch) drainProgress(ctx context.Context) (map[queueName]rocketmq.Progress, error) {
	if !w.isDrained() {
		return nil, fmt.Errorf("%w: the route no longer drains its dead letters", rocketmq.ErrNotServed)
	}
	sub := w.drained.Subscription(w.Group)
	queues, err := w.admin.Queues(ctx, sub.Topic)
	if err != nil && !errors.Is(err, rocketmq.ErrNoTopic) {
		return nil, err
	}
	all := make(map[queueName]rocketmq.Progress, len(queues))
	for _, q := range queues {
		if all[queueName{q.Broker(), q.ID()}], err = q.Progress(ctx, sub.Group, sub.Group); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// retryWaits has, for each count of deliveries, how long a failure takes to show in the retry topic again.
func retryWaits(ctx context.Context, q rocketmq.Queue) ([]time.Duration, error) {
	timing, err := q.Timing(ctx)
	if err != nil {
		return nil, err
	}
	waits := slices.Clone(timing.DelayLevels[min(firstRetryLevel, len(timing.DelayLevels)-1):])
	for i := range waits {
		waits[i] += schedulerLag
	}
	return waits, nil
}
