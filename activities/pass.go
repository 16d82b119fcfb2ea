package activities

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/store"
)

// slowMemberCheck is how often a pass that is down to its slowest attempts looks at whether they hold up other members.
const slowMemberCheck = 500 * time.Millisecond

// pass is one run of the attempt activity. It claims a cohort's due members, a
// few hundred at a time, and feeds them to the route's pipeline.
type pass struct {
	*Retry
	route  *delivery.Route
	cohort int64
	// shared is true unless the workflow has only ever had one message.
	shared bool

	// timeLeft is how long a hold may last before a member is too old.
	timeLeft time.Duration
	// batches has a channel for each claim, which is closed when the claim has ended.
	batches []<-chan struct{}
	// putOff is set if a claimed message was given back without an outcome.
	putOff atomic.Bool
}

// triedAll reports whether the pass has made attempts, and has left out no member that was due.
func (p *pass) triedAll() bool { return len(p.batches) > 0 && !p.putOff.Load() && p.route.Hold() == "" }

// admission says under which hold a pass goes on claiming.
type admission int

const (
	// whileOpen stops at a pause or an open breaker.
	whileOpen admission = iota
	// asProbe goes through an open breaker.
	asProbe
	// toPark is for members that are too old, and so need no delivery.
	toPark
)

// feed returns once each member's attempt has begun. It begins no more when ctx ends, the worker is stopping or the
// route is held.
func (p *pass) feed(ctx context.Context, due []store.Due, how admission) error {
	feeding, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-activity.GetWorkerStopChannel(ctx):
			stop()
		case <-feeding.Done():
		}
	}()
	err := p.claimAll(feeding, due, how)
	if feeding.Err() != nil {
		return ctx.Err()
	}
	return err
}

func (p *pass) claimAll(ctx context.Context, due []store.Due, how admission) error {
	memory := p.allowanceOf(p.route.Name)
	if len(due) > smallCohort {
		if !p.awaitTurn(ctx, memory) {
			return ctx.Err()
		}
		defer memory.largeCohorts.Release(1)
	}
	ended := func(_ int, c *store.Claimed, settled bool) {
		memory.free(weight(c.Entry.Size))
		if !settled {
			p.putOff.Store(true)
		}
	}
	for len(due) > 0 && (how != whileOpen || p.route.Hold() == "") {
		if p.route.Closed() {
			p.putOff.Store(true)
			return nil
		}
		rows, reserved, err := memory.reserve(ctx, due, claimSize(p.route))
		if err != nil {
			return err
		}
		due = due[len(rows):]
		lease := p.route.NewLease()
		// A claim that is cut off half-way would keep its messages until the lease ran out.
		claimed, err := p.store.ClaimMembers(context.WithoutCancel(ctx), lease.Claim, p.cohort, rows)
		for _, c := range claimed {
			reserved -= weight(c.Entry.Size)
		}
		memory.free(reserved)
		if err != nil {
			return err
		}
		batch := delivery.Batch{Lease: lease, Messages: claimed, Probe: how == asProbe, Ended: ended}
		p.batches = append(p.batches, p.route.Deliver(ctx, batch))
	}
	return nil
}

// awaitTurn takes a place among the large cohorts. It gives up if another worker joins meanwhile: the
// pass then ends with nothing done, and Temporal offers the cohort to all the workers again.
func (p *pass) awaitTurn(ctx context.Context, memory *allowance) bool {
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	defer context.AfterFunc(p.route.UntilWorkerJoins(), giveUp)()
	return memory.largeCohorts.Acquire(waiting, 1) == nil
}

// await waits for the attempts under way. If they last until another member falls due, it
// leaves them to finish under their claims, so that the workflow can go on with the others.
func (p *pass) await(ctx context.Context) {
	finished := make(chan struct{})
	go func() {
		for _, ended := range p.batches {
			<-ended
		}
		close(finished)
	}()
	for {
		select {
		case <-finished:
			return
		case <-time.After(slowMemberCheck):
		}
		if p.shared && p.route.Hold() == "" && p.othersAreDue(ctx) {
			go p.notifyOnce(finished)
			return
		}
	}
}

func (p *pass) othersAreDue(ctx context.Context) bool {
	// A failure only makes those members late, and the next check tries again.
	members, _ := p.store.Members(ctx, p.cohort)
	return slices.ContainsFunc(members.Waves, func(w store.Wave) bool {
		return !w.Claimed && w.DueAt.Sub(members.Now) < slowMemberCheck
	})
}

// notifyOnce wakes the workflow when the attempts that outlasted the pass have finished.
func (p *pass) notifyOnce(finished <-chan struct{}) {
	<-finished
	ctx, cancel := context.WithTimeout(context.Background(), p.route.Lease)
	defer cancel()
	_ = p.store.Notify(ctx, p.cohort) // The workflow looks again anyway when their lease would have ended.
}
