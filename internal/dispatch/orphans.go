package dispatch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/workflows"
)

const (
	checksPerRound = 100
	// recentlyEnded allows for the lag of Temporal's search index and for clocks that differ.
	recentlyEnded = 2 * time.Minute
	maxListed     = 1000
)

// endings are the statuses in which a workflow was stopped, by a person or by a fault that a new one would meet too.
var endings = map[enums.WorkflowExecutionStatus]string{
	enums.WORKFLOW_EXECUTION_STATUS_TERMINATED: "its workflow was terminated",
	enums.WORKFLOW_EXECUTION_STATUS_CANCELED:   "its workflow was cancelled",
	enums.WORKFLOW_EXECUTION_STATUS_FAILED:     "its workflow failed",
	enums.WORKFLOW_EXECUTION_STATUS_TIMED_OUT:  "its workflow timed out",
}

// SuspectEnded asks Temporal which retry workflows were cut short lately, so
// that CheckWorkflows looks at them at once. It is only a short cut: every
// workflow is checked anyway once its next retry is overdue.
func (d *Dispatcher) SuspectEnded(ctx context.Context) error {
	list, err := d.temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{PageSize: maxListed, Query: fmt.Sprintf(
		`WorkflowType = '%s' AND ExecutionStatus IN ('Terminated', 'Canceled', 'Failed', 'TimedOut') AND CloseTime > '%s'`,
		workflows.RetryWorkflow, time.Now().Add(-recentlyEnded).UTC().Format(time.RFC3339))})
	if err != nil || len(list.GetExecutions()) == 0 {
		return err
	}
	var ids []string
	for _, execution := range list.GetExecutions() {
		ids = append(ids, execution.GetExecution().GetWorkflowId())
	}
	return d.store.Suspect(ctx, ids)
}

// CheckWorkflows rescues the messages of workflows that are no longer running.
func (d *Dispatcher) CheckWorkflows(ctx context.Context) error {
	owners, err := d.store.TakeChecks(ctx, checksPerRound)
	if err != nil {
		return err
	}
	for _, owner := range owners {
		if err := d.check(ctx, owner); err != nil {
			return err
		}
	}
	return nil
}

func (d *Dispatcher) check(ctx context.Context, owner store.Owner) error {
	description, err := d.temporal.DescribeWorkflow(ctx, owner.WorkflowID, "")
	_, lost := errors.AsType[*serviceerror.NotFound](err)
	if err != nil && !lost {
		return err
	}
	// Nobody meant such a workflow to stop. It may even be running, in a cluster that this process was not meant to use.
	if lost || description.Status == enums.WORKFLOW_EXECUTION_STATUS_COMPLETED {
		adopted, err := d.store.AdoptOrphans(ctx, owner)
		if err == nil && adopted > 0 {
			slog.Warn("a workflow is gone, so its messages get a new one; if this goes on, check that all processes use one Temporal cluster",
				"workflow", owner.WorkflowID, "messages", adopted)
		}
		return err
	}
	why, ended := endings[description.Status]
	if !ended {
		return d.store.ConfirmRunning(ctx, owner.Cohort)
	}
	parked, err := d.store.ParkOrphans(ctx, owner, why)
	if err == nil && parked > 0 {
		slog.Warn("parked the messages of a workflow that is not running", "workflow", owner.WorkflowID, "messages", parked, "why", why)
	}
	return err
}
