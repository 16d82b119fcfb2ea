package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

type listInput struct {
	FilterQuery
	view.Page
}

type causesInput struct {
	FilterQuery
	Limit int `query:"limit" default:"100" minimum:"1" maximum:"10000"`
}

type auditInput struct {
	Route  string `query:"route"`
	Actor  string `query:"actor"`
	Action string `query:"action"`
	Job    int64  `query:"job"`
	Text   string `query:"text" maxLength:"2000" doc:"Text in the reason or the detail, in any case."`
	view.Page
}

func (s *Server) registerFind() {
	register(s, wire.RoleMonitor, huma.Operation{OperationID: "list-dead-letters", Method: http.MethodGet, Path: "/dead-letters", Summary: "List dead letters"}, s.listDeadLetters)
	register(s, wire.RoleMonitor, huma.Operation{OperationID: "count-dead-letters", Method: http.MethodGet, Path: "/dead-letters/count", Summary: "Count dead letters"}, s.countDeadLetters)
	register(s, wire.RoleMonitor, huma.Operation{OperationID: "list-causes", Method: http.MethodGet, Path: "/dead-letters/causes", Summary: "Group dead letters by cause"}, s.listCauses)
	register(s, wire.RoleMonitor, huma.Operation{OperationID: "list-retries", Method: http.MethodGet, Path: "/retries", Summary: "List waiting messages"}, s.listRetries)
	register(s, wire.RoleMonitor, huma.Operation{OperationID: "count-retries", Method: http.MethodGet, Path: "/retries/count", Summary: "Count waiting messages"}, s.countRetries)
	register(s, wire.RoleRead, huma.Operation{OperationID: "list-audit", Method: http.MethodGet, Path: "/audit", Summary: "Read the audit trail"}, s.listAudit)
}

func (s *Server) listDeadLetters(ctx context.Context, in *listInput) (*reply[view.DeadLetters], error) {
	f, err := s.filter(ctx, in.whole())
	if err != nil {
		return nil, err
	}
	list, err := s.store.DeadLetters(ctx, f, in.Page)
	for i, item := range list.Items {
		list.Items[i].WorkflowURL = s.workflowURL(item.WorkflowID)
	}
	return respond(list, err)
}

func (s *Server) countDeadLetters(ctx context.Context, in *FilterQuery) (*reply[wire.Count], error) {
	f, err := s.filter(ctx, in.whole())
	if err != nil {
		return nil, err
	}
	n, err := s.store.CountDeadLetters(ctx, f)
	return respond(wire.Count{Count: n}, err)
}

func (s *Server) listCauses(ctx context.Context, in *causesInput) (*reply[view.Causes], error) {
	f, err := s.filter(ctx, in.whole())
	if err != nil {
		return nil, err
	}
	return respond(s.store.Causes(ctx, f, in.Limit))
}

// checkWaiting refuses the parts of a filter that no waiting message has.
func checkWaiting(f view.Filter) error {
	if f.State != "" || f.Reason != "" {
		return problem(http.StatusUnprocessableEntity, "only dead letters have a state and a reason: leave them out of a filter on retries")
	}
	return nil
}

func (s *Server) waitingFilter(ctx context.Context, f view.Filter) (store.Filter, error) {
	if err := checkWaiting(f); err != nil {
		return store.Filter{}, err
	}
	return s.filter(ctx, f)
}

func (s *Server) listRetries(ctx context.Context, in *listInput) (*reply[view.Retries], error) {
	f, err := s.waitingFilter(ctx, in.whole())
	if err != nil {
		return nil, err
	}
	list, err := s.store.Retries(ctx, f, in.Page)
	for i, item := range list.Items {
		list.Items[i].WorkflowURL = s.workflowURL(item.WorkflowID)
	}
	return respond(list, err)
}

func (s *Server) countRetries(ctx context.Context, in *FilterQuery) (*reply[wire.Count], error) {
	f, err := s.waitingFilter(ctx, in.whole())
	if err != nil {
		return nil, err
	}
	n, err := s.store.CountRetries(ctx, f)
	return respond(wire.Count{Count: n}, err)
}

func (s *Server) listAudit(ctx context.Context, in *auditInput) (*reply[view.Audit], error) {
	if err := s.checkRoute(ctx, in.Route); err != nil {
		return nil, err
	}
	filter := store.AuditFilter{Route: in.Route, Actor: in.Actor, Action: in.Action, Job: in.Job, Text: in.Text}
	return respond(s.store.Audit(ctx, filter, in.Page))
}
