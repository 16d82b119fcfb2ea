package delivery

import (
	"errors"
	"maps"
	"time"

	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

const (
	// outageWindow is how long a message that missed the target counts toward opening the breaker.
	outageWindow = 5 * time.Minute
	// downFor is how long a target may say that the trouble is its own, and take nothing, before that is an outage.
	downFor = 2 * time.Second
	// A miss that spends no retry is followed by a pause within these bounds.
	shortestPause, longestPause = time.Second, time.Minute
)

// missKind says whose fault a miss can be.
type missKind int

const (
	// unanswered is silence or a gateway's error, which a message can cause as well as an outage.
	unanswered missKind = iota
	// unauthorized is the target's own trouble, unless it takes other messages with the same credentials.
	unauthorized
	// down and throttled are always the target's own.
	down
	throttled
)

// miss is an attempt that the target did not take.
type miss struct {
	message string
	kind    missKind
	// since is when the message began to miss the target, or zero if its last attempt was no miss.
	since time.Time
	// beside is true if other calls were under way.
	beside bool
}

func kindOf(err error) missKind {
	switch {
	case errors.Is(err, target.ErrThrottled):
		return throttled
	case errors.Is(err, target.ErrUnauthorized):
		return unauthorized
	case errors.Is(err, target.ErrDown):
		return down
	}
	return unanswered
}

// evidence answers one question about a route's misses: is it the target or the message?
// It reads no clock, and is not safe for concurrent use.
type evidence struct {
	route.Breaker
	// answeredAt is when the target last took a message, from any process.
	answeredAt time.Time
	// missed has the messages that have missed the target since then, and downSince is the first sign that it is down.
	missed    map[string]time.Time
	downSince time.Time
}

func newEvidence(breaker route.Breaker) *evidence {
	return &evidence{Breaker: breaker, missed: map[string]time.Time{}}
}

// answered notes that the target took a message at the given time, even if only to refuse it.
func (e *evidence) answered(at time.Time) {
	if at.After(e.answeredAt) {
		e.answeredAt = at
		e.forgetBefore(at)
	}
}

func (e *evidence) forgetBefore(at time.Time) {
	maps.DeleteFunc(e.missed, func(_ string, missedAt time.Time) bool { return !missedAt.After(at) })
	if !e.downSince.After(at) {
		e.downSince = time.Time{}
	}
}

// isBad is true of a message that goes on missing a target which has meanwhile taken another. It says nothing about the target.
func (e *evidence) isBad(m miss) bool { return !m.since.IsZero() && e.answeredAt.After(m.since) }

// showsOutage adds a miss, and reports whether the breaker should now open.
func (e *evidence) showsOutage(now time.Time, m miss) bool {
	// A target that refuses the calls beyond those that it is working on is not down.
	if e.Disabled || e.isBad(m) || m.kind == throttled && m.beside {
		return false
	}
	e.forgetBefore(now.Add(-outageWindow))
	if len(e.missed) < e.Threshold {
		e.missed[m.message] = now
	}
	if m.kind != unanswered && e.downSince.IsZero() {
		e.downSince = now
	}
	return len(e.missed) >= e.Threshold || m.kind != unanswered && now.Sub(e.downSince) >= downFor
}

// excuses reports whether a miss spends no retry, and if so how long the message waits. The breaker is as the miss left it.
func (e *evidence) excuses(now time.Time, m miss, breaker store.BreakerState) (excused bool, pause time.Duration) {
	var lasted time.Duration
	if !m.since.IsZero() {
		lasted = now.Sub(m.since)
	}
	switch {
	case e.Disabled || breaker == store.BreakerExpired:
		return false, 0
	case breaker == store.BreakerOpen:
		return true, 0
	case m.kind == unanswered, m.kind == unauthorized && e.isBad(m), lasted > e.MaxHold:
		return false, 0
	}
	return true, min(max(lasted/10, shortestPause), longestPause)
}
