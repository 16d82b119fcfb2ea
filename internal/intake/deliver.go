package intake

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/store"
)

// claimersPerRoute is how many batches may hold claims that they have yet to deliver.
// It also keeps a topic's backlog from crowding retries out of the route's slots.
const claimersPerRoute = 12

// Deliver makes the first delivery of each message behind the dedupe guard. It
// returns nil once each one is done, is a duplicate, or has been committed as a
// failure. After an error, delivering them again is safe.
//
// When ctx ends no further delivery begins, but those under way finish and are recorded.
func (in *Intake) Deliver(ctx context.Context, r *delivery.Route, arrivals []Arrival) error {
	candidates := make([]*candidate, len(arrivals))
	for i, a := range arrivals {
		candidates[i] = newCandidate(r, a)
	}
	if err := in.useFormerKeys(ctx, candidates); err != nil {
		return err
	}
	return untilSettled(ctx, candidates, func(open []*candidate) ([]*candidate, error) { return in.deliverOnce(ctx, r, open) })
}

// deliverOnce returns the messages that are not yet safe to acknowledge.
func (in *Intake) deliverOnce(ctx context.Context, r *delivery.Route, candidates []*candidate) ([]*candidate, error) {
	delivering, err := in.awaitClaimer(ctx, r)
	if err != nil {
		return nil, err
	}
	defer delivering()
	lease := r.NewLease()
	claims := make([]store.KeyClaim, len(candidates))
	for i, c := range candidates {
		claims[i] = store.KeyClaim{Key: c.Key, Content: c.Content, Claim: lease.Claim}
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
func (in *Intake) awaitClaimer(ctx context.Context, r *delivery.Route) (func(), error) {
	entry, _ := in.claimers.LoadOrStore(r.Name, semaphore.NewWeighted(claimersPerRoute))
	claimers := entry.(*semaphore.Weighted)
	if err := claimers.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() { claimers.Release(1) }), nil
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
