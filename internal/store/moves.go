package store

import (
	"time"

	"github.com/reprise-mq/reprise/internal/lifecycle"
	"github.com/reprise-mq/reprise/internal/route"
)

// move is one event that happens to one message. The functions in this file say what
// each event does to a ledger row, and touch no database. apply writes the result.
type move struct {
	event lifecycle.Event
	from  *Entry
	to    Standing

	// wait, if set, makes the message due that long from now.
	wait *time.Duration
	// error is the dead letter's, for a move that parks. With addLastError, the last attempt's error follows it.
	error        string
	addLastError bool
	// note is why the message is discarded, or why its hand-back cannot be confirmed.
	note string
	// attempt is the delivery that led to the move, if one did.
	attempt *route.Result
	// handBackEnd replaces the outcome of the hand-back that the move ends.
	handBackEnd route.Result
	// arrival is what only a new row needs.
	arrival *arrival
	// needsCohort asks change to find the message a new workflow.
	needsCohort bool

	// applied is set by apply, unless the row had changed since it was read.
	applied bool
}

func (m *move) id() int64 { return m.from.ID }

// newMove starts a move to the state that the event leads to. If it leads nowhere, apply refuses the move.
func newMove(e *Entry, event lifecycle.Event) *move {
	m := &move{event: event, from: e, to: e.Standing}
	m.to.State, _ = e.State.After(event)
	m.to.Version++
	if !m.to.State.Owned() {
		m.to.Cohort = 0
	}
	return m
}

// byHand marks a move as a person's, so that another person who saw the message before it is stopped.
func (m *move) byHand() *move {
	m.to.Generation = m.from.Generation + 1
	return m
}

// outcomeMove ends a claim: it records the attempt, if one was made, and follows the verdict.
func outcomeMove(e *Entry, result route.Result, verdict route.Verdict) *move {
	var m *move
	switch {
	case result.Outcome == route.Succeeded:
		m = newMove(e, lifecycle.Succeed)
	case result.Outcome == route.HandedBack:
		m = newMove(e, lifecycle.HandBack)
	case verdict.Park != "":
		m = parkMove(e, verdict.Park, result)
	default:
		m = newMove(e, lifecycle.Wait)
		m.to.Retry = int32(verdict.Retry)
		// An outage is not why a dead letter failed, and its job may yet withdraw it.
		if result.Cause != "" && (result.Outcome != route.Held || e.State != lifecycle.Redriving) {
			m.to.Cause = result.Cause
		}
	}
	if result.Outcome == "" {
		return m
	}
	m.attempt = &result
	m.to.Attempts++
	m.to.Started, m.to.Missed = false, result.Missed
	if m.event == lifecycle.Wait {
		m.wait = &verdict.Wait
	}
	// An entry that was claimed as started has only now been found interrupted.
	if !e.Started {
		m.to.Suspicion = Unsuspected
	}
	return m
}

// parkMove parks a message for the given failure. If that has no cause, the message keeps its own and its last error.
func parkMove(e *Entry, reason route.Reason, failure route.Result) *move {
	m := newMove(e, lifecycle.Park)
	m.to.Reason, m.to.Started = reason, false
	m.to.Undecodable = e.Undecodable || reason == route.Undecodable
	m.error, m.addLastError = failure.Error, failure.Cause == ""
	if failure.Cause != "" {
		m.to.Cause = failure.Cause
	} else if failure.Error != "" {
		m.error += "\nlast error: "
	}
	if e.Reason != "" {
		m.to.Generation++
	}
	m.needsCohort = e.Cohort == 0
	return m
}

// takeAwayMove parks a message that has retries left. why, unless empty, becomes its cause.
// Whatever the reason, one whose delivery began and never reported back is parked as that.
func takeAwayMove(e *Entry, reason route.Reason, why string) *move {
	if e.Started {
		reason, why = route.OutcomeUnknown, route.Interrupted
	}
	m := parkMove(e, reason, route.Result{Error: why}).byHand()
	if why != "" {
		m.to.Cause = why
	}
	return m
}

func lapseMove(e *Entry) *move {
	m := newMove(e, lifecycle.Lapse)
	m.to.Suspicion = max(e.Suspicion, WasClaimed)
	return m
}

// followMove gives a blocked message its turn. One that has failed before still waits out the rest of its delay.
func followMove(e *Entry, now time.Time) *move {
	m := newMove(e, lifecycle.Follow)
	if e.Reason != "" {
		m.to.State = lifecycle.Redriving
	}
	m.wait, m.needsCohort = new(max(e.DueAt.Sub(now), 0)), true
	return m
}

