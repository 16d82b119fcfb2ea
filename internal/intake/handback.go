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
	rows := make([]store.Return, len(returns))
	for i, back := range returns {
		result := r.Failure(&back.Message, back.Error)
		result.Park = back.Park
		rows[i] = store.Return{Record: back.Stamp.Record, Key: back.Stamp.Key,
			Attempt: back.Stamp.Attempt, Extra: max(int32(back.Deliveries)-back.Stamp.Attempt, 0), Result: result}
	}
	states, err := in.recordReturns(ctx, rows)
	if err != nil {
		return err
	}
	var strays []Failure
	for i, back := range returns {
		if states[i] == store.ReturnStale {
			in.metrics.Duplicates.WithLabelValues(r.Name).Inc()
		}
		if states[i] == store.ReturnUnknown {
			// Its own key may still be marked done, from the hand-back.
			back.Scope += fmt.Sprintf(" %d %d", back.Stamp.Record, back.Stamp.Attempt)
			strays = append(strays, back.Failure)
		}
	}
	_, err = in.Accept(ctx, r, strays)
	return err
}

// recordReturns waits until none of the returns is early.
func (in *Intake) recordReturns(ctx context.Context, returns []store.Return) ([]store.ReturnState, error) {
	states, places := make([]store.ReturnState, len(returns)), make([]int, len(returns))
	for i := range places {
		places[i] = i
	}
	return states, untilSettled(ctx, places, func(asked []int) (early []int, err error) {
		rows := make([]store.Return, len(asked))
		for i, place := range asked {
			rows[i] = returns[place]
		}
		answers, err := in.returns.Do(ctx, rows...)
		if err != nil {
			return nil, err
		}
		for i, place := range asked {
			states[place] = answers[i]
			if answers[i] == store.ReturnEarly {
				early = append(early, place)
			}
		}
		in.stored()
		return early, nil
	})
}
