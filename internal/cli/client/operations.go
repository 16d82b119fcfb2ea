package client

import (
	"context"
	"iter"
	"net/url"

	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

// Overview returns the state of every route.
func (c *Client) Overview(ctx context.Context) (wire.Overview, error) {
	return get[wire.Overview](ctx, c, "/overview", nil)
}

// ControlRoute applies "pause" or "resume" to a route.
func (c *Client) ControlRoute(ctx context.Context, route, action, reason string) (view.Route, error) {
	return post[view.Route](ctx, c, "/routes/"+url.PathEscape(route)+"/"+action, nil, wire.Why{Reason: reason})
}

// DeleteRoute forgets a route, and returns how many finished and discarded messages went with it.
func (c *Client) DeleteRoute(ctx context.Context, route, reason string) (wire.Count, error) {
	return post[wire.Count](ctx, c, "/routes/"+url.PathEscape(route)+"/delete", nil, wire.Why{Reason: reason})
}

// CreateJob freezes a selection for a redrive.
func (c *Client) CreateJob(ctx context.Context, request wire.JobRequest) (view.Job, error) {
	return post[view.Job](ctx, c, "/jobs", nil, request)
}

// ControlJob applies "start", "pause", "resume" or "cancel" to a job.
func (c *Client) ControlJob(ctx context.Context, id int64, action, reason string) (view.Job, error) {
	return post[view.Job](ctx, c, "/jobs/"+number(id)+"/"+action, nil, wire.Why{Reason: reason})
}

// Job returns a job's progress.
func (c *Client) Job(ctx context.Context, id int64) (view.Job, error) {
	return get[view.Job](ctx, c, "/jobs/"+number(id), nil)
}

// Jobs lists jobs, newest first. An empty state matches all.
func (c *Client) Jobs(ctx context.Context, state string, limit int) iter.Seq2[view.Job, error] {
	return list[view.Job](ctx, c, "/jobs", params("state", state), limit)
}

// JobResults lists what became of a job's messages. An empty result matches all.
func (c *Client) JobResults(ctx context.Context, id int64, result string, limit int) iter.Seq2[view.JobResult, error] {
	return list[view.JobResult](ctx, c, "/jobs/"+number(id)+"/results", params("result", result), limit)
}

// Alerts lists alerts, newest first. An empty route matches all.
func (c *Client) Alerts(ctx context.Context, route string, limit int) iter.Seq2[view.Alert, error] {
	return list[view.Alert](ctx, c, "/alerts", params("route", route), limit)
}

// TestAlerts has the service send a test alert to each of its webhooks.
func (c *Client) TestAlerts(ctx context.Context) (view.AlertTests, error) {
	return post[view.AlertTests](ctx, c, "/alerts/test", nil, struct{}{})
}

// Duplicates lists the messages that were dropped as duplicates, newest first.
func (c *Client) Duplicates(ctx context.Context, f view.DuplicateFilter, limit int) iter.Seq2[view.Duplicate, error] {
	return list[view.Duplicate](ctx, c, "/duplicates", params("route", f.Route, "message_id", f.MessageID, "key", f.Key), limit)
}

// AuditFilter selects audit entries by every field that is set.
type AuditFilter struct {
	Route, Actor, Action, Text string
	Job                        int64
}

// Audit lists changes, newest first.
func (c *Client) Audit(ctx context.Context, f AuditFilter, limit int) iter.Seq2[view.AuditEntry, error] {
	return list[view.AuditEntry](ctx, c, "/audit", params("route", f.Route, "actor", f.Actor, "action", f.Action, "text", f.Text,
		"job", number(f.Job)), limit)
}

// Traces says what became of the messages that have ref as their ID or as a key.
func (c *Client) Traces(ctx context.Context, ref, route string) (view.Traces, error) {
	return get[view.Traces](ctx, c, "/messages", params("q", ref, "route", route))
}

// Replay previews a replay or, given its preview, makes it.
func (c *Client) Replay(ctx context.Context, route string, request wire.ReplayRequest) (wire.Replay, error) {
	return post[wire.Replay](ctx, c, "/routes/"+url.PathEscape(route)+"/replay", nil, request)
}
