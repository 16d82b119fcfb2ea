package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/duration"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

func (a *app) routes() *cobra.Command {
	list := &cobra.Command{
		Use:     "list",
		Short:   "List routes with their backlog, DLQ size and state",
		Example: "  reprise routes list",
		Args:    noArgs,
		RunE: a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			overview, err := c.Overview(ctx)
			if err != nil {
				return err
			}
			if err := routeListing.print(a, each(overview.Routes)); err != nil || a.json {
				return err
			}
			a.noteTroubles(overview.Routes)
			a.noteConfigs(overview)
			return nil
		}),
	}
	return group("routes", "See, pause, resume, replay and delete routes", `  reprise routes list
  reprise routes pause orders --reason "database upgrade"`,
		list,
		a.routesControl("pause", "Hold a route's deliveries; messages wait and use up no retries"),
		a.routesControl("resume", "Let a paused route deliver again"),
		a.routesReplay(),
		a.routesDelete(),
	)
}

var routeListing = listing[view.Route]{
	headers: []string{"ROUTE", "STATE", "WAITING", "BLOCKED", "PARKED", "OLDEST PARKED", "UNREAD", "SOURCE -> TARGET"},
	cells: func(r view.Route) []string {
		return []string{r.Name, routeState(r), decimal(r.Backlog), decimal(r.Blocked), decimal(r.Parked),
			timestamp(r.OldestParked), unread(r.SourceHealth), r.Source + " -> " + r.Target}
	},
	none: "No routes yet. They come from reprise.yaml, or from Go programs that host handlers.",
}

func unread(source *view.SourceHealth) string {
	switch {
	case source == nil:
		return ""
	case source.OldestUnread.IsZero():
		return decimal(source.Lag)
	}
	return fmt.Sprintf("%d (oldest %s)", source.Lag, duration.Format(max(time.Since(source.OldestUnread), 0).Round(time.Second)))
}

// noteTroubles says why routes do not move. What they share is said once.
func (a *app) noteTroubles(routes []view.Route) {
	var details []string
	affected := map[string][]string{}
	add := func(name, detail string) {
		if affected[detail] == nil {
			details = append(details, detail)
		}
		affected[detail] = append(affected[detail], name)
	}
	for _, r := range routes {
		if r.Breaker != "closed" {
			add(r.Name, "its target is unreachable: "+r.BreakerCause)
		}
		for _, trouble := range r.Troubles {
			add(r.Name, trouble.Detail)
		}
	}
	for _, detail := range details {
		a.note("%s", inert(strings.Join(affected[detail], ", ")+": "+detail))
	}
}

// noteObstacles says why messages that are due, on a route or on any, are not being attempted.
func (a *app) noteObstacles(ctx context.Context, c *client.Client, name string) error {
	overview, err := c.Overview(ctx)
	concerned := slices.DeleteFunc(overview.Routes, func(r view.Route) bool { return r.Backlog == 0 || name != "" && r.Name != name })
	for _, r := range concerned {
		if r.Paused || r.Removed {
			a.note("%s: it is %s, so nothing is delivered", r.Name, routeState(r))
		}
	}
	a.noteTroubles(concerned)
	return err
}

// noteConfigs says which processes do not run the configuration that they should.
func (a *app) noteConfigs(overview wire.Overview) {
	if overview.ConfigRefused {
		a.note("A new configuration was refused, and the old one is still in force.")
	}
	if overview.ConfigsDiffer {
		a.note("The processes run different configurations.")
	}
	for _, r := range overview.Replicas {
		if overview.ConfigsDiffer || r.Error != "" {
			a.note("%s", inert(fmt.Sprintf("%s (%s) runs %s since %s. %s", r.Name, r.Role, r.Config, timestamp(r.LoadedAt), r.Error)))
		}
	}
}

func routeState(r view.Route) string {
	if r.Removed {
		return "removed"
	}
	var states []string
	if r.Paused {
		states = append(states, "paused")
	}
	if r.Breaker != "closed" {
		states = append(states, "breaker "+r.Breaker)
	}
	if len(r.Troubles) > 0 {
		states = append(states, "troubled")
	}
	if states == nil {
		return "running"
	}
	return strings.Join(states, ", ")
}

func (a *app) routesControl(action, short string) *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:               action + " ROUTE",
		Short:             short,
		Example:           "  reprise routes " + action + ` orders --reason "database upgrade"`,
		Args:              oneArg,
		ValidArgsFunction: a.completeRoutes,
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			route, err := c.ControlRoute(ctx, args[0], action, reason)
			if err != nil {
				return err
			}
			return a.result(route, "Route %s: %s, with %s.", route.Name, routeState(route), counted(route.Backlog, "waiting message"))
		}),
	}
	reasonFlag(cmd, &reason)
	return cmd
}

func (a *app) routesDelete() *cobra.Command {
	var (
		reason string
		yes    bool
	)
	cmd := &cobra.Command{
		Use:               "delete ROUTE",
		Short:             "Forget a route that nothing runs and that has no unfinished message",
		Example:           `  reprise routes delete orders-old --reason "renamed to orders"`,
		Args:              oneArg,
		ValidArgsFunction: a.completeRoutes,
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			if err := a.confirm(ctx, yes, "Delete route "+args[0]+", with its finished and discarded messages?"); err != nil {
				return err
			}
			purged, err := c.DeleteRoute(ctx, args[0], reason)
			if err != nil {
				return err
			}
			return a.result(purged, "Deleted route %s, with %s.", args[0],
				counted(purged.Count, "finished or discarded message"))
		}),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask first")
	reasonFlag(cmd, &reason)
	return cmd
}
