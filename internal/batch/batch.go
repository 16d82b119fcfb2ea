// Package batch lets concurrent callers share one database commit.
package batch

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/reprise-mq/reprise/internal/periodic"
)

const flushTimeout = time.Minute

var retries = periodic.Backoff{First: 20 * time.Millisecond, Longest: 500 * time.Millisecond}

// Options bound a Group's flushes.
type Options struct {
	// MaxItems is the size at which a group stops growing. One call's items are never split.
	MaxItems int
	// Flushers is how many flushes may run at once.
	Flushers int
	// Pace is the least time between one flusher's commits. The first after a lull is not delayed.
	Pace time.Duration
	// Passing, if set, says which errors are worth repeating the flush for, until the Group's context ends.
	Passing func(error) bool
}

// Group gathers the items that arrive while a flush is running into the next one.
type Group[Item, Result any] struct {
	ctx     context.Context
	options Options
	flush   func(context.Context, []Item) ([]Result, error)

	mu       sync.Mutex
	queue    []*pending[Item, Result]
	flushers int
}

// pending is the items of one flush.
type pending[Item, Result any] struct {
	items   []Item
	callers []caller[Result]
}

// caller is the part of a flush that one call added.
type caller[Result any] struct {
	start, end int
	flushed    func([]Result, error)
}

// New returns a Group that lives as long as ctx. flush returns one result per item, in order.
func New[Item, Result any](ctx context.Context, options Options, flush func(context.Context, []Item) ([]Result, error)) *Group[Item, Result] {
	return &Group[Item, Result]{ctx: ctx, options: options, flush: flush}
}

// Do waits until the items are flushed. If ctx ends first, they may still be.
func (g *Group[Item, Result]) Do(ctx context.Context, items ...Item) ([]Result, error) {
	var (
		results []Result
		err     error
		done    = make(chan struct{})
	)
	g.Submit(func(flushed []Result, failure error) {
		results, err = flushed, failure
		close(done)
	}, items...)
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-done:
		return results, err
	}
}

// Submit returns at once, and calls flushed with the items' results. That call holds up a flusher, so it must not block.
func (g *Group[Item, Result]) Submit(flushed func([]Result, error), items ...Item) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if n := len(g.queue); n == 0 || len(g.queue[n-1].items)+len(items) > g.options.MaxItems {
		g.queue = append(g.queue, &pending[Item, Result]{})
	}
	p := g.queue[len(g.queue)-1]
	p.callers = append(p.callers, caller[Result]{len(p.items), len(p.items) + len(items), flushed})
	p.items = append(p.items, items...)
	// A further flusher starts only for a full group, since small commits waste the database's time.
	if g.flushers < min(len(g.queue), g.options.Flushers) {
		g.flushers++
		go g.drain()
	}
}

func (g *Group[Item, Result]) drain() {
	for {
		g.mu.Lock()
		if len(g.queue) == 0 {
			g.flushers--
			g.mu.Unlock()
			return
		}
		p := g.queue[0]
		g.queue[0], g.queue = nil, g.queue[1:]
		backlog := len(g.queue) > 0
		g.mu.Unlock()

		began := time.Now()
		g.answer(p)
		if !backlog {
			time.Sleep(g.options.Pace - time.Since(began))
		}
	}
}

func (g *Group[Item, Result]) answer(p *pending[Item, Result]) {
	results, err := g.commit(p.items)
	for _, c := range p.callers {
		switch {
		case err == nil:
			c.flushed(results[c.start:c.end], nil)
		case len(p.callers) > 1 && g.options.Passing != nil && g.ctx.Err() == nil:
			// The fault may be in another caller's item.
			c.flushed(g.commit(p.items[c.start:c.end]))
		default:
			c.flushed(nil, err)
		}
	}
}

func (g *Group[Item, Result]) commit(items []Item) (results []Result, err error) {
	warnings := rate.Sometimes{Interval: 10 * time.Second}
	err = retries.Retry(g.ctx, func() (err error) {
		ctx, cancel := context.WithTimeout(g.ctx, flushTimeout)
		defer cancel()
		results, err = g.flush(ctx, items)
		if err == nil || g.options.Passing == nil || !g.options.Passing(err) || g.ctx.Err() != nil {
			return periodic.Final(err)
		}
		warnings.Do(func() { slog.Warn("cannot commit to Postgres; still trying", "items", len(items), "error", err) })
		return err
	})
	return results, err
}
