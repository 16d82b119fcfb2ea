package activities

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/workflows"
)

const (
	// holdRecheck is a safety net: the dispatcher wakes a held workflow as soon as its route is free.
	holdRecheck = time.Hour
	// troublePause keeps a workflow from spinning while attempts cannot be made.
	troublePause = time.Second
	// followingTime is how long one activity goes on with the successors of its messages.
	followingTime = 30 * time.Second
)

// attempt tries each of the cohort's due members once, and returns what is left.
func (a *Retry) attempt(ctx context.Context, in workflows.AttemptInput) (workflows.Status, error) {
	defer heartbeat(ctx)()
	if err := a.checkInstallation(ctx, in.Cohort); err != nil {
		return workflows.Status{}, err
	}
	due, err := a.store.DueMembers(ctx, in.Cohort.ID, in.DueBy)
	if err != nil {
		return workflows.Status{}, err
	}
	if len(due) == 0 {
		return a.status(ctx, workflows.InspectInput{Cohort: in.Cohort}, false)
	}
	r := a.route(in.Cohort.Route)
	if r == nil {
		return workflows.Status{}, fmt.Errorf("this worker has no route %q: add it to the configuration, "+
			"or park its messages with `reprise retries park`", in.Cohort.Route)
	}
	p, err := a.passes(ctx, r, in.Cohort, due)
	if err != nil {
		return workflows.Status{}, err
	}

	// Members that were due and got no attempt have waited enough.
	status, err := a.status(ctx, workflows.InspectInput{Cohort: in.Cohort}, p.triedAll())
	switch hold := r.Hold(); {
	case err != nil || status.Waiting == 0 || status.Wait > 0:
	case hold != "":
		status.Hold, status.Wait, status.DueAt = hold, p.timeLeft, time.Time{}
		var untriedIn time.Duration
		if untriedIn, err = a.store.Hold(ctx, in.Cohort.ID); untriedIn > 0 {
			status.Wait = min(status.Wait, untriedIn+troublePause)
		}
	case p.putOff.Load():
		status.Wait = troublePause
	}
	return status, err
}

// passes makes a pass over the due members, and returns the last. The successors of ordered messages join
// their cohort, and get further passes at once, since going through Temporal for each would take far longer.
func (a *Retry) passes(ctx context.Context, r *delivery.Route, cohort workflows.Cohort, due []store.Due) (*pass, error) {
	for end := time.Now().Add(followingTime); ; {
		tooOld, rest, timeLeft, err := a.byAge(ctx, due)
		if err != nil {
			return nil, err
		}
		p := &pass{Retry: a, route: r, cohort: cohort.ID, shared: cohort.Record == 0, timeLeft: timeLeft}
		err = errors.Join(p.feed(ctx, tooOld, toPark), p.deliver(ctx, rest))
		p.await(ctx)

		wentWell := err == nil && p.triedAll()
		mayFollow := p.shared && slices.ContainsFunc(due, func(d store.Due) bool { return d.Ordered })
		if !wentWell || !mayFollow || time.Now().After(end) || activity.GetInfo(ctx).IsLocalActivity {
			return p, err
		}
		if due, err = a.store.DueMembers(ctx, cohort.ID, time.Time{}); err != nil || len(due) == 0 {
			return p, err
		}
	}
}

// byAge parts the members that have passed their policy's maximum age from
// the rest. It also returns how long a hold may last before another one has.
func (a *Retry) byAge(ctx context.Context, due []store.Due) (tooOld, rest []store.Due, timeLeft time.Duration, err error) {
	timeLeft = holdRecheck
	for _, member := range due {
		policy, err := a.store.Policy(ctx, member.Policy)
		if err != nil {
			return nil, nil, 0, err
		}
		left, limited := route.TimeLeft(policy, route.Progress{Age: member.Age, Once: member.Once})
		if limited && left < 0 {
			tooOld = append(tooOld, member)
			continue
		}
		rest = append(rest, member)
		if limited {
			timeLeft = min(timeLeft, left.Round(time.Second)+time.Second)
		}
	}
	return tooOld, rest, timeLeft, nil
}

// deliver feeds every member or, while the route is held, at most one as a probe.
func (p *pass) deliver(ctx context.Context, due []store.Due) error {
	if len(due) == 0 || p.route.Hold() == "" {
		return p.feed(ctx, due, whileOpen)
	}
	mayProbe, err := p.store.ClaimProbe(ctx, p.route.Name)
	if err != nil || !mayProbe {
		return err
	}
	return p.feed(ctx, []store.Due{delivery.NextProbe(due)}, asProbe)
}

// heartbeat tells Temporal that the activity is alive until the returned function is called.
func heartbeat(ctx context.Context) (stop func()) {
	done := make(chan struct{})
	go func() {
		ticker := time.NewTicker(max(activity.GetInfo(ctx).HeartbeatTimeout/4, 100*time.Millisecond))
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				activity.RecordHeartbeat(ctx)
			case <-done:
				return
			}
		}
	}()
	// Sending waits for a heartbeat in flight, which would otherwise be cut off and logged as an error.
	return func() { done <- struct{}{} }
}
