package view

import "time"

// The kinds of alert, besides the kinds of trouble.
const (
	AlertNewCause    = "new_cause"
	AlertSurge       = "dlq_surge"
	AlertBacklog     = "backlog"
	AlertBreakerOpen = "breaker_open"
	AlertFailing     = "failing"
	AlertExpired     = "expired"
	AlertBlocked     = "blocked"
	// AlertTest and AlertDatabase are only ever sent to webhooks: when someone asks, and while Postgres is down.
	AlertTest     = "test"
	AlertDatabase = "database"
)

// Alert is one thing that Reprise thought worth telling someone.
type Alert struct {
	ID          int64     `json:"id"`
	At          time.Time `json:"at"`
	Kind        string    `json:"kind" enum:"new_cause,dlq_surge,backlog,breaker_open,failing,stalled,source,expiring,expired,blocked"`
	Route       string    `json:"route"`
	CauseID     string    `json:"cause_id,omitempty"`
	Summary     string    `json:"summary"`
	Count       int64     `json:"count,omitempty"`
	ClearedAt   time.Time `json:"cleared_at,omitzero"`
	DeliveredAt time.Time `json:"delivered_at,omitzero" doc:"When the last of the webhooks took it."`
	Error       string    `json:"error,omitempty" doc:"Why the last try at delivering it failed."`
}

// Alerts is a page of alerts, newest first.
type Alerts struct {
	Items []Alert `json:"items"`
	Next  string  `json:"next,omitempty"`
}

// AlertTests says how each webhook took a test alert.
type AlertTests struct {
	Items []WebhookTest `json:"items"`
}

// WebhookTest has no Error if the webhook took the alert.
type WebhookTest struct {
	Webhook string `json:"webhook"`
	Error   string `json:"error,omitempty"`
}
