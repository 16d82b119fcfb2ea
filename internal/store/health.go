package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Overdue is a route's messages whose time has come.
type Overdue struct {
	// Longest is how long ago the most overdue one that has no attempt under way should have had it.
	Longest time.Duration
	// Messages counts them, with those that are being attempted.
	Messages int
}

// Overdue has an entry for each route that has such messages. It reads the whole
// backlog, because an index on due_at would slow every retry.
func (s *Store) Overdue(ctx context.Context) (map[string]Overdue, error) {
	rows, err := s.pool.Query(ctx, `
		select route, coalesce(now() - min(due_at) filter (where not `+isClaimed("true")+`), '0'), count(*)
		from reprise.ledger l
		where route = any(array(select name from reprise.routes)) and state in ('waiting', 'redriving') and due_at < now()
		group by route`)
	if err != nil {
		return nil, err
	}
	var (
		name    string
		one     Overdue
		overdue = map[string]Overdue{}
	)
	_, err = pgx.ForEachRow(rows, []any{&name, &one.Longest, &one.Messages}, func() error {
		overdue[name] = one
		return nil
	})
	return overdue, err
}

// durabilityOff lists those of the settings that keep a commit through a crash which are off.
const durabilityOff = `array(select name from unnest('{fsync,full_page_writes,synchronous_commit}'::text[]) name
	where current_setting(name) = 'off')`

// DurabilityOff is Server.SettingsOff alone.
func (s *Store) DurabilityOff(ctx context.Context) (settings []string, err error) {
	err = s.pool.QueryRow(ctx, `select `+durabilityOff).Scan(&settings)
	return settings, err
}

// Server is what Postgres says of itself and of this user's rights.
type Server struct {
	Version, User, Encoding string
	// SettingsOff are those of the settings that keep a commit through a crash which are off.
	SettingsOff     []string
	Autovacuum      bool
	ReadOnly        bool
	FreeConnections int
	// Forbidden are Reprise's tables and sequences that the user lacks a right on.
	Forbidden []string
}

// DescribeServer works with or without Reprise's tables.
func (s *Store) DescribeServer(ctx context.Context) (Server, error) {
	rows, err := s.pool.Query(ctx, `
		select current_setting('server_version'), quote_ident(current_user), current_setting('server_encoding'),
			`+durabilityOff+`,
			current_setting('autovacuum')::boolean, current_setting('transaction_read_only')::boolean,
			current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
				- (select sum(numbackends) from pg_stat_database),
			array(select relname::text from pg_class c join pg_namespace n on n.oid = relnamespace
				where nspname = 'reprise' and case
					when relkind not in ('r', 'p', 'S') or relispartition then false
					when not has_schema_privilege(n.oid, 'usage') then true
					when relname = 'migrations' then not has_table_privilege(c.oid, 'select')
					when relkind <> 'S' then not (select bool_and(has_table_privilege(c.oid, p))
						from unnest('{select,insert,update,delete}'::text[]) p)
					-- An identity column needs no right on its sequence.
					when exists (select from pg_depend where objid = c.oid and deptype = 'i') then false
					else not has_sequence_privilege(c.oid, 'usage') end
				order by 1)`)
	if err != nil {
		return Server{}, err
	}
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Server])
}
