package api

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/reprise-mq/reprise/internal/redrive"
	"github.com/reprise-mq/reprise/internal/redrive/pace"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

// JobPath names a job in a request's path.
type JobPath struct {
	ID int64 `path:"id"`
}

type jobsInput struct {
	State string `query:"state" enum:"preview,canary,running,paused,stopped,cancelled,finished"`
	view.Page
}

type jobResultsInput struct {
	JobPath
	Result string `query:"result" enum:"pending,running,blocked,confirming,resolved,handed_back,failed,skipped"`
	view.Page
}

type steerInput struct {
	JobPath
	Body *wire.Why
}

func (s *Server) registerJobs() {
	register(s, wire.RoleOperate, huma.Operation{OperationID: "create-job", Method: http.MethodPost, Path: "/jobs",
		Summary: "Select dead letters for a redrive job", DefaultStatus: http.StatusCreated}, s.createJob)
	register(s, wire.RoleMonitor, huma.Operation{OperationID: "list-jobs", Method: http.MethodGet, Path: "/jobs", Summary: "List redrive jobs"},
		func(ctx context.Context, in *jobsInput) (*reply[view.Jobs], error) {
			list, err := s.store.Jobs(ctx, in.State, in.Page)
			for i, job := range list.Items {
				list.Items[i].WorkflowURL = s.workflowURL(job.WorkflowID)
			}
			return respond(list, err)
		})
	register(s, wire.RoleMonitor, huma.Operation{OperationID: "get-job", Method: http.MethodGet, Path: "/jobs/{id}", Summary: "Show a job's progress"},
		func(ctx context.Context, in *JobPath) (*reply[view.Job], error) { return s.job(ctx, in.ID) })
	register(s, wire.RoleMonitor, huma.Operation{OperationID: "list-job-results", Method: http.MethodGet, Path: "/jobs/{id}/results",
		Summary: "List what became of a job's messages"},
		func(ctx context.Context, in *jobResultsInput) (*reply[view.JobResults], error) {
			return respond(s.store.JobResults(ctx, in.ID, in.Result, in.Page))
		})
	s.registerSteering(redrive.Start, "Start a previewed job")
	s.registerSteering(redrive.Pause, "Pause a job")
	s.registerSteering(redrive.Resume, "Resume a paused or stopped job")
	s.registerSteering(redrive.Cancel, "Cancel a job, leaving its unstarted messages parked")
}

func (s *Server) registerSteering(action redrive.Action, summary string) {
	op := huma.Operation{OperationID: string(action) + "-job", Method: http.MethodPost, Path: "/jobs/{id}/" + string(action), Summary: summary}
	register(s, wire.RoleOperate, op, func(ctx context.Context, in *steerInput) (*reply[view.Job], error) {
		if err := s.options.Engine.Jobs.Steer(ctx, in.ID, action, change(ctx, reasonOf(in.Body))); err != nil {
			return nil, err
		}
		return s.job(ctx, in.ID)
	})
}

func (s *Server) createJob(ctx context.Context, in *struct{ Body wire.JobRequest }) (*reply[view.Job], error) {
	request := in.Body
	if err := redrive.CheckRate(request.Rate); err != nil {
		return nil, problem(http.StatusUnprocessableEntity, "%v, or 0 for no limit", err)
	}
	if err := checkState(request.Filter, view.StateParked); err != nil {
		return nil, err
	}
	filter, err := s.selection(ctx, request.Filter, request.All)
	if err != nil {
		return nil, err
	}
	job := store.NewJob{Filter: filter, Options: jobOptions(request.JobOptions)}
	id, err := s.options.Engine.Jobs.Create(ctx, job, request.Start, change(ctx, request.Reason))
	if err != nil {
		return nil, err
	}
	return s.job(ctx, id)
}

func jobOptions(given view.JobOptions) store.JobOptions {
	options := pace.Defaults()
	options.Rate, options.NewRound = given.Rate, given.NewRound
	if given.Canary != nil {
		options.Canary = int64(*given.Canary)
	}
	if given.ReturnWait != nil {
		options.ReturnWait = time.Duration(*given.ReturnWait * float64(time.Second))
	}
	if given.StopRatio != nil {
		options.StopRatio = *given.StopRatio
	}
	return options
}

func (s *Server) job(ctx context.Context, id int64) (*reply[view.Job], error) {
	job, err := s.store.Job(ctx, id)
	job.WorkflowURL = s.workflowURL(job.WorkflowID)
	return respond(job, err)
}
