// Package reprisetest runs a handler through a retry policy without servers and without waiting.
package reprisetest

import (
	"context"
	"time"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/route"
)

// Ending is how a message's retries ended. All but Succeeded are the reason that its dead letter would show.
type Ending string

// The endings of a run.
const (
	Succeeded Ending = "succeeded"
	// Exhausted means that the last retry failed.
	Exhausted Ending = "exhausted"
	// Permanent means that the handler returned reprise.Permanent.
	Permanent Ending = "permanent"
	// TooOld means that the next retry would have come after the policy's maximum age.
	TooOld Ending = "max_age"
)

// Result is what Reprise would have done with a message.
type Result struct {
	Ending Ending
	// Attempts counts the calls to the handler.
	Attempts int
	// Errors has the error of each call that failed. A panic is an error with its stack.
	Errors []error
	// Waits has the wait before each retry.
	Waits []time.Duration
}

// Run delivers m to handle until it succeeds or the policy parks it, skipping the waits. It sets
// m.Attempt for each call, and m.IdempotencyKey if that is empty. Calls take no time toward a maximum age.
//
// It returns an error only if the policy is not valid or ctx ends.
// To run a reprise.TxHandler, wrap it in a Handler that gives it a transaction of your own.
func Run(ctx context.Context, policy reprise.Policy, m reprise.Message, handle reprise.Handler) (Result, error) {
	var (
		result Result
		at     route.Progress
	)
	if err := policy.Validate(); err != nil {
		return result, err
	}
	if m.IdempotencyKey == "" {
		m.IdempotencyKey = (&route.Spec{Name: m.Route}).Identify(&m, "").Key.String()
	}
	for {
		result.Attempts++
		delivered := m
		delivered.Attempt = result.Attempts
		err := target.Handler(handle).Deliver(ctx, &target.Delivery{Message: &delivered})
		if ctx.Err() != nil {
			return result, ctx.Err()
		}
		if err == nil {
			result.Ending = Succeeded
			return result, nil
		}
		result.Errors = append(result.Errors, err)
		failure := route.Result{Outcome: route.Failed}
		failure.Heed(err)
		verdict := route.Decide(policy, at, failure)
		if verdict.Park != "" {
			result.Ending = Ending(verdict.Park)
			return result, nil
		}
		result.Waits = append(result.Waits, verdict.Wait)
		at.Retry, at.Age = verdict.Retry, at.Age+verdict.Wait
	}
}
