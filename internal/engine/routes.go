package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/store"
)

const (
	// syncInterval is how soon a pause or a breaker's change reaches every process.
	syncInterval = 200 * time.Millisecond
	// othersCache is how soon intake sees new settings of a route that another process runs.
	othersCache = 5 * time.Second
	// confirmInterval is how often a process says which routes it has.
	confirmInterval = 5 * time.Second
	// GoneAfter is how long after the last such word a route counts as being in no process.
	GoneAfter = 4 * confirmInterval
)

// routes are the ones that this process runs, and a cache of those that it only accepts failures for.
type routes struct {
	// changing is held while a route starts or stops, which can take long. It guards sources and each supervisor.
	changing sync.Mutex
	// sources is nil unless RunSources is running.
	sources *sourceRun

	mu     sync.RWMutex
	own    map[string]*supervisor
	others map[string]cachedRoute
}

type cachedRoute struct {
	*delivery.Route
	until time.Time
}

func (rs *routes) supervisor(name string) *supervisor {
	rs.mu.RLock()
	defer rs.mu.RUnlock()
	return rs.own[name]
}

// set with nil takes the route out.
func (rs *routes) set(name string, s *supervisor) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if s == nil {
		delete(rs.own, name)
	} else {
		rs.own[name] = s
	}
}

func (rs *routes) all() []*supervisor {
	rs.mu.RLock()
	defer rs.mu.RUnlock()
	return slices.Collect(maps.Values(rs.own))
}

func (rs *routes) takeAll() []*supervisor {
	all := rs.all()
	for _, s := range all {
		rs.set(s.route.Name, nil)
	}
	return all
}

func (rs *routes) get(name string) *delivery.Route {
	if s := rs.supervisor(name); s != nil {
		return s.route
	}
	return nil
}

func (rs *routes) delivering(name string) *delivery.Route {
	if r := rs.get(name); r != nil && r.Delivers() {
		return r
	}
	return nil
}

func (rs *routes) names() (names []string) {
	for _, s := range rs.all() {
		names = append(names, s.route.Name)
	}
	return names
}

// taskQueues are those of the routes that have a target here.
func (rs *routes) taskQueues() map[string]bool {
	queues := map[string]bool{}
	for _, s := range rs.all() {
		if s.route.Delivers() {
			queues[s.route.TaskQueue] = true
		}
	}
	return queues
}

func (rs *routes) busy() bool {
	return slices.ContainsFunc(rs.all(), func(s *supervisor) bool { return s.route.Busy() })
}

func (rs *routes) closeAll() {
	for _, s := range rs.all() {
		s.route.Close()
	}
}

func (rs *routes) stopTimeout() time.Duration {
	longest := 10 * time.Second
	for _, s := range rs.all() {
		longest = max(longest, s.route.StopTimeout())
	}
	return longest
}

// Route returns a route that can accept failures: one that was added here, or
// one that a Go program hosts. Otherwise it returns store.ErrNotFound.
func (e *Engine) Route(ctx context.Context, name string) (*delivery.Route, error) {
	if own := e.routes.get(name); own != nil {
		return own, nil
	}
	r, err := e.StoredRoute(ctx, name)
	if err == nil && !r.Hosted {
		// It is not in this configuration, so nothing might deliver its messages.
		return nil, store.ErrNotFound
	}
	return r, err
}

// StoredRoute returns a route that another process runs, to accept failures
// for. It returns store.ErrNotFound if there is none, or it has been removed.
func (e *Engine) StoredRoute(ctx context.Context, name string) (*delivery.Route, error) {
	e.routes.mu.RLock()
	cached := e.routes.others[name]
	e.routes.mu.RUnlock()
	if time.Now().Before(cached.until) {
		return cached.Route, nil
	}
	stored, err := e.Store.Route(ctx, name)
	if err != nil {
		return nil, err
	}
	if stored.Removed {
		return nil, store.ErrNotFound
	}
	policyIDs, err := e.Store.PolicyIDs(ctx, name)
	if err != nil {
		return nil, err
	}
	r := e.pipeline.NewRoute(stored.Spec, policyIDs, nil)

	e.routes.mu.Lock()
	defer e.routes.mu.Unlock()
	e.routes.others[name] = cachedRoute{r, time.Now().Add(othersCache)}
	return r, nil
}

// syncRoutes passes pauses and breaker changes from Postgres to this process's routes, and their targets' answers back.
func (e *Engine) syncRoutes(ctx context.Context) {
	periodic.Run(ctx, syncInterval, nil, "read the routes' states", func(ctx context.Context) error {
		own := e.routes.all()
		if len(own) == 0 {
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
		var reports []store.Report
		for _, s := range own {
			if report, saw := s.route.TakeReport(); saw {
				reports = append(reports, report)
			}
			if s.route.Delivers() {
				e.Metrics.ConcurrencyLimit.WithLabelValues(s.route.Name).Set(float64(s.route.Limit()))
			}
		}
		return errors.Join(err, e.Store.ShareReports(ctx, reports))
	})
}

// confirmRoutes keeps this process's routes and policies from being taken for unused.
// It registers a route again if that has happened all the same, as it can to a process that was frozen.
func (e *Engine) confirmRoutes(ctx context.Context) {
	periodic.Run(ctx, confirmInterval, nil, "confirm the routes", func(ctx context.Context) error {
		var (
			own      = e.routes.all()
			names    []string
			policies []int32
		)
		for _, s := range own {
			names, policies = append(names, s.route.Name), slices.AppendSeq(policies, maps.Values(s.route.PolicyIDs))
		}
		if len(names) == 0 {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, choreTimeout)
		defer cancel()
		missing, err := e.Store.ConfirmRoutes(ctx, names, policies)
		for _, s := range own {
			if slices.Contains(missing, s.route.Name) {
				_, failure := e.Store.RegisterRoute(ctx, s.route.Spec)
				err = errors.Join(err, failure)
			}
		}
		return err
	})
}

// MarkRemovedRoutes marks as removed the service's stored routes that this process, which has
// the whole configuration, lacks. One that a replica still has is marked again by RunRemovalWatch once that has gone.
func (e *Engine) MarkRemovedRoutes(ctx context.Context) error {
	return e.Store.MarkRemoved(ctx, e.TaskQueue, e.routes.names(), 0)
}

// RunRemovalWatch goes on with MarkRemovedRoutes, for the routes that no process has any more, until ctx ends.
func (e *Engine) RunRemovalWatch(ctx context.Context) error {
	periodic.Run(ctx, confirmInterval, nil, "look for removed routes", func(ctx context.Context) error {
		return e.Store.MarkRemoved(ctx, e.TaskQueue, e.routes.names(), GoneAfter)
	})
	return nil
}
