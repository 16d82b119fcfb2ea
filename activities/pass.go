package activities

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"go.temporal.io/sdk/activity"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

// stragglerPatience is how often a pass that is down to its slowest members looks at whether they hold up the rest.
const stragglerPatience = 500 * time.Millisecond

// pass is one run of the attempt activity over a cohort's due members.
type pass struct {
	*Retry
	route  *delivery.Route
	policy reprise.Policy
	owner  store.Owner
	probe  bool
	// shared is true unless the workflow has only ever had one message.
	shared bool
	// clockSkew is how far the database's clock is ahead of this process's.
	clockSkew time.Duration

	running sync.WaitGroup
	// putOff is set if a claimed message was given back without an attempt.
	putOff atomic.Bool
}

// run returns once every attempt that it began is recorded. It begins no more
// when ctx ends, the worker is stopping or the route is held.
func (p *pass) run(ctx context.Context, due []store.Entry) error {
	feeding, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-activity.GetWorkerStopChannel(ctx):
			stop()
		case <-feeding.Done():
		}
	}()
	err := p.feed(feeding, due)
	if feeding.Err() != nil {
		err = ctx.Err()
	}
	p.awaitStragglers(ctx)
	return err
}

func (p *pass) feed(ctx context.Context, due []store.Entry) error {
	open := func() bool { return p.probe || p.route.Hold() == "" }
	lane := p.laneOf(p.route)
	if len(due) > smallCohort {
		if err := lane.turns.Acquire(ctx, 1); err != nil {
			return err
		}
		defer lane.turns.Release(1)
	}
	for len(due) > 0 && open() {
		chunk, bytes, err := lane.nextChunk(ctx, due)
		if err != nil {
			return err
		}
		due = due[len(chunk):]
		lease := delivery.NewLease(p.route.Lease)
		// A claim that is cut off half-way would keep its messages until the lease ran out.
		claiming, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		claimed, err := p.store.Claim(claiming, p.owner, chunk, lease.Claim, p.route.Lease)
		cancel()
		for _, c := range claimed {
			bytes -= weight(c.Entry)
		}
		if lane.free(bytes); err != nil {
			return err
		}
		p.deliver(ctx, lane, lease, claimed)
	}
	return nil
}

// deliver returns once every claimed message's attempt has begun.
func (p *pass) deliver(ctx context.Context, lane *lane, lease *delivery.Lease, claimed []*store.Claimed) {
	ids := make([]int64, len(claimed))
	for i, c := range claimed {
		ids[i] = c.ID
	}
	lease.Keep(func(ctx context.Context) error { return p.store.RenewClaims(ctx, lease.Claim, ids, p.route.Lease) })
	var recorded sync.WaitGroup
	recorded.Add(len(claimed))
	p.running.Go(func() {
		recorded.Wait()
		lease.End()
	})
	lateness := p.metrics.Lateness.WithLabelValues(p.route.Name)
	for i, c := range claimed {
		claimed[i] = nil
		done := func(result route.Result) {
			p.record(ctx, c, result)
			lane.free(weight(c.Entry))
			recorded.Done()
		}
		if c.Entry.Started {
			go done(delivery.Interrupted(&c.Message))
			continue
		}
		began := time.Now()
		p.route.Start(ctx, delivery.Attempt{
			Delivery: target.Delivery{Message: &c.Message, Record: c.ID, MarkDone: func(ctx context.Context, tx pgx.Tx) error {
				return store.FinishAttempt(ctx, tx, c, time.Since(began))
			}},
			Lease: lease, Probe: p.probe, Done: done,
			MarkStarted: func(ctx context.Context) error { return p.store.StartAttempt(ctx, c) },
		})
		lateness.Observe(max(p.since(c.Entry.DueAt), 0).Seconds())
	}
}

func (p *pass) since(databaseTime time.Time) time.Duration {
	return time.Since(databaseTime) + p.clockSkew
}

// record commits an outcome even if the activity has been cancelled, since an unrecorded success would be repeated.
func (p *pass) record(ctx context.Context, c *store.Claimed, result route.Result) {
	outcome := store.Outcome{Claimed: c, Result: result}
	if !result.Finished() {
		outcome.Verdict = route.Decide(p.policy, route.Progress{Retry: int(c.Entry.Retry), Age: p.since(c.Entry.RoundAt), Once: c.Entry.Once}, result)
	}
	_, err := p.outcomes.Do(context.WithoutCancel(ctx), outcome)
	if err != nil {
		slog.Error("cannot record an attempt, so it will be repeated", "route", p.route.Name, "message", c.ID, "error", err)
	}
	if err != nil || result.Outcome == "" {
		p.putOff.Store(true)
	}
}

// awaitStragglers waits for the attempts under way. If they last until another
// member's next step, the other members go on in a new workflow.
func (p *pass) awaitStragglers(ctx context.Context) {
	finished := make(chan struct{})
	go func() {
		p.running.Wait()
		close(finished)
	}()
	for {
		select {
		case <-finished:
			return
		case <-time.After(stragglerPatience):
			if p.shared && p.route.Hold() == "" {
				// A failure only makes those members late, and the next look tries again.
				_ = p.store.ReleaseIdleMembers(ctx, p.owner.Cohort, stragglerPatience)
			}
		}
	}
}
