package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/redrive"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

const withdrawTimeout = 5 * time.Second

type redriveFlags struct {
	selection
	options       view.JobOptions
	preview, wait bool
}

func (a *app) dlqRedrive() *cobra.Command {
	var f redriveFlags
	var canary int
	var stopRatio float64
	var returnWait time.Duration
	cmd := &cobra.Command{
		Use:   "redrive [ID...]",
		Short: "Try dead letters again, as a job that stops if they still fail",
		Long: `Try dead letters again, as a job that stops if they still fail.

The selection is frozen before the question, so messages that are parked later stay out of it.
The job runs in the service: it goes on if this command ends.`,
		Example: `  reprise dlq redrive 7300001042 --wait
  reprise dlq redrive --route orders --error timeout --rate 200 --reason "gateway is back" --wait
  reprise dlq redrive --all --preview`,
		PreRun: func(cmd *cobra.Command, _ []string) {
			if cmd.Flags().Changed("canary") {
				f.options.Canary = &canary
			}
			if cmd.Flags().Changed("stop-ratio") {
				f.options.StopRatio = &stopRatio
			}
			if returnWait > 0 {
				f.options.ReturnWait = new(returnWait.Seconds())
			}
		},
		RunE: a.filtered(&f.filterFlags, func(ctx context.Context, c *client.Client, filter view.Filter) error {
			return a.redrive(ctx, c, filter, &f)
		}),
	}
	f.registerDLQ(a, cmd)
	f.registerChange(cmd)
	waitFlag(cmd, &f.wait)
	flags := cmd.Flags()
	flags.BoolVar(&f.preview, "preview", false, "only freeze and show the selection, to be run later by \"jobs start\"")
	flags.Var(whole{&canary}, "canary", "try this many before the rest, and stop if they fail; 0 for no canary (default 12)")
	flags.Float64Var(&f.options.Rate, "rate", 0, "messages a second (default: no limit)")
	flags.Float64Var(&stopRatio, "stop-ratio", 0, "stop when more than this share of recent messages fail; 1 never stops (default 0.5)")
	flags.Var(span{&returnWait}, "return-wait", "how long a canary that was handed back, and that cannot be confirmed, has to fail and return (default 30s)")
	flags.BoolVar(&f.options.NewRound, "new-round", false, "give a message that fails again the whole schedule, instead of parking it")
	cmd.MarkFlagsMutuallyExclusive("preview", "wait")
	cmd.MarkFlagsMutuallyExclusive("preview", "yes")
	return cmd
}

func (a *app) redrive(ctx context.Context, c *client.Client, filter view.Filter, f *redriveFlags) error {
	if err := f.check(filter); err != nil {
		return err
	}
	if err := redrive.CheckRate(f.options.Rate); err != nil {
		return fmt.Errorf("--rate: %w", err)
	}
	if ratio := f.options.StopRatio; ratio != nil && !(*ratio >= 0 && *ratio <= 1) {
		return errors.New("--stop-ratio is a share from 0 to 1, such as 0.2")
	}
	if !f.yes && !f.preview && len(filter.IDs) != 1 && !a.canAsk() {
		return errNeedsYes
	}
	if err := checkIDs(ctx, c, listDeadLetters, filter, "parked message"); err != nil {
		return err
	}
	// Asking first spares the job list an empty job.
	matches := 0
	for _, err := range c.DeadLetters(ctx, filter, 2) {
		if err != nil {
			return err
		}
		matches++
	}
	if matches == 0 {
		return a.nothingMatches(filter, "parked message")
	}
	request := wire.JobRequest{Filter: filter, All: f.all, Reason: f.why, JobOptions: f.options, Start: !f.preview && f.agreed(filter, int64(matches))}
	job, err := spin(a, "Selecting", func() (view.Job, error) { return c.CreateJob(ctx, request) })
	if err != nil {
		return err
	}
	if f.preview {
		a.note("Nothing has been redriven. To go ahead: reprise jobs start %d --wait", job.ID)
		return a.printJob(ctx, c, job)
	}
	if !request.Start {
		if job, err = a.startIfAgreed(ctx, c, job, f.why); err != nil {
			return err
		}
	}
	return a.follow(ctx, c, job, f.wait)
}

func (a *app) startIfAgreed(ctx context.Context, c *client.Client, job view.Job, reason string) (view.Job, error) {
	if err := a.previewCauses(job.Causes); err != nil {
		return job, err
	}
	refusal := a.confirm(ctx, false, fmt.Sprintf("Redrive %s (%s)?", counted(job.Counts.Total, "message"), describeOptions(job.JobOptions)))
	if refusal == nil {
		return c.ControlJob(ctx, job.ID, "start", reason)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawTimeout)
	defer cancel()
	_, err := c.ControlJob(ctx, job.ID, "cancel", "not confirmed")
	return job, errors.Join(refusal, err)
}
