package bridge

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/rocketmq"
)

const (
	modelTimeout = 5 * time.Second
	// modelRecheck is how soon a broker that gave no answer is asked again.
	modelRecheck = time.Minute
)

// modelCheck asks a broker whether a consumer is a broadcast one, since rocketmq-client-go does not tell its callback.
type modelCheck struct {
	mu       sync.Mutex
	answered bool
	askedAt  time.Time
	refusal  error
}

// refuseBroadcast asks the broker that stored the message. Without an answer the consumer is taken at its word.
func (c *modelCheck) refuseBroadcast(ctx context.Context, e *engine.Engine, ext *primitive.MessageExt) error {
	consuming, known := primitive.GetConsumerCtx(ctx)
	if c == nil || !known {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answered || time.Since(c.askedAt) < modelRecheck {
		return c.refusal
	}
	c.askedAt = time.Now()
	broadcasts, err := askModel(ctx, e.Brokers.Cluster, ext.StoreHost, consuming.ConsumerGroup)
	if err != nil {
		slog.Warn("cannot check that the consumer is not a broadcast one", "group", consuming.ConsumerGroup, "error", err)
	}
	if c.answered = err == nil; broadcasts {
		c.refusal = fmt.Errorf("group %s is a broadcast consumer, and only one of its instances would get each message: "+
			"use WrapBroadcast in place of WrapClustering", consuming.ConsumerGroup)
	}
	return c.refusal
}

func askModel(ctx context.Context, cluster rocketmq.Cluster, brokerAddr, group string) (bool, error) {
	// A program that only wraps a consumer need not have told Reprise of a name server, and none is asked.
	cluster.NameServers = []string{brokerAddr}
	admin, err := rocketmq.NewAdmin(cluster)
	if err != nil {
		return false, err
	}
	defer admin.Close()
	ctx, cancel := context.WithTimeout(ctx, modelTimeout)
	defer cancel()
	return admin.Broadcasts(ctx, rocketmq.Broker{Addr: brokerAddr}, group)
}
