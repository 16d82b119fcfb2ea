package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/reprise-mq/reprise/internal/store"
)

const (
	// duePerWorker is what one worker attempts at once: two full cohorts.
	duePerWorker = 10_000
	// temporalTimeout keeps a scrape within the 3 seconds that KEDA allows, while Temporal is down.
	temporalTimeout = time.Second
)

var workersWanted = prometheus.NewDesc("reprise_workers_wanted",
	"How many workers the service's task queue has work for. 0 means that none has anything to do.", nil, nil)

// TaskQueue is where the service's own routes and jobs run.
type TaskQueue struct {
	Temporal        client.Client
	Namespace, Name string
}

// workersWanted counts the due messages in Postgres, since a few tasks in Temporal can stand for a whole storm.
func (g *Gauges) workersWanted(ctx context.Context) (wanted int, known bool) {
	routes, err := g.store.Routes(ctx)
	if err != nil || g.overdue == nil {
		return 0, false
	}
	due := 0
	for _, r := range routes {
		held := r.Paused || r.Removed || r.Breaker == store.BreakerOpen
		if r.Spec.TaskQueue == g.queue.Name && !held {
			due += g.overdue[r.Name].Messages
		}
	}
	if due == 0 && g.queue.isIdle(ctx) {
		return 0, true
	}
	return max((due+duePerWorker-1)/duePerWorker, 1), true
}

// isIdle reports whether it is certain that no task waits, and that none was handed out in the last
// half minute. That covers signals, jobs and probes. Temporal adds up the figures of all builds.
func (q TaskQueue) isIdle(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	for _, kind := range []enums.TaskQueueType{enums.TASK_QUEUE_TYPE_WORKFLOW, enums.TASK_QUEUE_TYPE_ACTIVITY} {
		description, err := q.Temporal.WorkflowService().DescribeTaskQueue(ctx, &workflowservice.DescribeTaskQueueRequest{
			Namespace: q.Namespace, TaskQueue: &taskqueue.TaskQueue{Name: q.Name}, TaskQueueType: kind, ReportStats: true})
		stats := description.GetStats()
		if err != nil || stats == nil || stats.GetApproximateBacklogCount() > 0 || stats.GetTasksDispatchRate() > 0 {
			return false
		}
	}
	return true
}
