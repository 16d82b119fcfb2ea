package wire

import "time"

// MaxReplay is the most messages that one replay takes.
const MaxReplay = 1_000_000

// ReplayRequest delivers again what a route has read from its topic, past the dedupe guard.
type ReplayRequest struct {
	Since   time.Time `json:"since" doc:"Stored on the broker at or after this time."`
	Until   time.Time `json:"until" doc:"Stored on the broker before this time."`
	Preview *Replay   `json:"preview,omitempty" doc:"The answer to the same request without this field. Only with it is anything delivered."`
	Reason  string    `json:"reason,omitempty" maxLength:"2000" doc:"For the audit trail."`
}

// Replay is what a ReplayRequest selects.
type Replay struct {
	ID    string `json:"id" pattern:"^[A-Z2-7]{26}$" doc:"Sending one preview twice delivers its messages once."`
	Count int64  `json:"count"`
}
