package route

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/reprise-mq/reprise"
)

// maxRetryAfter keeps a wrong Retry-After from hiding a message for years.
const maxRetryAfter = 24 * time.Hour

// Outcome is how an attempt ended. The values are stored.
type Outcome string

// The outcomes of an attempt.
const (
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	// Held is a failure during an outage. It uses up no retry.
	Held Outcome = "held"
	// Unknown is an attempt that may have taken effect, on a route that is unsafe to repeat.
	Unknown Outcome = "unknown"
	// HandedBack means that the broker stored the message for its consumer group.
	HandedBack Outcome = "handed_back"
)

// Reason is why a message was parked. The values are stored.
type Reason string

// The reasons for parking.
const (
	Exhausted      Reason = "exhausted"
	Permanent      Reason = "permanent"
	TooOld         Reason = "max_age"
	RedriveFailed  Reason = "redrive_failed"
	OutcomeUnknown Reason = "outcome_unknown"
	Conflict       Reason = "conflict"
	Bounced        Reason = "bounced"
	Undecodable    Reason = "undecodable"
	ByOperator     Reason = "operator"
	WorkflowEnded  Reason = "workflow_ended"
	Expired        Reason = "expired"
	Imported       Reason = "imported"
)

// Interrupted is the error and the cause of a delivery that began and never reported back.
const Interrupted = "outcome unknown: the process stopped in mid-delivery"

// MaxError is how many bytes of an error's text are kept with an attempt.
const MaxError = 8 << 10

// Place is where a broker stored a hand-back for a consumer group.
type Place struct {
	Group, Broker, Topic string
	Queue                int32
	// Offset is negative until the broker has put the message in a queue.
	Offset int64
	// RetriesLeft counts the failures that the consumer would still send round the broker.
	RetriesLeft int32
}

// Result is what happened in one attempt.
type Result struct {
	// Outcome is empty when no attempt was made.
	Outcome Outcome
	Error   string
	// Cause is empty if the attempt says nothing new of why the message fails.
	Cause    string
	Duration time.Duration
	// Park, if set, rules out further retries.
	Park       Reason
	RetryAfter time.Duration
	// Missed means that the target did not take the call.
	Missed bool
	// StoredAt is where a hand-back went, if that is known.
	StoredAt Place
}

// Finished reports whether the message needs nothing more from Reprise.
func (r Result) Finished() bool { return r.Outcome == Succeeded || r.Outcome == HandedBack }

// Heed takes in what a handler's error asks for: a longer wait, or no more retries.
func (r *Result) Heed(err error) {
	if after, ok := errors.AsType[*reprise.RetryAfterError](err); ok {
		r.RetryAfter = after.Wait
	}
	if _, ok := errors.AsType[*reprise.PermanentError](err); ok {
		r.Park = Permanent
	}
}

// Progress is where a message stood in its round of retries when it was attempted.
type Progress struct {
	// Retry is which retry the attempt was; 0 is a first delivery or a redrive.
	Retry int
	Age   time.Duration
	// Once is true for a redrive without a new round.
	Once bool
}

// Verdict is what follows an attempt that did not finish the message: it is
// parked if Park is set, and otherwise tried again after Wait.
type Verdict struct {
	Park Reason
	Wait time.Duration
	// Retry is which retry comes next.
	Retry int
}

// Decide applies a policy to a result that is not Finished.
func Decide(policy reprise.Policy, at Progress, result Result) Verdict {
	retryAfter := min(result.RetryAfter, maxRetryAfter)
	switch {
	case result.Park != "":
		return Verdict{Park: result.Park}
	case result.Outcome == "" || result.Outcome == Held:
		return Verdict{Retry: at.Retry, Wait: retryAfter}
	case at.Once:
		return Verdict{Park: RedriveFailed}
	case at.Retry >= policy.MaxRetries():
		return Verdict{Park: Exhausted}
	}
	wait := policy.Wait(at.Retry + 1)
	wait = max(wait+time.Duration(rand.Float64()*policy.Jitter()*float64(wait)), retryAfter)
	if policy.MaxAge() > 0 && at.Age+wait > policy.MaxAge() {
		return Verdict{Park: TooOld}
	}
	return Verdict{Retry: at.Retry + 1, Wait: wait}
}

// TimeLeft is how much longer a message may wait for its attempt, as it does while its route is held. Once that is
// negative, the message is parked as TooOld instead. limited is false if the message may wait for ever.
func TimeLeft(policy reprise.Policy, at Progress) (left time.Duration, limited bool) {
	// A retry that is due just within the limit may wait for others in its cohort, and then for its timer.
	allowance := BatchingDelay(policy.MaxAge()) + time.Second
	return policy.MaxAge() + allowance - at.Age, policy.MaxAge() > 0 && !at.Once
}

// BatchingDelay is how far past its due time a message may wait, so that it is attempted together
// with others that fall due just after it: a twentieth of its wait, from one second to thirty.
func BatchingDelay(wait time.Duration) time.Duration {
	return min(max(wait/20, time.Second), 30*time.Second)
}
