// Package redrive creates and steers redrive jobs, for people and for automatic
// rules, and sees to it that each has its workflow.
package redrive

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/reprise-mq/reprise/activities"
	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/workflows"
)

const (
	minRate = 0.001
	maxRate = 1_000_000

	previewLifetime = 24 * time.Hour
	jobLifetime     = 30 * 24 * time.Hour

	temporalTimeout = 5 * time.Second
)

// CheckRate refuses a rate that is neither 0, for no limit, nor in range.
func CheckRate(rate float64) error {
	if rate != 0 && !(rate >= minRate && rate <= maxRate) {
		return fmt.Errorf("rate must be between %v and %d messages a second", minRate, maxRate)
	}
	return nil
}

// Service is safe for concurrent use, and any number of replicas may have one.
type Service struct {
	engine *engine.Engine
	// begun tells Run that a job needs a workflow, sooner than it would find out.
	begun chan struct{}
}

// New returns a Service whose workflows run on the engine's task queue.
func New(e *engine.Engine) *Service {
	return &Service{engine: e, begun: make(chan struct{}, 1)}
}

// Register adds the job's workflow and activity to a worker on the service's task queue.
func (s *Service) Register(r worker.Registry) {
	r.RegisterWorkflowWithOptions(workflows.RedriveJob, workflow.RegisterOptions{Name: workflows.RedriveJobWorkflow})
	steps := activities.Jobs{Store: s.engine.Store, Released: s.engine.Dispatcher.Wake}
	r.RegisterActivityWithOptions(steps.Advance, activity.RegisterOptions{Name: workflows.AdvanceJobActivity})
}

// Create freezes a job's selection and returns its ID. Like Steer, it needs only Postgres.
func (s *Service) Create(ctx context.Context, job store.NewJob, by store.Change) (int64, error) {
	defer s.wake()
	return s.engine.Store.CreateJob(ctx, job, by)
}

// Steer starts, pauses, resumes or cancels a job.
func (s *Service) Steer(ctx context.Context, id int64, action store.JobAction, by store.Change) error {
	defer s.wake()
	return s.engine.Store.SteerJob(ctx, id, action, by)
}

func (s *Service) wake() {
	select {
	case s.begun <- struct{}{}:
	default:
	}
}

// Run starts the workflows of jobs, replaces those that have ended too soon,
// applies the rules and expires old jobs, until ctx ends.
func (s *Service) Run(ctx context.Context, rules []Rule) {
	var loops sync.WaitGroup
	loops.Go(func() { periodic.Run(ctx, time.Second, s.begun, "start redrive jobs", s.ensureWorkflows) })
	loops.Go(func() { s.engine.RunChore(ctx, "expire redrive jobs", time.Hour, s.expire) })
	for _, rule := range rules {
		rule = rule.withDefaults()
		loops.Go(func() {
			periodic.Run(ctx, rule.interval()/2, nil, "apply "+rule.Name(), func(ctx context.Context) error { return s.apply(ctx, rule) })
		})
	}
	loops.Wait()
}

func (s *Service) ensureWorkflows(ctx context.Context) error {
	runs, err := s.engine.Store.JobsToEnsure(ctx)
	for _, run := range runs {
		err = errors.Join(err, s.ensureWorkflow(ctx, run))
	}
	return err
}

// ensureWorkflow changes nothing if the job's workflow is running.
func (s *Service) ensureWorkflow(ctx context.Context, run store.JobRun) error {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	if run.Fresh {
		// Whoever redrives expects the target to be back.
		for _, route := range run.Routes {
			if err := s.engine.Store.ProbeNow(ctx, route); err != nil {
				return err
			}
		}
	}
	_, err := s.engine.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                       run.WorkflowID,
		TaskQueue:                s.engine.TaskQueue,
		WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		StaticSummary:            cause.Shorten(fmt.Sprintf("Redrive job %d: %d from %s", run.ID, run.Total, strings.Join(run.Routes, ", ")), 200),
	}, workflows.RedriveJobWorkflow, workflows.RedriveJobInput{Job: run.ID})
	if err != nil {
		return fmt.Errorf("job %d: %w", run.ID, err)
	}
	return nil
}

func (s *Service) expire(ctx context.Context) error {
	return s.engine.Store.ExpireJobs(ctx, previewLifetime, jobLifetime)
}
