// Package delivery is the one pipeline that every attempt goes through, be it a first delivery or a retry:
// it waits for the route's limits, calls the target, judges the answer, applies the policy and records the outcome.
package delivery

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/reprise-mq/reprise/internal/batch"
	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/metrics"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

// Pipeline is what the routes of one process share.
type Pipeline struct {
	store   *store.Store
	metrics *metrics.Metrics
	// stored tells the dispatcher that there are new messages.
	stored func()
	// Outcomes share commits. A source waits for a first delivery's, so those are committed sooner.
	// The next message with its key waits for an ordered one's, so those are committed at once.
	promptOutcomes, retryOutcomes, orderedOutcomes *batch.Group[store.Outcome, bool]
	// alone is held by the one suspected message that the process is delivering.
	alone *semaphore.Weighted
}

// NewPipeline returns a Pipeline that can record outcomes until ctx ends.
func NewPipeline(ctx context.Context, s *store.Store, m *metrics.Metrics, stored func()) *Pipeline {
	outcomes := func(maxItems int, pace time.Duration) *batch.Group[store.Outcome, bool] {
		return batch.New(ctx, batch.Options{MaxItems: maxItems, Flushers: 2, Pace: pace, Passing: store.Passing},
			s.RecordOutcomes)
	}
	return &Pipeline{
		store: s, metrics: m, stored: stored, alone: semaphore.NewWeighted(1),
		promptOutcomes: outcomes(500, 10*time.Millisecond), retryOutcomes: outcomes(2000, 100*time.Millisecond),
		orderedOutcomes: outcomes(500, 0),
	}
}

// Route is a route as one process runs it.
type Route struct {
	route.Spec
	*Gate
	// PolicyIDs maps the names that Spec.PolicyFor returns to stored policies.
	PolicyIDs map[string]int32

	pipeline *Pipeline
	target   target.Target
	causes   cause.Memory
	// batches counts those whose outcomes are not all recorded.
	batches atomic.Int64
}

// NewRoute takes a spec with its defaults filled in. to is nil in a process that only accepts failures.
func (p *Pipeline) NewRoute(spec route.Spec, policyIDs map[string]int32, to target.Target) *Route {
	return &Route{Spec: spec, Gate: newGate(spec, p.store), PolicyIDs: policyIDs, pipeline: p, target: to}
}

// Delivers reports whether this process has the route's target.
func (r *Route) Delivers() bool { return r.target != nil }

// Busy reports whether an attempt is under way, or has yet to be recorded.
func (r *Route) Busy() bool { return r.batches.Load() > 0 }

// Close lets no further attempt begin.
func (r *Route) Close() { r.closed.Store(true) }

// Closed reports whether Close has been called.
func (r *Route) Closed() bool { return r.closed.Load() }

// StopTimeout is how long a stop waits for the attempts under way to finish and be recorded.
func (r *Route) StopTimeout() time.Duration { return r.Timeout + 10*time.Second }

// Drain waits until the route is not busy, or ctx ends.
func (r *Route) Drain(ctx context.Context) error {
	return periodic.Backoff{First: 5 * time.Millisecond, Longest: 100 * time.Millisecond}.Retry(ctx, func() error {
		if r.Busy() {
			return errors.New("attempts are under way")
		}
		return nil
	})
}
