// Package target delivers one message to where a route sends it.
package target

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"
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
	// Key is the message's dedupe key. Unlike its IdempotencyKey, no edit changes it.
	Key uuid.UUID
	// MarkDone records success inside a transaction, so that both commit or neither does.
	MarkDone func(ctx context.Context, tx pgx.Tx) error
}

// What an error can say about an attempt. Attach them with Mark.
var (
	// ErrUnreachable means that the target did not take the call, be it for an outage or for this message.
	// The next three are kinds of it that say more.
	ErrUnreachable = errors.New("the target is unreachable")
	// ErrDown cannot have been caused by the message, as when no connection could be made.
	ErrDown = fmt.Errorf("%w: it is down", ErrUnreachable)
	// ErrThrottled asks for fewer calls.
	ErrThrottled = fmt.Errorf("%w: it is throttling", ErrUnreachable)
	// ErrUnauthorized refuses the route's credentials.
	ErrUnauthorized = fmt.Errorf("%w: it refuses the credentials", ErrUnreachable)
	// ErrUncertain means that the delivery may have taken effect.
	ErrUncertain = errors.New("the outcome is unknown")
	// ErrNotAttempted is Reprise's own trouble. Nothing took effect, and no retry is used up.
	ErrNotAttempted = errors.New("no attempt was made")
	// ErrNoWay means that nothing was sent, since nothing could reach the target. It is not why the message fails.
	ErrNoWay = errors.New("there is no way to the target")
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
