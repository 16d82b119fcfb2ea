package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/reprise-mq/reprise/activities"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/workflows"
)

// WorkerOptions are all optional.
type WorkerOptions struct {
	// Jobs has the worker run redrive jobs, and so poll the engine's task queue even if no route uses it.
	Jobs bool
	// ExitWhenIdle makes RunWorker return once no activity has run for this long. If
	// its context has a deadline, it also stops in time to record every attempt by then.
	ExitWhenIdle time.Duration
	// BuildID joins a Temporal Worker Deployment, whose workflows move to its
	// current version as they wake. Deployment names it; the default is "reprise".
	BuildID, Deployment string
}

const (
	// workerCheck is how often RunWorker compares its task queues with the routes, and looks at whether it is idle.
	workerCheck = 100 * time.Millisecond
	// shortestRun is the least time for which it is worth polling.
	shortestRun = time.Second
)

// workers are the Temporal workers of one RunWorker, by task queue.
type workers struct {
	*Engine
	options  WorkerOptions
	polling  map[string]worker.Worker
	stopping sync.WaitGroup
	activity idleWatch
	fatal    chan error
}

// RunWorker runs the workflows and retries of the routes that have a target here, as they come and go, waiting
// for Temporal if need be. When ctx ends it lets the attempts under way finish, and returns nil.
func (e *Engine) RunWorker(ctx context.Context, options WorkerOptions) error {
	w := &workers{Engine: e, options: options, polling: map[string]worker.Worker{}, fatal: make(chan error, 1)}
	defer w.stopAll()
	working, stopWorking := context.WithCancel(ctx)
	defer stopWorking()
	w.stopping.Go(func() { e.confirmWorking(working) })
	w.activity.touch()
	lastCall, err := w.lastCall(ctx)
	if err != nil {
		return err
	}
	if options.BuildID != "" {
		slog.Info("this build gets work only once it is its deployment's current version", "build_id", options.BuildID)
	}
	for tick := time.Tick(workerCheck); ; {
		if err := w.follow(ctx); err != nil && ctx.Err() == nil {
			return err
		}
		if w.activity.running.Load() > 0 || e.routes.busy() {
			w.activity.touch()
		}
		if options.ExitWhenIdle > 0 && w.activity.idleFor() >= options.ExitWhenIdle {
			slog.Info("exiting: nothing to do", "idle", options.ExitWhenIdle)
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case err := <-w.fatal:
			return err
		case <-lastCall:
			slog.Info("exiting: too little time is left to begin an attempt")
			e.routes.closeAll()
			return nil
		case <-tick:
		}
	}
}

// lastCall returns a channel that says when to begin no more attempts. It is nil for a worker without a deadline.
func (w *workers) lastCall(ctx context.Context) (<-chan time.Time, error) {
	deadline, limited := ctx.Deadline()
	if !limited || w.options.ExitWhenIdle == 0 {
		return nil, nil
	}
	left, needed := time.Until(deadline), w.routes.stopTimeout()
	if left < needed+shortestRun {
		return nil, fmt.Errorf("only %s is left before the deadline, and an attempt may need %s, the longest route's timeout "+
			"plus 10s: allow the worker more time, such as Lambda's 15m, or lower that timeout", left.Round(time.Second), needed)
	}
	return time.After(left - needed), nil
}

// follow starts a worker on each task queue that needs one, and stops the others.
func (w *workers) follow(ctx context.Context) error {
	queues := w.routes.taskQueues()
	if w.options.Jobs {
		queues[w.TaskQueue] = true
	}
	for queue, unneeded := range w.polling {
		if !queues[queue] {
			delete(w.polling, queue)
			w.stopping.Go(unneeded.Stop)
		}
	}
	for queue := range queues {
		if w.polling[queue] != nil {
			continue
		}
		err := await(ctx, "Temporal", func() (bool, error) {
			started := w.newWorker(queue)
			err := started.Start()
			if err == nil {
				w.polling[queue] = started
			}
			_, noNamespace := errors.AsType[*serviceerror.NamespaceNotFound](err)
			return !IsDenied(err) && !noNamespace, err
		})
		if err != nil {
			return err
		}
		w.activity.touch()
		_ = w.Store.AnnounceWorker(ctx, queue) // Without it, the others keep the cohorts that they have until their next retries.
	}
	return nil
}

