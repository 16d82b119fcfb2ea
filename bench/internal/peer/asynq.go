package peer

import (
	"context"
	"encoding/json"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/reprise-mq/reprise/internal/wire"
)

// redisConnections is more than any peer has calls under way. Redis syncs the writes that arrive together at once.
const redisConnections = 1024

func (j Job) redis() *redis.Client {
	return redis.NewClient(&redis.Options{Addr: j.Redis, PoolSize: redisConnections})
}

// untilWholeSecond is at least a Step. Asynq cuts a retry's time down to its second, which would make it early.
func untilWholeSecond(int, error, *asynq.Task) time.Duration {
	return time.Until(time.Now().Add(Step + time.Second).Truncate(time.Second))
}

func asynqStorm(ctx context.Context, job Job) (func() error, error) {
	caller, connections, queues := job.caller(), job.redis(), job.queues()
	weights := map[string]int{}
	for _, queue := range queues {
		weights[queue] = 1
	}
	deliver := asynq.HandlerFunc(func(_ context.Context, task *asynq.Task) error {
		var d delivery
		if err := json.Unmarshal(task.Payload(), &d); err != nil {
			return err
		}
		return caller.post(d.ID, []byte(d.Body))
	})
	interval := time.Duration(job.Tuning.PollMS) * time.Millisecond
	for range job.Tuning.Servers {
		server := asynq.NewServerFromRedisClient(connections, asynq.Config{
			Concurrency: job.Tuning.Workers, Queues: weights, RetryDelayFunc: untilWholeSecond,
			TaskCheckInterval: interval, DelayedTaskCheckInterval: interval, LogLevel: asynq.ErrorLevel,
		})
		if err := server.Start(deliver); err != nil {
			return nil, err
		}
	}
	client, messages := asynq.NewClientFromRedisClient(connections), job.Corpus.Messages()
	enqueue := func(m wire.IntakeMessage) error {
		payload, err := json.Marshal(deliveryOf(m))
		if err == nil {
			_, err = client.EnqueueContext(ctx, asynq.NewTask("delivery", payload), asynq.Queue(queueOf(queues, m.ID)))
		}
		return err
	}
	return func() error {
		if job.Gap > 0 {
			return Steadily(ctx, len(messages), job.Gap, func(i int) error { return enqueue(messages[i]) })
		}
		return inBatches(messages, job.Tuning, func(one []wire.IntakeMessage) error { return enqueue(one[0]) })
	}, nil
}

// AsynqIdle reports whether Asynq has recorded the end of every task that it has begun.
func AsynqIdle(ctx context.Context, connections *redis.Client) (bool, error) {
	active, err := connections.Keys(ctx, "asynq:*:active").Result()
	return len(active) == 0, err
}
