package engine

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/redrive/confirm"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

// Source feeds a route, or watches over it, until ctx ends. It returns an error only for a setting that a server refuses.
type Source func(ctx context.Context, r *delivery.Route) error

// Together runs the sources that are not nil as one, which ends at the first error.
func Together(sources ...Source) Source {
	return func(ctx context.Context, r *delivery.Route) error {
		group, ctx := errgroup.WithContext(ctx)
		for _, s := range sources {
			if s != nil {
				group.Go(func() error { return s(ctx, r) })
			}
		}
		return group.Wait()
	}
}

// refusedSourceRest is how long Persevering leaves a refused source before it tries again.
const refusedSourceRest = 10 * time.Second

// Persevering shows a source's error as a trouble of its route and tries again, where the error would end the process.
// It is for a route that is added to a process which has others to look after.
func (e *Engine) Persevering(s Source) Source {
	return func(ctx context.Context, r *delivery.Route) error {
		report := func(troubles ...store.Trouble) {
			if err := e.Store.ReplaceTroubles(ctx, "start the source of "+r.Name, troubles); err != nil && ctx.Err() == nil {
				slog.Warn("cannot record a source's trouble", "route", r.Name, "error", err)
			}
		}
		for {
			mended := time.AfterFunc(refusedSourceRest, func() { report() })
			err := s(ctx, r)
			if err == nil || ctx.Err() != nil {
				return nil
			}
			mended.Stop()
			slog.Error("the source is refused", "route", r.Name, "error", err)
			report(store.Trouble{Route: r.Name, Kind: view.TroubleSource, Subject: "settings", Detail: "its source is refused: " + err.Error()})
			if !periodic.Sleep(ctx, refusedSourceRest) {
				return nil
			}
		}
	}
}

// Consume is the source that reads a topic.
func (e *Engine) Consume(b *Brokers, sub rocketmq.Subscription) Source {
	return Together(e.watch(b, source.Reading{Consume: &sub}), func(ctx context.Context, r *delivery.Route) error {
		return source.Consume(ctx, b.Cluster, sub, e.Intake, r)
	})
}

// Drain is the source that reads consumer groups' dead letters.
func (e *Engine) Drain(b *Brokers, from source.DeadLetters) Source {
	return Together(e.watch(b, source.Reading{DeadLetters: &from}), func(ctx context.Context, r *delivery.Route) error {
		return source.Drain(ctx, b.Cluster, from, e.Intake, r)
	})
}

// Confirm learns what became of a route's hand-backs. drained is nil unless the route drains dead letters.
func (e *Engine) Confirm(b *Brokers, drained *source.DeadLetters) Source {
	return func(ctx context.Context, r *delivery.Route) error {
		admin, err := b.Admin()
		if err == nil {
			confirm.Run(ctx, admin, e.Store, r.Name, drained)
		}
		return err
	}
}

func (e *Engine) watch(b *Brokers, reading source.Reading) Source {
	return func(ctx context.Context, r *delivery.Route) error {
		admin, err := b.Admin()
		if err == nil {
			source.Watch(ctx, admin, e.Store, r.Name, reading)
		}
		return err
	}
}
