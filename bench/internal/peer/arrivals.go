package peer

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/bench/internal/corpus"
)

// Steadily calls do with 0 to count-1, one every gap, without waiting for the calls before.
func Steadily(ctx context.Context, count int, gap time.Duration, do func(int) error) error {
	const mostAtOnce = 256
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(mostAtOnce)
	began := time.Now()
	for i := 0; i < count && ctx.Err() == nil; i++ {
		time.Sleep(time.Until(began.Add(time.Duration(i) * gap)))
		calls.Go(func() error { return do(i) })
	}
	return calls.Wait()
}

func (j Job) queues() []string {
	names := make([]string, max(j.Queues, 1))
	for i := range names {
		names[i] = fmt.Sprint("queue-", i)
	}
	return names
}

// queueOf deals the messages out in turn.
func queueOf(queues []string, messageID string) string {
	number, _ := corpus.Number(messageID) // Every message is from a corpus.
	return queues[number%len(queues)]
}