func retryNowMove(e *Entry) *move {
	m := newMove(e, lifecycle.RetryNow).byHand()
	m.wait = new(time.Duration)
	return m
}

// Redrive says how dead letters are tried again.
type Redrive struct {
	// NewRound gives a message that fails again its route's whole schedule.
	NewRound bool
	// Job is the job that asks, or 0.
	Job int64
}

// redriveMove makes a dead letter due now, in a new workflow and under the given policy.
func redriveMove(e *Entry, how Redrive, policy int32) *move {
	m := newMove(e, lifecycle.Redrive).byHand()
	m.to.Redrives++
	m.to.Missed = false
	m.to.Retry, m.to.Once, m.to.Job, m.to.Policy = 0, !how.NewRound, how.Job, policy
	m.wait, m.needsCohort = new(time.Duration), true
	return m
}

// withdrawMove parks a message as it was before its redrive, but without a workflow.
func withdrawMove(e *Entry) *move {
	m := newMove(e, lifecycle.Withdraw).byHand()
	m.to.Redrives--
	m.to.Job, m.to.Cohort, m.to.WorkflowID = 0, 0, ""
	return m
}

// returnMove continues a hand-back that failed in its consumer group.
func returnMove(e *Entry, r Return, verdict route.Verdict) *move {
	var m *move
	if verdict.Park != "" {
		m = parkMove(e, verdict.Park, r.Result)
	} else {
		m = newMove(e, lifecycle.Return)
		m.to.Retry, m.to.Cause = int32(verdict.Retry), r.Result.Cause
		m.wait, m.needsCohort = &verdict.Wait, true
		if e.Reason != "" {
			m.to.State = lifecycle.Redriving
		}
	}
	m.to.Attempts += r.Extra
	m.handBackEnd = route.Result{Outcome: route.Failed, Error: r.Result.Error}
	return m
}

func confirmMove(e *Entry) *move {
	m := newMove(e, lifecycle.Confirm)
	m.handBackEnd = route.Result{Outcome: route.Succeeded}
	return m
}

// giveUpMove leaves a hand-back unconfirmed, until it returns or a person closes it.
func giveUpMove(e *Entry, why string) *move {
	m := newMove(e, lifecycle.GiveUp)
	m.note = why
	return m
}

// expiredMove parks a hand-back that its broker no longer has.
func expiredMove(e *Entry, why string) *move {
	m := parkMove(e, route.Expired, route.Result{Error: why})
	m.handBackEnd = route.Result{Outcome: route.Failed, Error: why}
	return m
}

func explainMove(e *Entry, failure route.Result) *move {
	m := newMove(e, lifecycle.Explain)
	m.to.Cause, m.error = failure.Cause, failure.Error
	return m
}

func editMove(e *Entry, bodyChanged bool) *move {
	m := newMove(e, lifecycle.Edit).byHand()
	m.to.Undecodable = e.Undecodable && !bodyChanged
	return m
}

func discardMove(e *Entry, note string) *move {
	m := newMove(e, lifecycle.Discard).byHand()
	m.note = note
	return m.givingUpHandBack("discarded")
}

// restoreMove parks a message again. Its workflow has closed, so it needs a new one to answer signals.
func restoreMove(e *Entry) *move {
	m := newMove(e, lifecycle.Restore).byHand()
	m.to.Job, m.needsCohort = 0, e.Reason != route.Imported
	return m.givingUpHandBack("restored")
}

// givingUpHandBack ends the wait for a hand-back, if the message is one. A copy that returns after all is then stale.
func (m *move) givingUpHandBack(how string) *move {
	if m.from.State == lifecycle.HandedBack {
		m.handBackEnd = route.Result{Outcome: route.Unknown, Error: "outcome unknown: handed back, and then " + how}
	}
	if m.to.Reason == "" {
		m.to.Reason = route.ByOperator
	}
	return m
}

func regroupMove(e *Entry) *move {
	m := newMove(e, lifecycle.Regroup)
	m.needsCohort = true
	return m
}

// rerouteMove parks a dead letter on another route. Like any import, it has no workflow there.
func rerouteMove(e *Entry, routeName string, policy int32) *move {
	m := newMove(e, lifecycle.Reroute).byHand()
	m.to.Route, m.to.Policy = routeName, policy
	m.to.Cohort, m.to.WorkflowID, m.to.Job = 0, "", 0
	return m
}
