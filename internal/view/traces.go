package view

import "time"

// What can have become of a message that Reprise does not hold.
const (
	// FateDelivered succeeded at its first delivery.
	FateDelivered  = "delivered"
	FateDelivering = "delivering"
	FateDuplicate  = "duplicate"
	// FateNoRecord is on the broker, and is unread, not for this route, or older than dedupe keys are kept.
	FateNoRecord = "no_record"
)

// Trace is what became of a message on one route.
type Trace struct {
	Route     string    `json:"route"`
	MessageID string    `json:"message_id"`
	Topic     string    `json:"topic"`
	Tag       string    `json:"tag"`
	Keys      []string  `json:"keys"`
	State     string    `json:"state" enum:"waiting,blocked,parked,redriving,handed_back,resolved,discarded,done,delivered,delivering,duplicate,no_record"`
	At        time.Time `json:"at,omitzero" doc:"When it was stored, delivered or dropped."`
	ID        int64     `json:"id,omitempty" doc:"Reprise's number for it or, for a duplicate, for the original, if that is stored."`
	Attempts  int       `json:"attempts,omitempty"`
	Cause     string    `json:"cause,omitempty"`
}

// Traces are the messages that have an ID or a key.
type Traces struct {
	Items []Trace  `json:"items"`
	Gaps  []string `json:"gaps,omitempty" doc:"Why the list may not be whole."`
}
