// Package pace decides a redrive job's next move from its progress alone: how
// many messages to release, and whether its canary has passed or it must stop.
package pace

import (
	"fmt"
	"time"
)

// State is where a job stands. The values are stored.
type State string

// The states of a job.
const (
	Preview   State = "preview"
	Canary    State = "canary"
	Running   State = "running"
	Paused    State = "paused"
	Stopped   State = "stopped"
	Cancelled State = "cancelled"
	Finished  State = "finished"
)

// Active reports whether a job in this state releases messages.
func (s State) Active() bool { return s == Canary || s == Running }

// Options say how a job runs. They are stored.
type Options struct {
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

// Defaults are the options of a job that sets none.
func Defaults() Options { return Options{Canary: 12, ReturnWait: 30 * time.Second, StopRatio: 0.5} }

// Counts split a job's selection by what has become of each message.
type Counts struct {
	Pending int64 `json:"pending,omitempty"`
	Running int64 `json:"running,omitempty"`
	// Retrying failed once in a job with NewRound, and are on their schedule.
	Retrying   int64 `json:"retrying,omitempty"`
	Resolved   int64 `json:"resolved,omitempty"`
	HandedBack int64 `json:"handed_back,omitempty"`
	Failed     int64 `json:"failed,omitempty"`
	Skipped    int64 `json:"skipped,omitempty"`
}

// Total is the size of the selection.
func (c Counts) Total() int64 { return c.Pending + c.Running + c.good() + c.bad() + c.Skipped }

func (c Counts) good() int64 { return c.Resolved + c.HandedBack }
func (c Counts) bad() int64  { return c.Failed + c.Retrying }

// String lists the counts that are not zero.
func (c Counts) String() string {
	text := fmt.Sprintf("%d resolved", c.Resolved)
	for _, part := range []struct {
		count int64
		name  string
	}{
		{c.HandedBack, "handed back"}, {c.Failed, "failed"}, {c.Skipped, "skipped"},
		{c.Running + c.Retrying, "running"}, {c.Pending, "not started"},
	} {
		if part.count > 0 {
			text += fmt.Sprintf(", %d %s", part.count, part.name)
		}
	}
	return text
}

// Memory is what a job carries from one move to the next. It is stored.
type Memory struct {
	// Trusted is set once the canary has passed, until the job stops itself.
	Trusted bool `json:"trusted"`
	// Mark is the counts from which results are judged.
	Mark Counts `json:"mark"`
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
	Seen   Counts    `json:"seen"`
	SeenAt time.Time `json:"seen_at"`
}

// Job is what a job's moves depend on, and what they change.
type Job struct {
	State State
	// Detail is why the job stopped, or what it is waiting for.
	Detail  string
	Options Options
	Counts  Counts
	Memory  Memory
}

// Begin starts or resumes the job. After a stop it must pass a new canary.
func (j *Job) Begin() {
	if j.State != Paused {
		trusted := j.Options.Canary == 0 || j.Counts.Pending <= j.Options.Canary
		j.Memory = Memory{Trusted: trusted, Mark: j.Counts, HandedBack: j.Counts.HandedBack}
	}
	j.State, j.Detail, j.Memory.Seen, j.Memory.DownSince = Canary, "", Counts{}, time.Time{}
	if j.Memory.Trusted {
		j.State = Running
	}
}

// Busy reports whether the job still needs moves. One that is no longer active
// does until its last attempts have ended.
func (j *Job) Busy() bool { return j.State.Active() || j.Counts.Running > 0 }
