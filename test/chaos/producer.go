package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/rocketmq"
)

const sendsAtOnce = 128

// produce spreads the orders over the run, and returns nil once the broker has acknowledged every one.
func (r *run) produce(ctx context.Context, orders []order) error {
	sender, err := rocketmq.NewSender(r.cluster())
	if err != nil {
		return err
	}
	defer sender.Close()
	var sends errgroup.Group
	sends.SetLimit(sendsAtOnce)
	// lastSent has, for each account, a channel that is closed once its latest order is stored.
	lastSent := map[string]chan struct{}{}
	for i, o := range orders {
		periodic.Sleep(ctx, r.duration*time.Duration(i)/time.Duration(len(orders))-time.Since(r.began))
		// The Java consumer reads the property fails.
		m := rocketmq.Message{ID: o.ID, Topic: r.topic(o.Route), Body: o.body(),
			Properties: map[string]string{rocketmq.ShardingKeyProperty: o.Account, "fails": fmt.Sprint(o.Fails)}}
		previous, sent := lastSent[o.Account], make(chan struct{})
		if o.Account != "" {
			lastSent[o.Account] = sent
		}
		sends.Go(func() error {
			defer close(sent)
			if previous != nil {
				<-previous
			}
			return sendUntilStored(ctx, sender, m)
		})
		if o.Twice {
			sends.Go(func() error {
				<-sent
				return sendUntilStored(ctx, sender, m)
			})
		}
	}
	return sends.Wait()
}

func sendUntilStored(ctx context.Context, sender *rocketmq.Sender, m rocketmq.Message) error {
	for ; ; periodic.Sleep(ctx, 300*time.Millisecond) {
		try, cancel := context.WithTimeout(ctx, 3*time.Second)
		err := sender.Send(try, m)
		cancel()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("send %s: %w", m.ID, err)
		}
	}
}
