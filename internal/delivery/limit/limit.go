// Package limit finds how many calls at once a target takes well. It reads no clock and makes no call.
package limit

import (
	"math"
	"slices"
	"time"
)

const (
	first = 8
	// Ordinary is a number of calls that most targets take. Latency alone pushes the limit
	// below it only when calls are in danger of timing out.
	Ordinary = 64

	// Latency is flat up to flatRatio times the reference, and shows a queue from queueRatio times.
	flatRatio  = 1.25
	queueRatio = 1.5
	// restRounds is for how many round trips, or Retry-After times, the limit does not rise after it has fallen.
	restRounds  = 20
	longestRest = time.Minute
	// stall is how long the calls under way may all be silent before more are let in beside them.
	stall = 2 * time.Second
	// idleLife is how long a high limit outlasts the last call.
	idleLife = time.Minute
)

// Limit rises while latency stays flat, and falls on throttling, timeouts and rising latency.
// It is not safe for concurrent use.
type Limit struct {
	ceiling int
	timeout time.Duration

	value int
	// step is the next rise. It doubles with each rise, and is 1 after a fall.
	step int
	// reached is set once value calls have been under way together.
	reached bool
	// latencies are those of calls that began after changedAt, and so show what the present value does.
	latencies []time.Duration
	changedAt time.Time
	// reference is the median latency without a queue, and median the latest. Both are 0 until they are measured.
	reference, median time.Duration
	// latest is the latency of the last call to be answered, which shows a sudden slowdown long before a median does.
	latest time.Duration
	// trialFrom is the value before a fall for latency, until it is known whether that fall helped. Otherwise it is 0.
	trialFrom int

	fellAt, restUntil time.Time
	// floor is as far as one round of refusals may push the value.
	floor int
	// activeAt is when a call last ended, or the first of some began.
	activeAt time.Time
}

// New returns a Limit that never passes ceiling, for calls that time out after timeout.
func New(ceiling int, timeout time.Duration) *Limit {
	return &Limit{ceiling: ceiling, timeout: timeout, value: min(first, ceiling), step: first}
}

// Value is how many calls may be under way.
func (l *Limit) Value() int { return l.value }

// Began notes a call that makes busy calls under way.
func (l *Limit) Began(now time.Time, busy int) {
	if busy == 1 {
		l.activeAt = now
	}
	l.reached = l.reached || busy >= l.value
}

// Answered notes a call that the target took, whether it succeeded or not.
func (l *Limit) Answered(began, now time.Time) {
	l.activeAt, l.latest = now, now.Sub(began)
	if began.Before(l.changedAt) {
		return
	}
	l.latencies = append(l.latencies, l.latest)
	if len(l.latencies) >= max(l.value/2, min(l.value, first)) {
		l.judgeLatencies(now)
	}
}

// Throttled notes a call that the target refused while others were under way, which is then about what it takes.
func (l *Limit) Throttled(began, now time.Time, others int, retryAfter time.Duration) {
	l.activeAt = now
	if !began.Before(l.fellAt) {
		l.floor = l.value / 2
	}
	l.fall(now, min(l.value, max(others, l.floor)), max(l.median, retryAfter))
}

// TimedOut notes a call that got no answer in time. Calls that were under way together count once.
func (l *Limit) TimedOut(began, now time.Time) {
	l.activeAt = now
	if !began.Before(l.fellAt) && l.value > l.lowest() {
		l.fall(now, max(l.value/2, l.lowest()), 0)
	}
}

// Tick notes that time has passed with busy calls under way. Call it several times a second.
func (l *Limit) Tick(now time.Time, busy int) {
	switch silence := now.Sub(l.activeAt); {
	case busy == 0 && silence > idleLife && l.value > first:
		*l = *New(l.ceiling, l.timeout)
	case busy >= l.value && l.value < Ordinary && silence > max(stall, 2*l.latest):
		// They may hang because of their own messages, which must not keep the others waiting.
		l.activeAt = now
		l.set(now, min(2*l.value, Ordinary))
	}
}

// lowest is how far latency and timeouts may push the value.
func (l *Limit) lowest() int {
	if l.median > 0 && max(l.median, l.latest) < l.timeout/4 {
		return Ordinary
	}
	return 1
}

func (l *Limit) judgeLatencies(now time.Time) {
	slices.Sort(l.latencies)
	before, count := l.median, len(l.latencies)
	l.median = max(l.latencies[count/2], 1)
	slow := max(l.latencies[count*3/4], 1)
	l.latencies = l.latencies[:0]
	if l.reference == 0 || l.median < l.reference {
		l.reference = l.median
	}
	trialFrom, ratio := l.trialFrom, float64(l.median)/float64(l.reference)
	l.trialFrom = 0

	switch {
	case trialFrom != 0 && float64(l.median) > float64(before)*(1+float64(l.value)/float64(trialFrom))/2:
		// Latency did not fall by even half of what a queue's would. The target is just slower than it was.
		l.reference = l.median
		l.set(now, trialFrom)
	case ratio > queueRatio && l.value > l.lowest():
		from := l.value
		l.fall(now, max(l.value*2/3, l.lowest()), l.median)
		l.trialFrom = from
	case ratio > flatRatio && l.value <= l.lowest():
		l.reference = l.median
	case ratio <= flatRatio && l.reached && !now.Before(l.restUntil):
		// Even if the further calls only queue, the slower ones must stay well within the timeout.
		safe := min(float64(l.value)*float64(l.timeout)/2/float64(slow), math.MaxInt32)
		if higher := min(l.value+l.step, int(safe), l.ceiling); higher > l.value {
			l.step = min(2*l.step, higher)
			l.set(now, higher)
		}
	}
}

// fall lowers the value, and keeps it from rising for restRounds times round.
func (l *Limit) fall(now time.Time, value int, round time.Duration) {
	l.step, l.fellAt = 1, now
	if until := now.Add(min(restRounds*min(round, longestRest), longestRest)); until.After(l.restUntil) {
		l.restUntil = until
	}
	l.set(now, value)
}

func (l *Limit) set(now time.Time, value int) {
	l.value, l.changedAt = min(max(value, 1), l.ceiling), now
	l.latencies, l.reached, l.trialFrom = l.latencies[:0], false, 0
}
