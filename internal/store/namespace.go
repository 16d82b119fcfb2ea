package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// ErrNamespace means that the database's workflows are in another Temporal namespace.
var ErrNamespace = errors.New("wrong Temporal namespace")

// ClaimNamespace records the Temporal namespace at first use. After that it returns ErrNamespace for any other.
func (s *Store) ClaimNamespace(ctx context.Context, namespace string) error {
	var (
		batch    pgx.Batch
		recorded string
	)
	batch.Queue(`insert into reprise.temporal (namespace) values ($1) on conflict do nothing`, namespace)
	batch.Queue(`select namespace from reprise.temporal`).QueryRow(func(row pgx.Row) error { return row.Scan(&recorded) })
	if err := s.pool.SendBatch(ctx, &batch).Close(); err != nil {
		return fmt.Errorf("record the Temporal namespace: %w", err)
	}
	if recorded != namespace {
		return fmt.Errorf("%w: this database's workflows are in %q, not %q: set TEMPORAL_NAMESPACE=%[2]s or, to move on purpose, "+
			"stop every process and run `reprise migrate --move-namespace`", ErrNamespace, recorded, namespace)
	}
	return nil
}

// MoveNamespace records another namespace, and has the dispatcher start every workflow again there.
// No process may be running.
func (s *Store) MoveNamespace(ctx context.Context, namespace string) error {
	return transact(ctx, s.pool, func(tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, `insert into reprise.temporal (namespace) values ($1)
			on conflict (only_row) do update set namespace = excluded.namespace
			where temporal.namespace <> excluded.namespace`, namespace)
		if err != nil || tag.RowsAffected() == 0 {
			return err
		}
		_, err = tx.Exec(ctx, `update reprise.cohorts set phase = 'starting', notify_at = now(), check_at = null, held_at = null
			where phase <> 'gathering'`)
		return err
	})
}

// SetMissingAttributes records which search attributes the namespace lacks, for the workflows that start from now on.
func (s *Store) SetMissingAttributes(ctx context.Context, names []string) error {
	_, err := s.pool.Exec(ctx, `update reprise.temporal set missing_attributes = coalesce($1::text[], '{}')`, names)
	return err
}

// MissingAttributes returns what SetMissingAttributes recorded.
func (s *Store) MissingAttributes(ctx context.Context) (names []string, err error) {
	err = s.pool.QueryRow(ctx, `select (select missing_attributes from reprise.temporal)`).Scan(&names)
	return names, err
}

// InstallationID is random, and tells this database's workflows from another's.
func (s *Store) InstallationID(ctx context.Context) (string, error) {
	if id := s.installationID.Load(); id != nil {
		return *id, nil
	}
	var id string
	if err := s.hot.QueryRow(ctx, `select id::text from reprise.installation`).Scan(&id); err != nil {
		return "", err
	}
	s.installationID.Store(&id)
	return id, nil
}
