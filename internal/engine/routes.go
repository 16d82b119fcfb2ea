package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

const (
	// syncInterval is how soon a pause or a breaker's change reaches every process.
	syncInterval = 200 * time.Millisecond
	// hostedCache is how soon intake sees new settings of a route that a Go program hosts.
	hostedCache = 5 * time.Second
)

// routes are the ones added to this process, and a cache of those that Go programs host.
type routes struct {
	mu     sync.RWMutex
	own    map[string]*delivery.Route
	hosted map[string]cachedRoute
}

type cachedRoute struct {
	*delivery.Route
	until time.Time
}

func (rs *routes) get(name string) *delivery.Route {
	rs.mu.RLock()
	defer rs.mu.RUnlock()
	return rs.own[name]
}

func (rs *routes) none() bool {
	rs.mu.RLock()
	defer rs.mu.RUnlock()
	return len(rs.own) == 0
}

func (rs *routes) delivering(name string) *delivery.Route {
	if r := rs.get(name); r != nil && r.Delivers() {
		return r
	}
	return nil
}

// taskQueues lists the queues of the routes that have a target here.
func (rs *routes) taskQueues() []string {
	rs.mu.RLock()
	defer rs.mu.RUnlock()
	var queues []string
	for _, r := range rs.own {
		if r.Delivers() && !slices.Contains(queues, r.TaskQueue) {
			queues = append(queues, r.TaskQueue)
		}
	}
	return queues
}

// takeAnswers returns when each target last answered, for those that have since the previous call.
func (rs *routes) takeAnswers() map[string]time.Time {
	rs.mu.RLock()
	defer rs.mu.RUnlock()
	answers := map[string]time.Time{}
	for name, r := range rs.own {
		if at, answered := r.TakeAnswer(); answered {
			answers[name] = at
		}
	}
	return answers
}

func (rs *routes) longestTimeout() (longest time.Duration) {
	rs.mu.RLock()
	defer rs.mu.RUnlock()
	for _, r := range rs.own {
		longest = max(longest, r.Timeout)
	}
	return longest
}

// AddRoute validates and registers a route, waiting for Postgres if need be. to
// may be nil in a process that only accepts its failures. A hosted route that
// names no task queue gets one of its own.
func (e *Engine) AddRoute(ctx context.Context, spec route.Spec, to target.Target) (*delivery.Route, error) {
	if err := spec.Validate(); err != nil {
		return nil, fmt.Errorf("route %s: %w", spec.Name, err)
	}
	if e.routes.get(spec.Name) != nil {
		return nil, fmt.Errorf("route %s is defined twice", spec.Name)
	}
	spec = spec.WithDefaults()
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
		return nil, fmt.Errorf("register route %s: %w", spec.Name, err)
	}
	r := delivery.NewRoute(spec, policyIDs, to, e.Store, e.Metrics)
	r.Sync(stored.RouteState)
	e.Metrics.AddRoute(spec.Name)

	e.routes.mu.Lock()
	defer e.routes.mu.Unlock()
	e.routes.own[spec.Name] = r
	return r, nil
}

// Route returns a route that can accept failures: one that was added here, or
// one that a Go program hosts. Otherwise it returns store.ErrNotFound.
func (e *Engine) Route(ctx context.Context, name string) (*delivery.Route, error) {
	e.routes.mu.RLock()
	own, cached := e.routes.own[name], e.routes.hosted[name]
	e.routes.mu.RUnlock()
	if own != nil {
		return own, nil
	}
	if time.Now().Before(cached.until) {
		return cached.Route, nil
	}
	stored, err := e.Store.Route(ctx, name)
	if err != nil {
		return nil, err
	}
	if !stored.Spec.Hosted {
		// It has been taken out of the configuration, so nothing would deliver its messages.
		return nil, store.ErrNotFound
	}
	policyIDs, err := e.Store.PolicyIDs(ctx, name)
	if err != nil {
		return nil, err
	}
	r := delivery.NewRoute(stored.Spec, policyIDs, nil, e.Store, e.Metrics)

	e.routes.mu.Lock()
	defer e.routes.mu.Unlock()
	e.routes.hosted[name] = cachedRoute{r, time.Now().Add(hostedCache)}
	return r, nil
}

// syncRoutes passes pauses and breaker changes from Postgres to this process's routes, and their targets' answers back.
func (e *Engine) syncRoutes(ctx context.Context) {
	periodic.Run(ctx, syncInterval, nil, "read the routes' states", func(ctx context.Context) error {
		if e.routes.none() {
			// The tables may not exist yet.
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, choreTimeout)
		defer cancel()
		// While Postgres is down nothing can be claimed, so a stale state does no harm.
		states, err := e.Store.RouteStates(ctx)
		for _, state := range states {
			if r := e.routes.get(state.Name); r != nil {
				r.Sync(state)
			}
		}
		return errors.Join(err, e.Store.ShareAnswers(ctx, e.routes.takeAnswers()))
	})
}
