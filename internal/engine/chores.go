package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/store"
)

const (
	day = 24 * time.Hour
	// choreTimeout frees a chore that is stuck on a server that has stopped answering.
	choreTimeout = time.Minute
	// expiryInterval is how often old rows are looked for, unless a retention is shorter.
	expiryInterval = 10 * time.Minute
	// unusedRouteLifetime is how long an empty route, or an old policy, outlives the last process that had it.
	unusedRouteLifetime = 30 * day
)

var defaultRetention = store.Retention{Dedupe: 7 * day, History: 7 * day, Discarded: 30 * day, Audit: 365 * day}

// SetRetention has every process of the installation keep finished things for this long. Zero takes the default.
// Only the service calls it, so that a Go program's defaults cannot undercut the service's settings.
func (e *Engine) SetRetention(ctx context.Context, r store.Retention) error {
	r.Dedupe, r.History = cmp.Or(r.Dedupe, defaultRetention.Dedupe), cmp.Or(r.History, defaultRetention.History)
	r.Discarded, r.Audit = cmp.Or(r.Discarded, defaultRetention.Discarded), cmp.Or(r.Audit, defaultRetention.Audit)
	e.shortestRetention.Store(int64(min(r.Dedupe, r.History, r.Discarded, r.Audit)))
	return await(ctx, "Postgres", func() (bool, error) {
		err := e.Store.SetRetention(ctx, r)
		return store.Unavailable(err), err
	})
}

// RunDispatcher starts workflows for committed messages and does the periodic
// upkeep, until ctx ends. Every process that accepts or attempts messages runs it.
func (e *Engine) RunDispatcher(ctx context.Context) error {
	if err := e.AwaitDatabase(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	var running sync.WaitGroup
	chore := func(name string, interval time.Duration, do func(context.Context) error) {
		running.Go(func() { e.runChore(ctx, name, interval, do) })
	}
	chore("review holds", time.Second, e.Store.ReviewHolds)
	chore("look for ended workflows", 3*time.Second, e.Dispatcher.SuspectEnded)
	chore("check workflows", 2*time.Second, e.Dispatcher.CheckWorkflows)
	chore("look for stalls", stallInterval, (&stallWatch{Engine: e}).look)
	chore("tally counts", store.TallyEvery, e.Store.Tally)
	shortest := cmp.Or(time.Duration(e.shortestRetention.Load()), expiryInterval)
	chore("expire old rows", max(min(shortest, expiryInterval), time.Second), e.Expire)
	e.Dispatcher.Run(ctx)
	running.Wait()
	return nil
}

// runChore calls do about once per interval, on one replica at a time, until ctx
// ends. A call has a minute, or the interval if that is longer.
func (e *Engine) runChore(ctx context.Context, name string, interval time.Duration, do func(context.Context) error) {
	periodic.Run(ctx, min(interval, time.Minute), nil, name, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, max(interval, choreTimeout))
		defer cancel()
		if mine, err := e.Store.ClaimChore(ctx, name, interval); !mine {
			return err
		}
		return do(ctx)
	})
}

// Expire deletes all that has been kept for long enough.
func (e *Engine) Expire(ctx context.Context) error {
	return errors.Join(
		e.Store.SuggestRetention(ctx, defaultRetention),
		e.Store.ExpireDedupe(ctx),
		e.Store.ExpireHistory(ctx),
		e.Store.ExpireTrails(ctx),
		e.Store.ExpireErrorReports(ctx),
		e.Store.ExpireRoutes(ctx, unusedRouteLifetime),
		e.Jobs.Expire(ctx),
	)
}
