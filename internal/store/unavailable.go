package store

import (
	"errors"
	"io"
	"net"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

// readOnly is what Postgres answers to a write on a standby, or while a failover has it refuse writes.
const readOnly = "25006"

// Unavailable reports whether err means that Postgres could not be reached or
// could not do the work just then, as opposed to refusing the work itself.
func Unavailable(err error) bool {
	if _, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return true
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		// Connection, rollback (such as a deadlock), resources, shutdown.
		return slices.Contains([]string{"08", "40", "53", "57"}, refusal.Code[:2]) || refusal.Code == readOnly
	}
	_, network := errors.AsType[net.Error](err)
	return network || pgconn.SafeToRetry(err) || errors.Is(err, io.ErrUnexpectedEOF)
}

// Passing reports whether a write that failed is worth repeating as it is. It is
// not if Postgres objects to the values, or a statement does not fit the tables.
func Passing(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return !errors.Is(err, errTransition)
	}
	return !slices.Contains([]string{"22", "23", "42", "54"}, refusal.Code[:2])
}

// Refused reports whether Postgres turned down the user, password, database or
// a privilege, which waiting will not cure.
func Refused(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains([]string{"28000", "28P01", "3D000", "42501"}, pgErr.Code)
}
