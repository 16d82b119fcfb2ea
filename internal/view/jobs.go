package view

import "time"

// The states of a redrive job.
const (
	// JobPreview has its selection frozen and has touched nothing.
	JobPreview = "preview"
	JobCanary  = "canary"
	JobRunning = "running"
	JobPaused  = "paused"
	// JobStopped stopped itself, because its canary failed or failures climbed. It can be resumed.
	JobStopped   = "stopped"
	JobCancelled = "cancelled"
	JobFinished  = "finished"
)

// What became of a message in a job.
const (
	ResultPending    = "pending"
	ResultRunning    = "running"
	ResultBlocked    = "blocked"
	ResultConfirming = "confirming"
	ResultResolved   = "resolved"
	ResultHandedBack = "handed_back"
	ResultFailed     = "failed"
	ResultSkipped    = "skipped"
)

// JobOptions say how a job runs. In a Job, the defaults are filled in.
type JobOptions struct {
	Canary     *int     `json:"canary,omitempty" minimum:"0" maximum:"1000" doc:"How many messages must succeed, before as many fail, for the rest to follow. The default is 12; 0 is no canary."`
	ReturnWait *float64 `json:"return_wait_seconds,omitempty" minimum:"0" maximum:"86400" doc:"How long a canary that was handed back, and that cannot be confirmed, must stay away to count as a success. The default is 30."`
	Rate       float64  `json:"rate,omitempty" minimum:"0" doc:"Messages a second. 0 is no limit."`
	StopRatio  *float64 `json:"stop_ratio,omitempty" minimum:"0" maximum:"1" doc:"Stop when more than this share of recent messages fail. The default is 0.5; 1 never stops."`
	NewRound   bool     `json:"new_round,omitempty" doc:"Give a message that fails again the whole schedule."`
}

// Job is a redrive job and its progress.
type Job struct {
	ID          int64     `json:"id"`
	State       string    `json:"state" enum:"preview,canary,running,paused,stopped,cancelled,finished"`
	Detail      string    `json:"detail,omitempty" doc:"Why it stopped, or what it is waiting for."`
	Actor       string    `json:"actor"`
	Reason      string    `json:"reason,omitempty"`
	Filter      Filter    `json:"filter"`
	CreatedAt   time.Time `json:"created_at"`
	StartedAt   time.Time `json:"started_at,omitzero"`
	EndedAt     time.Time `json:"ended_at,omitzero"`
	WorkflowID  string    `json:"workflow_id"`
	WorkflowURL string    `json:"workflow_url,omitempty"`
	JobOptions
	Counts       JobCounts `json:"counts"`
	LatestCanary Canary    `json:"latest_canary,omitzero" doc:"Absent if the job has had none since it was started, or resumed after a stop."`
	FollowUp     int64     `json:"follow_up,omitempty" doc:"The latest job that was started for this one's failures."`
	Causes       []Cause   `json:"causes,omitempty" doc:"The selection's largest causes, when it was frozen."`
}

// What a canary has come to.
const (
	CanaryRunning = "running"
	CanaryPassed  = "passed"
	CanaryFailed  = "failed"
	// CanaryUndecided ran out of messages before it had passed or failed.
	CanaryUndecided = "undecided"
)

// Canary is what one canary did, apart from the rest of its job.
type Canary struct {
	State     string `json:"state" enum:"running,passed,failed,undecided"`
	Succeeded int64  `json:"succeeded"`
	Failed    int64  `json:"failed"`
}

// JobCounts splits a job's selection by result. The other fields add up to Total.
type JobCounts struct {
	Total      int64 `json:"total"`
	Pending    int64 `json:"pending"`
	Running    int64 `json:"running"`
	Blocked    int64 `json:"blocked" doc:"Redriven, and waiting for an earlier message with their order key."`
	Confirming int64 `json:"confirming" doc:"Handed back, and waiting for proof that the group has handled them."`
	Resolved   int64 `json:"resolved"`
	HandedBack int64 `json:"handed_back" doc:"Handed back, where no such proof can come."`
	Failed     int64 `json:"failed"`
	Skipped    int64 `json:"skipped"`
}

// Jobs is a page of jobs, newest first.
type Jobs struct {
	Items []Job  `json:"items"`
	Next  string `json:"next,omitempty"`
}

// JobResult is what became of one message in a job.
type JobResult struct {
	ID         int64  `json:"id"`
	MessageID  string `json:"message_id"`
	WorkflowID string `json:"workflow_id"`
	Route      string `json:"route"`
	Result     string `json:"result" enum:"pending,running,blocked,confirming,resolved,handed_back,failed,skipped"`
	Detail     string `json:"detail,omitempty" content:"true" doc:"The handler's error, or why it was skipped."`
}

// JobResults is a page of a job's selection.
type JobResults struct {
	Items []JobResult `json:"items"`
	Next  string      `json:"next,omitempty"`
}
