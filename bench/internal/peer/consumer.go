package peer

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/rlog"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
)

const shortestSuspension = 10 * time.Millisecond

// ConsumerFinished is a query for how many messages the consumer has marked as done.
const ConsumerFinished = `select count(*) from consumed`

const (
	markConsumed = `insert into consumed (id) values ($1) on conflict do nothing`
	// readAhead is high enough that the client's flow control, which sleeps, never leaves the workers idle.
	readAhead = 20_000
)

type deliverFunc func(ctx context.Context, id string, body []byte) error

// pushConsumer leaves retries to the broker, whose delay levels must all be one Step.
func pushConsumer(ctx context.Context, job Job) (func() error, error) {
	caller := job.caller()
	deliver := deliverFunc(func(_ context.Context, id string, body []byte) error { return caller.post(id, body) })
	if job.Kind == Consumer {
		pool, err := job.pool(ctx)
		if err != nil {
			return nil, err
		}
		if _, err := pool.Exec(ctx, `create table consumed (id text primary key, at timestamptz not null default now())`); err != nil {
			return nil, err
		}
		if job.Tuning.Lock {
			deliver = locking(pool, deliver)
		} else {
			deliver = checking(pool, deliver)
		}
	}
	if job.Kind == ConsumerRedis {
		deliver = marking(job.redis(), deliver)
	}
	rlog.SetLogLevel("error")
	c, err := consumer.NewPushConsumer(
		consumer.WithNameServer(strings.Split(job.Servers.NameServer, ";")),
		consumer.WithGroupName(job.Name),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset),
		consumer.WithConsumeGoroutineNums(job.Tuning.Workers),
		consumer.WithConsumeMessageBatchMaxSize(job.Tuning.Batch),
		consumer.WithConsumeConcurrentlyMaxSpan(readAhead),
		consumer.WithConsumerOrder(job.Kind == ConsumerOrderly),
		consumer.WithSuspendCurrentQueueTimeMillis(shortestSuspension),
	)
	if err != nil {
		return nil, err
	}
	return c.Start, c.Subscribe(job.Topic, consumer.MessageSelector{}, func(ctx context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		// One failure sends the whole batch back, so a batch above 1 suits only healthy traffic.
		for _, m := range batch {
			if deliver(ctx, m.MsgId, m.Body) == nil {
				continue
			}
			if job.Kind == ConsumerOrderly {
				// The client ends a suspension early whenever a pull returns, so the wait is made here.
				time.Sleep(Step)
				return consumer.SuspendCurrentQueueAMoment, nil
			}
			if options, ok := primitive.GetConcurrentlyCtx(ctx); ok && job.Kind == ConsumerGivingUp {
				options.DelayLevelWhenNextConsume = -1
			}
			return consumer.ConsumeRetryLater, nil
		}
		return consumer.ConsumeSuccess, nil
	})
}

// checking reads before a delivery and writes after a success. Two copies that arrive together both get through.
func checking(pool *pgxpool.Pool, deliver deliverFunc) deliverFunc {
	return func(ctx context.Context, id string, body []byte) error {
		var done bool
		if err := pool.QueryRow(ctx, `select exists (select from consumed where id = $1)`, id).Scan(&done); err != nil || done {
			return err
		}
		if err := deliver(ctx, id, body); err != nil {
			return err
		}
		_, err := pool.Exec(ctx, markConsumed, id)
		return err
	}
}

// marking takes a key before a delivery, and gives it back after a failure. A crash in between loses the message.
func marking(connections *redis.Client, deliver deliverFunc) deliverFunc {
	const kept = 7 * 24 * time.Hour
	return func(ctx context.Context, id string, body []byte) error {
		if first, err := connections.SetNX(ctx, id, 1, kept).Result(); err != nil || !first {
			return err
		}
		if err := deliver(ctx, id, body); err != nil {
			return errors.Join(err, connections.Del(ctx, id).Err())
		}
		return nil
	}
}

// locking inserts first and commits after a success, so a second copy waits for the outcome of the first.
func locking(pool *pgxpool.Pool, deliver deliverFunc) deliverFunc {
	return func(ctx context.Context, id string, body []byte) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			if tag, err := tx.Exec(ctx, markConsumed, id); err != nil || tag.RowsAffected() == 0 {
				return err
			}
			return deliver(ctx, id, body)
		})
	}
}
