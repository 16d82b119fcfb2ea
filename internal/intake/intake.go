// Package intake is the way into the ledger. Every source passes its messages
// here, and may acknowledge them once a call has returned nil.
package intake

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/batch"
	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/metrics"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

// Intake is safe for concurrent use. Concurrent calls share their commits.
type Intake struct {
	store   *store.Store
	metrics *metrics.Metrics
	// stored tells the dispatcher that there are new rows.
	stored func()

	// posts are the admissions whose way is store.Posted, which cannot share a commit with drained ones.
	admissions, posts *batch.Group[store.Outcome, store.Admission]
	claims            *batch.Group[store.KeyClaim, store.KeyAnswer]
	returns           *batch.Group[store.Return, store.ReturnState]
	formerKeys        *batch.Group[store.FormerKey, bool]
	drops             *batch.Group[store.Dropped, struct{}]
	// causes is for the errors that consumers report.
	causes cause.Memory
	// claimers holds a semaphore for each route; see awaitClaimer.
	claimers sync.Map
}

// New returns an Intake that works until ctx ends.
func New(ctx context.Context, s *store.Store, m *metrics.Metrics, stored func()) *Intake {
	recordReturns := func(ctx context.Context, returns []store.Return) ([]store.ReturnState, error) {
		return s.RecordReturns(ctx, returns, route.Decide)
	}
	return &Intake{
		store: s, metrics: m, stored: stored,
		admissions: batch.New(ctx, batch.Options{MaxItems: 1000, Flushers: 3}, s.Admit),
		posts:      batch.New(ctx, batch.Options{MaxItems: 1000, Flushers: 1}, s.Admit),
		claims:     batch.New(ctx, batch.Options{MaxItems: 500, Flushers: 2}, s.ClaimKeys),
		returns:    batch.New(ctx, batch.Options{MaxItems: 1000, Flushers: 1}, recordReturns),
		formerKeys: batch.New(ctx, batch.Options{MaxItems: 1000, Flushers: 2}, s.FormerKeysHold),
		drops:      batch.New(ctx, batch.Options{MaxItems: 1000, Flushers: 2}, s.RecordDuplicates),
	}
}

// NoteOrderlyGroup has the route keep its queues' order from now on, in every process, while it consumes as this group.
func (in *Intake) NoteOrderlyGroup(ctx context.Context, r *delivery.Route, group string) error {
	return in.store.NoteOrderlyGroup(ctx, r.Name, group)
}

// Arrival is a message from a source.
type Arrival struct {
	Message reprise.Message
	// Member tells apart the members of a producer's batch where they share an ID. It is usually empty.
	Member string
	// Deliveries counts the failed deliveries that the message has already had. They count toward its schedule.
	Deliveries int
	// Scope keeps apart messages that would share a key, business key included,
	// such as one message that failed in two consumer groups.
	Scope string
	Queue route.Queue
	// Damage, if set, says why the body could not be decoded. The message is then parked without a delivery.
	Damage string
}

// candidate is a message that has yet to get past the dedupe guard.
type candidate struct {
	store.Claimed
	// own is its default key, which covers its body. former is as in route.Identity.
	own, former uuid.UUID
	damage      string
	// blocked is set once it is known to be behind a stored message.
	blocked bool
}

// newCandidate gives an arrival its identity and its policy on a route, ready for its next delivery.
func newCandidate(r *delivery.Route, a Arrival, orderKey string) *candidate {
	if !store.CanHold(a.Message.BornAt) {
		// The broker takes a producer's word for it, in whatever unit.
		a.Message.BornAt = time.Time{}
	}
	identity := r.Identify(&a.Message, a.Member).Within(a.Scope)
	a.Message.Route, a.Message.Attempt, a.Message.IdempotencyKey = r.Name, a.Deliveries+1, identity.Key.String()
	name, policy := r.PolicyFor(&a.Message)
	standing := store.Standing{Route: r.Name, Policy: r.PolicyIDs[name], Attempts: int32(a.Deliveries),
		Retry: int32(a.Deliveries)}
	return &candidate{own: identity.Own, former: identity.Former, damage: a.Damage, Claimed: store.Claimed{
		Message: a.Message, Key: identity.Key, Content: identity.Content, Policy: policy,
		Entry: store.Entry{Standing: standing, OrderKey: orderKey},
	}}
}

// orderKeyOf also counts a message that lacks the key which its route names.
func (in *Intake) orderKeyOf(r *delivery.Route, a *Arrival) string {
	key := r.Order.KeyOf(&a.Message, a.Queue)
	if key == "" && r.Order.NamesKey() {
		in.metrics.Unordered.WithLabelValues(r.Name).Inc()
	}
	return key
}

// errBusy means that some messages must be asked about again, because another delivery has them.
var errBusy = errors.New("another delivery has the message")

// untilSettled calls try with the items, and again with those that it returns, until there are none or it fails.
func untilSettled[T any](ctx context.Context, items []T, try func([]T) (open []T, err error)) error {
	if len(items) == 0 {
		return nil
	}
	return periodic.Backoff{First: 5 * time.Millisecond, Longest: 500 * time.Millisecond}.Retry(ctx, func() (err error) {
		if items, err = try(items); err != nil || len(items) == 0 {
			return periodic.Final(err)
		}
		return errBusy
	})
}
