package engine

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/redrive/confirm"
	"github.com/reprise-mq/reprise/internal/rocketmq"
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

// Consume is the source that reads a topic.
func (e *Engine) Consume(sub rocketmq.Subscription) Source {
	return Together(e.watch(source.Reading{Consume: &sub}), func(ctx context.Context, r *delivery.Route) error {
		return source.Consume(ctx, e.Cluster, sub, e.Intake, r)
	})
}

// Drain is the source that reads consumer groups' dead letters.
func (e *Engine) Drain(from source.DeadLetters) Source {
	return Together(e.watch(source.Reading{DeadLetters: &from}), func(ctx context.Context, r *delivery.Route) error {
		return source.Drain(ctx, e.Cluster, from, e.Intake, r)
	})
}

// Confirm learns what became of a route's hand-backs. drained is nil unless the route drains dead letters.
func (e *Engine) Confirm(drained *source.DeadLetters) Source {
	return func(ctx context.Context, r *delivery.Route) error {
		admin, err := e.Admin()
		if err == nil {
			confirm.Run(ctx, admin, e.Store, r.Name, drained)
		}
		return err
	}
}

func (e *Engine) watch(reading source.Reading) Source {
	return func(ctx context.Context, r *delivery.Route) error {
		admin, err := e.Admin()
		if err == nil {
			source.Watch(ctx, admin, e.Store, r.Name, reading)
		}
		return err
	}
}
