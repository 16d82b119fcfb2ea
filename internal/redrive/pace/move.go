package pace

import (
	"cmp"
	"fmt"
	"time"

	"github.com/reprise-mq/reprise/internal/duration"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

const (
	// MaxBatch is the most that one move releases.
	MaxBatch = 2000
	// The window, which is how many messages may be in flight, is windowSeconds of
	// work at the measured speed: that is about how long a live retry can queue behind the job.
	windowSeconds = 2
	maxWindow     = 4 * MaxBatch

	// maxConfirming bounds what a job leaves on the broker for a consumer that is slower than it.
	maxConfirming = 50_000

	// beat is the time between releases under a rate.
	beat = 250 * time.Millisecond
	// catchUp is how much lost time a rate makes up for.
	catchUp = beat + 50*time.Millisecond
	// backlogSeconds of a rate may be released and not yet claimed. Whatever piles
	// up while no worker runs reaches the target all at once afterwards.
	backlogSeconds = 0.5

	// Failures are judged against at least fewestJudged results, and at most about mostJudged.
	fewestJudged = 40
	mostJudged   = 100

	shortestWait = 25 * time.Millisecond
	longestWait  = 15 * time.Second
)

// Surroundings are what a move depends on outside the job.
type Surroundings struct {
	Now time.Time
	// Unclaimed is how many running messages no attempt has taken yet. See NeedsLedger.
	Unclaimed int64
	// Capacity is how many attempts the job's routes can make at once.
	Capacity int64
	// Hold says why one of the job's routes makes no attempts, if that is so.
	Hold string
	// Trouble says what else keeps one of them from moving, if anything.
	Trouble string
	// Down names one of the job's routes whose breaker is open, if any, and ProbeWithin is how long a probe of it may take to end.
	Down        string
	ProbeWithin time.Duration
	// Held is how many running messages have found their target unreachable. See NeedsLedger.
	Held int64
}

// Move updates the job's state and returns how many messages to release now.
func (j *Job) Move(around Surroundings) int64 {
	switch c := j.Counts; {
	case j.State != store.JobCancelled && c.Pending+c.Running+c.Retrying+c.Confirming == 0:
		j.State, j.Detail = store.JobFinished, ""
		return 0
	case !j.State.Active():
		return 0
	}
	j.Detail = ""
	if j.Counts.Confirming > 0 {
		j.Detail = cmp.Or(around.Trouble, fmt.Sprintf("waiting for proof that %d hand-backs were handled", j.Counts.Confirming))
	}
	room := min(j.window(around), maxConfirming-j.Counts.Confirming) - j.Counts.Running
	var wanted int64
	if j.State == store.JobCanary {
		wanted = j.judgeCanary(around.Now)
	}
	if j.State == store.JobCanary {
		j.judgeOutage(around)
	}
	if j.State == store.JobRunning {
		j.judgeResults()
		// Without a rate, wait for room enough to be worth a workflow.
		if j.Options.Rate > 0 || room >= min(j.Counts.Running/2, j.Counts.Pending, MaxBatch) {
			wanted = MaxBatch
		}
	}
	if !j.State.Active() {
		return 0
	}
	if j.stalled(around.Now) && around.Unclaimed == j.Counts.Running {
		j.Detail = "no worker has taken its messages: check that one is running for each of its routes"
	}
	// A held route needs one message to probe with. More would only pile up.
	if around.Hold != "" {
		j.Detail, room = around.Hold, 1-j.Counts.Running
	}
	return j.ration(around, max(0, min(wanted, room, j.Counts.Pending)))
}

// NeedsLedger reports whether the next move must know how many of its running
// messages are unclaimed or held. That costs a lookup for each.
func (j *Job) NeedsLedger(now time.Time) bool {
	return j.Counts.Running > 0 && (j.State == store.JobCanary || j.Options.Rate > 0 || j.stalled(now))
}

func (j *Job) stalled(now time.Time) bool {
	return j.Counts.Running > 0 && j.Memory.Seen == j.Counts && now.Sub(j.Memory.SeenAt) > longestWait
}

// judgeCanary passes the canary at Options.Canary successes, and stops the job at as many failures, so fewer bad
// messages than that can never stop it. Until then it returns how many more messages to release:
// as many as could all succeed, or all fail, without going past that number.
func (j *Job) judgeCanary(now time.Time) int64 {
	m, goal := &j.Memory, j.Options.Canary
	if j.Counts.HandedBack > m.HandedBack {
		m.ReturnsBy = now.Add(j.Options.ReturnWait)
	}
	m.HandedBack = j.Counts.HandedBack
	good, bad := j.sinceMark()
	m.Canary = view.Canary{State: view.CanaryRunning, Succeeded: good, Failed: bad}
	switch {
	case j.Counts.Pending > 0 && bad >= goal:
		j.stop(fmt.Sprintf("the canary failed: %d of %d messages failed again", bad, good+bad))
	case j.Counts.Pending > 0 && good+bad >= goal && now.Before(m.ReturnsBy):
		j.Detail = fmt.Sprintf("the canary was handed back unconfirmed: waiting %s to see whether it returns", duration.Format(j.Options.ReturnWait))
	case j.Counts.Pending == 0 || good >= goal:
		m.Canary.State = view.CanaryUndecided
		if good >= goal {
			m.Canary.State = view.CanaryPassed
		}
		j.State, m.Trusted, m.Mark = store.JobRunning, true, j.Counts
	default:
		return goal - max(good, bad) - j.Counts.Running - j.Counts.Confirming
	}
	return 0
}

// judgeOutage stops a canary whose target is still down. A held attempt is no failure, so the race
// would never end. The probes may all go to other messages than the job's, hence the limit of time.
func (j *Job) judgeOutage(around Surroundings) {
	switch m := &j.Memory; {
	case around.Down == "":
		m.DownSince = time.Time{}
	case around.Held > 0, !m.DownSince.IsZero() && around.Now.Sub(m.DownSince) > around.ProbeWithin:
		j.stop(fmt.Sprintf("the canary failed: the target of route %s is still unreachable", around.Down))
	case m.DownSince.IsZero():
		m.DownSince = around.Now
	}
}

func (j *Job) judgeResults() {
	good, bad := j.sinceMark()
	switch {
	case j.Counts.Pending > 0 && float64(bad) > j.Options.StopRatio*float64(max(good+bad, fewestJudged)):
		j.stop(fmt.Sprintf("failures climbed: %d of the latest %d messages failed again", bad, good+bad))
	case good+bad >= mostJudged:
		j.Memory.Mark = j.Counts
	}
}

// sinceMark is never negative, although a result can change sides: a hand-back returns, or a retry succeeds.
func (j *Job) sinceMark() (good, bad int64) {
	return max(0, j.Counts.Good()-j.Memory.Mark.Good()), max(0, j.Counts.Bad()-j.Memory.Mark.Bad())
}

func (j *Job) stop(why string) {
	if j.State == store.JobCanary {
		j.Memory.Canary.State = view.CanaryFailed
	}
	j.State, j.Detail = store.JobStopped, why
}

// window measures the job's speed, and returns how many messages may be in flight.
func (j *Job) window(around Surroundings) int64 {
	m, results := &j.Memory, j.Counts.Good()+j.Counts.Bad()+j.Counts.Confirming
	if elapsed := around.Now.Sub(m.MeasuredAt); elapsed >= time.Second {
		m.Speed = int64(float64(results-m.Measured) / elapsed.Seconds())
		m.Measured, m.MeasuredAt = results, around.Now
	}
	return min(windowSeconds*max(m.Speed, results-m.Measured, around.Capacity, 1), maxWindow)
}

// ration returns as many of the wanted messages as the rate allows, and counts them against it.
func (j *Job) ration(around Surroundings, wanted int64) int64 {
	m, rate := &j.Memory, j.Options.Rate
	if rate == 0 {
		return wanted
	}
	if earliest := around.Now.Add(-catchUp); m.ReleaseAt.Before(earliest) {
		m.ReleaseAt = earliest
	}
	if around.Now.Before(m.ReleaseAt) {
		return 0
	}
	due := 1 + int64(around.Now.Sub(m.ReleaseAt).Seconds()*rate)
	allowed := max(0, min(wanted, due, 1+int64(backlogSeconds*rate)-around.Unclaimed))
	m.ReleaseAt = m.ReleaseAt.Add(time.Duration(float64(allowed) / rate * float64(time.Second)))
	return allowed
}

// Wait returns the time from the move made at now to the next. The longer
// nothing has happened, the longer it is.
func (j *Job) Wait(now time.Time) time.Duration {
	m := &j.Memory
	if m.Seen != j.Counts {
		m.Seen, m.SeenAt = j.Counts, now
	}
	// A full window is seconds of work, and needs less watching.
	shortest := shortestWait + time.Duration(j.Counts.Running)*10*time.Microsecond
	wait := now.Sub(m.SeenAt) / 4
	if j.Options.Rate > 0 && j.Counts.Pending > 0 {
		shortest = beat
		if until := m.ReleaseAt.Sub(now); until > 0 && (until < wait || j.Counts.Running == 0) {
			wait = until
		}
	}
	if until := m.ReturnsBy.Sub(now); until > 0 {
		wait = min(wait, until)
	}
	return min(max(wait, shortest), longestWait)
}
