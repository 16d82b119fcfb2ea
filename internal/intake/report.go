package intake

import (
	"context"
	"slices"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/store"
)

// Report is Accept for failures that a consumer reports itself. On a route that hands messages back to that consumer,
// a report may be of a hand-back that failed again. It then continues that record, and is no duplicate.
func (in *Intake) Report(ctx context.Context, r *delivery.Route, failures []Failure) ([]Receipt, error) {
	if !r.HandsBack() {
		return in.Accept(ctx, r, failures)
	}
	receipts, err := in.returnReported(ctx, r, failures)
	if err != nil {
		return nil, err
	}
	var (
		rest   []Failure
		places []int
	)
	for i, f := range failures {
		if receipts[i].ID == 0 {
			rest, places = append(rest, f), append(places, i)
		}
	}
	accepted, err := in.Accept(ctx, r, rest)
	if err != nil {
		return nil, err
	}
	for i, place := range places {
		receipts[place] = accepted[i]
	}
	return receipts, nil
}

// returnReported has a receipt with an ID for each failure that continued a hand-back's record.
func (in *Intake) returnReported(ctx context.Context, r *delivery.Route, failures []Failure) ([]Receipt, error) {
	type reported struct {
		place int
		store.Return
	}
	messages := make([]*reprise.Message, len(failures))
	for i := range failures {
		messages[i] = &failures[i].Message
	}
	awaited, err := in.store.AwaitedReturns(ctx, r.Name, messages)
	if err != nil {
		return nil, err
	}
	var reports []reported
	for i, f := range failures {
		// Properties without a stamp are the first failure's, sent again. A report without any could be of either.
		stamp, stamped := target.UnsealedStamp(f.Message.Properties)
		fitting := slices.DeleteFunc(awaited[i], func(back store.Return) bool {
			return len(f.Message.Properties) > 0 && (!stamped || stamp.Record != back.Record || stamp.Attempt != back.Attempt)
		})
		if len(fitting) == 1 {
			fitting[0].Result = r.Failure(&f.Message, f.Error)
			reports = append(reports, reported{i, fitting[0]})
		}
	}

	receipts := make([]Receipt, len(failures))
	return receipts, untilSettled(ctx, reports, func(asked []reported) (early []reported, err error) {
		returns := make([]store.Return, len(asked))
		for i, report := range asked {
			returns[i] = report.Return
		}
		states, err := in.returns.Do(ctx, returns...)
		if err != nil {
			return nil, err
		}
		for i, report := range asked {
			switch states[i] {
			case store.ReturnEarly:
				early = append(early, report)
			case store.ReturnWaiting:
				receipts[report.place] = Receipt{report.Record, Waiting}
				in.stored()
			case store.ReturnParked:
				receipts[report.place] = Receipt{report.Record, Parked}
				in.stored()
			case store.ReturnStale, store.ReturnUnknown:
			}
		}
		return early, nil
	})
}
