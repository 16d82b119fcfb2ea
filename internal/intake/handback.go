package intake

import (
	"context"
	"fmt"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/store"
)

// Return is a hand-back that has come back. Its Failure counts all of the message's deliveries.
type Return struct {
	Failure
	Stamp target.Stamp
}

// Return continues each hand-back's record and schedule. One whose record is gone
// is stored as a new failure. After an error, returning them again is safe.
func (in *Intake) Return(ctx context.Context, r *delivery.Route, returns []Return) error {
	var strays []Failure
	err := untilSettled(ctx, returns, func(returns []Return) (early []Return, err error) {
		rows := make([]store.Return, len(returns))
		for i, back := range returns {
			result := r.Failure(&back.Message, back.Error)
			result.Park = back.Park
			rows[i] = store.Return{Record: back.Stamp.Record, Key: back.Stamp.Key,
				Attempt: back.Stamp.Attempt, Extra: max(int32(back.Deliveries)-back.Stamp.Attempt, 0), Result: result}
		}
		states, err := in.returns.Do(ctx, rows...)
		if err != nil {
			return nil, err
		}
		for i, back := range returns {
			switch states[i] {
			case store.ReturnWaiting, store.ReturnParked:
				in.stored()
			case store.ReturnEarly:
				early = append(early, back)
			case store.ReturnStale:
				in.metrics.Duplicates.WithLabelValues(r.Name).Inc()
			case store.ReturnUnknown:
				// Its own key may still be marked done, from the hand-back.
				back.Scope += fmt.Sprintf(" %d %d", back.Stamp.Record, back.Stamp.Attempt)
				strays = append(strays, back.Failure)
			}
		}
		return early, nil
	})
	if err != nil {
		return err
	}
	_, err = in.Accept(ctx, r, strays)
	return err
}
