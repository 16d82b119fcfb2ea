// Package pace decides a redrive job's next move from its progress alone: how
// many messages to release, and whether its canary has passed or it must stop.
package pace

import (
	"time"

	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

// Defaults are the options of a job that sets none.
func Defaults() store.JobOptions {
	return store.JobOptions{Canary: 12, ReturnWait: 30 * time.Second, StopRatio: 0.5}
}

// Memory is what a job carries from one move to the next. It is stored.
type Memory struct {
	// Trusted is set once the canary has passed, until the job stops itself.
	Trusted bool `json:"trusted"`
	// Canary is zero if the job needed none.
	Canary view.Canary `json:"canary"`
	// Mark is the counts from which results are judged.
	Mark store.JobCounts `json:"mark"`
	// HandedBack is the count at the last move, and ReturnsBy the end of the wait that its last rise began.
	HandedBack int64     `json:"handed_back"`
	ReturnsBy  time.Time `json:"returns_by"`
	// DownSince is when the canary first saw the open breaker that it waits for.
	DownSince time.Time `json:"down_since"`
	// ReleaseAt is when the rate allows the next message.
	ReleaseAt time.Time `json:"release_at"`
	// Speed is the results in the last whole second. The current second began at MeasuredAt, with Measured results.
	Speed      int64     `json:"speed"`
	Measured   int64     `json:"measured"`
	MeasuredAt time.Time `json:"measured_at"`
	// Seen is the counts at the last move, which have stood since SeenAt.
	Seen   store.JobCounts `json:"seen"`
	SeenAt time.Time       `json:"seen_at"`
}

// Job is what a job's moves depend on, and what they change.
type Job struct {
	State store.JobState
	// Detail is why the job stopped, or what it is waiting for.
	Detail  string
	Options store.JobOptions
	Counts  store.JobCounts
	Memory  Memory
}

// Begin starts or resumes the job. After a stop it must pass a new canary.
func (j *Job) Begin() {
	if j.State != store.JobPaused {
		trusted := j.Options.Canary == 0 || j.Counts.Pending <= j.Options.Canary
		j.Memory = Memory{Trusted: trusted, Mark: j.Counts, HandedBack: j.Counts.HandedBack}
	}
	j.State, j.Detail, j.Memory.Seen, j.Memory.DownSince = store.JobCanary, "", store.JobCounts{}, time.Time{}
	if j.Memory.Trusted {
		j.State = store.JobRunning
	}
}

// Busy reports whether the job still needs moves. One that is no longer active
// does until its last attempts have ended.
func (j *Job) Busy() bool { return j.State.Active() || j.Counts.Running > 0 }
