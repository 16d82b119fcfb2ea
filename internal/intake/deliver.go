package intake

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

const (
	// turnsPerRoute is how many batches may hold claims that they have yet to deliver.
	// It also keeps a topic's backlog from crowding retries out of the route's slots.
	turnsPerRoute = 12
	// settleGrace is how long a stopping source waits for Postgres, beyond the route's timeout.
	settleGrace = 10 * time.Second
)

// Deliver makes the first delivery of each message behind the dedupe guard. It
// returns nil once each one is done, is a duplicate, or has been committed as a
// failure. After an error, delivering them again is safe.
//
// When ctx ends no further delivery begins, but those under way finish and are recorded.
func (in *Intake) Deliver(ctx context.Context, r *delivery.Route, arrivals []Arrival) error {
	arrivals = slices.Clone(arrivals)
	open := make([]guarded, len(arrivals))
	for i := range arrivals {
		open[i] = guard(r, &arrivals[i])
	}
	for pause := (backoff{}); ; {
		var err error
		if open, err = in.deliverOnce(ctx, r, open); err != nil || len(open) == 0 {
			return err
		}
		if err := pause.wait(ctx); err != nil {
			return err
		}
	}
}

// deliverOnce returns the messages that are not yet safe to acknowledge.
func (in *Intake) deliverOnce(ctx context.Context, r *delivery.Route, messages []guarded) ([]guarded, error) {
	endTurn, err := in.takeTurn(ctx, r)
	if err != nil {
		return nil, err
	}
	defer endTurn()
	lease := delivery.NewLease(r.Lease)
	defer lease.End()
	claims := make([]store.KeyClaim, len(messages))
	keys := make([]uuid.UUID, len(messages))
	for i, m := range messages {
		claims[i], keys[i] = store.KeyClaim{Key: m.Key, Content: m.Content, Claim: lease.Claim, Lease: r.Lease}, m.Key
	}
	recording, stopRecording := outliving(ctx, r.Timeout+settleGrace)
	defer stopRecording()
	states, err := in.claims.Do(recording, claims...)
	if err != nil {
		return nil, err
	}
	lease.Keep(func(ctx context.Context) error { return in.store.RenewKeys(ctx, lease.Claim, keys, r.Lease) })

	var (
		running   sync.WaitGroup
		unsettled = make([]bool, len(messages))
		conflicts []guarded
		parked    []store.Failure
	)
	for i, m := range messages {
		settle := func(result route.Result) {
			defer running.Done()
			unsettled[i] = !in.settle(recording, r, m, lease.Claim, result)
		}
		switch state := states[i]; {
		case state == store.KeyWon:
			running.Add(1)
			r.Start(ctx, in.firstAttempt(m, lease, settle))
		case state == store.KeyInterrupted:
			running.Add(1)
			go settle(delivery.Interrupted(&m.Message))
		case state == store.KeyBusy:
			unsettled[i] = true
		case isConflict(r, state):
			conflicts, parked = append(conflicts, m), append(parked, m.conflict(r))
		default:
			in.metrics.Duplicates.WithLabelValues(r.Name).Inc()
		}
	}
	endTurn()
	_, err = in.admit(ctx, r, conflicts, parked)
	running.Wait()

	var open []guarded
	for i, m := range messages {
		if unsettled[i] {
			open = append(open, m)
		}
	}
	return open, errors.Join(err, recording.Err())
}

func (in *Intake) firstAttempt(m guarded, lease *delivery.Lease, done func(route.Result)) delivery.Attempt {
	message := m.Message
	message.Attempt++
	return delivery.Attempt{
		Delivery: target.Delivery{Message: &message, MarkDone: func(ctx context.Context, tx pgx.Tx) error {
			return store.FinishFirstDelivery(ctx, tx, lease.Claim, m.Key)
		}},
		Lease:       lease,
		MarkStarted: func(ctx context.Context) error { return in.store.StartFirstDelivery(ctx, lease.Claim, m.Key) },
		Done:        done,
	}
}

// settle records a first delivery's result, and reports whether the message may be acknowledged.
func (in *Intake) settle(ctx context.Context, r *delivery.Route, m guarded, claim int64, result route.Result) bool {
	settlement := store.Settlement{Key: m.Key, Claim: claim, Done: result.Finished()}
	attempted := *m.Arrival
	m.Arrival = &attempted
	if result.Outcome != "" {
		m.Message.Attempt++
	} else {
		// A held route's messages wait in the ledger, where the broker's retention cannot reach them.
		result.Cause = r.Hold()
	}
	if !settlement.Done && result.Cause != "" {
		failure := m.failure(r, result)
		settlement.Failure = &failure
	}
	applied, err := in.settlements.Do(ctx, settlement)
	if err == nil && applied[0] && settlement.Failure != nil {
		in.countStored(r, 1)
		return true
	}
	// A transactional handler has written its own done mark.
	return err == nil && settlement.Done
}

// takeTurn returns a function that ends the turn, and may be called twice.
func (in *Intake) takeTurn(ctx context.Context, r *delivery.Route) (func(), error) {
	entry, _ := in.turns.LoadOrStore(r.Name, make(chan struct{}, turnsPerRoute))
	turns := entry.(chan struct{})
	select {
	case turns <- struct{}{}:
		return sync.OnceFunc(func() { <-turns }), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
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
