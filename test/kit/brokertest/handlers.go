package brokertest

import (
	"context"

	"github.com/reprise-mq/reprise/internal/rocketmq"
)

// InAnyOrder has handle take many batches at a time, and each again after an error.
func InAnyOrder(handle func(context.Context, []rocketmq.Message) error) rocketmq.Handlers {
	return rocketmq.Handlers{Queue: func(ctx context.Context, _ string) rocketmq.BatchHandler {
		return func(batch []rocketmq.Message) func() error {
			return func() error { return handle(ctx, batch) }
		}
	}}
}
