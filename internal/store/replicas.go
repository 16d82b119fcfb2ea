package store

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/view"
)

// ConfirmReplica records that a process runs, and forgets those that have been silent for goneAfter.
func (s *Store) ConfirmReplica(ctx context.Context, id uuid.UUID, r view.Replica, goneAfter time.Duration) error {
	var batch pgx.Batch
	batch.Queue(`
		insert into reprise.replicas (id, name, role, version, task_queue, config, error, loaded_at)
		values ($1, $2, $3, $4, $5, $6, $7, $8)
		on conflict (id) do update set seen_at = now(), config = $6, error = $7, loaded_at = $8`,
		id, storable(r.Name), r.Role, storable(r.Version), storable(r.TaskQueue), r.Config, storable(r.Error), r.LoadedAt)
	batch.Queue(`delete from reprise.replicas where id = any(array(
		select id from reprise.replicas where seen_at < now() - $1::interval for update skip locked))`, goneAfter)
	return send(ctx, s.pool, &batch)
}

// ForgetReplica is for a process that stops.
func (s *Store) ForgetReplica(ctx context.Context, id uuid.UUID) error {
	_, err := s.pool.Exec(ctx, `delete from reprise.replicas where id = $1`, id)
	return err
}

// Replicas lists the running processes by name.
func (s *Store) Replicas(ctx context.Context) ([]view.Replica, error) {
	return collect(ctx, s.pool, pgx.RowToStructByPos[view.Replica],
		`select name, role, version, task_queue, config, loaded_at, error from reprise.replicas order by name`)
}
