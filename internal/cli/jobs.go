package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/view"
)

func (a *app) jobs() *cobra.Command {
	return group("jobs", "Follow and steer redrive jobs", `  reprise jobs list --limit 10
  reprise jobs show 7 --wait
  reprise jobs pause 7 --reason "the database is struggling"`,
		a.jobsList(), a.jobsShow(), a.jobsResults(),
		a.jobsRun("start", "Start a job that was only previewed"),
		a.jobsHalt("pause", "Hold a job; attempts that are under way finish"),
		a.jobsRun("resume", "Continue a job that was paused or that stopped itself"),
		a.jobsHalt("cancel", "End a job; the messages it has not reached stay parked"),
	)
}

var jobListing = listing[view.Job]{
	headers: []string{"ID", "STATE", "CREATED", "BY", "TOTAL", "RESOLVED", "UNCONFIRMED", "FAILED", "SKIPPED", "SELECTION"},
	cells: func(j view.Job) []string {
		n := j.Counts
		return []string{
			decimal(j.ID), j.State, timestamp(j.CreatedAt), j.Actor,
			decimal(n.Total), decimal(n.Resolved), decimal(n.HandedBack), decimal(n.Failed), decimal(n.Skipped), describeFilter(j.Filter),
		}
	},
	none: "No jobs match.",
}

var jobResultListing = listing[view.JobResult]{
	headers: []string{"ID", "ROUTE", "MESSAGE ID", "RESULT", "DETAIL"},
	cells: func(r view.JobResult) []string {
		return []string{decimal(r.ID), r.Route, r.MessageID, r.Result, r.Detail}
	},
	none: "No messages match.",
}

func (a *app) jobsList() *cobra.Command {
	var state string
	var limit int
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List jobs, newest first",
		Example: "  reprise jobs list --state stopped",
		Args:    noArgs,
		RunE: a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			return jobListing.print(a, c.Jobs(ctx, state, limit))
		}),
	}
	choiceFlag(cmd, &state, "state", "only jobs in this state",
		view.JobPreview, view.JobCanary, view.JobRunning, view.JobPaused, view.JobStopped, view.JobCancelled, view.JobFinished)
	limitFlag(cmd, &limit)
	return cmd
}

// jobCommand is a command whose one argument is a job's number.
func (a *app) jobCommand(name, short, example string, run func(ctx context.Context, c *client.Client, id int64) error) *cobra.Command {
	return &cobra.Command{
		Use:               name + " JOB",
		Short:             short,
		Example:           example,
		Args:              oneArg,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			id, err := strconv.ParseInt(args[0], 10, 64)
			if err != nil || id < 1 {
				return fmt.Errorf("%q is not a job's number: `reprise jobs list` shows them", args[0])
			}
			return run(ctx, c, id)
		}),
	}
}

func (a *app) jobsShow() *cobra.Command {
	var wait bool
	cmd := a.jobCommand("show", "Show a job's progress", "  reprise jobs show 7\n  reprise jobs show 7 --wait",
		func(ctx context.Context, c *client.Client, id int64) error {
			job, err := c.Job(ctx, id)
			switch {
			case err != nil:
				return err
			case wait:
				return a.follow(ctx, c, job, true)
			}
			return a.printJob(ctx, c, job)
		})
	waitFlag(cmd, &wait)
	return cmd
}

func (a *app) jobsResults() *cobra.Command {
	var result string
	var limit int
	cmd := a.jobCommand("results", "List what became of each message in a job", "  reprise jobs results 7 --result failed",
		func(ctx context.Context, c *client.Client, id int64) error {
			return jobResultListing.print(a, c.JobResults(ctx, id, result, limit))
		})
	choiceFlag(cmd, &result, "result", "only messages with this result",
		view.ResultPending, view.ResultRunning, view.ResultBlocked, view.ResultConfirming, view.ResultResolved,
		view.ResultHandedBack,
		view.ResultFailed, view.ResultSkipped)
	limitFlag(cmd, &limit)
	return cmd
}

