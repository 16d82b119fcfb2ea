package delivery

import (
	"context"
	"errors"
	"time"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/limit"
	"github.com/reprise-mq/reprise/internal/store"
)

const (
	// doubtTime is how long a miss that could be the start of an outage waits for other attempts to show whether it is.
	doubtTime = 250 * time.Millisecond
	// longestRest bounds how long one answer's Retry-After holds the whole route. Its own message waits all of it.
	longestRest = time.Minute
	// A target that refuses even a single call gets the next after firstRest, which doubles up to restDoublings times.
	firstRest     = 100 * time.Millisecond
	restDoublings = 4
)

// sawAnswer notes that the target took a call, even if it then failed the message.
func (g *Gate) sawAnswer(ctx context.Context, began time.Time, failed bool) {
	now := time.Now()
	g.slots.adapt(func(l *limit.Limit, _ int) { l.Answered(began, now) })
	g.mu.Lock()
	g.evidence.answered(now)
	g.refusals, g.report.AnsweredAt = 0, now
	g.count(failed)
	g.announce()
	g.mu.Unlock()
	if g.state.Load().Breaker != store.BreakerClosed {
		g.share(ctx, func(ctx context.Context) (store.RouteState, error) { return g.store.CloseBreaker(ctx, g.spec.Name) })
	}
}

// sawMiss notes that the target did not take a call, which still holds its slot. It returns a
// channel that is closed once other attempts have shown whose fault that was, or nil if that is known.
func (g *Gate) sawMiss(ctx context.Context, began time.Time, m miss, cause string, err error) (verdict <-chan struct{}) {
	now, closed := time.Now(), g.state.Load().Breaker == store.BreakerClosed
	g.mu.Lock()
	if closed {
		g.count(true)
	}
	bad, outage := g.evidence.isBad(m), closed && g.evidence.showsOutage(now, m)
	if m.kind == throttled && !bad {
		g.refusals++
	}
	refusals := g.refusals
	if m.kind == unanswered && closed && !bad && !g.spec.Breaker.Disabled {
		if g.news == nil {
			g.news = make(chan struct{})
		}
		verdict = g.news
	}
	g.mu.Unlock()

	switch {
	case bad:
	case m.kind == throttled:
		g.slowDown(began, now, refusals, err)
	case now.Sub(began) >= g.spec.Timeout:
		g.slots.adapt(func(l *limit.Limit, _ int) { l.TimedOut(began, now) })
	}
	if outage {
		g.share(ctx, func(ctx context.Context) (store.RouteState, error) {
			return g.store.OpenBreaker(ctx, g.spec.Name, cause)
		})
	}
	return verdict
}

// slowDown follows the latest of some refusals in a row.
func (g *Gate) slowDown(began, now time.Time, refusals int, err error) {
	var rest time.Duration
	if after, ok := errors.AsType[*reprise.RetryAfterError](err); ok {
		rest = min(after.Wait, longestRest)
	}
	g.slots.adapt(func(l *limit.Limit, busy int) {
		alone := l.Value() == 1
		l.Throttled(began, now, busy-1, rest)
		if alone {
			rest = max(rest, firstRest<<min(refusals-1, restDoublings))
		}
	})
	if rest > max(g.restLeft(), 0) {
		g.restUntil.Store(new(now.Add(rest)))
	}
}

// excuses reports whether a miss spends no retry, and if so how long its message waits. It takes what sawMiss returned.
func (g *Gate) excuses(m miss, verdict <-chan struct{}) (excused bool, pause time.Duration) {
	if verdict != nil {
		select {
		case <-verdict:
		case <-time.After(doubtTime):
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.evidence.excuses(time.Now(), m, g.state.Load().Breaker)
}

// announce needs g.mu.
func (g *Gate) announce() {
	if g.news != nil {
		close(g.news)
		g.news = nil
	}
}

// count needs g.mu.
func (g *Gate) count(failed bool) {
	g.report.Attempts++
	if failed {
		g.report.Failures++
	}
}

// TakeReport returns what this process has seen of the target since the previous call, if anything.
func (g *Gate) TakeReport() (report store.Report, saw bool) {
	g.mu.Lock()
	report, g.report = g.report, store.Report{}
	g.mu.Unlock()
	report.Route, report.Limit = g.spec.Name, g.Limit()
	return report, report.Attempts > 0
}

// share changes the breaker for every process. If that fails, the next attempt tries again.
func (g *Gate) share(ctx context.Context, change func(context.Context) (store.RouteState, error)) {
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	if state, err := change(ctx); err == nil {
		g.Sync(state)
	}
}
