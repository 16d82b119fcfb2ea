package service

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/internal/config"
	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/intake/send"
	"github.com/reprise-mq/reprise/internal/intake/source"
)

const (
	// groupCheckTimeout is the most that a silent broker delays the start.
	groupCheckTimeout = 5 * time.Second
	groupChecksAtOnce = 8
)

// addRoutes waits for Postgres, registers every route, and in a bridge adds the tasks that read their sources.
func (p *process) addRoutes(ctx context.Context) error {
	if err := p.engine.AwaitDatabase(ctx); err != nil {
		return err
	}
	if p.Role.bridges() {
		if err := p.checkGroups(ctx); err != nil {
			return err
		}
	}
	for _, settings := range p.Config.Routes {
		to, err := p.target(settings)
		if err != nil {
			return inRoute(settings, err)
		}
		r, err := p.engine.AddRoute(ctx, settings.Spec, to)
		if err != nil {
			return err
		}
		if read := p.source(settings, r); read != nil && p.Role.bridges() {
			p.tasks = append(p.tasks, func(ctx context.Context) error { return inRoute(settings, read(ctx)) })
		}
	}
	if p.sender == nil {
		return nil
	}
	_, err := p.engine.AddRoute(ctx, send.Spec(send.ServiceRoute, p.Config.TaskQueue), target.NewTopic(p.sender, ""))
	return err
}

// checkGroups refuses a hand-back to a group that the broker says it does not have.
func (p *process) checkGroups(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, groupCheckTimeout)
	defer cancel()
	var checks errgroup.Group
	checks.SetLimit(groupChecksAtOnce)
	for _, r := range p.Config.Routes {
		if r.HandBack != nil && !r.HandBack.Origin {
			checks.Go(func() error { return inRoute(r, target.CheckGroup(ctx, p.Config.RocketMQ, r.HandBack.Group)) })
		}
	}
	return checks.Wait()
}

func (p *process) target(r config.Route) (target.Target, error) {
	switch {
	case r.HTTP != nil:
		return r.HTTP.Target(r.Spec)
	case r.HandBack == nil:
		return target.NewTopic(p.sender, r.Topic), nil
	case r.HandBack.Origin:
		return target.NewOrigin(p.sender, source.DeadLetters(*r.DeadLetters).Drains), nil
	}
	return target.NewGroup(p.sender, r.HandBack.Group), nil
}

// source is nil for a route that takes failures only over HTTP.
func (p *process) source(settings config.Route, r *delivery.Route) task {
	cluster, intake := p.Config.RocketMQ, p.engine.Intake
	switch {
	case settings.Consume != nil:
		return func(ctx context.Context) error { return source.Consume(ctx, cluster, *settings.Consume, intake, r) }
	case settings.DeadLetters != nil:
		return func(ctx context.Context) error {
			return source.Drain(ctx, cluster, source.DeadLetters(*settings.DeadLetters), intake, r)
		}
	}
	return nil
}

func inRoute(r config.Route, err error) error {
	if err != nil {
		return fmt.Errorf("route %s: %w", r.Spec.Name, err)
	}
	return nil
}
