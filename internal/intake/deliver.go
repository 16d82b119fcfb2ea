package intake

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

const (
	// claimsPerRoute bounds the messages that are claimed and have yet to be delivered. It also keeps a topic's backlog
	// from crowding retries out of the route's slots. A batch counts as batchClaims, whatever its size.
	claimsPerRoute = 12 * batchClaims
	batchClaims    = 32

	// blockedCause is that of a message that was stored without a delivery, to keep its order.
	blockedCause = "stored behind an earlier message with its order key"
)

// Deliver makes the first delivery of each message behind the dedupe guard, as a Sequence of its own.
// It returns nil once each one is settled. After an error, delivering them again is safe.
func (in *Intake) Deliver(ctx context.Context, r *delivery.Route, arrivals []Arrival) error {
	return in.NewSequence(ctx, r).Add(arrivals)()
}

// deliverFree settles messages that wait for no other.
func (in *Intake) deliverFree(ctx context.Context, r *delivery.Route, arrivals []Arrival) error {
	var sound, damaged []*candidate
	for _, a := range arrivals {
		if c := newCandidate(r, a, ""); c.damage == "" {
			sound = append(sound, c)
		} else {
			damaged = append(damaged, c)
		}
	}
	if err := in.storeUndelivered(ctx, r, damaged, blockedCause); err != nil {
		return err
	}
	return in.deliverAll(ctx, r, sound, batchClaims)
}

// deliverInTurn settles a message whose predecessors are settled, unless it is blocked by one of them.
func (in *Intake) deliverInTurn(ctx context.Context, r *delivery.Route, c *candidate) (blocked bool, err error) {
	if c.damage != "" {
		return false, in.storeUndelivered(ctx, r, []*candidate{c}, blockedCause)
	}
	err = in.deliverAll(ctx, r, []*candidate{c}, 1)
	return c.blocked, err
}

// Enqueue stores messages, in their order, to have their first delivery from the ledger. cause says why they are there.
func (in *Intake) Enqueue(ctx context.Context, r *delivery.Route, arrivals []Arrival, cause string) error {
	candidates := make([]*candidate, len(arrivals))
	for i, a := range arrivals {
		candidates[i] = newCandidate(r, a, in.orderKeyOf(r, &a))
	}
	return in.storeUndelivered(ctx, r, candidates, cause)
}

// storeUndelivered puts messages in the ledger, in their order: to be delivered from there or, if they are damaged, parked.
func (in *Intake) storeUndelivered(ctx context.Context, r *delivery.Route, candidates []*candidate, cause string) error {
	if err := in.useFormerKeys(ctx, candidates); err != nil {
		return err
	}
	admissions := make([]admission, len(candidates))
	for i, c := range candidates {
		result := route.Result{Cause: cause}
		if c.damage != "" {
			result = r.Failure(&c.Message, c.damage)
			result.Park = route.Undecodable
		}
		admissions[i] = admission{delivery.Conclude(&c.Claimed, result), c, &Receipt{}}
	}
	return in.admit(ctx, r, admissions)
}

// deliverAll takes what the candidates count toward claimsPerRoute.
func (in *Intake) deliverAll(ctx context.Context, r *delivery.Route, candidates []*candidate, weight int64) error {
	if err := in.useFormerKeys(ctx, candidates); err != nil {
		return err
	}
	return untilSettled(ctx, candidates, func(open []*candidate) ([]*candidate, error) {
		return in.deliverOnce(ctx, r, open, weight)
	})
}

// deliverOnce returns the messages that are neither settled nor blocked.
func (in *Intake) deliverOnce(ctx context.Context, r *delivery.Route, candidates []*candidate, weight int64) ([]*candidate, error) {
	delivering, err := in.awaitClaimer(ctx, r, weight)
	if err != nil {
		return nil, err
	}
	defer delivering()

	lease := r.NewLease()
	claims := make([]store.KeyClaim, len(candidates))
	for i, c := range candidates {
		claims[i] = store.KeyClaim{Key: c.Key, Content: c.Content, Claim: lease.Claim, Route: r.Name, OrderKey: c.Entry.OrderKey}
	}
	recording, stopRecording := outliving(ctx, r.StopTimeout())
	defer stopRecording()
	answers, err := in.claims.Do(recording, claims...)
	if err != nil {
		return nil, err
	}

	var (
		won, open, duplicates []*candidate
		claimed               []*store.Claimed
		conflicts             []admission
	)
	for i, c := range candidates {
		switch answer := answers[i]; {
		case answer.State == store.KeyWon:
			// A copy, since a handler that timed out may still be reading the one before.
			attempt := c.Claimed
			attempt.Token, attempt.Entry.Started, attempt.Entry.Suspicion = lease.Token, answer.Started, answer.Suspicion
			won, claimed, lease.Keys = append(won, c), append(claimed, &attempt), append(lease.Keys, c.Key)
		case answer.State == store.KeyBlocked:
			c.blocked = true
		case answer.State == store.KeyBusy:
			open = append(open, c)
		case isConflict(r, answer.State):
			conflicts = append(conflicts, c.asConflict(r, &Receipt{}))
		default:
			duplicates = append(duplicates, c)
		}
	}
	settled := make([]bool, len(won))
	ended := r.Deliver(ctx, delivery.Batch{Lease: lease, Messages: claimed,
		Ended: func(i int, _ *store.Claimed, ok bool) { settled[i] = ok }})
	delivering()
	err = errors.Join(in.admit(ctx, r, conflicts), in.drop(recording, r, duplicates))
	select {
	case <-ended:
	case <-recording.Done():
		return nil, recording.Err()
	}
	for i, c := range won {
		if !settled[i] {
			open = append(open, c)
		}
	}
	return open, err
}

// awaitClaimer waits until the caller may claim messages of the route. It returns a
// function to call once their attempts have begun, which may be called twice.
func (in *Intake) awaitClaimer(ctx context.Context, r *delivery.Route, weight int64) (func(), error) {
	entry, _ := in.claimers.LoadOrStore(r.Name, semaphore.NewWeighted(claimsPerRoute))
	claimers := entry.(*semaphore.Weighted)
	if err := claimers.Acquire(ctx, weight); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() { claimers.Release(weight) }), nil
}

// outliving returns a context that ends the given time after ctx does.
func outliving(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unwatch := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return later, func() {
		unwatch()
		cancel()
	}
}
