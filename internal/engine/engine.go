// Package engine puts a Reprise process together: the store, the clients, the pipeline, the dispatcher,
// the workers and a supervisor for each route. The binary and the Go library both run on it.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"golang.org/x/time/rate"

	"github.com/reprise-mq/reprise/activities"
	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/dispatch"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/metrics"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/redrive"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/store"
)

// DefaultTaskQueue is the task queue of the service's own routes.
const DefaultTaskQueue = "reprise"

// Options say where the servers are.
type Options struct {
	DatabaseURL string
	// Temporal is usually envconfig.LoadDefaultClientOptions.
	Temporal client.Options
	// TaskQueue is for routes that name none. The default is DefaultTaskQueue.
	TaskQueue string
	// Cluster is needed only by a Go program's routes that have a broker as their source or target.
	Cluster rocketmq.Cluster
}

// Engine is safe for concurrent use.
type Engine struct {
	Store     *store.Store
	Temporal  client.Client
	Namespace string
	TaskQueue string
	// Brokers is the cluster of Options. It closes with the Engine.
	Brokers    *Brokers
	Intake     *intake.Intake
	Dispatcher *dispatch.Dispatcher
	Jobs       *redrive.Service
	Metrics    *metrics.Metrics

	pipeline        *delivery.Pipeline
	activities      *activities.Retry
	routes          routes
	calls           calls
	ran             atomic.Bool
	failure         chan error
	durabilityCheck sync.Once
	// shortestRetention is a time.Duration, or 0 unless SetRetention has been called.
	shortestRetention atomic.Int64

	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open connects lazily, so it succeeds while the servers are down.
func Open(ctx context.Context, options Options) (*Engine, error) {
	s, err := store.Open(ctx, options.DatabaseURL)
	if err != nil {
		return nil, err
	}
	if options.Temporal.Logger == nil {
		options.Temporal.Logger = log.NewStructuredLogger(slog.New(warningsOnly{slog.Default().Handler()}))
	}
	temporal, err := client.NewLazyClient(options.Temporal)
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("read the Temporal settings: %w", err)
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	e := &Engine{
		Store: s, Temporal: temporal, Brokers: &Brokers{Cluster: options.Cluster}, Metrics: metrics.New(), stop: stop,
		failure:   make(chan error, 1),
		Namespace: cmp.Or(options.Temporal.Namespace, client.DefaultNamespace),
		TaskQueue: cmp.Or(options.TaskQueue, DefaultTaskQueue),
	}
	e.routes.own, e.routes.others = map[string]*supervisor{}, map[string]cachedRoute{}
	e.calls.accepting, e.calls.stop = context.WithCancel(life)
	// Other processes could not read what this one's codec has written, and a plugin may bring a codec.
	ownPayloads := options.Temporal.DataConverter != nil || len(options.Temporal.Plugins) > 0
	e.Dispatcher = dispatch.New(s, temporal, e.Metrics, func(routeName string) bool {
		return !ownPayloads || e.routes.delivering(routeName) != nil
	})
	e.Intake = intake.New(life, s, e.Metrics, e.Dispatcher.Wake)
	e.Jobs = redrive.New(s, temporal, e.TaskQueue, e.Dispatcher.Wake)
	e.pipeline = delivery.NewPipeline(life, s, e.Metrics, e.Dispatcher.Wake)
	e.activities = activities.NewRetry(s, e.routes.delivering)
	e.background.Go(func() { e.syncRoutes(life) })
	e.background.Go(func() { e.confirmRoutes(life) })
	return e, nil
}

// Close releases the connections. Call it after every Run method has returned.
func (e *Engine) Close() {
	e.calls.drain()
	e.stop()
	e.background.Wait()
	for _, s := range e.routes.takeAll() {
		s.release()
	}
	e.Brokers.Close()
	e.Temporal.Close()
	e.Store.Close()
}

// AwaitDatabase is AwaitSchema for a process that uses Temporal. It also returns
// store.ErrNamespace if the database belongs to another namespace. Temporal need not be up.
func (e *Engine) AwaitDatabase(ctx context.Context) error {
	if err := e.AwaitSchema(ctx); err != nil {
		return err
	}
	return await(ctx, "Postgres", func() (bool, error) {
		err := e.Store.ClaimNamespace(ctx, e.Namespace)
		return store.Unavailable(err), err
	})
}

// AwaitSchema waits until Postgres answers, and then returns store.ErrSchema if its tables do not match this build.
func (e *Engine) AwaitSchema(ctx context.Context) error {
	err := await(ctx, "Postgres", func() (bool, error) {
		err := e.Store.CheckSchema(ctx)
		return !errors.Is(err, store.ErrSchema) && !store.Refused(err), err
	})
	if err == nil {
		e.durabilityCheck.Do(func() { e.warnUnlessDurable(ctx) })
	}
	return err
}

func (e *Engine) warnUnlessDurable(ctx context.Context) {
	off, _ := e.Store.DurabilityOff(ctx) // If Postgres has just gone, the next statement says so.
	if len(off) > 0 {
		slog.Warn("Postgres's commits are not durable, so its crash can lose messages that were acknowledged",
			"off", strings.Join(off, ", "))
	}
}

// await repeats try while it fails and says that the failure may pass.
func await(ctx context.Context, server string, try func() (passing bool, err error)) error {
	warnings := rate.Sometimes{Interval: 10 * time.Second}
	return periodic.Backoff{First: 100 * time.Millisecond, Longest: time.Second}.Retry(ctx, func() error {
		passing, err := try()
		if err == nil || !passing {
			return periodic.Final(err)
		}
		warnings.Do(func() { slog.Warn("waiting for "+server, "error", err) })
		return err
	})
}

// warningsOnly leaves out the Temporal SDK's running commentary.
type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}

func (h warningsOnly) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warningsOnly{h.Handler.WithAttrs(attrs)}
}
