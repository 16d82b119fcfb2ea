package delivery

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/reprise-mq/reprise/internal/delivery/limit"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

const (
	// After an outage a process starts at rampStart attempts a second and doubles every rampDoubling, for rampLength.
	rampStart    = 10
	rampDoubling = 1500 * time.Millisecond
	rampLength   = 15 * time.Second
	stateTimeout = 5 * time.Second
	// restCheck is how soon a caller that waits out a Retry-After notices a pause or a stop.
	restCheck = 200 * time.Millisecond
)

// Gate admits a route's attempts. Its concurrency is this process's own; the rate, the pause
// and the breaker are shared through Postgres. observe.go has what it learns from the attempts.
type Gate struct {
	spec  route.Spec
	store *store.Store
	slots *slots
	// pacing lets one caller at a time reserve from limiter, so that a rising ramp takes effect at once.
	pacing  sync.Mutex
	limiter *rate.Limiter
	// quota is nil for a route without a rate. pacing guards it.
	quota *quota
	state atomic.Pointer[store.RouteState]
	// closed is set once this process has stopped or replaced the route.
	closed atomic.Bool
	// probeDue saves asking Postgres for the turn to probe, when that was not free a moment ago.
	probeDue atomic.Bool
	// restUntil, if set, is when the target wants its next call.
	restUntil atomic.Pointer[time.Time]

	mu       sync.Mutex
	evidence *evidence
	// refusals counts the throttled calls since the last answer.
	refusals int
	// news, if not nil, is closed at the next answer or change of the breaker.
	news chan struct{}
	// report is what other processes have yet to be told.
	report store.Report
	// sameWorkers ends when another worker joins the route's task queue, and is then replaced.
	sameWorkers  context.Context
	workerJoined context.CancelFunc
}

func newGate(spec route.Spec, s *store.Store) *Gate {
	g := &Gate{spec: spec, store: s, slots: newSlots(spec), limiter: rate.NewLimiter(rate.Inf, 1),
		evidence: newEvidence(spec.Breaker)}
	g.sameWorkers, g.workerJoined = context.WithCancel(context.Background())
	if spec.Rate > 0 {
		g.quota = &quota{rate: spec.Rate, reserve: func(ctx context.Context, stretch, credit time.Duration) (time.Duration, error) {
			return s.ReserveCalls(ctx, spec.Name, stretch, credit)
		}}
	}
	g.Sync(store.RouteState{Breaker: store.BreakerClosed})
	return g
}

// Sync takes in the route's shared state. Call it several times a second.
func (g *Gate) Sync(state store.RouteState) {
	now, before := time.Now(), g.state.Swap(&state)
	g.probeDue.Store(state.ProbeDue)
	g.mu.Lock()
	if before != nil && !before.BreakerChangedAt.Equal(state.BreakerChangedAt) {
		slog.Info("breaker changed", "route", g.spec.Name, "state", state.Breaker, "cause", state.BreakerCause)
		g.evidence.forgetBefore(now)
		g.announce()
	}
	if before != nil && state.WorkerJoinedAt.After(before.WorkerJoinedAt) {
		g.workerJoined()
		g.sameWorkers, g.workerJoined = context.WithCancel(context.Background())
	}
	// A worker sees only retries. Without the first deliveries' answers, a few bad messages would look like an outage.
	g.evidence.answered(state.AnsweredAt)
	g.mu.Unlock()
	g.slots.adapt(func(l *limit.Limit, busy int) { l.Tick(now, busy) })

	perSecond := float64(rate.Inf)
	if g.spec.Rate > 0 {
		perSecond = g.spec.Rate
	}
	if !state.BreakerChangedAt.IsZero() && state.BreakerAge < rampLength {
		perSecond = min(perSecond, rampStart*math.Exp2(float64(state.BreakerAge)/float64(rampDoubling)))
	}
	g.limiter.SetLimit(rate.Limit(perSecond))
	// A small burst makes up for the coarseness of sleeping.
	g.limiter.SetBurst(int(min(1+perSecond/50, 1000)))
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

// UntilWorkerJoins returns a context that ends when another worker begins to poll the route's task queue.
func (g *Gate) UntilWorkerJoins() context.Context {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.sameWorkers
}

// OrderlyGroup is as in store.RouteState.
func (g *Gate) OrderlyGroup() string { return g.state.Load().OrderlyGroup }

// Limit is how many calls this process now makes at once, at most.
func (g *Gate) Limit() int { return g.slots.size() }

// NextProbe picks the member to send through an open breaker. The newest that has yet to miss the target is the
// likeliest to be sound. Failing that, probes go round, so that one bad message cannot keep the breaker open.
func NextProbe(due []store.Due) store.Due {
	for _, member := range slices.Backward(due) {
		if !member.Missed {
			return member
		}
	}
	return slices.MinFunc(due, func(a, b store.Due) int { return cmp.Compare(a.Attempts, b.Attempts) })
}

// claimProbe reports whether a first delivery may go through the open breaker. So it closes while no worker runs.
func (g *Gate) claimProbe(ctx context.Context) bool {
	if !g.probeDue.Load() || !g.probeDue.Swap(false) {
		return false
	}
	claimed, err := g.store.ClaimProbe(ctx, g.spec.Name)
	return claimed && err == nil
}

// enter takes a slot, which leave gives back.
func (g *Gate) enter(ctx context.Context, probe bool) bool {
	allowed := func() bool { return ctx.Err() == nil && !g.closed.Load() && (probe || g.Hold() == "") }
	if !allowed() || !g.slots.take(ctx) {
		return false
	}
	g.pacing.Lock()
	defer g.pacing.Unlock()
	if !g.awaitTurn(ctx, allowed) || g.limiter.Wait(ctx) != nil {
		g.leave()
		return false
	}
	return true
}

// awaitTurn waits out a Retry-After, and for a call of the shared rate. It gives up once the call is no longer allowed.
func (g *Gate) awaitTurn(ctx context.Context, allowed func() bool) bool {
	for allowed() {
		wait := g.restLeft()
		if wait <= 0 && g.quota != nil {
			var err error
			if wait, err = g.quota.wait(ctx); err != nil {
				// Postgres is down, and could not record the attempt either.
				return false
			}
			if wait <= 0 {
				g.quota.take()
			}
		}
		if wait <= 0 {
			return true
		}
		periodic.Sleep(ctx, min(wait, restCheck))
	}
	return false
}

func (g *Gate) leave() { g.slots.free() }

func (g *Gate) restLeft() time.Duration {
	if until := g.restUntil.Load(); until != nil {
		return time.Until(*until)
	}
	return 0
}
