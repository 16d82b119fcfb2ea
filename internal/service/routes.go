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

// version is what a running route was made from. Its cluster is nil if it uses none.
type version struct {
	fingerprint string
	cluster     *cluster
}

// change is a route that is to start, or to be replaced.
type change struct {
	config.Route
	version version
	setup   engine.Setup
}

// configure gives the engine a configuration's routes and retention, and says what it did to which route. It leaves the
// routes that have not changed alone, and checks all the others before it touches any.
func (p *process) configure(ctx context.Context, cfg *config.Config) (done map[string]string, err error) {
	routes := cfg.Routes
	if len(cfg.Clusters[""].NameServers) > 0 {
		// With no target named, each message goes to its own topic.
		routes = append(slices.Clip(routes), config.Route{Spec: send.Spec(send.ServiceRoute, cfg.TaskQueue)})
	}
	clusters := p.clustersFor(cfg)
	changes, err := p.plan(ctx, routes, clusters)
	if err != nil {
		clusters.close(*p.clusters.Load())
		return nil, err
	}

	// Routes stop first, since a new one may take over their consumer groups.
	done = map[string]string{}
	for name := range p.routes {
		if !slices.ContainsFunc(routes, func(r config.Route) bool { return r.Spec.Name == name }) {
			p.engine.StopRoute(name)
			delete(p.routes, name)
			done[name] = "removed"
		}
	}
	for _, c := range changes {
		if _, err := p.engine.ReplaceRoute(ctx, c.setup); err != nil {
			return nil, err
		}
		done[c.Spec.Name] = "added"
		if _, ran := p.routes[c.Spec.Name]; ran {
			done[c.Spec.Name] = "changed"
		}
		p.routes[c.Spec.Name] = c.version
	}
	p.clusters.Swap(&clusters).close(clusters)
	p.inForce.Store(cfg)
	if err := p.engine.SetRetention(ctx, store.Retention(cfg.Retention)); err != nil || !p.Role.bridges() {
		return done, err
	}
	return done, p.engine.MarkRemovedRoutes(ctx)
}

// plan builds and checks the routes that differ from the running ones.
func (p *process) plan(ctx context.Context, routes []config.Route, clusters clusterSet) (changes []change, err error) {
	for _, r := range routes {
		c := change{Route: r, version: version{fingerprint: r.Fingerprint}}
		if r.NeedsBroker() {
			c.version.cluster = clusters[r.Spec.Cluster]
		}
		if running, ok := p.routes[r.Spec.Name]; ok && running == c.version {
			continue
		}
		brokers := &clusters[r.Spec.Cluster].Brokers
		c.setup = engine.Setup{Spec: r.Spec, Source: p.source(r, brokers)}
		if c.setup.Target, err = targetOf(r, brokers); err != nil {
			return nil, inRoute(r, err)
		}
		changes = append(changes, c)
	}
	if err := p.checkClusterMoves(ctx, changes); err != nil || !p.Role.bridges() {
		return changes, err
	}
	return changes, p.checkGroups(ctx, changes)
}

// checkClusterMoves refuses to move a route whose hand-backs would then be judged by another cluster's offsets.
func (p *process) checkClusterMoves(ctx context.Context, changes []change) error {
	stored, err := p.engine.Store.Routes(ctx)
	if err != nil {
		return err
	}
	for _, was := range stored {
		if !slices.ContainsFunc(changes, func(c change) bool { return c.Spec.Name == was.Name && c.Spec.Cluster != was.Spec.Cluster }) {
			continue
		}
		awaited, err := p.engine.Store.AwaitedHandBacks(ctx, was.Name)
		if err != nil {
			return err
		}
		if len(awaited) > 0 {
			return fmt.Errorf("route %s cannot change its cluster while hand-backs await proof there: "+
				"let them be confirmed, or restore or discard them", was.Name)
		}
	}
	return nil
}

func (p *process) checkGroups(ctx context.Context, changes []change) error {
	ctx, cancel := context.WithTimeout(ctx, groupCheckTimeout)
	defer cancel()
	var checks errgroup.Group
	checks.SetLimit(groupChecksAtOnce)
	for _, c := range changes {
		if c.HandBack != nil && !c.HandBack.Origin {
			checks.Go(func() error { return inRoute(c.Route, p.checkGroup(ctx, c.Route, c.version.cluster.Cluster)) })
		}
	}
	return checks.Wait()
}

// checkGroup refuses a new route's hand-backs to a group that no running broker has. For a route that has run before,
// the likelier reason is that the group's brokers are down, which is an outage.
func (p *process) checkGroup(ctx context.Context, r config.Route, cluster rocketmq.Cluster) error {
	missing := target.CheckGroup(ctx, cluster, r.HandBack.Group)
	if !errors.Is(missing, rocketmq.ErrNoGroup) {
		return missing
	}
	if _, err := p.engine.Store.Route(ctx, r.Spec.Name); errors.Is(err, store.ErrNotFound) {
		return missing
	}
	slog.Warn("hand-backs will wait", "route", r.Spec.Name, "error", missing)
	return nil
}

func targetOf(r config.Route, brokers *engine.Brokers) (target.Target, error) {
	if r.HTTP != nil {
		return r.HTTP.Target(r.Spec)
	}
	sender, err := brokers.Sender()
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

func (p *process) source(r config.Route, brokers *engine.Brokers) engine.Source {
	var reading, confirming engine.Source
	drained := (*source.DeadLetters)(r.DeadLetters)
	switch {
	case r.Consume != nil:
		reading = p.engine.Consume(brokers, *r.Consume)
	case drained != nil:
		reading = p.engine.Drain(brokers, *drained)
	}
	if r.HandBack != nil {
		confirming = p.engine.Confirm(brokers, drained)
	}
	if isReload := p.inForce.Load() != nil; isReload {
		return p.engine.Persevering(engine.Together(reading, confirming))
	}
	return engine.Together(reading, confirming)
}

func inRoute(r config.Route, err error) error {
	if err != nil {
		return fmt.Errorf("route %s: %w", r.Spec.Name, err)
	}
	return nil
}
