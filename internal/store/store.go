// Package store holds all of Reprise's SQL. It runs no loop and applies no retry policy.
//
// A stored message has one row in the ledger and one state. Every change to that row
// is a move (moves.go), and apply (apply.go) is the only code that writes one.
//
// Two rules keep concurrent writers safe. A move applies only to the version of the
// row that its maker read. And whoever moves a member of a cohort, other than by
// recording an attempt, first locks the cohort and leaves alone what a claim holds.
//
// Nothing is left on a connection between transactions, neither a setting nor a
// prepared statement, so a pooler may hand each transaction to another server connection.
package store

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// ErrNotFound means that the row asked for does not exist.
var ErrNotFound = errors.New("not found")

const (
	// workTimeout bounds a statement that carries messages, and searchTimeout any other.
	workTimeout   = time.Minute
	searchTimeout = 5 * time.Minute
)

// Store is safe for concurrent use.
type Store struct {
	// hot carries messages: intake, claims, outcomes and dispatch.
	hot *pgxpool.Pool
	// pool serves people and chores, so that a slow search cannot delay a retry.
	pool *pgxpool.Pool
	// policies maps an ID to its reprise.Policy, which never changes.
	policies       sync.Map
	installationID atomic.Pointer[string]
}

// Ping reports whether Postgres would take a write. It writes nothing.
func (s *Store) Ping(ctx context.Context) error {
	_, err := s.pool.Exec(ctx, `update reprise.chores set next_at = next_at where false`)
	return err
}

// Now is the time by the clock that all stored times go by.
func (s *Store) Now(ctx context.Context) (now time.Time, err error) {
	err = s.pool.QueryRow(ctx, `select now()`).Scan(&now)
	return now, err
}

// Close waits for running statements and closes every connection.
func (s *Store) Close() {
	s.hot.Close()
	s.pool.Close()
}

// byKey is for a transaction that finds its rows by their keys. The busy tables swing between empty and huge
// faster than their statistics follow, and the planner would then read a whole table for each batch.
// A generic plan also spares it from weighing every element of a long array.
const byKey = `select set_config('enable_seqscan', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true),
	set_config('jit', 'off', true)`

// begin keeps a frozen process from holding its locks for ever.
const begin = `begin; set local idle_in_transaction_session_timeout = '30s'; set local jit = off`

// transact runs work in a transaction whose statements the planner is free to plan.
func transact(ctx context.Context, pool *pgxpool.Pool, work func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{BeginQuery: begin}, work)
}

// transactByKey runs work in a transaction under byKey, for at most workTimeout.
func transactByKey(ctx context.Context, pool *pgxpool.Pool, work func(context.Context, pgx.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	options := pgx.TxOptions{BeginQuery: begin + "; " + byKey}
	return pgx.BeginTxFunc(ctx, pool, options, func(tx pgx.Tx) error { return work(ctx, tx) })
}

// batchByKey starts a batch that runs under byKey. Sent to a pool, it is one transaction and one round trip.
func batchByKey() *pgx.Batch {
	batch := &pgx.Batch{}
	batch.Queue(byKey)
	return batch
}

// readTogether runs a batch of queries that must agree on one moment.
func (s *Store) readTogether(ctx context.Context, batch *pgx.Batch) error {
	options := pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
	return pgx.BeginTxFunc(ctx, s.pool, options, func(tx pgx.Tx) error { return send(ctx, tx, batch) })
}
