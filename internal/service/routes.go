package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/internal/config"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/intake/send"
	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/store"
)

const (
	// groupCheckTimeout is the most that a silent broker delays the start.
	groupCheckTimeout = 5 * time.Second
	groupChecksAtOnce = 8
)

// configure waits for Postgres, and gives the engine the configuration's routes and retention.
func (p *process) configure(ctx context.Context) error {
	if err := p.engine.AwaitDatabase(ctx); err != nil {
		return err
	}
	if p.Role.bridges() {
		if err := p.checkGroups(ctx); err != nil {
			return err
		}
	}
	routes := p.Config.Routes
	if len(p.Config.RocketMQ.NameServers) > 0 {
		// With no target named, each message goes to its own topic.
		routes = append(slices.Clip(routes), config.Route{Spec: send.Spec(send.ServiceRoute, p.Config.TaskQueue)})
	}
	for _, settings := range routes {
		to, err := p.target(settings)
		if err != nil {
			return inRoute(settings, err)
		}
		if _, err := p.engine.AddRoute(ctx, engine.Setup{Spec: settings.Spec, Source: p.source(settings), Target: to}); err != nil {
			return err
		}
	}
	if err := p.engine.SetRetention(ctx, store.Retention(p.Config.Retention)); err != nil || !p.Role.bridges() {
		return err
	}
	return p.engine.MarkRemovedRoutes(ctx)
}

func (p *process) checkGroups(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, groupCheckTimeout)
	defer cancel()
	var checks errgroup.Group
	checks.SetLimit(groupChecksAtOnce)
	for _, r := range p.Config.Routes {
		if r.HandBack != nil && !r.HandBack.Origin {
			checks.Go(func() error { return inRoute(r, p.checkGroup(ctx, r)) })
		}
	}
	return checks.Wait()
}

// checkGroup refuses a new route's hand-backs to a group that no running broker has. For a route that has run before,
// the likelier reason is that the group's brokers are down, which is an outage.
func (p *process) checkGroup(ctx context.Context, r config.Route) error {
	missing := target.CheckGroup(ctx, p.Config.RocketMQ, r.HandBack.Group)
	if !errors.Is(missing, rocketmq.ErrNoGroup) {
		return missing
	}
	if _, err := p.engine.Store.Route(ctx, r.Spec.Name); errors.Is(err, store.ErrNotFound) {
		return missing
	}
	slog.Warn("hand-backs will wait", "route", r.Spec.Name, "error", missing)
	return nil
}

func (p *process) target(r config.Route) (target.Target, error) {
	if r.HTTP != nil {
		return r.HTTP.Target(r.Spec)
	}
	sender, err := p.engine.Sender()
	switch {
	case err != nil:
		return nil, err
	case r.HandBack == nil:
		return target.NewTopic(sender, r.Topic), nil
	case r.HandBack.Origin:
		return target.NewOrigin(sender, source.DeadLetters(*r.DeadLetters).Drains), nil
	}
	return target.NewGroup(sender, r.HandBack.Group), nil
}

func (p *process) source(r config.Route) engine.Source {
	var reading, confirming engine.Source
	drained := (*source.DeadLetters)(r.DeadLetters)
	switch {
	case r.Consume != nil:
		reading = p.engine.Consume(*r.Consume)
	case drained != nil:
		reading = p.engine.Drain(*drained)
	}
	if r.HandBack != nil {
		confirming = p.engine.Confirm(drained)
	}
	return engine.Together(reading, confirming)
}

func inRoute(r config.Route, err error) error {
	if err != nil {
		return fmt.Errorf("route %s: %w", r.Spec.Name, err)
	}
	return nil
}
