package intake

import (
	"context"
	"slices"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

// Failure is a message that has already failed somewhere else.
type Failure struct {
	Message reprise.Message
	// Member, Scope and Queue are as in Arrival.
	Member, Scope string
	Queue         route.Queue
	Error         string
	// Deliveries counts its failed deliveries, which count toward its schedule. 0 means 1.
	Deliveries int
	// Park, if set, parks the message whatever its policy says.
	Park route.Reason
	// Way is set on a route that drains dead letters. It is the same for all failures of one call.
	Way store.Way
}

// Status is what became of a Failure.
type Status string

// What can become of a Failure.
const (
	Waiting Status = "waiting"
	Parked  Status = "parked"
	// Duplicate means that the same message is already finished or stored.
	Duplicate Status = "duplicate"
	// Conflict means that it was parked because its business key belongs to another body.
	Conflict Status = "conflict"
)

// Receipt has the stored message's ID, unless it was a duplicate of another than its own dead letter.
type Receipt struct {
	ID     int64
	Status Status
	// twinGroup is the group of that dead letter.
	twinGroup string
}

// Accept commits failures to the ledger or the DLQ, and returns a receipt for
// each. After an error some may have been stored; accepting them again is safe.
func (in *Intake) Accept(ctx context.Context, r *delivery.Route, failures []Failure) ([]Receipt, error) {
	candidates := make([]*candidate, len(failures))
	for i, f := range failures {
		// Its last delivery is recorded as the attempt that Reprise would have made.
		a := Arrival{Message: f.Message, Member: f.Member, Deliveries: max(f.Deliveries, 1) - 1, Scope: f.Scope, Queue: f.Queue}
		candidates[i] = newCandidate(r, a, in.orderKeyOf(r, &a))
	}
	if err := in.useFormerKeys(ctx, candidates); err != nil {
		return nil, err
	}
	receipts := make([]Receipt, len(failures))
	admissions := make([]admission, len(failures))
	for i, f := range failures {
		result := r.Failure(&f.Message, f.Error)
		result.Park = f.Park
		admissions[i] = admission{delivery.Conclude(&candidates[i].Claimed, result), candidates[i], &receipts[i]}
		admissions[i].outcome.Way = f.Way
	}
	if err := in.admit(ctx, r, admissions); err != nil {
		return nil, err
	}
	return receipts, nil
}

// admission is a failure on its way into the ledger, with where its receipt goes.
type admission struct {
	outcome store.Outcome
	*candidate
	receipt *Receipt
}

func (in *Intake) admit(ctx context.Context, r *delivery.Route, admissions []admission) error {
	return untilSettled(ctx, admissions, func(asked []admission) (again []admission, err error) {
		outcomes := make([]store.Outcome, len(asked))
		for i, a := range asked {
			outcomes[i] = a.outcome
		}
		commits := in.admissions
		if slices.ContainsFunc(outcomes, func(o store.Outcome) bool { return o.Way == store.Posted }) {
			commits = in.posts
		}
		answers, err := commits.Do(ctx, outcomes...)
		if err != nil {
			return nil, err
		}
		stored := 0
		var duplicates []*candidate
		for i, a := range asked {
			switch state := answers[i].State; {
			case state == store.KeyWon:
				*a.receipt = Receipt{ID: answers[i].ID, Status: statusOf(answers[i].Parked)}
				stored++
			case answers[i].TwinGroup != "":
				*a.receipt = Receipt{answers[i].ID, Duplicate, answers[i].TwinGroup}
			case state == store.KeyBusy:
				again = append(again, a)
			case isConflict(r, state):
				if a.outcome.Result.Outcome != "" {
					a.Entry.Attempts++
				}
				again = append(again, a.asConflict(r, a.receipt))
			default:
				a.receipt.Status = Duplicate
				duplicates = append(duplicates, a.candidate)
			}
		}
		if stored > 0 {
			in.metrics.Accepted.WithLabelValues(r.Name).Add(float64(stored))
			in.stored()
		}
		return again, in.drop(ctx, r, duplicates)
	})
}

func statusOf(parked route.Reason) Status {
	switch parked {
	case "":
		return Waiting
	case route.Conflict:
		return Conflict
	}
	return Parked
}

func isConflict(r *delivery.Route, state store.KeyState) bool {
	return state == store.KeyConflict && !r.Dedupe.ConflictIsDuplicate
}

// asConflict parks the message, with no attempt, under its default key. That covers its body, and so cannot conflict in turn.
func (c *candidate) asConflict(r *delivery.Route, receipt *Receipt) admission {
	c.Key = c.own
	why := "conflict: another body has already arrived under this " + r.Dedupe.Key
	return admission{delivery.Conclude(&c.Claimed, route.Result{Park: route.Conflict, Error: why, Cause: why}), c, receipt}
}
