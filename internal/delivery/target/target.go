// Package target delivers one message to where a route sends it.
package target

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise"
)

// Target makes one delivery, and returns by the time ctx ends. A nil error is
// success. Besides the errors below it may return reprise.Permanent and
// reprise.RetryAfter. An error's first line is its summary.
type Target interface {
	Deliver(ctx context.Context, d *Delivery) error
}

// Delivery is one attempt at one message.
type Delivery struct {
	Message *reprise.Message
	// Record is the stored message's ID, or 0 in a first delivery.
	Record int64
	// MarkDone records success inside a transaction, so that both commit or neither does.
	MarkDone func(ctx context.Context, tx pgx.Tx) error
}

// What an error can say about an attempt. Attach them with Mark.
var (
	// ErrUnreachable counts toward the route's breaker.
	ErrUnreachable = errors.New("the target is unreachable")
	// ErrUncertain means that the delivery may have taken effect.
	ErrUncertain = errors.New("the outcome is unknown")
	// ErrNotAttempted is Reprise's own trouble. Nothing took effect, and no retry is used up.
	ErrNotAttempted = errors.New("no attempt was made")
	// ErrHandedBack is no failure: the message is stored for a consumer, which has yet to handle it.
	ErrHandedBack = errors.New("handed back")
)

// Mark returns an error that reads like err and also matches each of kinds.
func Mark(err error, kinds ...error) error {
	return &marked{append(kinds, err)}
}

type marked struct{ errs []error }

func (m *marked) Error() string   { return m.errs[len(m.errs)-1].Error() }
func (m *marked) Unwrap() []error { return m.errs }
