package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/rocketmq"
)

type originalKey struct{}

// withOriginal marks a first delivery, whose message still has its place in a queue.
func withOriginal(ctx context.Context, ext *primitive.MessageExt) context.Context {
	return context.WithValue(ctx, originalKey{}, ext)
}

// asHandler calls callback with the message and the context values that the client would give it.
func asHandler(callback Callback) reprise.Handler {
	return func(ctx context.Context, m *reprise.Message) error {
		ext := rocketmq.ToClient(target.Outgoing(m))
		if original, first := ctx.Value(originalKey{}).(*primitive.MessageExt); first {
			ext.WithProperties(original.GetProperties())
			ext.Queue, ext.QueueOffset, ext.CommitLogOffset, ext.OffsetMsgId = original.Queue, original.QueueOffset, original.CommitLogOffset, original.OffsetMsgId
			ext.BornHost, ext.StoreHost, ext.StoreTimestamp = original.BornHost, original.StoreHost, original.StoreTimestamp
		} else {
			ctx = primitive.WithConsumerCtx(ctx, &primitive.ConsumeMessageContext{MQ: ext.Queue, Msgs: []*primitive.MessageExt{ext}, Properties: map[string]string{}})
			ctx = primitive.WithOrderlyCtx(primitive.WithMethod(ctx, primitive.ConsumerPush), primitive.NewConsumeOrderlyContext())
		}
		wishes := primitive.NewConsumeConcurrentlyContext()
		if ext.Queue != nil {
			wishes.MQ = *ext.Queue
		}
		result, err := callback(primitive.WithConcurrentlyCtx(ctx, wishes), ext)
		if err == nil && (result == consumer.ConsumeSuccess || result == consumer.Commit) {
			return nil
		}
		if err == nil {
			err = errors.New("the callback asked for a retry and gave no error")
		}
		return withDelayLevel(err, wishes.DelayLevelWhenNextConsume)
	}
}

// withDelayLevel reads a level as a broker with the default messageDelayLevel does.
func withDelayLevel(err error, level int) error {
	var wait time.Duration
	switch {
	case level == 0:
		return err
	case level < 0:
		return reprise.Permanent(err)
	case level == 1:
		wait = time.Second
	case level == 2:
		wait = 5 * time.Second
	default:
		wait = reprise.Policy{}.Wait(level - 2)
	}
	return fmt.Errorf("%w\n%w", err, reprise.RetryAfter(wait))
}
