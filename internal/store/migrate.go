package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"golang.org/x/time/rate"

	"github.com/reprise-mq/reprise/schema"
)

// migrationLock is the advisory lock under which replicas take turns: "reprise" in ASCII.
const migrationLock = 0x72657072697365

// ErrSchema means that the tables are not the ones this build was written for.
var ErrSchema = errors.New("wrong database schema")

// Migrate brings the tables up to date. Replicas may call it at the same time, and after an
// interruption it goes on from where it was. It leaves a newer schema as it is.
func (s *Store) Migrate(ctx context.Context) error {
	ctx = withoutDeadline(ctx)
	turn, err := s.lockMigrations(ctx)
	if err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	defer func() { _ = turn.Rollback(ctx) }() // If that fails, the connection is closed, which frees the lock too.

	// "if not exists" would need the right to create schemas even where this one is there.
	_, err = s.pool.Exec(ctx, `do $$ begin if to_regnamespace('reprise') is null then create schema reprise; end if; end $$`)
	if err != nil {
		return fmt.Errorf("create the schema reprise (or have an administrator create it for this role): %w", err)
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, stdlib.OpenDBFromPool(s.pool), schema.Migrations,
		goose.WithTableName("reprise.migrations"), goose.WithDisableGlobalRegistry(true),
		goose.WithGoMigrations(goose.NewGoMigration(copyV1Version, &goose.GoFunc{RunDB: copyV1Messages}, nil)))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	if err = errors.Join(err, provider.Close()); err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	return s.CheckSchema(ctx)
}

// lockMigrations waits for other migrations to end, and keeps new ones waiting until the returned
// transaction ends. A session's lock would stay behind on a pooler's connection.
func (s *Store) lockMigrations(ctx context.Context) (pgx.Tx, error) {
	tx, err := s.hot.BeginTx(ctx, pgx.TxOptions{BeginQuery: `begin isolation level read committed;
		set local idle_in_transaction_session_timeout = 0; set local statement_timeout = 0; set local lock_timeout = 0`})
	if err != nil {
		return nil, err
	}
	if _, err := tx.Exec(ctx, fmt.Sprintf(`select pg_advisory_xact_lock(%d)`, migrationLock)); err != nil {
		return nil, errors.Join(err, tx.Rollback(ctx))
	}
	return tx, nil
}

const (
	// copyV1Version is the migration that has no file, because it takes many transactions.
	copyV1Version = 6
	copyV1Batch   = 10_000
)

// copyV1Messages moves the messages of release 0.1.0 to the tables that migration 5 made.
func copyV1Messages(ctx context.Context, db *sql.DB) error {
	var done, total int64
	err := db.QueryRowContext(ctx, `select (select count(*) from reprise.ledger), (select count(*) from reprise.messages)`).
		Scan(&done, &total)
	if err != nil || total == 0 {
		return err
	}
	progress := rate.Sometimes{Interval: 2 * time.Second}
	for copied := int64(copyV1Batch); copied > 0; done += copied {
		progress.Do(func() { slog.Info("migrating messages; this can be interrupted", "done", done, "total", total) })
		if err := db.QueryRowContext(ctx, `select reprise.copy_v1_messages($1)`, copyV1Batch).Scan(&copied); err != nil {
			return err
		}
	}
	slog.Info("migrated the messages; now indexing their keys", "done", done, "total", total)
	return nil
}

// CheckSchema returns ErrSchema, with the fix, unless this build can run on the tables: they are
// its own, or are newer and say that they still serve it.
func (s *Store) CheckSchema(ctx context.Context) error {
	files, err := fs.Glob(schema.Migrations, "*.sql")
	if err != nil {
		return err
	}
	want, err := goose.NumericComponent(files[len(files)-1])
	if err != nil {
		return err
	}
	var have int64
	err = s.pool.QueryRow(ctx, `select coalesce(max(version_id), 0) from reprise.migrations`).Scan(&have)
	const undefinedTable = "42P01"
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); err != nil && (!ok || pgErr.Code != undefinedTable) {
		return fmt.Errorf("read the schema version: %w", err)
	}
	if have < want {
		return fmt.Errorf("%w: it is at version %d and this build needs %d: run `reprise migrate`", ErrSchema, have, want)
	}
	var oldestBuild int64
	if err := s.pool.QueryRow(ctx, `select oldest_build from reprise.installation`).Scan(&oldestBuild); err != nil {
		return fmt.Errorf("read the schema version: %w", err)
	}
	if want < oldestBuild {
		return fmt.Errorf("%w: it is at version %d, which needs a build that knows %d, and this one knows only %d: upgrade Reprise",
			ErrSchema, have, oldestBuild, want)
	}
	return nil
}
