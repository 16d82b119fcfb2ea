package delivery

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

// storedFirst is the cause of a message that waits for its first delivery only because it needs a record.
const storedFirst = "stored before its first delivery, because its keys or properties do not fit in the headers"

// Batch is the messages of one claim.
type Batch struct {
	Lease    *Lease
	Messages []*store.Claimed
	// Probe lets the attempts through an open breaker.
	Probe bool
	// Ended is called once for each message, with its index, and must not block. settled means that the message
	// has an outcome, and that it is committed. Otherwise the message is as it was, and must be claimed again.
	Ended func(index int, c *store.Claimed, settled bool)
}

// running is a Batch whose outcomes are not all recorded.
type running struct {
	Batch
	*Route
	// open counts those outcomes, and recorded is closed after the last.
	open     atomic.Int64
	recorded chan struct{}
	// unrecorded is set if Postgres refused an outcome.
	unrecorded atomic.Bool
}

// Deliver makes one attempt at each message, within the route's limits. It returns once every attempt has begun or
// been put off, with a channel that is closed when all their outcomes are recorded and the claim has ended.
//
// No attempt begins after ctx has ended. One that has begun is cut short only by the route's timeout,
// and is recorded whatever becomes of ctx, since an unrecorded success would be repeated.
func (r *Route) Deliver(ctx context.Context, batch Batch) <-chan struct{} {
	ended := make(chan struct{})
	if len(batch.Messages) == 0 {
		close(ended)
		return ended
	}
	b := &running{Batch: batch, Route: r, recorded: make(chan struct{})}
	b.open.Store(int64(len(batch.Messages)))
	r.batches.Add(1)
	go func() {
		defer close(ended)
		defer r.batches.Add(-1)
		batch.Lease.keep(r.pipeline.store, b.recorded)
		b.endClaim()
	}()
	for i, c := range batch.Messages {
		// The batch lasts as long as its slowest attempt, and should not keep the other bodies for that long.
		batch.Messages[i] = nil
		b.begin(ctx, i, c)
	}
	return ended
}

// endClaim leaves a claim with an unrecorded outcome to lapse, which counts against a message that does that again and again.
func (b *running) endClaim() {
	if b.unrecorded.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), b.Spec.Lease)
	defer cancel()
	_ = b.pipeline.store.EndClaim(ctx, b.Lease.Claim) // It will lapse instead.
}

// begin starts a message's attempt in the background, or records why it gets none.
func (b *running) begin(ctx context.Context, index int, c *store.Claimed) {
	if c.Entry.Started {
		b.record(index, c, b.interrupted(), nil)
		return
	}
	if left, limited := route.TimeLeft(c.Policy, progressOf(c)); limited && left < 0 {
		b.record(index, c, route.Result{Park: route.TooOld}, nil)
		return
	}
	if !c.Stored() && target.NeedsRecord(b.target, &c.Message) {
		b.record(index, c, route.Result{Cause: storedFirst}, nil)
		return
	}
	var afterwards func()
	if isSuspect(c) {
		// The next suspect begins only once this one's outcome is safe, so that a crash points to one message.
		if b.pipeline.alone.Acquire(ctx, 1) != nil {
			b.record(index, c, route.Result{}, nil)
			return
		}
		afterwards = func() { b.pipeline.alone.Release(1) }
	}
	if !b.enter(ctx, b.Probe || !c.Stored() && b.claimProbe(ctx)) {
		b.record(index, c, route.Result{}, afterwards)
		return
	}
	go func() {
		result, committed := b.attempt(context.WithoutCancel(ctx), b.Lease, c)
		if committed {
			b.end(index, c, true, afterwards)
		} else {
			b.record(index, c, result, afterwards)
		}
	}()
}

func progressOf(c *store.Claimed) route.Progress {
	progress := route.Progress{Retry: int(c.Entry.Retry), Once: c.Entry.Once}
	if c.Stored() {
		progress.Age = time.Since(c.RoundBegan)
	}
	return progress
}

// Conclude applies a message's policy to the result of its attempt.
func Conclude(c *store.Claimed, result route.Result) store.Outcome {
	outcome := store.Outcome{Claimed: c, Result: result}
	if !result.Finished() {
		outcome.Verdict = route.Decide(c.Policy, progressOf(c), result)
	}
	return outcome
}

// record queues an outcome for its commit.
func (b *running) record(index int, c *store.Claimed, result route.Result, afterwards func()) {
	if result == (route.Result{}) && !c.Stored() {
		// A held route's messages wait in the ledger, where the broker's retention cannot reach them.
		result.Cause = b.Hold()
	}
	outcome, outcomes := Conclude(c, result), b.pipeline.retryOutcomes
	inLine := c.Entry.OrderKey != "" || b.Concurrency == 1 && !c.Stored()
	switch {
	case inLine:
		outcomes = b.pipeline.orderedOutcomes
	case !c.Stored() || isSuspect(c):
		outcomes = b.pipeline.promptOutcomes
	}
	outcomes.Submit(func(held []bool, err error) {
		if err != nil {
			b.unrecorded.Store(true)
			slog.Error("cannot record an attempt, so it will be repeated", "route", b.Name, "message", c.Entry.ID, "error", err)
		}
		applied := err == nil && held[0] && result != (route.Result{})
		if applied && !c.Stored() && outcome.Stores() {
			b.pipeline.metrics.Accepted.WithLabelValues(b.Name).Inc()
			b.pipeline.stored()
		}
		// A message that succeeded needs nothing more from whoever claimed it, even if the claim was lost. But
		// its new holder may be repeating it just now, so the next in its line must wait for that.
		b.end(index, c, applied || err == nil && result.Finished() && !inLine, afterwards)
	}, outcome)
}

func (b *running) end(index int, c *store.Claimed, settled bool, afterwards func()) {
	if afterwards != nil {
		afterwards()
	}
	b.Ended(index, c, settled)
	if b.open.Add(-1) == 0 {
		close(b.recorded)
	}
}
