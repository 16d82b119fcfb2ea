package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

// Setup is all that a process needs to run a route.
type Setup struct {
	// Spec is given its defaults. A hosted route that names no task queue gets one of its own.
	Spec route.Spec
	// Source is nil for a route that is only handed its messages.
	Source Source
	// Target is nil in a process that only accepts the route's failures.
	Target target.Target
	// Release, if set, frees what the source and the target use, once the route has stopped.
	Release func()
}

// supervisor runs one route in this process.
type supervisor struct {
	setup Setup
	route *delivery.Route
	// stopSource is nil unless the source is running. It returns once the source has.
	stopSource func()
}

// sourceRun is one call of RunSources.
type sourceRun struct {
	ctx  context.Context
	fail context.CancelCauseFunc
}

func (s *supervisor) startSource(run *sourceRun) {
	if run == nil || s.setup.Source == nil {
		return
	}
	ctx, cancel := context.WithCancel(run.ctx)
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		if err := s.setup.Source(ctx, s.route); err != nil && ctx.Err() == nil {
			run.fail(sourceError{fmt.Errorf("route %s: %w", s.route.Name, err)})
		}
	}()
	s.stopSource = func() {
		cancel()
		<-returned
	}
}

// sourceError tells a source's failure from the other reasons for which RunSources' context can end.
type sourceError struct{ error }

func (s *supervisor) endSource() {
	if s.stopSource != nil {
		s.stopSource()
		s.stopSource = nil
	}
}

// stop lets the attempts under way finish and be recorded. Messages that were claimed but not begun go back.
func (s *supervisor) stop() {
	s.endSource()
	s.route.Close()
	ctx, cancel := context.WithTimeout(context.Background(), s.route.StopTimeout())
	defer cancel()
	_ = s.route.Drain(ctx) // Postgres is down, and the claims will lapse.
	s.release()
}

func (s *supervisor) release() {
	if s.setup.Release != nil {
		s.setup.Release()
	}
}

// AddRoute validates and registers a route, waiting for Postgres if need be. If the engine is running, the route starts.
func (e *Engine) AddRoute(ctx context.Context, setup Setup) (*delivery.Route, error) {
	e.routes.changing.Lock()
	defer e.routes.changing.Unlock()
	if e.routes.get(setup.Spec.Name) != nil {
		return nil, fmt.Errorf("route %s is defined twice", setup.Spec.Name)
	}
	return e.install(ctx, setup)
}

// ReplaceRoute is AddRoute for a route that may be running. The old one stops first, so the target never sees
// both at once, and the other routes go on meanwhile. After an error, the old one is still running.
func (e *Engine) ReplaceRoute(ctx context.Context, setup Setup) (*delivery.Route, error) {
	e.routes.changing.Lock()
	defer e.routes.changing.Unlock()
	return e.install(ctx, setup)
}

// StopRoute takes a route out of this process, once its attempts under way are recorded. Its messages stay where they are.
func (e *Engine) StopRoute(name string) {
	e.routes.changing.Lock()
	defer e.routes.changing.Unlock()
	if old := e.routes.supervisor(name); old != nil {
		old.stop()
		e.routes.set(name, nil)
	}
}

func (e *Engine) install(ctx context.Context, setup Setup) (*delivery.Route, error) {
	r, err := e.register(ctx, setup)
	if err != nil {
		return nil, fmt.Errorf("route %s: %w", setup.Spec.Name, err)
	}
	if old := e.routes.supervisor(r.Name); old != nil {
		old.stop()
	}
	s := &supervisor{setup: setup, route: r}
	e.routes.set(r.Name, s)
	s.startSource(e.routes.sources)
	return r, nil
}

func (e *Engine) register(ctx context.Context, setup Setup) (*delivery.Route, error) {
	if err := setup.Spec.Validate(); err != nil {
		return nil, err
	}
	spec := setup.Spec.WithDefaults()
	spec.HandsBack = target.HandsBack(setup.Target)
	if spec.Hosted {
		spec.TaskQueue = cmp.Or(spec.TaskQueue, e.TaskQueue+"/"+spec.Name)
	}
	spec.TaskQueue = cmp.Or(spec.TaskQueue, e.TaskQueue)
	if err := e.AwaitDatabase(ctx); err != nil {
		return nil, err
	}
	var (
		policyIDs map[string]int32
		stored    store.Route
	)
	err := await(ctx, "Postgres", func() (passing bool, err error) {
		if policyIDs, err = e.Store.RegisterRoute(ctx, spec); err == nil {
			stored, err = e.Store.Route(ctx, spec.Name)
		}
		return store.Unavailable(err), err
	})
	if err != nil {
		return nil, err
	}
	r := e.pipeline.NewRoute(spec, policyIDs, setup.Target)
	r.Sync(stored.RouteState)
	e.Metrics.AddRoute(spec.Name)
	return r, nil
}

// RunSources reads the sources of the routes, as they come and go, until ctx ends or a source fails.
// It returns once their deliveries under way are recorded.
func (e *Engine) RunSources(ctx context.Context) error {
	run := &sourceRun{}
	run.ctx, run.fail = context.WithCancelCause(ctx)
	defer run.fail(nil)
	e.routes.setSources(run)
	<-run.ctx.Done()
	e.routes.setSources(nil)
	if failure, failed := errors.AsType[sourceError](context.Cause(run.ctx)); failed {
		return failure.error
	}
	return nil
}

// setSources starts every route's source or, with nil, waits for each to end.
func (rs *routes) setSources(run *sourceRun) {
	rs.changing.Lock()
	defer rs.changing.Unlock()
	rs.sources = run
	for _, s := range rs.all() {
		s.endSource()
		s.startSource(run)
	}
}
