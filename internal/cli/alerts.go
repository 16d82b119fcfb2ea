package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/view"
)

var alertListing = listing[view.Alert]{
	headers: []string{"WHEN", "KIND", "ROUTE", "CLEARED", "WEBHOOK", "SUMMARY"},
	cells: func(alert view.Alert) []string {
		webhook, summary := "", alert.Summary
		if !alert.DeliveredAt.IsZero() {
			webhook = "delivered"
		} else if alert.Error != "" {
			webhook, summary = "failed", summary+" (webhook: "+alert.Error+")"
		}
		return []string{timestamp(alert.At), alert.Kind, alert.Route, timestamp(alert.ClearedAt), webhook, summary}
	},
	none: "No alerts.",
}

func (a *app) alerts() *cobra.Command {
	var route string
	var limit int
	cmd := &cobra.Command{
		Use:     "alerts",
		Short:   "List alerts, newest first",
		Example: "  reprise alerts --route orders --limit 10",
		Args:    noArgs,
		RunE: a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			return alertListing.print(a, c.Alerts(ctx, route, limit))
		}),
	}
	a.routeFlag(cmd, &route)
	limitFlag(cmd, &limit)
	cmd.AddCommand(a.alertsTest())
	return cmd
}

var webhookTestListing = listing[view.WebhookTest]{
	headers: []string{"WEBHOOK", "RESULT"},
	cells:   func(test view.WebhookTest) []string { return []string{test.Webhook, cmp.Or(test.Error, "delivered")} },
}

func (a *app) alertsTest() *cobra.Command {
	return &cobra.Command{
		Use:     "test",
		Short:   "Send a test alert to each webhook",
		Example: "  reprise alerts test",
		Args:    noArgs,
		RunE: a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			tests, err := c.TestAlerts(ctx)
			if err == nil {
				err = webhookTestListing.print(a, each(tests.Items))
			}
			if err == nil && slices.ContainsFunc(tests.Items, func(test view.WebhookTest) bool { return test.Error != "" }) {
				err = errors.New("a webhook did not take the alert")
			}
			return err
		}),
	}
}
