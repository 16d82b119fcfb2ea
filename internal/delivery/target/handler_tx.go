package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/reprise-mq/reprise"
)

const (
	// commitTimeout bounds the done mark and the commit, which the route's timeout does not cover.
	commitTimeout = 5 * time.Second
	// maxExcused bounds the messages that a route remembers having excused.
	maxExcused = 10_000
)

// Beginner is a connection pool to the database that holds Reprise's tables.
type Beginner interface {
	Begin(ctx context.Context) (pgx.Tx, error)
	Acquire(ctx context.Context) (*pgxpool.Conn, error)
}

// TxHandler delivers to a Go function inside a transaction that also carries the done mark.
func TxHandler(db Beginner, handle reprise.TxHandler) Target {
	return &txHandler{db: db, handle: handle, excused: map[string]bool{}}
}

type txHandler struct {
	db     Beginner
	handle reprise.TxHandler

	mu sync.Mutex
	// excused has the idempotency keys of the messages whose last failure could have been Postgres's.
	excused map[string]bool
}

// Deliver begins and commits outside the handler's run, so that a slow Postgres is never taken for a slow handler.
func (h *txHandler) Deliver(ctx context.Context, d *Delivery) error {
	pooled, err := h.db.Acquire(ctx)
	if err != nil {
		return Mark(err, ErrNotAttempted)
	}
	defer pooled.Release()
	conn := pooled.Conn().PgConn()
	tx, err := begin(ctx, pooled.Conn())
	if err != nil {
		return Mark(err, ErrNotAttempted)
	}
	socket, returned := conn.Conn(), make(chan struct{})
	err = Handler(func(ctx context.Context, m *reprise.Message) error {
		defer close(returned)
		return h.run(ctx, tx, m)
	}).Deliver(ctx, d)
	select {
	case <-returned:
	default:
		// The handler may never return, so the pool gets its place back now. Only the socket is safe to
		// touch while the handler runs. Closing it frees the handler's locks.
		abandoned := pooled.Hijack()
		_ = socket.Close()
		go func() {
			<-returned
			_ = abandoned.Close(ctx)
		}()
		return err
	}

	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	if ctx.Err() != nil {
		// Running out of time is the handler's failure, whatever that did to the connection.
		_ = tx.Rollback(ending)
		return cmp.Or(err, ctx.Err())
	}
	suspectPostgres := conn.IsClosed() && brokenByPeer(err)
	if err == nil {
		if err = d.MarkDone(ending, tx); err == nil {
			h.setExcused(d.Message, false)
			return commit(ending, tx)
		}
		if _, refused := errors.AsType[*pgconn.PgError](err); !refused && !brokenByPeer(err) {
			// The attempt has lost its claim, or Postgres is slow.
			_ = tx.Rollback(ending)
			return Mark(err, ErrNotAttempted)
		}
		suspectPostgres = brokenByPeer(err) || hasSQLState(err, transactionRollback, insufficientResources, systemError)
		err = fmt.Errorf("the handler's transaction could not take the done mark, so nothing was committed: %w", err)
	}
	lost := conn.IsClosed()
	_ = tx.Rollback(ending) // If it fails, it closes the connection.
	pooled.Release()
	// pgx closes a connection whenever a statement's context ends, which says nothing about Postgres.
	cancelled := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	if lost && !cancelled && h.postgresIsDown(ending) {
		return Mark(err, ErrNotAttempted)
	}
	// A handler can cause the same errors as a restart of Postgres does, but it causes them every time.
	if already := h.setExcused(d.Message, suspectPostgres); suspectPostgres && !already {
		return Mark(err, ErrNotAttempted)
	}
	return err
}

// run calls the handler, and returns nil if it leaves a transaction that is ready for the done mark.
func (h *txHandler) run(ctx context.Context, tx pgx.Tx, m *reprise.Message) error {
	conn := tx.Conn().PgConn()
	err := h.handle(ctx, handlerTx{tx}, m)
	switch {
	case conn.IsClosed():
		return cmp.Or(err,
			errors.New("the handler returned nil although its connection had closed, so nothing was committed"))
	case conn.TxStatus() == 'I':
		// Another attempt could repeat what the handler has committed.
		return reprise.Permanent(errors.Join(errTxEnded, err))
	case err != nil:
		return err
	case conn.IsBusy():
		return errors.New("the handler returned nil without closing its rows or batch, so nothing was committed")
	case conn.TxStatus() == 'E':
		return errors.New("the handler returned nil although one of its statements failed, so nothing was committed")
	}
	return takeBack(ctx, tx)
}

// setExcused records whether m's latest failure could be Postgres's, and reports the same of the one before.
func (h *txHandler) setExcused(m *reprise.Message, excused bool) (already bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	already = h.excused[m.IdempotencyKey]
	delete(h.excused, m.IdempotencyKey)
	if excused {
		if len(h.excused) == maxExcused {
			clear(h.excused)
		}
		h.excused[m.IdempotencyKey] = true
	}
	return already
}

func (h *txHandler) postgresIsDown(ctx context.Context) bool {
	probe, err := h.db.Begin(ctx)
	if err == nil {
		_ = probe.Rollback(ctx)
	}
	return err != nil
}

// SQLSTATE codes and classes.
const (
	transactionRollback   = "40"
	insufficientResources = "53"
	operatorIntervention  = "57"
	shuttingDown          = "57P"
	systemError           = "58"
)

func hasSQLState(err error, prefixes ...string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(refusal.Code, prefix) })
}

func brokenByPeer(err error) bool {
	network, isNetwork := errors.AsType[*net.OpError](err)
	return errors.Is(err, io.ErrUnexpectedEOF) || isNetwork && !network.Timeout() || hasSQLState(err, shuttingDown)
}

// commit tells the handler's faults, such as a serialization failure, from a lost connection.
func commit(ctx context.Context, tx pgx.Tx) error {
	err := tx.Commit(ctx)
	if _, refused := errors.AsType[*pgconn.PgError](err); err == nil || refused && !hasSQLState(err, operatorIntervention) {
		return err
	}
	// If the commit did go through, so did the done mark, and nothing will be repeated.
	return Mark(err, ErrNotAttempted)
}

// handlerTx keeps a handler from committing its writes without the done mark.
type handlerTx struct{ pgx.Tx }

var (
	errTxOwned = errors.New("a handler must not end its transaction: return nil to commit or an error to roll back")
	errTxEnded = errors.New("the handler ended its transaction with SQL of its own, so its writes may or may not " +
		"be committed: check them before a redrive, and remove the COMMIT or ROLLBACK")
)

func (handlerTx) Commit(context.Context) error   { return errTxOwned }
func (handlerTx) Rollback(context.Context) error { return errTxOwned }
