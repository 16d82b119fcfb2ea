package reprise

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Message is a RocketMQ message as its producer sent it, plus what Reprise
// knows about the delivery in hand. A handler must not modify it.
type Message struct {
	// ID is the producer's message ID. RocketMQ does not keep it unique.
	ID         string
	Topic      string
	Tag        string
	Keys       []string
	Properties map[string]string
	// Body is never compressed, whatever the producer did on the wire.
	Body []byte
	Flag int32
	// BornAt is when the producer sent the message, or zero if unknown.
	BornAt time.Time

	// Route names the route that is delivering the message.
	Route string
	// Attempt counts deliveries from 1, including this one and any that were
	// made before the message reached Reprise.
	Attempt int
	// IdempotencyKey is the same for every attempt, redrive and duplicate of
	// the message, until an operator edits it. Pass it on to services that accept one.
	IdempotencyKey string
}

// Handler processes one message. Returning nil finishes the message; an error
// or a panic schedules the next retry. ctx ends at the route's timeout.
//
// A handler runs at least once per message: a crash or a timeout can repeat it.
type Handler func(ctx context.Context, m *Message) error

// TxHandler is a Handler whose writes through tx commit together with the
// message's done mark, so they happen exactly once. It must not commit or roll
// back tx.
type TxHandler func(ctx context.Context, tx pgx.Tx, m *Message) error
