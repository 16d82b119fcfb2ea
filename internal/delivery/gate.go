package delivery

import (
	"context"
	"log/slog"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

const (
	// outageWindow is how long an unreachable message counts toward opening the breaker.
	outageWindow = 5 * time.Minute
	// After an outage a process starts at rampStart attempts a second and doubles every rampDoubling, for rampLength.
	rampStart    = 10
	rampDoubling = 1500 * time.Millisecond
	rampLength   = 15 * time.Second
	stateTimeout = 5 * time.Second
)

// Gate admits a route's attempts. Its limits are this process's own; the pause
// and the breaker are shared through Postgres.
type Gate struct {
	spec  route.Spec
	store *store.Store
	slots chan struct{}
	// pacing lets one caller at a time reserve from limiter, so that a rising ramp takes effect at once.
	pacing  sync.Mutex
	limiter *rate.Limiter
	state   atomic.Pointer[store.RouteState]
	// closed is set once this process has stopped or replaced the route.
	closed atomic.Bool

	mu sync.Mutex
	// unreached holds the messages that found the target unreachable since it last answered.
	unreached map[string]time.Time
	// answeredAt is the latest answer that other processes have yet to be told of, or zero.
	answeredAt time.Time
}

func newGate(spec route.Spec, s *store.Store) *Gate {
	g := &Gate{spec: spec, store: s, slots: make(chan struct{}, spec.Concurrency), limiter: rate.NewLimiter(rate.Inf, 1), unreached: map[string]time.Time{}}
	g.Sync(store.RouteState{Breaker: store.BreakerClosed})
	return g
}

// Sync takes in the route's shared state. Call it several times a second.
func (g *Gate) Sync(state store.RouteState) {
	if before := g.state.Swap(&state); before != nil && !before.BreakerChangedAt.Equal(state.BreakerChangedAt) {
		slog.Info("breaker changed", "route", g.spec.Name, "state", state.Breaker, "cause", state.BreakerCause)
		g.forgetUnreached(0)
	}
	// A worker sees only retries. Without the first deliveries' answers, a few bad messages would look like an outage.
	g.forgetUnreached(state.Silence)
	limit := float64(rate.Inf)
	if g.spec.Rate > 0 {
		limit = g.spec.Rate
	}
	if !state.BreakerChangedAt.IsZero() && state.BreakerAge < rampLength {
		limit = min(limit, rampStart*math.Exp2(float64(state.BreakerAge)/float64(rampDoubling)))
	}
	g.limiter.SetLimit(rate.Limit(limit))
	// A small burst makes up for the coarseness of sleeping.
	g.limiter.SetBurst(int(min(1+limit/50, 1000)))
}

// Hold says why the route's attempts must wait, or is empty if they need not.
func (g *Gate) Hold() string {
	switch state := g.state.Load(); {
	case state.Paused:
		return "the route is paused"
	case state.Breaker == store.BreakerOpen:
		return "the target is unreachable"
	}
	return ""
}

// enter takes a slot, which leave gives back.
func (g *Gate) enter(ctx context.Context, probe bool) bool {
	allowed := func() bool { return ctx.Err() == nil && !g.closed.Load() && (probe || g.Hold() == "") }
	if !allowed() {
		return false
	}
	select {
	case g.slots <- struct{}{}:
	case <-ctx.Done():
		return false
	}
	g.pacing.Lock()
	defer g.pacing.Unlock()
	if !allowed() || g.limiter.Wait(ctx) != nil {
		g.leave()
		return false
	}
	return true
}

func (g *Gate) leave() { <-g.slots }

// forgetUnreached forgets the messages that found the target unreachable longer ago than age.
func (g *Gate) forgetUnreached(age time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.unreached, func(_ string, at time.Time) bool { return time.Since(at) >= age })
}

// TakeAnswer returns when the target last answered, if it has since the previous call.
func (g *Gate) TakeAnswer() (at time.Time, answered bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	at, g.answeredAt = g.answeredAt, time.Time{}
	return at, !at.IsZero()
}

// sawAnswer notes that the target answered, even if with a refusal.
func (g *Gate) sawAnswer(ctx context.Context) {
	g.mu.Lock()
	clear(g.unreached)
	g.answeredAt = time.Now()
	g.mu.Unlock()
	if g.state.Load().Breaker != store.BreakerClosed {
		g.share(ctx, func(ctx context.Context) (store.RouteState, error) { return g.store.CloseBreaker(ctx, g.spec.Name) })
	}
}

// sawUnreachable notes that one message could not reach the target, and reports whether that is part of an outage.
func (g *Gate) sawUnreachable(ctx context.Context, message, cause string) bool {
	if g.spec.Breaker.Disabled {
		return false
	}
	if g.state.Load().Breaker == store.BreakerClosed && g.addUnreached(message) >= g.spec.Breaker.Threshold {
		g.share(ctx, func(ctx context.Context) (store.RouteState, error) {
			return g.store.OpenBreaker(ctx, g.spec.Name, cause)
		})
	}
	return g.state.Load().Breaker == store.BreakerOpen
}

func (g *Gate) addUnreached(message string) int {
	g.forgetUnreached(outageWindow)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unreached[message] = time.Now()
	return len(g.unreached)
}

// share changes the breaker for every process. If that fails, the next attempt tries again.
func (g *Gate) share(ctx context.Context, change func(context.Context) (store.RouteState, error)) {
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	if state, err := change(ctx); err == nil {
		g.Sync(state)
	}
}
