package view

import "time"

// Route is a route's settings and what it holds.
type Route struct {
	Name       string `json:"name"`
	Source     string `json:"source"`
	Target     string `json:"target"`
	Schedule   string `json:"schedule" doc:"The waits of its default policy."`
	MaxRetries int    `json:"max_retries"`

	Backlog      int64     `json:"backlog" doc:"Messages waiting for an attempt, redrives included."`
	Parked       int64     `json:"parked" doc:"The size of its DLQ."`
	Redriving    int64     `json:"redriving"`
	HandedBack   int64     `json:"handed_back"`
	Resolved     int64     `json:"resolved"`
	Discarded    int64     `json:"discarded"`
	OldestParked time.Time `json:"oldest_parked,omitzero"`
	Blocked      int64     `json:"blocked" doc:"Messages waiting for an earlier one with their order key."`
	BlockedSince time.Time `json:"blocked_since,omitzero" doc:"Since when the key that has been blocked longest has been."`

	Removed      bool      `json:"removed" doc:"The configuration no longer has it, so nothing delivers its messages."`
	Paused       bool      `json:"paused"`
	Breaker      string    `json:"breaker" enum:"closed,open,expired"`
	BreakerSince time.Time `json:"breaker_since,omitzero"`
	BreakerCause string    `json:"breaker_cause,omitempty"`

	ConcurrencyLimit int `json:"concurrency_limit,omitempty" doc:"How many calls at once a process made, at most, at the latest attempt."`

	Troubles     []Trouble     `json:"troubles,omitempty" doc:"Why it does not move, besides a pause or its breaker."`
	SourceHealth *SourceHealth `json:"source_health,omitempty" doc:"Absent unless a running process reads RocketMQ for it."`
}

// The kinds of trouble. Each is also a kind of alert.
const (
	// TroubleStalled is Reprise being unable to work: Temporal is down, no worker runs, or a group is offline.
	TroubleStalled = "stalled"
	// TroubleSource is a broker that does not answer, or that refuses to be read.
	TroubleSource = "source"
	// TroubleExpiring is unread messages that are close to the broker's retention.
	TroubleExpiring = "expiring"
)

// Trouble is something that a person must mend.
type Trouble struct {
	Kind   string    `json:"kind" enum:"stalled,source,expiring"`
	Detail string    `json:"detail"`
	Since  time.Time `json:"since"`
}

// SourceHealth is how far behind a route is with reading RocketMQ.
type SourceHealth struct {
	Lag           int64     `json:"lag" doc:"Unread messages, on the brokers that answer."`
	OldestUnread  time.Time `json:"oldest_unread,omitzero" doc:"When the broker stored the oldest of them."`
	SilentBrokers []string  `json:"silent_brokers,omitempty" doc:"Those that do not answer."`
}

// History is the backlog and the DLQ's size over time, oldest first, in at most
// about 360 samples, for one route or summed over all. The last sample is now.
type History struct {
	Samples []Sample `json:"samples"`
}

// Sample is one point of a History.
type Sample struct {
	At      time.Time `json:"at"`
	Backlog int64     `json:"backlog"`
	Parked  int64     `json:"parked"`
}
