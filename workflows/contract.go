// Package workflows is Reprise's deterministic Temporal code. It does no I/O.
//
// Postgres holds what is true of a message, and a workflow only keeps its time.
// Names and JSON fields here are stored in workflow histories, so they are frozen.
package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/reprise-mq/reprise"
)

// The names of the retry workflow and its activities.
const (
	RetryWorkflow   = "RepriseRetry"
	AttemptActivity = "RepriseAttempt"
	SignalActivity  = "RepriseApplySignal"
	InspectActivity = "RepriseInspect"
)

// The signals of the retry workflow. Each may carry a SignalPayload.
const (
	// SignalRedrive tries parked and waiting messages now.
	SignalRedrive = "redrive"
	// SignalPark stops the retries and moves the messages to the DLQ.
	SignalPark = "park"
	// SignalDiscard gives the messages up.
	SignalDiscard = "discard"
	// SignalRefresh is Reprise's own: the workflow's messages were changed in Postgres.
	SignalRefresh = "refresh"
)

// The search attributes of the retry workflow.
var (
	RouteAttribute       = temporal.NewSearchAttributeKeyKeyword("RepriseRoute")
	MessageIDAttribute   = temporal.NewSearchAttributeKeyKeyword("RepriseMessageId")
	StateAttribute       = temporal.NewSearchAttributeKeyKeyword("RepriseState")
	CauseAttribute       = temporal.NewSearchAttributeKeyKeyword("RepriseCause")
	RetryAttribute       = temporal.NewSearchAttributeKeyInt64("RepriseRetry")
	MessagesAttribute    = temporal.NewSearchAttributeKeyInt64("RepriseMessages")
	NextAttemptAttribute = temporal.NewSearchAttributeKeyTime("RepriseNextAttempt")
)

// SearchAttributes are all of them. Where a namespace has too few free slots of a type, the earlier ones get those.
var SearchAttributes = []temporal.SearchAttributeKey{
	RouteAttribute, MessageIDAttribute, StateAttribute, CauseAttribute, RetryAttribute, MessagesAttribute, NextAttemptAttribute,
}

// Cohort identifies the messages that a workflow owns.
type Cohort struct {
	ID    int64  `json:"id"`
	Route string `json:"route"`
	// Record and MessageID are set when the cohort began as one message.
	Record    int64  `json:"record,omitempty"`
	MessageID string `json:"message_id,omitempty"`
	PolicyID  int32  `json:"policy_id"`
	// Installation names the database that has the messages. It is empty if release 0.1.0 started the workflow.
	Installation string `json:"installation,omitempty"`
}

// RetryInput starts the retry workflow.
type RetryInput struct {
	Cohort Cohort `json:"cohort"`
	// Policy is for people to read. Each attempt takes its message's policy from Postgres.
	Policy reprise.Policy `json:"policy"`
	Status Status         `json:"status"`
	// Lease is how soon an attempt on a dead worker moves to another.
	Lease time.Duration `json:"lease"`
	// ParkedWait is how long to wait for signals once nothing but dead letters is left.
	ParkedWait time.Duration `json:"parked_wait"`
	// LocalLimit, if set, makes each attempt a local activity with this much time. That
	// halves Temporal's work, but its UI shows the attempt only once it is over.
	LocalLimit time.Duration `json:"local_limit,omitempty"`
	// Without names the search attributes that the namespace lacks.
	Without []string `json:"without,omitempty"`
}

// Status is where a cohort stands. Every activity of the retry workflow returns it.
type Status struct {
	Waiting int `json:"waiting"`
	Parked  int `json:"parked"`
	// Blocks counts the messages that wait behind these, because they share an order key.
	Blocks int `json:"blocks,omitempty"`
	// Retry is which retry comes next; 0 is a first delivery or a redrive.
	Retry int `json:"retry,omitempty"`
	// Wait is how long it is until DueAt, when the next attempt is due by the database's clock.
	Wait  time.Duration `json:"wait,omitempty"`
	DueAt time.Time     `json:"due_at,omitzero"`
	// Cause is why the last attempt failed, without anything from a message's body.
	Cause string `json:"cause,omitempty"`
	// Reason is why messages were parked.
	Reason string `json:"reason,omitempty"`
	// Hold is why attempts are on hold, if they are.
	Hold string `json:"hold,omitempty"`
	// Fate is what became of the message, once a cohort of one is empty.
	Fate string `json:"fate,omitempty"`
	// Policy is set when a redrive has brought the messages under another version of their policy.
	Policy *reprise.Policy `json:"policy,omitempty"`
}

// AttemptInput asks for one attempt at each member that is due.
type AttemptInput struct {
	Cohort Cohort `json:"cohort"`
	// DueBy is the Status.DueAt whose timer has fired. It counts as the present
	// where the database's clock is behind Temporal's.
	DueBy time.Time `json:"due_by,omitzero"`
}

// InspectInput asks for a cohort's status.
type InspectInput struct {
	Cohort Cohort `json:"cohort"`
	// Close says that the workflow is about to end, leaving its dead letters in the DLQ.
	Close bool `json:"close,omitempty"`
}

// SignalPayload is the optional payload of a signal. A JSON string is taken as the Reason.
type SignalPayload struct {
	Actor  string `json:"actor,omitempty"`
	Reason string `json:"reason,omitempty"`
	// NewRound gives a redriven message that fails again the whole schedule.
	NewRound bool `json:"new_round,omitempty"`
	// MessageID narrows the signal to one member of a cohort.
	MessageID string `json:"message_id,omitempty"`
}

// SignalInput asks for a signal to be applied.
type SignalInput struct {
	Cohort  Cohort        `json:"cohort"`
	Name    string        `json:"name"`
	Payload SignalPayload `json:"payload"`
}

// RetryResult says how the retry workflow ended.
type RetryResult struct {
	State   string `json:"state"`
	Summary string `json:"summary"`
}
