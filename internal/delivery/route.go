// Package delivery makes attempts within a route's limits: its concurrency, rate,
// timeout and breaker. First deliveries and retries both pass through it.
package delivery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/duration"
	"github.com/reprise-mq/reprise/internal/metrics"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

// maxError is how much of an error's text is kept with an attempt.
const maxError = 8 << 10

// Route is a route as one process runs it.
type Route struct {
	route.Spec
	*Gate
	// PolicyIDs maps the names that Spec.PolicyFor returns to stored policies.
	PolicyIDs map[string]int32

	target  target.Target
	metrics *metrics.Metrics
	runners runners
}

// NewRoute takes a spec with its defaults filled in. to is nil in a process that only accepts failures.
func NewRoute(spec route.Spec, policyIDs map[string]int32, to target.Target, s *store.Store, m *metrics.Metrics) *Route {
	return &Route{Spec: spec, Gate: newGate(spec, s), PolicyIDs: policyIDs, target: to, metrics: m, runners: make(runners)}
}

// Delivers reports whether this process has the route's target.
func (r *Route) Delivers() bool { return r.target != nil }

// Attempt is a claimed message that is ready to be delivered.
type Attempt struct {
	target.Delivery
	Lease *Lease
	// Probe lets the attempt through an open breaker.
	Probe bool
	// MarkStarted durably records that the delivery is about to begin. It is called only if the route is unsafe to repeat.
	MarkStarted func(ctx context.Context) error
	// Done is called exactly once, on a goroutine of its own. The result has no
	// outcome if the route was held, the lease was lost or ctx ended first.
	Done func(route.Result)
}

// Start waits for the route's limits to allow the attempt, and then makes it in
// the background. Once it has begun, only the route's timeout can cut it short.
func (r *Route) Start(ctx context.Context, a Attempt) {
	if !r.enter(ctx, a.Probe) {
		go a.Done(route.Result{})
		return
	}
	r.runners.run(func() {
		result := r.attempt(context.WithoutCancel(ctx), &a)
		r.leave()
		a.Done(result)
	})
}

func (r *Route) attempt(ctx context.Context, a *Attempt) route.Result {
	if r.UnsafeToRepeat {
		marking, cancel := context.WithTimeout(ctx, r.Lease)
		defer cancel()
		if a.MarkStarted(marking) != nil {
			return route.Result{}
		}
	}
	if !a.Lease.held() {
		return route.Result{}
	}
	began := time.Now()
	limited, cancel := context.WithDeadline(ctx, began.Add(r.Timeout))
	defer cancel()
	err := r.target.Deliver(limited, &a.Delivery)
	took := time.Since(began)
	if errors.Is(err, target.ErrNotAttempted) {
		slog.Warn("attempt put off", "route", r.Name, "error", cause.Of(err.Error(), a.Message))
		return route.Result{}
	}
	if took >= r.Timeout && errors.Is(err, context.DeadlineExceeded) {
		err = target.Mark(fmt.Errorf("timed out after %s", duration.Format(r.Timeout)), target.ErrUnreachable, target.ErrUncertain)
	}
	result := r.judge(ctx, a.Message, err)
	result.Duration = took
	r.metrics.Attempts.WithLabelValues(r.Name, string(result.Outcome)).Inc()
	r.metrics.AttemptSeconds.WithLabelValues(r.Name).Observe(took.Seconds())
	return result
}

// judge turns a target's answer into a result, and shows it to the breaker.
func (r *Route) judge(ctx context.Context, m *reprise.Message, err error) route.Result {
	if !errors.Is(err, target.ErrUnreachable) {
		r.sawAnswer(ctx)
	}
	switch {
	case err == nil:
		return route.Result{Outcome: route.Succeeded}
	case errors.Is(err, target.ErrHandedBack):
		return route.Result{Outcome: route.HandedBack}
	}
	result := Failure(m, err.Error())
	result.Heed(err)
	if errors.Is(err, target.ErrUnreachable) && r.sawUnreachable(ctx, m.IdempotencyKey, result.Cause) {
		result.Outcome = route.Held
	}
	if r.UnsafeToRepeat && errors.Is(err, target.ErrUncertain) {
		result = unknown(m, err.Error())
	}
	return result
}

// Failure is the result of a delivery that failed with the given error text.
func Failure(m *reprise.Message, errorText string) route.Result {
	return route.Result{Outcome: route.Failed, Error: cause.Shorten(errorText, maxError), Cause: cause.Of(errorText, m)}
}

// Interrupted is the result of a delivery that was unsafe to repeat and never reported back.
func Interrupted(m *reprise.Message) route.Result {
	return unknown(m, "the process stopped in mid-delivery")
}

func unknown(m *reprise.Message, why string) route.Result {
	result := Failure(m, "outcome unknown: "+why)
	result.Outcome, result.Park = route.Unknown, route.OutcomeUnknown
	return result
}
