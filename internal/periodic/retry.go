package periodic

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Backoff is the first and the longest pause between tries. Pauses grow from one to
// the other, and vary at random so that callers who failed together do not try again together.
type Backoff struct{ First, Longest time.Duration }

// Retry calls try until it returns nil or an error from Final, or until ctx ends. It returns that error, or ctx's.
func (b Backoff) Retry(ctx context.Context, try func() error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = b.First, b.Longest
	operation := func() (struct{}, error) { return struct{}{}, try() }
	_, err := backoff.Retry(ctx, operation, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	return err
}

// Final marks an error that another try would not cure. Final(nil) is nil.
func Final(err error) error { return backoff.Permanent(err) }
