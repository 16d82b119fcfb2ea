package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

type blockedKeysInput struct {
	Route string `query:"route"`
	Limit int    `query:"limit" default:"100" minimum:"1" maximum:"10000"`
}

func (s *Server) registerOrder() {
	register(s, wire.RoleMonitor, huma.Operation{OperationID: "list-blocked-keys", Method: http.MethodGet, Path: "/retries/blocked",
		Summary: "List the order keys that have been blocked longest"}, s.listBlockedKeys)
	register(s, wire.RoleMonitor, huma.Operation{OperationID: "count-blocked", Method: http.MethodGet, Path: "/dead-letters/blocking",
		Summary: "Count the messages that dead letters block"}, s.countBlocked)
}

func (s *Server) listBlockedKeys(ctx context.Context, in *blockedKeysInput) (*reply[view.BlockedKeys], error) {
	if err := s.checkRoute(ctx, in.Route); err != nil {
		return nil, err
	}
	return respond(s.store.BlockedKeys(ctx, in.Route, in.Limit))
}

func (s *Server) countBlocked(ctx context.Context, in *FilterQuery) (*reply[wire.Count], error) {
	f, err := s.filter(ctx, in.whole())
	if err != nil {
		return nil, err
	}
	n, err := s.store.CountBlockedBy(ctx, f)
	return respond(wire.Count{Count: n}, err)
}
