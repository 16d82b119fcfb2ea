package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// A Store opens up to defaultConnections, or the URL's pool_max_conns. It cannot do with under fewestConnections.
	defaultConnections = 16
	fewestConnections  = 4
	pingTimeout        = 5 * time.Second
)

// Open prepares connections to the database without making one yet.
func Open(ctx context.Context, url string) (*Store, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	keepsConnection := config.ConnConfig.OnPgError
	config.ConnConfig.OnPgError = func(conn *pgconn.PgConn, refusal *pgconn.PgError) bool {
		// A connection that was opened during a failover stays read-only after it, so it is replaced.
		return refusal.Code != readOnly && keepsConnection(conn, refusal)
	}
	forSearches := config.Copy()
	forSearches.MaxConns = config.MaxConns / 2
	config.MaxConns -= forSearches.MaxConns
	config.ConnConfig.Tracer, forSearches.ConnConfig.Tracer = deadline(workTimeout), deadline(searchTimeout)
	hot, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(ctx, forSearches)
	if err != nil {
		hot.Close()
		return nil, err
	}
	return &Store{hot: hot, pool: pool}, nil
}

// parseURL gives what the URL leaves out Reprise's defaults, in place of pgx's.
func parseURL(url string) (*pgxpool.Config, error) {
	if url == "" {
		return nil, errors.New("no database: set DATABASE_URL, such as postgres://reprise@localhost/reprise")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("read the database URL: %w", err)
	}
	// The layer below knows neither of these settings, so it shows whether they were given.
	plain, err := pgconn.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("read the database URL: %w", err)
	}
	if plain.RuntimeParams["pool_max_conns"] == "" {
		config.MaxConns = defaultConnections
	}
	config.MaxConns = max(config.MaxConns, fewestConnections)
	if plain.RuntimeParams["default_query_exec_mode"] == "" {
		// This prepares no statement by name, which a pooler would leave on a shared connection.
		// It also plans each statement anew, so no plan outlives the size of table that it was made for.
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	config.PingTimeout = pingTimeout
	return config, nil
}

// Connections is how many the Store opens at most, apart from handlers' pools.
func (s *Store) Connections() int { return int(s.hot.Config().MaxConns + s.pool.Config().MaxConns) }

// HandlerPool opens up to size connections for handlers' transactions, apart from Reprise's own. The caller closes it.
func (s *Store) HandlerPool(ctx context.Context, size int) (*pgxpool.Pool, error) {
	config, err := parseURL(s.pool.Config().ConnString())
	if err != nil {
		return nil, err
	}
	config.MaxConns, config.MinConns, config.MinIdleConns = int32(size), 0, 0
	config.MaxConnIdleTime = time.Minute
	return pgxpool.NewWithConfig(ctx, config)
}

// MaxConnections is how many connections Postgres allows in all.
func (s *Store) MaxConnections(ctx context.Context) (n int, err error) {
	err = s.pool.QueryRow(ctx, `select current_setting('max_connections')::int`).Scan(&n)
	return n, err
}
