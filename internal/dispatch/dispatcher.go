// Package dispatch makes Temporal follow Postgres: it starts a workflow for
// every committed message, tells workflows when their messages have changed,
// and rescues the messages of workflows that have ended.
//
// Each step is recorded before it is taken and is safe to take twice, so any
// number of replicas can run and any of them finishes what another began.
package dispatch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/reprise-mq/reprise/internal/metrics"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/workflows"
)

const (
	pollInterval = 250 * time.Millisecond
	// wakePause lets a burst of commits be seen as one.
	wakePause = 25 * time.Millisecond
	// gatherPause is how long a route whose messages are gathering is left alone, however often new ones wake the dispatcher.
	gatherPause = 200 * time.Millisecond
	// noticeLease is how soon another try is made at a start that failed or was cut off.
	noticeLease     = 10 * time.Second
	noticesPerRound = 32
	callsPerRoute   = 8
	// localSlack is the time that a local attempt has for waiting its turn and being recorded.
	localSlack = 5 * time.Second
	// checkGrace is how long after its first timer a workflow is first checked on.
	checkGrace   = 30 * time.Second
	checkTimeout = 5 * time.Second
)

// Dispatcher serves the routes in the database, whichever process hosts them.
type Dispatcher struct {
	store    *store.Store
	temporal client.Client
	metrics  *metrics.Metrics
	serves   func(routeName string) bool

	wake chan struct{}
	// busy holds the names of the routes that are being dispatched.
	busy sync.Map
	// failing is set while Temporal's last answer was an error.
	failing  atomic.Bool
	warnings rate.Sometimes
}

// New returns a Dispatcher that does nothing until Run. It starts and signals workflows only for the routes that it serves.
func New(s *store.Store, temporal client.Client, m *metrics.Metrics, serves func(routeName string) bool) *Dispatcher {
	return &Dispatcher{store: s, temporal: temporal, metrics: m, serves: serves,
		wake: make(chan struct{}, 1), warnings: rate.Sometimes{Interval: 10 * time.Second}}
}

// Wake says that there is new work, so that it need not wait for the next poll.
func (d *Dispatcher) Wake() {
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

// Run dispatches until ctx ends. It waits out any outage.
func (d *Dispatcher) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for ctx.Err() == nil {
		specs, err := d.store.RoutesToDispatch(ctx)
		d.warn(ctx, err)
		// Each route has its own goroutine, so a storm on one does not delay another.
		for _, spec := range specs {
			if !d.serves(spec.Name) {
				continue
			}
			if _, busy := d.busy.LoadOrStore(spec.Name, true); !busy {
				running.Go(func() {
					defer d.busy.Delete(spec.Name)
					d.warn(ctx, d.dispatch(ctx, spec))
				})
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(pollInterval):
		case <-d.wake:
			time.Sleep(wakePause)
		}
	}
}

func (d *Dispatcher) warn(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		d.warnings.Do(func() { slog.Warn("cannot dispatch; messages wait in Postgres", "error", err) })
	}
}

// CheckTemporal returns nil if Temporal serves the namespace. It asks about a workflow that
// does not exist, because Temporal Cloud refuses its health check to a key for one namespace.
func (d *Dispatcher) CheckTemporal(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	_, err := d.temporal.DescribeWorkflow(ctx, "reprise-health-check", "")
	if _, absent := errors.AsType[*serviceerror.NotFound](err); absent {
		return nil
	}
	return err
}

