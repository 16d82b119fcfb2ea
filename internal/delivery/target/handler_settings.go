package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// Every setting here is local to the transaction, because a pooler may give the session to someone else after it.

// ownRole undoes SET ROLE and SET SESSION AUTHORIZATION.
const ownRole = `set local session authorization default; set local role to default`

// begin starts a handler's transaction, with the role and search path that the connection began with, whatever
// earlier handlers have set. Reprise's tables refuse changes while reprise.in_handler is on. It runs no query in
// the transaction, after which the handler could not choose an isolation level.
func begin(ctx context.Context, conn *pgx.Conn) (pgx.Tx, error) {
	if server := conn.PgConn(); server.ParameterStatus("default_transaction_read_only") == "on" ||
		server.ParameterStatus("in_hot_standby") == "on" {
		// Every handler would fail on this connection. A new one may reach a server that can write.
		_ = conn.Close(ctx)
		return nil, errors.New("the connection to Postgres is read-only")
	}
	path, err := handlerSearchPath(ctx, conn)
	if err != nil {
		return nil, err
	}
	sql := "begin; " + ownRole + "; set local reprise.in_handler = on; set local search_path = " + path
	if deadline, ok := ctx.Deadline(); ok {
		// Postgres ends the transaction of a frozen process, whose locks would keep the next attempt waiting.
		idle := max(time.Until(deadline), 0) + time.Second
		sql += fmt.Sprintf("; set local idle_in_transaction_session_timeout = %d", min(idle.Milliseconds(), math.MaxInt32))
	}
	return conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: sql})
}

// takeBack readies a handler's transaction for the done mark. Deferred constraints and triggers are the handler's
// work, so they run first, with its role and settings.
func takeBack(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, `set constraints all immediate; `+ownRole+`; set local search_path to default;
		set local statement_timeout to default; set local lock_timeout to default; set local reprise.in_handler = off`)
	return err
}

// pathEntry matches one schema in a search path, quoted or not.
var pathEntry = regexp.MustCompile(`(?:"[^"]*")+|[^,\s]+`)

// handlerSearchPath is the connection's first search path, as SQL, with Reprise's schema moved to the end if it is
// there, so that it hides none of the user's tables. For the role "reprise", Postgres's default of "$user" is that
// schema, and so that role's own tables may be in it.
func handlerSearchPath(ctx context.Context, conn *pgx.Conn) (string, error) {
	const key = "reprise.search_path"
	remembered := conn.PgConn().CustomData()
	if path, ok := remembered[key].(string); ok {
		return path, nil
	}
	var setting, role string
	err := conn.QueryRow(ctx, `select current_setting('search_path'), current_user`, pgx.QueryExecModeExec).
		Scan(&setting, &role)
	if err != nil {
		return "", err
	}
	var first, last []string
	for _, schema := range pathEntry.FindAllString(setting, -1) {
		if !strings.HasPrefix(schema, `"`) {
			schema = pgx.Identifier{strings.ToLower(schema)}.Sanitize()
		}
		switch {
		case schema == `"reprise"`, schema == `"$user"` && role == "reprise":
			last = []string{`"reprise"`}
		case schema != `""`:
			first = append(first, schema)
		}
	}
	path := cmp.Or(strings.Join(slices.Concat(first, last), ", "), `''`)
	remembered[key] = path
	return path, nil
}
