// Package bridge brings Reprise to a program that already uses rocketmq-client-go:
// [WrapClustering] and [WrapBroadcast] for its consumers, and a [Producer] for its sends.
package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"golang.org/x/time/rate"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/worker"
)

const (
	// clientTimeout is how long rocketmq-client-go lets a callback run by default.
	clientTimeout = 15 * time.Minute
	// holdInterval is the longest pause of a delivery that is waiting for Postgres.
	holdInterval = 500 * time.Millisecond
)

// Callback is what a push consumer's Subscribe takes.
type Callback = func(context.Context, ...*primitive.MessageExt) (consumer.ConsumeResult, error)

// WrapClustering adds a route that delivers to callback, and returns the callback to subscribe
// with in its place. It is for a consumer in the default, clustering model, where a group's
// instances share its messages. Use one route for each group and callback.
//
// Each message passes the dedupe guard and then gets a call of its own, also when the client
// hands over a batch. The call has failed if it panics, returns an error, or returns any result
// but success. Reprise then stores the message with that error, acknowledges it, and retries it
// by calling callback again, in this or another instance, while w runs. For an orderly consumer,
// the messages after it in its queue, or with its order key if it has one, are stored and follow it.
//
// callback can return reprise.Permanent and reprise.RetryAfter as its error, or set
// DelayLevelWhenNextConsume. Unless r sets one, its timeout is the client's 15 minutes.
//
// A broadcast consumer needs WrapBroadcast, or only one of its instances would get each message. If the broker
// says that the group is one, callback is never called, and w's Run returns an error.
//
// While Postgres is down the returned callback waits. Once w has stopped it never returns,
// which leaves its messages with the broker: shut the consumer down along with w.
func WrapClustering(ctx context.Context, w *worker.Worker, r worker.Route, callback Callback) (Callback, error) {
	return wrap(ctx, w, r, callback, &modelCheck{})
}

// wrap takes no check for a consumer that may be of either model.
func wrap(ctx context.Context, w *worker.Worker, r worker.Route, callback Callback, check *modelCheck) (Callback, error) {
	if r.Consume != nil {
		return nil, fmt.Errorf("route %s: leave Consume unset, since your own consumer reads the topic", r.Name)
	}
	r.Timeout = cmp.Or(r.Timeout, clientTimeout)
	if err := w.Handle(ctx, r, asHandler(callback)); err != nil {
		return nil, err
	}
	e := engine.Of(w)
	added, err := e.Route(ctx, r.Name)
	if err != nil {
		return nil, err
	}
	return (&wrapper{engine: e, route: added, check: check, warnings: rate.Sometimes{Interval: 30 * time.Second}}).consume, nil
}

// WrapBroadcast is WrapClustering for a broadcast consumer, whose failures RocketMQ drops. Each instance gets
// the route r.Name@instance, and retries only its own failures. instance must stay the same across restarts.
func WrapBroadcast(ctx context.Context, w *worker.Worker, r worker.Route, instance string, callback Callback) (Callback, error) {
	if instance == "" {
		return nil, fmt.Errorf("route %s: a broadcast consumer needs an instance name that stays the same across restarts", r.Name)
	}
	r.Name += "@" + instance
	return wrap(ctx, w, r, callback, nil)
}

type wrapper struct {
	engine   *engine.Engine
	route    *delivery.Route
	check    *modelCheck
	warnings rate.Sometimes
}

func (w *wrapper) consume(ctx context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
	_, orderly := primitive.GetOrderlyCtx(ctx)
	settled := make(chan struct{})
	go func() {
		// The only error is that the worker has stopped, or is about to.
		if w.engine.Call(context.WithoutCancel(ctx), func(ctx context.Context) error { return w.deliverAll(ctx, batch, orderly) }) == nil {
			close(settled)
		}
	}()
	for ticker := time.Tick(holdInterval); ; {
		select {
		case <-settled:
			return consumer.ConsumeSuccess, nil
		case now := <-ticker:
			// The client gives up on a message whose start is too long ago: it sends it back, which loses a broadcast.
			for _, ext := range batch {
				ext.WithProperty(primitive.PropertyConsumeStartTime, strconv.FormatInt(now.UnixMilli(), 10))
			}
		}
	}
}

func (w *wrapper) deliverAll(ctx context.Context, batch []*primitive.MessageExt, orderly bool) error {
	if err := w.check.refuseBroadcast(ctx, w.engine, batch[0]); err != nil {
		err = fmt.Errorf("route %s: %w", w.route.Name, err)
		w.engine.Fail(err)
		return err
	}
	var (
		running sync.WaitGroup
		stopped atomic.Bool
	)
	for _, ext := range batch {
		running.Go(func() {
			if !w.persist(ctx, ext, orderly) {
				stopped.Store(true)
			}
		})
		if orderly {
			running.Wait()
		}
	}
	if running.Wait(); stopped.Load() {
		return errors.New("the worker has stopped")
	}
	return nil
}

// persist reports whether the message became safe to acknowledge before ctx ended.
func (w *wrapper) persist(ctx context.Context, ext *primitive.MessageExt, orderly bool) bool {
	queue := route.Queue{Orderly: orderly}
	if q := ext.Queue; q != nil {
		queue.Name = rocketmq.QueueName(q.Topic, q.BrokerName, q.QueueId)
	}
	arrivals := []intake.Arrival{source.ArrivalOf(rocketmq.FromClient(ext), queue)}
	return periodic.Backoff{First: 50 * time.Millisecond, Longest: holdInterval}.Retry(ctx, func() error {
		err := w.engine.Intake.Deliver(withOriginal(ctx, ext), w.route, arrivals)
		if err != nil && ctx.Err() == nil {
			w.warnings.Do(func() { slog.Warn("consumer is waiting for Postgres", "route", w.route.Name, "error", err) })
		}
		return err
	}) == nil
}
