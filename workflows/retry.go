package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// Retry attempts a cohort's messages on their schedule until each has finished
// or is parked, and then waits a while for a signal about the parked ones.
func Retry(ctx workflow.Context, in RetryInput) (RetryResult, error) {
	r := &retry{RetryInput: in, inbox: newInbox(ctx), indexed: in.listing()}
	// With no worker running, part of the first wait has passed before this code does.
	if idle := workflow.Now(ctx).Sub(workflow.GetInfo(ctx).WorkflowStartTime); idle > time.Second && in.Status.Wait > 0 {
		r.Status.Wait = max(in.Status.Wait-idle, time.Millisecond)
	}
	for {
		var err error
		switch signal, pending := r.inbox.next(); {
		case pending:
			err = r.obey(ctx, signal)
		case r.Status.Waiting == 0 && (r.Status.Parked == 0 || r.closing):
			// Nothing blocks between reading the inbox and returning, so no signal is lost.
			return r.result(), r.show(ctx)
		case workflow.GetInfo(ctx).GetContinueAsNewSuggested():
			return RetryResult{}, workflow.NewContinueAsNewError(ctx, RetryWorkflow, r.RetryInput)
		case r.Status.Waiting > 0:
			err = r.after(ctx, r.Status.Wait, r.attempt)
		default:
			err = r.after(ctx, r.ParkedWait, r.close)
		}
		if err != nil {
			return RetryResult{}, err
		}
	}
}

type retry struct {
	RetryInput
	inbox *inbox
	// closing is set once the wait for signals is over.
	closing bool
	// indexed is what the search attributes say.
	indexed listing
	// ignored says why a signal was not obeyed.
	ignored string
}

// after waits on a timer and then acts, unless a signal comes first.
func (r *retry) after(ctx workflow.Context, wait time.Duration, act func(workflow.Context) error) error {
	if wait <= 0 {
		return act(ctx)
	}
	if err := r.show(ctx); err != nil {
		return err
	}
	timerCtx, cancel := workflow.WithCancel(ctx)
	defer cancel()
	timer := workflow.NewTimerWithOptions(timerCtx, wait, workflow.TimerOptions{Summary: r.timerSummary()})
	if err := workflow.Await(ctx, func() bool { return timer.IsReady() || r.inbox.any() }); err != nil || r.inbox.any() {
		return err
	}
	if err := timer.Get(ctx, nil); err != nil {
		return err
	}
	return act(ctx)
}

func (r *retry) attempt(ctx workflow.Context) error {
	in := AttemptInput{Cohort: r.Cohort, DueBy: r.Status.DueAt}
	if r.LocalLimit > 0 {
		var status Status
		local := workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
			Summary: r.attemptSummary(), StartToCloseTimeout: r.LocalLimit, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1}})
		// On any trouble the ordinary activity takes over, which can wait and be seen.
		if workflow.ExecuteLocalActivity(local, AttemptActivity, in).Get(ctx, &status) == nil {
			r.Status = status
			return nil
		}
	}
	// An attempt lasts as long as its route's limits make it; heartbeats show that it is alive.
	options := workflow.ActivityOptions{Summary: r.attemptSummary(), StartToCloseTimeout: 24 * time.Hour, HeartbeatTimeout: r.Lease, WaitForCancellation: true}
	// An eager activity stays on this worker, and a storm's cohorts should spread over all of them.
	options.DisableEagerExecution = r.Status.Waiting > 1
	// A cohort can take long, and whoever parks or discards it wants the deliveries to stop.
	attempting, interrupt := workflow.WithCancel(ctx)
	defer interrupt()
	workflow.Go(attempting, func(ctx workflow.Context) {
		if workflow.Await(ctx, r.inbox.saysStop) == nil {
			interrupt()
		}
	})
	err := run(attempting, r, options, AttemptActivity, in)
	if ctx.Err() == nil && r.inbox.saysStop() {
		return nil
	}
	return err
}

func (r *retry) close(ctx workflow.Context) error {
	r.closing = true
	return run(ctx, r, brief("Stop waiting for signals"), InspectActivity, InspectInput{Cohort: r.Cohort, Close: true})
}

func (r *retry) obey(ctx workflow.Context, s signal) error {
	if s.problem != "" {
		r.ignored = "A " + s.name + " signal was ignored: " + s.problem + "."
	}
	if s.name == SignalRefresh || s.problem != "" {
		return run(ctx, r, brief("Read the messages' state"), InspectActivity, InspectInput{Cohort: r.Cohort})
	}
	r.closing = false
	return run(ctx, r, brief("Signal: "+s.name), SignalActivity, SignalInput{Cohort: r.Cohort, Name: s.name, Payload: s.payload})
}

func brief(summary string) workflow.ActivityOptions {
	return workflow.ActivityOptions{Summary: summary, StartToCloseTimeout: 20 * time.Second}
}

// run executes an activity and takes in the status that it returns. A message's
// failure is part of that status. An activity fails only on Reprise's own
// trouble, so it is repeated without limit and uses up no retry.
func run[Input any](ctx workflow.Context, r *retry, options workflow.ActivityOptions, activity string, in Input) error {
	options.RetryPolicy = &temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: 10 * time.Second}
	var status Status
	err := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), activity, in).Get(ctx, &status)
	if status.Policy != nil {
		r.Policy = *status.Policy
	}
	r.Status = status
	return err
}