// dispatch works on one route until it has nothing more to do.
func (d *Dispatcher) dispatch(ctx context.Context, spec route.Spec) error {
	// While Temporal is down messages are left to gather, so that it comes back to a few large cohorts.
	if d.failing.Load() {
		if err := d.CheckTemporal(ctx); err != nil {
			return err
		}
	}
	own, overall := bucketsOf(spec.Cohort)
	for {
		gathering := false
		assigned, err := d.store.Assign(ctx, spec.Name, own, overall, func(cohorts []store.Gathering, budget store.Budget) store.Plan {
			gathering = true
			return plan(spec.Cohort, cohorts, budget)
		})
		if err != nil {
			return err
		}
		notices, err := d.store.TakeNotices(ctx, spec.Name, noticesPerRound, noticeLease)
		if err != nil {
			return err
		}
		if !assigned && len(notices) == 0 {
			if gathering {
				periodic.Sleep(ctx, gatherPause)
			}
			return nil
		}
		var calls errgroup.Group
		calls.SetLimit(callsPerRoute)
		for _, notice := range notices {
			calls.Go(func() error { return d.send(ctx, spec, notice) })
		}
		err = calls.Wait()
		if d.failing.Store(err != nil); err != nil {
			return err
		}
	}
}

func (d *Dispatcher) send(ctx context.Context, spec route.Spec, n store.Notice) error {
	ctx, cancel := context.WithTimeout(ctx, noticeLease)
	defer cancel()
	if !n.Started {
		wait, err := d.start(ctx, spec, n)
		if err == nil {
			return d.store.MarkSent(ctx, n, wait+checkGrace)
		}
		// A start that was cut off may have gone through, with a status that is now out of date.
		if _, started := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); !started {
			return err
		}
	}
	err := d.temporal.SignalWorkflow(ctx, n.WorkflowID, "", workflows.SignalRefresh, nil)
	if _, ended := errors.AsType[*serviceerror.NotFound](err); ended {
		return d.store.MarkSent(ctx, n, 0)
	}
	if err != nil {
		return err
	}
	return d.store.MarkSent(ctx, n, checkGrace)
}

// start returns how long the workflow will first wait.
func (d *Dispatcher) start(ctx context.Context, spec route.Spec, n store.Notice) (time.Duration, error) {
	members, err := d.store.Members(ctx, n.Cohort)
	if err != nil {
		return 0, err
	}
	in := workflows.RetryInput{
		Cohort: workflows.Cohort{ID: n.Cohort, Route: spec.Name, PolicyID: n.PolicyID},
		Status: StatusOf(members, false), Lease: spec.Lease, ParkedWait: spec.ParkedWait, Without: n.MissingAttributes,
	}
	if in.Policy, err = d.store.Policy(ctx, n.PolicyID); err != nil {
		return 0, err
	}
	if in.Cohort.Installation, err = d.store.InstallationID(ctx); err != nil {
		return 0, err
	}
	if spec.Cohort.MaxSize == 1 {
		// Such a route cannot share workflows in a storm, so each must be as cheap as it can.
		in.LocalLimit = spec.Timeout + localSlack
	}
	switch size := in.Status.Waiting + in.Status.Parked; {
	case size == 0:
		// If messages are joining just now, the start is tried again.
		if closed, err := d.store.CloseCohort(ctx, n.Cohort); closed || err != nil {
			return 0, err
		}
		return d.start(ctx, spec, n)
	case size == 1 && !n.IsShared():
		if in.Cohort.Record, in.Cohort.MessageID, err = d.store.SoleMember(ctx, n.Cohort); err != nil {
			return 0, err
		}
	}
	if err := d.store.Sleep(ctx, members, in.Status.DueAt); err != nil {
		return 0, err
	}
	_, err = d.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                                       n.WorkflowID,
		TaskQueue:                                spec.TaskQueue,
		WorkflowIDReusePolicy:                    enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		TypedSearchAttributes:                    in.SearchAttributes(),
		StaticSummary:                            in.Summary(),
		StaticDetails:                            in.Details(n.WorkflowID),
	}, workflows.RetryWorkflow, in)
	if _, invalid := errors.AsType[*serviceerror.InvalidArgument](err); invalid {
		return 0, fmt.Errorf("%w (if a search attribute is missing, run `reprise migrate`)", err)
	}
	if err != nil {
		return 0, err
	}
	d.metrics.WorkflowStarts.WithLabelValues(spec.Name).Inc()
	return in.Status.Wait, nil
}
