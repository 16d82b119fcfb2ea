package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// HandlerPool opens up to size connections for handlers' transactions, apart from Reprise's own. The caller closes it.
func (s *Store) HandlerPool(ctx context.Context, size int) (*pgxpool.Pool, error) {
	// From the URL again, so that handlers get pgx's own defaults.
	config, err := pgxpool.ParseConfig(s.pool.Config().ConnString())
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
