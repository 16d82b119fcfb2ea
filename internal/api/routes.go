package api

import (
	"cmp"
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/reprise-mq/reprise/internal/duration"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

type historyInput struct {
	Route  string `query:"route" doc:"The default is the sum of all routes."`
	Window string `query:"window" default:"1h" doc:"How far back, up to 7d."`
}

type routeInput struct {
	Route string `path:"route"`
	Body  *wire.Why
}

func (s *Server) registerRoutes() {
	register(s, wire.RoleOperate, huma.Operation{OperationID: "pause-route", Method: http.MethodPost, Path: "/routes/{route}/pause", Summary: "Hold a route's attempts"}, s.setPaused(true))
	register(s, wire.RoleOperate, huma.Operation{OperationID: "resume-route", Method: http.MethodPost, Path: "/routes/{route}/resume", Summary: "Let a route's attempts go on"}, s.setPaused(false))
	register(s, wire.RoleOperate, huma.Operation{OperationID: "delete-route", Method: http.MethodPost, Path: "/routes/{route}/delete",
		Summary: "Forget a route that nothing runs and that has no unfinished message"}, s.deleteRoute)
	register(s, wire.RoleMonitor, huma.Operation{OperationID: "get-overview", Method: http.MethodGet, Path: "/overview", Summary: "Show every route and what it holds"}, s.getOverview)
	register(s, wire.RoleMonitor, huma.Operation{OperationID: "get-history", Method: http.MethodGet, Path: "/history", Summary: "Show the backlog and the DLQ's size over time"}, s.getHistory)
}

func (s *Server) getOverview(ctx context.Context, _ *struct{}) (*reply[wire.Overview], error) {
	routes, err := s.store.RouteStatuses(ctx, "")
	if err != nil {
		return nil, err
	}
	replicas, err := s.store.Replicas(ctx)
	if err != nil {
		return nil, err
	}
	overview := wire.Overview{Routes: routes, TemporalUI: s.current().TemporalUI, TemporalNamespace: s.options.Engine.Namespace}
	configOf := map[string]string{}
	for _, r := range replicas {
		configOf[r.TaskQueue] = cmp.Or(configOf[r.TaskQueue], r.Config)
		overview.ConfigsDiffer = overview.ConfigsDiffer || configOf[r.TaskQueue] != r.Config
		overview.ConfigRefused = overview.ConfigRefused || r.Error != ""
	}
	// A refusal can quote any part of the file.
	if !store.IsScoped(ctx) {
		overview.Replicas = replicas
	}
	overview.Now, err = s.store.Now(ctx)
	return respond(overview, err)
}

func (s *Server) getHistory(ctx context.Context, in *historyInput) (*reply[view.History], error) {
	window, err := duration.Parse(in.Window)
	if err != nil || window > store.MaxHistory {
		return nil, problem(http.StatusUnprocessableEntity, "window %q: give a duration such as 15m or 24h, up to %s", in.Window, duration.Format(store.MaxHistory))
	}
	if err := s.checkRoute(ctx, in.Route); err != nil {
		return nil, err
	}
	samples, err := s.store.History(ctx, in.Route, window)
	return respond(view.History{Samples: samples}, err)
}

func (s *Server) setPaused(paused bool) func(context.Context, *routeInput) (*reply[view.Route], error) {
	return func(ctx context.Context, in *routeInput) (*reply[view.Route], error) {
		if err := s.checkRoute(ctx, in.Route); err != nil {
			return nil, err
		}
		if err := s.store.SetPaused(ctx, in.Route, paused, change(ctx, reasonOf(in.Body))); err != nil {
			return nil, err
		}
		routes, err := s.store.RouteStatuses(ctx, in.Route)
		if err != nil {
			return nil, err
		}
		return respond(routes[0], nil)
	}
}

// deleteRoute answers with how many finished and discarded messages went with the route.
func (s *Server) deleteRoute(ctx context.Context, in *routeInput) (*reply[wire.Count], error) {
	if err := s.checkRoute(ctx, in.Route); err != nil {
		return nil, err
	}
	purged, err := s.store.DeleteRoute(ctx, in.Route, engine.GoneAfter, change(ctx, reasonOf(in.Body)))
	return respond(wire.Count{Count: int64(purged)}, err)
}
