package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/lifecycle"
)

const (
	// MaxCauses is how many causes a route's parked messages can have, give or take those parked at one moment.
	MaxCauses = 1000
	// OtherCauses is the cause of what is parked beyond that. Each message keeps its own error.
	OtherCauses = "other causes: the route has too many to tell apart"
)

// boundCauses changes the cause of each move that would park a message under one cause too many.
func boundCauses(ctx context.Context, tx pgx.Tx, moves []*move) error {
	parking := only(moves, func(m *move) bool {
		return m.event == lifecycle.Park || m.event == lifecycle.Explain && m.to.State == lifecycle.Parked
	})
	for _, onRoute := range groupBy(parking, func(m *move) string { return m.to.Route }) {
		ids, err := collect(ctx, tx, pgx.RowTo[string],
			`select cause_id from reprise.cause_counts where route = $1 group by 1 having sum(n) > 0`, onRoute[0].to.Route)
		if err != nil {
			return err
		}
		known := setOf(ids)
		for _, alike := range groupBy(onRoute, func(m *move) string { return m.to.Cause }) {
			if id := cause.ID(alike[0].to.Cause); known[id] || len(known) < MaxCauses {
				known[id] = true
				continue
			}
			for _, m := range alike {
				m.to.Cause = OtherCauses
			}
		}
	}
	return nil
}
