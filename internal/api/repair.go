package api

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

type bulkInput struct{ Body wire.BulkRequest }

func (s *Server) registerRepair() {
	s.registerBulk(huma.Operation{OperationID: "discard", Path: "/dead-letters/discard", Summary: "Discard parked or handed-back dead letters"},
		s.store.Discard, func(r wire.BulkRequest) error { return checkState(r.Filter, view.StateParked, view.StateHandedBack) })
	s.registerBulk(huma.Operation{OperationID: "restore", Path: "/dead-letters/restore", Summary: "Park discarded or handed-back dead letters again"},
		s.store.Restore, func(r wire.BulkRequest) error { return checkState(r.Filter, view.StateDiscarded, view.StateHandedBack) })
	waiting := func(r wire.BulkRequest) error { return checkWaiting(r.Filter) }
	s.registerBulk(huma.Operation{OperationID: "retry-now", Path: "/retries/now", Summary: "Attempt waiting messages now"}, s.store.RetryNow, waiting)
	s.registerBulk(huma.Operation{OperationID: "park", Path: "/retries/park", Summary: "Park waiting messages"}, s.store.ParkWaiting, waiting)
}

// checkState refuses a filter on another state than those that a change applies to.
func checkState(f view.Filter, states ...string) error {
	if f.State != "" && !slices.Contains(states, f.State) && f.State != view.AnyState {
		return problem(http.StatusUnprocessableEntity, "this applies only to %s dead letters, and the filter selects %s ones", strings.Join(states, " or "), f.State)
	}
	return nil
}

func (s *Server) registerBulk(op huma.Operation, apply func(context.Context, store.Filter, store.Change) (view.BulkResult, error), check func(wire.BulkRequest) error) {
	op.Method = http.MethodPost
	register(s, wire.RoleOperate, op, func(ctx context.Context, in *bulkInput) (*reply[view.BulkResult], error) {
		f, err := s.selection(ctx, in.Body.Filter, in.Body.All)
		if err == nil {
			err = check(in.Body)
		}
		if err != nil {
			return nil, err
		}
		by := change(ctx, in.Body.Reason)
		by.AsOf, by.Generation = in.Body.AsOf, in.Body.Generation
		if by.Generation != 0 && len(f.IDs) != 1 {
			return nil, problem(http.StatusUnprocessableEntity, "generation goes with a filter of one ID")
		}
		result, err := apply(ctx, f, by)
		if err == nil && by.Generation != 0 && result.Changed == 0 {
			err = problem(http.StatusConflict, "nothing was done: the message is being attempted, or has changed since you saw it")
		}
		if err != nil && result.Changed > 0 {
			failure := explain(ctx, err)
			err = problem(failure.Status, "stopped after changing %d messages: %s", result.Changed, failure.Detail)
		}
		return respond(result, err)
	})
}
