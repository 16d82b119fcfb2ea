// Package activities is the work that Reprise's workflows have done: the guarded
// attempt, signals, and the steps of a redrive job. Every activity is safe to repeat.
package activities

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"golang.org/x/sync/semaphore"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/dispatch"
	"github.com/reprise-mq/reprise/internal/lifecycle"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/workflows"
)

// Retry holds the activities of the retry workflow.
type Retry struct {
	store *store.Store
	// route returns nil for a route whose target is not in this process.
	route  func(name string) *delivery.Route
	memory *semaphore.Weighted
	// allowances holds an *allowance for each route.
	allowances sync.Map
}

// NewRetry returns the activities for the routes that route finds.
func NewRetry(s *store.Store, route func(name string) *delivery.Route) *Retry {
	return &Retry{store: s, route: route, memory: semaphore.NewWeighted(processBytes)}
}

// Register adds the activities under their frozen names.
func (a *Retry) Register(registry worker.ActivityRegistry) {
	registry.RegisterActivityWithOptions(a.attempt, activity.RegisterOptions{Name: workflows.AttemptActivity})
	registry.RegisterActivityWithOptions(a.applySignal, activity.RegisterOptions{Name: workflows.SignalActivity})
	registry.RegisterActivityWithOptions(a.inspect, activity.RegisterOptions{Name: workflows.InspectActivity})
}

// checkInstallation refuses a workflow whose messages are in another database. This worker
// would find none of them, and end it. After the error, Temporal offers the task to the workers again.
func (a *Retry) checkInstallation(ctx context.Context, cohort workflows.Cohort) error {
	own, err := a.store.InstallationID(ctx)
	if err != nil || cohort.Installation == "" || cohort.Installation == own {
		return err
	}
	return errors.New("a worker with another database polls this task queue: " +
		"correct its DATABASE_URL, or give each installation its own task_queue or namespace")
}

func (a *Retry) applySignal(ctx context.Context, in workflows.SignalInput) (workflows.Status, error) {
	if err := a.checkInstallation(ctx, in.Cohort); err != nil {
		return workflows.Status{}, err
	}
	policyID, err := a.store.ApplySignal(ctx, store.Signal{
		Owner: store.Owner{Cohort: in.Cohort.ID, WorkflowID: activity.GetInfo(ctx).WorkflowExecution.ID},
		Route: in.Cohort.Route, Policy: in.Cohort.PolicyID, Alone: in.Cohort.Record != 0,
		Action: in.Name, NewRound: in.Payload.NewRound, MessageID: in.Payload.MessageID,
		// Temporal does not tell a workflow who sent a signal; its history does.
		By: store.Change{Actor: cmp.Or(in.Payload.Actor, "temporal-signal"), Reason: in.Payload.Reason},
	})
	if err != nil {
		return workflows.Status{}, err
	}
	status, err := a.status(ctx, workflows.InspectInput{Cohort: in.Cohort}, false)
	if err != nil || policyID == 0 {
		return status, err
	}
	policy, err := a.store.Policy(ctx, policyID)
	status.Policy = &policy
	return status, err
}

func (a *Retry) inspect(ctx context.Context, in workflows.InspectInput) (workflows.Status, error) {
	if err := a.checkInstallation(ctx, in.Cohort); err != nil {
		return workflows.Status{}, err
	}
	return a.status(ctx, in, false)
}

// status reads where a cohort stands, and closes the cohort if its workflow is going to end.
func (a *Retry) status(ctx context.Context, in workflows.InspectInput, afterPass bool) (workflows.Status, error) {
	members, err := a.store.Members(ctx, in.Cohort.ID)
	if err != nil {
		return workflows.Status{}, err
	}
	status := dispatch.StatusOf(members, afterPass)
	if status.Waiting > 0 || status.Parked > 0 && !in.Close {
		return status, a.store.Sleep(ctx, members, status.DueAt)
	}
	if in.Cohort.Record != 0 {
		state, err := a.store.State(ctx, in.Cohort.Record)
		if err != nil {
			return status, err
		}
		// Workflows have one word for both kinds of success.
		status.Fate = string(state)
		if state == lifecycle.Done || state == lifecycle.Resolved {
			status.Fate = string(route.Succeeded)
		}
	}
	if closed, err := a.store.CloseCohort(ctx, in.Cohort.ID); closed || err != nil {
		return status, err
	}
	// Messages have joined since the members were read.
	return a.status(ctx, in, afterPass)
}
