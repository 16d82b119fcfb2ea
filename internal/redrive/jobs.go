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
	"go.temporal.io/sdk/client"

	"github.com/reprise-mq/reprise/internal/cause"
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
	store     *store.Store
	temporal  client.Client
	taskQueue string
	// released tells this process's dispatcher that there is work for it.
	released func()
	// begun tells Run that a job needs a workflow, sooner than it would find out.
	begun chan struct{}
}

// New returns a Service whose workflows run on the task queue.
func New(s *store.Store, temporal client.Client, taskQueue string, released func()) *Service {
	return &Service{store: s, temporal: temporal, taskQueue: taskQueue, released: released, begun: make(chan struct{}, 1)}
}

func (s *Service) wake() {
	select {
	case s.begun <- struct{}{}:
	default:
	}
}

// Run starts the workflows of jobs, replaces those that have ended too soon, and applies the rules, until ctx ends.
func (s *Service) Run(ctx context.Context, rules []Rule) {
	var loops sync.WaitGroup
	loops.Go(func() { periodic.Run(ctx, time.Second, s.begun, "start redrive jobs", s.ensureWorkflows) })
	for _, rule := range rules {
		rule = rule.withDefaults()
		loops.Go(func() {
			periodic.Run(ctx, rule.interval()/2, nil, "apply "+rule.Name(), func(ctx context.Context) error { return s.apply(ctx, rule) })
		})
	}
	loops.Wait()
}

func (s *Service) ensureWorkflows(ctx context.Context) error {
	runs, err := s.store.JobsToEnsure(ctx)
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
			if err := s.store.ProbeNow(ctx, route); err != nil {
				return err
			}
		}
	}
	_, err := s.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                       run.WorkflowID,
		TaskQueue:                s.taskQueue,
		WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		StaticSummary:            cause.Shorten(fmt.Sprintf("Redrive job %d: %d from %s", run.ID, run.Total, strings.Join(run.Routes, ", ")), 200),
	}, workflows.RedriveJobWorkflow, workflows.RedriveJobInput{Job: run.ID})
	if err != nil {
		return fmt.Errorf("job %d: %w", run.ID, err)
	}
	return nil
}

// Expire deletes old jobs.
func (s *Service) Expire(ctx context.Context) error {
	return s.store.ExpireJobs(ctx, previewLifetime, jobLifetime)
}
