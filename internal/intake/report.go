package intake

import (
	"context"
	"slices"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/store"
)

// Report is Accept for failures that a consumer posts itself. One may be of a hand-back that failed again, and then
// continues that record. One may be of a message that the route has drained too, and then gives that record its error.
func (in *Intake) Report(ctx context.Context, r *delivery.Route, failures []Failure) ([]Receipt, error) {
	receipts, err := in.returnReported(ctx, r, failures)
	if err != nil {
		return nil, err
	}
	rest, places := make([]Failure, 0, len(failures)), make([]int, 0, len(failures))
	for i, f := range failures {
		if len(r.Reads.DeadLettersOf) > 0 {
			f.Way = store.Posted
		}
		if receipts[i].ID == 0 {
			rest, places = append(rest, f), append(places, i)
		}
	}
	accepted, err := in.Accept(ctx, r, rest)
	if err != nil {
		return nil, err
	}
	var reports []store.ErrorReport
	for i, receipt := range accepted {
		receipts[places[i]] = receipt
		if receipt.twinGroup != "" && rest[i].Error != "" {
			reports = append(reports, ErrorReportOf(receipt.twinGroup, &rest[i].Message, rest[i].Error))
		}
	}
	return receipts, in.Explain(ctx, reports)
}

// returnReported has a receipt with an ID for each failure that continued a hand-back's record.
func (in *Intake) returnReported(ctx context.Context, r *delivery.Route, failures []Failure) ([]Receipt, error) {
	receipts := make([]Receipt, len(failures))
	if !r.HandsBack {
		return receipts, nil
	}
	messages := make([]*reprise.Message, len(failures))
	for i := range failures {
		messages[i] = &failures[i].Message
	}
	awaited, err := in.store.AwaitedReturns(ctx, r.Name, messages)
	if err != nil {
		return nil, err
	}
	var (
		returns []store.Return
		places  []int
	)
	for i, f := range failures {
		// Properties without a stamp are the first failure's, sent again. A report
		// without any could be of either, and so does not reopen what is confirmed.
		stamp, stamped := target.UnsealedStamp(f.Message.Properties)
		fitting := slices.DeleteFunc(awaited[i], func(back store.Return) bool {
			if len(f.Message.Properties) == 0 {
				return back.Confirmed
			}
			return !stamped || stamp.Record != back.Record || stamp.Attempt != back.Attempt
		})
		if len(fitting) == 1 {
			fitting[0].Result = r.Failure(&f.Message, f.Error)
			returns, places = append(returns, fitting[0]), append(places, i)
		}
	}
	states, err := in.recordReturns(ctx, returns)
	for i, state := range states {
		if status, continued := returnStatuses[state]; continued {
			receipts[places[i]] = Receipt{ID: returns[i].Record, Status: status}
		}
	}
	return receipts, err
}

var returnStatuses = map[store.ReturnState]Status{store.ReturnWaiting: Waiting, store.ReturnParked: Parked}
