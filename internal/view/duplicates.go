package view

import "time"

// DuplicateFilter selects duplicates by every field that is set.
type DuplicateFilter struct {
	Route     string `query:"route" minLength:"1"`
	MessageID string `query:"message_id" minLength:"1"`
	Key       string `query:"key" minLength:"1" doc:"One of the message's keys."`
}

// Duplicate is a message that was dropped because another had its dedupe key.
type Duplicate struct {
	ID        int64     `json:"id"`
	At        time.Time `json:"at"`
	Route     string    `json:"route"`
	MessageID string    `json:"message_id"`
	Topic     string    `json:"topic"`
	Tag       string    `json:"tag"`
	Keys      []string  `json:"keys"`

	IdempotencyKey string    `json:"idempotency_key" doc:"The key that the original was delivered under."`
	Original       int64     `json:"original,omitempty" doc:"Reprise's number for the original, if that was stored."`
	OriginalDoneAt time.Time `json:"original_done_at,omitzero" doc:"When the original finished, if it has no record."`
}

// Duplicates is a page of duplicates, newest first.
type Duplicates struct {
	Items []Duplicate `json:"items"`
	Next  string      `json:"next,omitempty"`
}
