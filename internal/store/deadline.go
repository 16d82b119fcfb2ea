package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// deadline gives each statement and batch of a pool a time limit. Without one, a Postgres
// that vanishes without closing its connections is waited for until TCP gives up, some 15 minutes.
type deadline time.Duration

type (
	cancelKey    struct{}
	unlimitedKey struct{}
)

// withoutDeadline is for statements whose time grows with the tables, as a migration's does.
func withoutDeadline(ctx context.Context) context.Context {
	return context.WithValue(ctx, unlimitedKey{}, true)
}

func (d deadline) start(ctx context.Context) context.Context {
	if ctx.Value(unlimitedKey{}) != nil {
		return ctx
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(d))
	return context.WithValue(ctx, cancelKey{}, cancel)
}

func (deadline) end(ctx context.Context) {
	if cancel, limited := ctx.Value(cancelKey{}).(context.CancelFunc); limited {
		cancel()
	}
}

// The methods of pgx.QueryTracer and pgx.BatchTracer. pgx runs the call under the context that they return.

func (d deadline) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return d.start(ctx)
}

func (d deadline) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryEndData) {
	d.end(ctx)
}

func (d deadline) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	return d.start(ctx)
}

func (deadline) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}

func (d deadline) TraceBatchEnd(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchEndData) {
	d.end(ctx)
}
