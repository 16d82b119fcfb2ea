package store

import (
	"fmt"
	"time"
)

// JobState is where a job stands. The values are stored.
type JobState string

// The states of a job.
const (
	JobPreview   JobState = "preview"
	JobCanary    JobState = "canary"
	JobRunning   JobState = "running"
	JobPaused    JobState = "paused"
	JobStopped   JobState = "stopped"
	JobCancelled JobState = "cancelled"
	JobFinished  JobState = "finished"
)

// Active reports whether a job in this state releases messages.
func (s JobState) Active() bool { return s == JobCanary || s == JobRunning }

// JobOptions say how a job runs. They are stored.
type JobOptions struct {
	// Canary is how many messages must succeed, before as many fail, for the rest to follow. 0 is no canary.
	Canary int64 `json:"canary"`
	// ReturnWait is how long a canary that was handed back must stay away to count as a success.
	ReturnWait time.Duration `json:"return_wait"`
	// Rate is in messages a second. 0 is no limit.
	Rate float64 `json:"rate"`
	// StopRatio stops the job when more than this share of its latest results are failures.
	StopRatio float64 `json:"stop_ratio"`
	// NewRound gives a message that fails again its route's whole schedule.
	NewRound bool `json:"new_round"`
}

// JobCounts split a job's selection by what has become of each message.
type JobCounts struct {
	Pending int64 `json:"pending,omitempty"`
	Running int64 `json:"running,omitempty"`
	// Retrying failed once in a job with NewRound, and are on their schedule.
	Retrying int64 `json:"retrying,omitempty"`
	// Blocked are redriven, and wait for an earlier message with their order key.
	Blocked int64 `json:"blocked,omitempty"`
	// Confirming are handed back with their fate awaited, and HandedBack are those that cannot be confirmed.
	Confirming int64 `json:"confirming,omitempty"`
	HandedBack int64 `json:"handed_back,omitempty"`
	Resolved   int64 `json:"resolved,omitempty"`
	Failed     int64 `json:"failed,omitempty"`
	Skipped    int64 `json:"skipped,omitempty"`
}

// Total is the size of the selection.
func (c JobCounts) Total() int64 {
	return c.Pending + c.Running + c.Blocked + c.Confirming + c.Good() + c.Bad() + c.Skipped
}

// Good counts the results that speak for going on.
func (c JobCounts) Good() int64 { return c.Resolved + c.HandedBack }

// Bad counts the results that speak for stopping.
func (c JobCounts) Bad() int64 { return c.Failed + c.Retrying }

// String lists the counts that are not zero.
func (c JobCounts) String() string {
	text := fmt.Sprintf("%d resolved", c.Resolved)
	for _, part := range []struct {
		count int64
		name  string
	}{
		{c.HandedBack, "handed back unconfirmed"}, {c.Failed, "failed"}, {c.Skipped, "skipped"},
		{c.Blocked, "blocked"}, {c.Confirming, "awaiting confirmation"},
		{c.Running + c.Retrying, "running"}, {c.Pending, "not started"},
	} {
		if part.count > 0 {
			text += fmt.Sprintf(", %d %s", part.count, part.name)
		}
	}
	return text
}
