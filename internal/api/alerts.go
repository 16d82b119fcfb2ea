package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/reprise-mq/reprise/internal/alerts"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

type alertsInput struct {
	Route string `query:"route"`
	view.Page
}

func (s *Server) registerAlerts() {
	register(s, wire.RoleMonitor, huma.Operation{OperationID: "list-alerts", Method: http.MethodGet, Path: "/alerts", Summary: "List alerts"},
		func(ctx context.Context, in *alertsInput) (*reply[view.Alerts], error) {
			if err := s.checkRoute(ctx, in.Route); err != nil {
				return nil, err
			}
			return respond(s.store.Alerts(ctx, in.Route, in.Page))
		})
	test := huma.Operation{OperationID: "test-alerts", Method: http.MethodPost, Path: "/alerts/test",
		Summary: "Send a test alert to each webhook"}
	register(s, wire.RoleOperate, test, func(ctx context.Context, _ *struct{}) (*reply[view.AlertTests], error) {
		config := s.current().Alerts.Within(callerOf(ctx).routes)
		if len(config.Webhooks) == 0 {
			return nil, problem(http.StatusConflict, "the configuration has no webhook for your routes: add one under alerts.webhooks")
		}
		return respond(alerts.SendTest(ctx, config, change(ctx, "").Actor), nil)
	})
}
