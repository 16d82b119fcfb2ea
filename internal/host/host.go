// Package host runs an engine inside a user's program. It is what the public
// packages worker and bridge share, and keeps the engine out of their signatures.
package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

// Holder, embedded in a public type, lets Of find that type's Host.
type Holder struct{ host *Host }

// Hold returns a Holder of h.
func Hold(h *Host) Holder { return Holder{h} }

func (h Holder) held() *Host { return h.host }

// Of returns the Host of a type that embeds a Holder.
func Of(holder interface{ held() *Host }) *Host { return holder.held() }

// Source feeds a route until ctx ends.
type Source func(ctx context.Context, r *delivery.Route) error

// Host is safe for concurrent use.
type Host struct {
	Engine  *engine.Engine
	Cluster rocketmq.Cluster

	workers engine.WorkerOptions
	// accepting ends when Run begins to stop, or at Close.
	accepting context.Context
	stop      context.CancelFunc
	calls     sync.WaitGroup

	mu      sync.Mutex
	started bool
	sources []func(context.Context) error
	closers []func()
	// connections is the size of all handler pools together.
	connections int
}

// New takes over the engine.
func New(e *engine.Engine, cluster rocketmq.Cluster, workers engine.WorkerOptions) *Host {
	h := &Host{Engine: e, Cluster: cluster, workers: workers}
	h.accepting, h.stop = context.WithCancel(context.Background())
	return h
}

// Add registers a route that this program hosts. from may be nil.
func (h *Host) Add(ctx context.Context, spec route.Spec, from Source, to target.Target) (*delivery.Route, error) {
	if err := spec.Validate(); err != nil {
		return nil, fmt.Errorf("route %s: %w", spec.Name, err)
	}
	if err := h.Engine.AwaitDatabase(ctx); err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.started {
		return nil, fmt.Errorf("route %s: add every route before calling Run", spec.Name)
	}
	switch stored, err := h.Engine.Store.Route(ctx, spec.Name); {
	case err == nil && !stored.Spec.Hosted:
		return nil, fmt.Errorf("route %s belongs to the service's configuration: choose another name", spec.Name)
	case err != nil && !errors.Is(err, store.ErrNotFound):
		return nil, fmt.Errorf("read route %s: %w", spec.Name, err)
	}
	spec.Hosted = true
	r, err := h.Engine.AddRoute(ctx, spec, to)
	if err == nil && from != nil {
		h.sources = append(h.sources, func(ctx context.Context) error { return from(ctx, r) })
	}
	return r, err
}

// HandlerPool gives a route one connection for each handler that it may run at once.
// All such pools together get at most half of the server's connections.
func (h *Host) HandlerPool(ctx context.Context, spec route.Spec) (target.Beginner, error) {
	if err := spec.Validate(); err != nil {
		return nil, fmt.Errorf("route %s: %w", spec.Name, err)
	}
	if err := h.Engine.AwaitDatabase(ctx); err != nil {
		return nil, err
	}
	allowed, err := h.Engine.Store.MaxConnections(ctx)
	if err != nil {
		return nil, fmt.Errorf("read max_connections: %w", err)
	}
	spec = spec.WithDefaults()
	h.mu.Lock()
	defer h.mu.Unlock()
	if needed := h.connections + spec.Concurrency; needed > allowed/2 {
		return nil, fmt.Errorf("route %s: this program's transactional handlers could hold %d connections, over half of the %d that Postgres allows: "+
			"lower their Concurrency, or raise max_connections", spec.Name, needed, allowed)
	}
	pool, err := h.Engine.Store.HandlerPool(ctx, spec.Concurrency, spec.Timeout)
	if err != nil {
		return nil, err
	}
	h.connections += spec.Concurrency
	// Closing waits for every connection, and a handler that was given up on may never return its own.
	h.closers = append(h.closers, func() { go pool.Close() })
	return pool, nil
}

// Sender returns a sender for the cluster that closes with the Host.
func (h *Host) Sender() (*rocketmq.Sender, error) {
	sender, err := rocketmq.NewSender(h.Cluster)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closers = append(h.closers, sender.Close)
	return sender, nil
}

// Admit runs work that the user's program started, unless the Host is stopping.
// work's context ends when it does stop, and stopping then waits for work.
func (h *Host) Admit(ctx context.Context, work func(context.Context) error) error {
	h.mu.Lock()
	if err := h.accepting.Err(); err != nil {
		h.mu.Unlock()
		return err
	}
	h.calls.Add(1)
	h.mu.Unlock()
	defer h.calls.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.accepting, cancel)()
	return work(ctx)
}

// Run runs the sources, the dispatcher and the workers until ctx ends or one of them fails.
func (h *Host) Run(ctx context.Context) error {
	h.mu.Lock()
	again := h.started
	h.started = true
	h.mu.Unlock()
	if again {
		return errors.New("a worker runs only once: open a new one")
	}
	parts, ctx := errgroup.WithContext(ctx)
	for _, run := range h.sources {
		parts.Go(func() error { return run(ctx) })
	}
	parts.Go(func() error { return h.Engine.RunDispatcher(ctx) })
	parts.Go(func() error { return h.Engine.RunWorker(ctx, h.workers) })
	<-ctx.Done()
	h.drain()
	return parts.Wait()
}

func (h *Host) drain() {
	h.mu.Lock()
	h.stop()
	h.mu.Unlock()
	h.calls.Wait()
}

// Close releases every connection.
func (h *Host) Close() {
	h.drain()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, release := range slices.Backward(h.closers) {
		release()
	}
	h.closers = nil
	h.Engine.Close()
}
