package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/view"
)

var auditListing = listing[view.AuditEntry]{
	headers: []string{"WHEN", "WHO", "ACTION", "ROUTE", "JOB", "MESSAGES", "WHY"},
	cells: func(e view.AuditEntry) []string {
		job, why := "", e.Reason
		if e.Job != 0 {
			job = decimal(e.Job)
		}
		if e.Detail != "" {
			why = strings.TrimSpace(why + " (" + e.Detail + ")")
		}
		return []string{timestamp(e.At), e.Actor, e.Action, e.Route, job, decimal(e.Count), why}
	},
	none: "No changes match.",
}

func (a *app) audit() *cobra.Command {
	var filter client.AuditFilter
	var limit int
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "List who changed what, when and why, newest first",
		Example: `  reprise audit --limit 20
  reprise audit --route orders --action discard`,
		Args: noArgs,
		RunE: a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			return auditListing.print(a, c.Audit(ctx, filter, limit))
		}),
	}
	a.routeFlag(cmd, &filter.Route)
	cmd.Flags().Var(condition{&filter.Actor}, "actor", "only changes by this token or user")
	cmd.Flags().Var(condition{&filter.Action}, "action", "only this action, such as redrive or discard")
	cmd.Flags().Var(condition{&filter.Text}, "text", "only changes with this text in their reason or detail")
	cmd.Flags().Int64Var(&filter.Job, "job", 0, "only changes that belong to this job")
	limitFlag(cmd, &limit)
	return cmd
}
