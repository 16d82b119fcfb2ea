package view

import "time"

// Summary is what every list shows of a message.
type Summary struct {
	ID          int64     `json:"id" doc:"Reprise's own number, which is unique."`
	MessageID   string    `json:"message_id"`
	WorkflowID  string    `json:"workflow_id" doc:"Empty until the message has had a workflow."`
	WorkflowURL string    `json:"workflow_url,omitempty" doc:"The workflow's page in the Temporal UI."`
	Route       string    `json:"route"`
	State       string    `json:"state" enum:"waiting,blocked,parked,redriving,handed_back,resolved,discarded,done"`
	Topic       string    `json:"topic"`
	Tag         string    `json:"tag"`
	Keys        []string  `json:"keys"`
	BodySize    int       `json:"body_size"`
	ReceivedAt  time.Time `json:"received_at"`
	Attempts    int       `json:"attempts"`
	Generation  int       `json:"generation" doc:"Rises with every change by an operator."`
	CauseID     string    `json:"cause_id"`
	Cause       string    `json:"cause"`
	Error       string    `json:"error" content:"true" doc:"The last error."`
	Line
}

// Parking is what only a dead letter has.
type Parking struct {
	Reason        string    `json:"reason,omitempty" doc:"Why it was parked."`
	ParkedAt      time.Time `json:"parked_at,omitzero"`
	FirstParkedAt time.Time `json:"first_parked_at,omitzero"`
	Redrives      int       `json:"redrives,omitempty"`
	Job           int64     `json:"job,omitempty" doc:"The job behind the latest redrive."`
	Note          string    `json:"note,omitempty" doc:"Why it was discarded, or why its hand-back is unconfirmed."`
	Awaits        string    `json:"awaits,omitempty" doc:"What the confirmation of its hand-back waits for."`
	Unconfirmed   bool      `json:"unconfirmed,omitempty" doc:"It was handed back, and no proof of its fate can come."`
}

// Waiting is what only a message in the ledger has.
type Waiting struct {
	Retry   int       `json:"retry,omitempty" doc:"Which retry comes next; 0 is a redrive."`
	DueAt   time.Time `json:"due_at,omitzero"`
	Running bool      `json:"running,omitempty" doc:"An attempt is under way."`
}

// DeadLetter is a row of the DLQ.
type DeadLetter struct {
	Summary
	Parking
}

// DeadLetters is a page of dead letters, the latest parked first.
type DeadLetters struct {
	Items []DeadLetter `json:"items"`
	Next  string       `json:"next,omitempty" doc:"The next page's cursor; absent on the last page."`
}

// Retry is a message that waits for an attempt.
type Retry struct {
	Summary
	Waiting
}

// Retries is a page of waiting messages, the latest to arrive first.
type Retries struct {
	Items []Retry `json:"items"`
	Next  string  `json:"next,omitempty"`
}

// Cause is a group of like failures on one route.
type Cause struct {
	ID        string    `json:"id"`
	Cause     string    `json:"cause"`
	Route     string    `json:"route"`
	Count     int64     `json:"count"`
	FirstSeen time.Time `json:"first_seen"`
	LastSeen  time.Time `json:"last_seen"`
	// SampleID and SampleError are those of one dead letter in the group.
	SampleID    int64  `json:"sample_id"`
	SampleError string `json:"sample_error" content:"true"`
}

// Causes lists the largest groups first.
type Causes struct {
	Items []Cause `json:"items"`
	Total int64   `json:"total" doc:"How many groups there are, listed or not."`
}

// Body is a message's body, as text if it is valid UTF-8 and otherwise as base64.
type Body struct {
	Text   string `json:"body,omitempty" content:"true"`
	Base64 []byte `json:"body_base64,omitempty" content:"true"`
	Cut    bool   `json:"body_cut,omitempty" doc:"Only the start is here: download the body for all of it."`
}

// Message is everything known about one message, in any state.
type Message struct {
	Summary
	Parking
	Waiting
	Body
	Properties     map[string]string `json:"properties" content:"true"`
	BornAt         time.Time         `json:"born_at,omitzero"`
	IdempotencyKey string            `json:"idempotency_key"`
	Policy         string            `json:"policy" doc:"The name of its retry policy."`
	MaxRetries     int               `json:"max_retries"`
	Workflows      []Workflow        `json:"workflows,omitempty" doc:"Each workflow that it has had, the latest last."`
	History        []Attempt         `json:"history" doc:"Every attempt, oldest first."`
	Revisions      []Revision        `json:"revisions" doc:"What it was before each edit. Revision 1 is the original."`
	Audit          []AuditEntry      `json:"audit" content:"true" doc:"Every change to it, oldest first."`
}

// Workflow is a Temporal workflow that has held a message.
type Workflow struct {
	ID     string `json:"id"`
	Shared bool   `json:"shared,omitempty" doc:"It is for several messages, so what Temporal shows of it may be about those."`
	URL    string `json:"url,omitempty"`
}

// Attempt is one delivery and its outcome.
type Attempt struct {
	Number     int       `json:"number"`
	Retry      int       `json:"retry" doc:"Which retry of its round; 0 is a first delivery or a redrive."`
	FinishedAt time.Time `json:"finished_at"`
	DurationMS int       `json:"duration_ms"`
	Outcome    string    `json:"outcome" enum:"succeeded,failed,held,unknown,handed_back"`
	Error      string    `json:"error,omitempty" content:"true"`
}

// Revision is a version of a message that an edit replaced.
type Revision struct {
	Number     int               `json:"number"`
	ReplacedAt time.Time         `json:"replaced_at"`
	Actor      string            `json:"actor" doc:"Who replaced it."`
	Reason     string            `json:"reason"`
	BodySize   int               `json:"body_size"`
	Properties map[string]string `json:"properties" content:"true"`
}

// AuditEntry is one change: who, what, when and why.
type AuditEntry struct {
	ID       int64     `json:"id"`
	At       time.Time `json:"at"`
	Actor    string    `json:"actor"`
	Action   string    `json:"action"`
	Reason   string    `json:"reason,omitempty"`
	Route    string    `json:"route,omitempty"`
	Job      int64     `json:"job,omitempty"`
	Detail   string    `json:"detail,omitempty"`
	Count    int       `json:"count" doc:"How many messages it changed."`
	Messages []int64   `json:"messages" doc:"The first 20 of them."`
}

// Audit is a page of the audit trail, newest first.
type Audit struct {
	Items []AuditEntry `json:"items"`
	Next  string       `json:"next,omitempty"`
}
