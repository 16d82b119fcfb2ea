package engine

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Task is one long-running part of a process. It returns nil once its context has ended and its work is drained.
type Task func(context.Context) error

// Parts say what a process does, besides starting workflows and upkeep.
type Parts struct {
	// Sources has it read its routes' sources.
	Sources bool
	// Worker, unless nil, has it run workflows and retries.
	Worker *WorkerOptions
	Tasks  []Task
}

// Run runs the parts until ctx ends or one of them returns. It then lets the work under way finish,
// and returns the first error. Ending ctx is not an error.
func (e *Engine) Run(ctx context.Context, parts Parts) error {
	if e.ran.Swap(true) {
		return errors.New("a worker runs only once: open a new one")
	}
	tasks := append([]Task{e.RunDispatcher, e.awaitFailure}, parts.Tasks...)
	if parts.Sources {
		tasks = append(tasks, e.RunSources)
	}
	if parts.Worker != nil {
		tasks = append(tasks, func(ctx context.Context) error { return e.RunWorker(ctx, *parts.Worker) })
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	var group errgroup.Group
	for _, task := range tasks {
		group.Go(func() error {
			defer stop()
			return task(running)
		})
	}
	<-running.Done()
	e.calls.drain()
	return group.Wait()
}

// Fail has Run stop and return err, now or when it is called. It is for a setting that turns out to be wrong.
func (e *Engine) Fail(err error) {
	select {
	case e.failure <- err:
	default: // Run is ending on an earlier one.
	}
}

func (e *Engine) awaitFailure(ctx context.Context) error {
	select {
	case err := <-e.failure:
		return err
	case <-ctx.Done():
		return nil
	}
}

// calls is the work that a user's program has started, such as a wrapped consumer's deliveries.
type calls struct {
	mu sync.Mutex
	// accepting ends when Run begins to stop, or at Close.
	accepting context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup
}

// Call runs work that the user's program started, unless the engine is stopping.
// work's context ends when it does stop, and stopping then waits for work.
func (e *Engine) Call(ctx context.Context, work func(context.Context) error) error {
	c := &e.calls
	c.mu.Lock()
	if err := c.accepting.Err(); err != nil {
		c.mu.Unlock()
		return err
	}
	c.running.Add(1)
	c.mu.Unlock()
	defer c.running.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.accepting, cancel)()
	return work(ctx)
}

func (c *calls) drain() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.running.Wait()
}

// Holder, embedded in a public type, lets Of find that type's Engine without it showing in any public signature.
type Holder struct{ engine *Engine }

// Hold returns a Holder of e.
func Hold(e *Engine) Holder { return Holder{e} }

func (h Holder) held() *Engine { return h.engine }

// Of returns the Engine of a type that embeds a Holder.
func Of(holder interface{ held() *Engine }) *Engine { return holder.held() }