func (w *workers) stopAll() {
	ctx, cancel := context.WithTimeout(context.Background(), w.routes.stopTimeout())
	defer cancel()
	for _, polling := range w.polling {
		w.stopping.Go(polling.Stop)
	}
	w.stopping.Wait()
	// Stop waits neither for a slow attempt that outlasted its activity,
	// nor for a local activity whose workflow task has been given up.
	for w.activity.running.Load() > 0 || w.routes.busy() {
		if !periodic.Sleep(ctx, 20*time.Millisecond) {
			return
		}
	}
}

func (w *workers) newWorker(queue string) worker.Worker {
	options := w.options
	settings := worker.Options{
		// An attempt that waits for its route's turn costs only a goroutine, and must not keep a slot from another route.
		MaxConcurrentActivityExecutionSize: 5000,
		MaxConcurrentActivityTaskPollers:   4,
		MaxConcurrentWorkflowTaskPollers:   8,
		MaxHeartbeatThrottleInterval:       7 * time.Second,
		WorkerStopTimeout:                  w.routes.stopTimeout(),
		Interceptors:                       []interceptor.WorkerInterceptor{&w.activity},
		OnFatalError:                       w.fail,
	}
	if options.BuildID != "" {
		settings.DeploymentOptions = worker.DeploymentOptions{
			UseVersioning:             true,
			Version:                   worker.WorkerDeploymentVersion{DeploymentName: cmp.Or(options.Deployment, "reprise"), BuildID: options.BuildID},
			DefaultVersioningBehavior: workflow.VersioningBehaviorAutoUpgrade,
		}
	}
	created := worker.New(w.Temporal, queue, settings)
	w.Register(created)
	if options.Jobs {
		created.RegisterWorkflowWithOptions(workflows.RedriveJob, workflow.RegisterOptions{Name: workflows.RedriveJobWorkflow})
		created.RegisterActivityWithOptions(activities.Jobs{Service: w.Jobs}.Advance,
			activity.RegisterOptions{Name: workflows.AdvanceJobActivity})
	}
	return created
}

func (w *workers) fail(err error) {
	select {
	case w.fatal <- err:
	default: // RunWorker is ending on an earlier one.
	}
}

// Registry is a Temporal worker or test environment.
type Registry interface {
	worker.ActivityRegistry
	RegisterWorkflowWithOptions(w any, options workflow.RegisterOptions)
}

// Register adds the retry workflow and its activities.
func (e *Engine) Register(registry Registry) {
	registry.RegisterWorkflowWithOptions(workflows.Retry, workflow.RegisterOptions{Name: workflows.RetryWorkflow})
	e.activities.Register(registry)
}

// idleWatch knows how long it has been since an activity ran.
type idleWatch struct {
	interceptor.WorkerInterceptorBase
	running atomic.Int64
	last    atomic.Pointer[time.Time]
}

func (w *idleWatch) touch() { w.last.Store(new(time.Now())) }

func (w *idleWatch) idleFor() time.Duration { return time.Since(*w.last.Load()) }

func (w *idleWatch) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &watchedActivity{interceptor.ActivityInboundInterceptorBase{Next: next}, w}
}

type watchedActivity struct {
	interceptor.ActivityInboundInterceptorBase
	watch *idleWatch
}

func (a *watchedActivity) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	a.watch.running.Add(1)
	defer a.watch.running.Add(-1)
	defer a.watch.touch()
	return a.Next.ExecuteActivity(ctx, in)
}
