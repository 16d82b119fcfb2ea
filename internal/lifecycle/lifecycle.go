// Package lifecycle lists the states of a stored message and every way from one to another.
// The store refuses a change that is not listed here, and a test holds the
// diagram in docs/architecture.md to the same list.
package lifecycle

import "slices"

// State is where a message stands. The values are stored, and the API and the CLI show them.
type State string

// The states of a message.
const (
	// NotStored is a message before its first failure, and again once it has expired.
	NotStored State = ""
	// Waiting is a message that waits for a retry and has never been parked.
	Waiting State = "waiting"
	// Blocked is a message that waits for an earlier one with its order key. It has no workflow.
	Blocked State = "blocked"
	// Done is a message that succeeded without ever being parked.
	Done State = "done"
	// Parked is a dead letter that waits for a person or a rule.
	Parked State = "parked"
	// Redriving is a dead letter that waits for an attempt.
	Redriving State = "redriving"
	// Resolved is a dead letter that succeeded, or a hand-back that was confirmed.
	Resolved State = "resolved"
	// HandedBack is a message that the broker has stored for its consumer group, which may or may not have handled it.
	HandedBack State = "handed_back"
	// Discarded is a message that a person gave up.
	Discarded State = "discarded"
)

// InBacklog reports whether a message in this state waits for an attempt, or is having one.
func (s State) InBacklog() bool { return s == Waiting || s == Redriving }

// Owned reports whether a message in this state can belong to a workflow.
func (s State) Owned() bool { return s.InBacklog() || s == Parked }

// Event is something that happens to a message.
type Event string

// The events.
const (
	// Wait follows an attempt that failed or could not be made, when another is to come.
	Wait     Event = "wait"
	Succeed  Event = "succeed"
	HandBack Event = "hand back"
	Park     Event = "park"
	// Return is a hand-back that failed in its consumer group and has retries left.
	Return Event = "return"
	// Confirm is proof that a consumer group has handled a hand-back, and GiveUp the end of the wait for such proof.
	Confirm Event = "confirm"
	GiveUp  Event = "give up"
	// Explain is a consumer's word on why it failed the message.
	Explain Event = "explain"
	// Follow is a blocked message's turn.
	Follow Event = "follow"
	// Lapse takes a message from a process that stopped renewing its claim.
	Lapse    Event = "lapse"
	RetryNow Event = "retry now"
	Redrive  Event = "redrive"
	// Withdraw undoes a redrive whose job was paused, stopped or cancelled before the attempt.
	Withdraw Event = "withdraw"
	Edit     Event = "edit"
	Discard  Event = "discard"
	Restore  Event = "restore"
	// Regroup gives a message another workflow.
	Regroup Event = "regroup"
	// Reroute moves a dead letter from a route that was removed to another.
	Reroute Event = "reroute"
	Import  Event = "import"
	Expire  Event = "expire"
)

// Transition is a change of state that an event may make.
type Transition struct {
	From  State
	Event Event
	To    State
}

// Transitions is every change that may happen. Where an event can lead from one
// state to several, the usual one comes first.
var Transitions = []Transition{
	{NotStored, Wait, Waiting},
	{NotStored, Wait, Blocked},
	{NotStored, Park, Parked},
	{NotStored, Import, Parked},
	{NotStored, Import, HandedBack},
	{NotStored, Import, Done},
	{NotStored, Import, Resolved},
	{NotStored, Import, Discarded},

	{Waiting, Wait, Waiting},
	{Waiting, Lapse, Waiting},
	{Waiting, RetryNow, Waiting},
	{Waiting, Regroup, Waiting},
	{Waiting, Explain, Waiting},
	{Waiting, Succeed, Done},
	{Waiting, HandBack, HandedBack},
	{Waiting, Park, Parked},

	{Blocked, Follow, Waiting},
	{Blocked, Follow, Redriving},
	{Blocked, Explain, Blocked},
	{Blocked, Park, Parked},
	{Blocked, Withdraw, Parked},

	{Parked, Edit, Parked},
	{Parked, Explain, Parked},
	{Parked, Regroup, Parked},
	{Parked, Reroute, Parked},
	{Parked, Redrive, Redriving},
	{Parked, Redrive, Blocked},
	{Parked, Discard, Discarded},

	{Redriving, Wait, Redriving},
	{Redriving, Lapse, Redriving},
	{Redriving, RetryNow, Redriving},
	{Redriving, Regroup, Redriving},
	{Redriving, Explain, Redriving},
	{Redriving, Succeed, Resolved},
	{Redriving, HandBack, HandedBack},
	{Redriving, Park, Parked},
	{Redriving, Withdraw, Parked},

	{HandedBack, Confirm, Resolved},
	{HandedBack, GiveUp, HandedBack},
	{HandedBack, Return, Waiting},
	{HandedBack, Return, Redriving},
	{HandedBack, Return, Blocked},
	{HandedBack, Park, Parked},
	{HandedBack, Restore, Parked},
	{HandedBack, Discard, Discarded},

	// A hand-back that returns after all, as when its consumer chose a longer delay than the broker's own.
	{Resolved, Return, Waiting},
	{Resolved, Return, Redriving},
	{Resolved, Return, Blocked},
	{Resolved, Park, Parked},

	{Discarded, Restore, Parked},
	{Discarded, Reroute, Parked},
	{Discarded, Expire, NotStored},
	{Done, Expire, NotStored},
	{Resolved, Expire, NotStored},
}

// Allowed reports whether the transition is listed.
func (t Transition) Allowed() bool { return slices.Contains(Transitions, t) }

// After returns the state that an event usually leads to, and false if it cannot happen in this state.
func (s State) After(event Event) (State, bool) {
	for _, t := range Transitions {
		if t.From == s && t.Event == event {
			return t.To, true
		}
	}
	return s, false
}

// Allows reports whether the event can happen in this state.
func (s State) Allows(event Event) bool {
	_, allowed := s.After(event)
	return allowed
}
