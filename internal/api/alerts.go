package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

type alertsInput struct {
	Route string `query:"route"`
	view.Page
}

func (s *Server) registerAlerts() {
	register(s, wire.RoleRead, huma.Operation{OperationID: "list-alerts", Method: http.MethodGet, Path: "/alerts", Summary: "List alerts"},
		func(ctx context.Context, in *alertsInput) (*reply[view.Alerts], error) {
			if err := s.checkRoute(ctx, in.Route); err != nil {
				return nil, err
			}
			return respond(s.store.Alerts(ctx, in.Route, in.Page))
		})
}
