package delivery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/duration"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

// isSuspect reports whether the message may be what stopped a process, twice. Suspects are delivered one at a time,
// and if the process stops yet again, that counts as the message's failure. No other stop uses up a retry.
func isSuspect(c *store.Claimed) bool { return c.Entry.Suspicion == store.WasRunning }

// attempt calls the target, and gives back the slot that the caller took. committed means that a
// transactional handler's success is recorded already.
func (r *Route) attempt(ctx context.Context, lease *Lease, c *store.Claimed) (result route.Result, committed bool) {
	leave := sync.OnceFunc(r.leave)
	defer leave()
	if r.markBeginning(ctx, c) != nil || !lease.held() {
		return route.Result{}, false
	}
	began := time.Now()
	if c.Stored() {
		r.pipeline.metrics.Lateness.WithLabelValues(r.Name).Observe(max(began.Sub(c.Due), 0).Seconds())
	}
	limited, cancel := context.WithDeadline(ctx, began.Add(r.Timeout))
	defer cancel()
	markDone := func(ctx context.Context, tx pgx.Tx) error {
		committed = true
		return store.RecordSuccess(ctx, tx, c, time.Since(began))
	}
	err := r.target.Deliver(limited, &target.Delivery{Message: &c.Message, Record: c.Entry.ID, Key: c.Key, MarkDone: markDone})
	took := time.Since(began)
	if errors.Is(err, target.ErrNotAttempted) {
		slog.Warn("attempt put off", "route", r.Name, "error", cause.Of(err.Error(), &c.Message))
		return route.Result{}, false
	}
	if took >= r.Timeout && errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, target.ErrDown) {
		err = target.Mark(fmt.Errorf("timed out after %s", duration.Format(r.Timeout)), target.ErrUnreachable,
			target.ErrUncertain)
	}
	result = r.resultOf(&c.Message, err)
	if c.Stored() && errors.Is(err, target.ErrNoWay) {
		result.Cause = ""
	}
	if result.Missed {
		m := miss{message: c.Message.IdempotencyKey, kind: kindOf(err), since: c.MissedSince, beside: r.slots.taken() > 1}
		verdict := r.sawMiss(ctx, began, m, result.Cause, err)
		leave()
		if excused, pause := r.excuses(m, verdict); excused && result.Outcome == route.Failed {
			result.Outcome, result.RetryAfter = route.Held, max(result.RetryAfter, pause)
		}
	} else {
		r.sawAnswer(ctx, began, !result.Finished())
	}
	result.Duration = took
	r.pipeline.metrics.Attempts.WithLabelValues(r.Name, string(result.Outcome)).Inc()
	r.pipeline.metrics.AttemptSeconds.WithLabelValues(r.Name).Observe(took.Seconds())
	return result, committed && err == nil
}

// markBeginning leaves word of a delivery in Postgres, in the few cases in which it would matter after a crash.
func (r *Route) markBeginning(ctx context.Context, c *store.Claimed) error {
	suspicion := c.Entry.Suspicion
	if suspicion == store.Unsuspected && !r.UnsafeToRepeat {
		return nil
	}
	if suspicion == store.WasClaimed {
		suspicion = store.WasRunning
	}
	ctx, cancel := context.WithTimeout(ctx, r.Lease)
	defer cancel()
	return r.pipeline.store.MarkBeginning(ctx, c, suspicion, r.UnsafeToRepeat || isSuspect(c))
}

// interrupted is the result of a delivery that counts as an attempt, and that never reported back.
func (r *Route) interrupted() route.Result {
	result := route.Result{Outcome: route.Unknown, Error: route.Interrupted, Cause: route.Interrupted}
	if r.UnsafeToRepeat {
		result.Park = route.OutcomeUnknown
	} else {
		result.Error += "\nIt has now stopped at least three times over this message. Look in its log for an exit or a fatal error."
	}
	return result
}

// resultOf turns a target's answer into a result.
func (r *Route) resultOf(m *reprise.Message, err error) route.Result {
	switch {
	case err == nil:
		return route.Result{Outcome: route.Succeeded}
	case errors.Is(err, target.ErrHandedBack):
		result := route.Result{Outcome: route.HandedBack}
		if at, known := errors.AsType[*target.HandedBackAt](err); known {
			result.StoredAt = route.Place(*at)
		}
		return result
	}
	result := r.Failure(m, err.Error())
	result.Heed(err)
	if r.UnsafeToRepeat && errors.Is(err, target.ErrUncertain) {
		result = r.Failure(m, "outcome unknown: "+err.Error())
		result.Outcome, result.Park = route.Unknown, route.OutcomeUnknown
	}
	result.Missed = errors.Is(err, target.ErrUnreachable)
	return result
}

// Failure is the result of a delivery that failed with the given error text.
func (r *Route) Failure(m *reprise.Message, errorText string) route.Result {
	return route.Result{Outcome: route.Failed, Error: cause.Shorten(errorText, route.MaxError), Cause: r.causes.Of(errorText, m)}
}
