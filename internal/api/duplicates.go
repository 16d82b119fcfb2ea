package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

type duplicatesInput struct {
	view.DuplicateFilter
	view.Page
}

func (s *Server) registerDuplicates() {
	op := huma.Operation{OperationID: "list-duplicates", Method: http.MethodGet, Path: "/duplicates",
		Summary: "List the messages that were dropped as duplicates"}
	register(s, wire.RoleMonitor, op, func(ctx context.Context, in *duplicatesInput) (*reply[view.Duplicates], error) {
		if err := s.checkRoute(ctx, in.Route); err != nil {
			return nil, err
		}
		return respond(s.store.Duplicates(ctx, in.DuplicateFilter, in.Page))
	})
}
