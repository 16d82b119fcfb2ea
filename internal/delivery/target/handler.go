package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/reprise-mq/reprise"
)

// commitTimeout bounds the done mark and the commit, which the route's timeout does not cover.
const commitTimeout = 5 * time.Second

// inProcess runs Go code as a Target. Go cannot stop a function that ignores its
// context, so at the timeout it is left running and its answer is ignored.
type inProcess reprise.Handler

func (run inProcess) Deliver(ctx context.Context, d *Delivery) error {
	answer := make(chan error, 1)
	go func() {
		err := errors.New("the handler ended its goroutine without returning")
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
			}
			answer <- err
		}()
		err = run(ctx, d.Message)
	}()
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Handler delivers to a Go function. A panic is a failure, with its stack.
func Handler(handle reprise.Handler) Target { return inProcess(handle) }

// Beginner is a connection pool to the database that holds Reprise's tables.
type Beginner interface {
	Begin(ctx context.Context) (pgx.Tx, error)
}

// TxHandler delivers to a Go function inside a transaction that also carries the done mark.
func TxHandler(db Beginner, handle reprise.TxHandler) Target { return txHandler{db, handle} }

type txHandler struct {
	db     Beginner
	handle reprise.TxHandler
}

// Deliver begins and commits outside the handler's run, so that a slow Postgres is never taken for a slow handler.
func (h txHandler) Deliver(ctx context.Context, d *Delivery) error {
	tx, err := h.db.Begin(ctx)
	if err != nil {
		return Mark(err, ErrNotAttempted)
	}
	conn := tx.Conn().PgConn()
	socket, returned := conn.Conn(), make(chan struct{})
	err = Handler(func(ctx context.Context, m *reprise.Message) error {
		defer close(returned)
		return h.handle(ctx, handlerTx{tx}, m)
	}).Deliver(ctx, d)
	select {
	case <-returned:
	default:
		// Only the socket is safe to touch while the handler runs. Closing it frees the handler's locks.
		_ = socket.Close()
		go func() {
			<-returned
			_ = tx.Rollback(ctx) // fails, and gives the pool its place back
		}()
		return err
	}

	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	// Rollback does nothing after a commit, and closes the connection if it fails.
	defer func() { _ = tx.Rollback(ending) }()
	switch {
	case ctx.Err() != nil:
		// Running out of time is the handler's failure, whatever that did to the connection.
		return cmp.Or(err, ctx.Err())
	case conn.IsClosed():
		return h.judgeClosed(ending, tx, err)
	case err != nil:
		return err
	case conn.IsBusy():
		return errors.New("the handler returned nil without closing its rows or batch, so nothing was committed")
	case conn.TxStatus() == 'E':
		return errors.New("the handler returned nil although one of its statements failed, so nothing was committed")
	}
	if err := d.MarkDone(ending, tx); err != nil {
		return Mark(err, ErrNotAttempted)
	}
	return commit(ending, tx)
}

// judgeClosed decides whose fault it is that a handler's connection has closed. pgx closes one whenever a
// statement's context ends, and the handler's error need not say so. The attempt counts, unless the error
// shows that the other end broke the connection, or Postgres is down.
func (h txHandler) judgeClosed(ctx context.Context, tx pgx.Tx, err error) error {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return err
	}
	if brokenByPeer(err) {
		return Mark(err, ErrNotAttempted)
	}
	err = cmp.Or(err, errors.New("the handler returned nil although its connection had closed, so nothing was committed"))
	_ = tx.Rollback(ctx) // fails, and gives the pool its place back
	probe, down := h.db.Begin(ctx)
	if down != nil {
		return Mark(err, ErrNotAttempted)
	}
	_ = probe.Rollback(ctx)
	return err
}

func brokenByPeer(err error) bool {
	network, isNetwork := errors.AsType[*net.OpError](err)
	refusal, isRefusal := errors.AsType[*pgconn.PgError](err)
	const shuttingDown = "57P"
	return errors.Is(err, io.ErrUnexpectedEOF) || isNetwork && !network.Timeout() || isRefusal && strings.HasPrefix(refusal.Code, shuttingDown)
}

// commit tells the handler's faults, such as a deferred constraint, from a lost connection.
func commit(ctx context.Context, tx pgx.Tx) error {
	err := tx.Commit(ctx)
	var refusal interface{ SQLState() string }
	const operatorIntervention = "57"
	if err == nil || errors.As(err, &refusal) && refusal.SQLState()[:2] != operatorIntervention {
		return err
	}
	// If the commit did go through, so did the done mark, and nothing will be repeated.
	return Mark(err, ErrNotAttempted)
}

// handlerTx keeps a handler from committing its writes without the done mark.
type handlerTx struct{ pgx.Tx }

var errTxOwned = errors.New("a handler must not end its transaction: return nil to commit or an error to roll back")

func (handlerTx) Commit(context.Context) error   { return errTxOwned }
func (handlerTx) Rollback(context.Context) error { return errTxOwned }