func (a *app) jobsRun(action, short string) *cobra.Command {
	var reason string
	var wait bool
	cmd := a.jobCommand(action, short, "  reprise jobs "+action+` 7 --reason "the fix is deployed" --wait`,
		func(ctx context.Context, c *client.Client, id int64) error {
			job, err := c.ControlJob(ctx, id, action, reason)
			if err != nil {
				return err
			}
			return a.follow(ctx, c, job, wait)
		})
	reasonFlag(cmd, &reason)
	waitFlag(cmd, &wait)
	return cmd
}

func (a *app) jobsHalt(action, short string) *cobra.Command {
	var reason string
	cmd := a.jobCommand(action, short, "  reprise jobs "+action+` 7 --reason "the database is struggling"`,
		func(ctx context.Context, c *client.Client, id int64) error {
			job, err := c.ControlJob(ctx, id, action, reason)
			if err != nil {
				return err
			}
			return a.result(job, "Job %d is %s: %s.", job.ID, job.State, describeCounts(job.Counts))
		})
	reasonFlag(cmd, &reason)
	return cmd
}

func (a *app) printJob(ctx context.Context, c *client.Client, job view.Job) error {
	if a.json {
		return a.printJSON(job)
	}
	var s sheet
	s.field("Job", decimal(job.ID))
	s.field("State", job.State)
	s.field("Detail", job.Detail)
	s.field("Messages", describeCounts(job.Counts))
	s.field("Selection", describeFilter(job.Filter))
	s.field("Settings", describeOptions(job.JobOptions))
	s.field("Created", timestamp(job.CreatedAt)+" by "+job.Actor)
	s.field("Reason", job.Reason)
	s.field("Ended", timestamp(job.EndedAt))
	s.field("Temporal UI", job.WorkflowURL)
	if job.State == view.JobPreview {
		addTable(&s, "Largest causes", causeListing, job.Causes)
	}
	var samples []view.JobResult
	for _, result := range []string{view.ResultFailed, view.ResultSkipped} {
		for sample, err := range c.JobResults(ctx, job.ID, result, previewRows) {
			if err != nil {
				return err
			}
			samples = append(samples, sample)
		}
	}
	addTable(&s, fmt.Sprintf("Not redriven (%d of %d)", len(samples), job.Counts.Failed+job.Counts.Skipped), jobResultListing, samples)
	_, err := io.WriteString(a.out, s.String())
	return err
}

func describeCounts(n view.JobCounts) string {
	parts := []string{decimal(n.Total) + " selected"}
	add := func(count int64, word string) {
		if count > 0 {
			parts = append(parts, decimal(count)+" "+word)
		}
	}
	add(n.Resolved, "resolved")
	add(n.HandedBack, "handed back unconfirmed")
	add(n.Failed, "failed")
	add(n.Skipped, "skipped")
	add(n.Blocked, "blocked")
	add(n.Confirming, "awaiting confirmation")
	add(n.Running, "running")
	add(n.Pending, "not tried")
	return strings.Join(parts, ", ")
}

func describeOptions(o view.JobOptions) string {
	parts := []string{"no canary", "no rate limit"}
	if o.Canary != nil && *o.Canary > 0 {
		parts[0] = "canary of " + decimal(*o.Canary)
	}
	if o.Rate > 0 {
		parts[1] = fmt.Sprintf("%g a second", o.Rate)
	}
	if o.StopRatio != nil && *o.StopRatio < 1 {
		parts = append(parts, fmt.Sprintf("stops above %.3g%% failures", *o.StopRatio*100))
	}
	if o.NewRound {
		parts = append(parts, "new round of retries")
	}
	return strings.Join(parts, ", ")
}

func describeFilter(filter view.Filter) string {
	filter.State = ""
	return cmp.Or(filter.Describe(), "all")
}
