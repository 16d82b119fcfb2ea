package store

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
)

// querier is a pool or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults
}

// collect runs a query and scans each row with scan, such as pgx.RowTo[int64].
func collect[T any](ctx context.Context, q querier, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	rows, err := q.Query(ctx, sql, args...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, scan)
}

// send runs a batch in one round trip, or in none if it is empty.
func send(ctx context.Context, q querier, batch *pgx.Batch) error {
	if batch.Len() == 0 {
		return nil
	}
	return q.SendBatch(ctx, batch).Close()
}

// into makes a queued statement append its rows to a slice.
func into[T any](slice *[]T, scan pgx.RowToFunc[T]) func(pgx.Rows) error {
	return func(rows pgx.Rows) (err error) {
		*slice, err = pgx.AppendRows(*slice, rows, scan)
		return err
	}
}

// notFound turns the lack of a row into ErrNotFound.
func notFound(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return ErrNotFound
	}
	return err
}

// column turns one field of every item into an array parameter.
//
// To give each row of an update its own value without a join, which the planner could get wrong, statements pass
// their keys sorted: width_bucket(key, keys) is then a row's place among them, and indexes the other arrays.
func column[T, F any](items []T, field func(T) F) []F {
	values := make([]F, len(items))
	for i, item := range items {
		values[i] = field(item)
	}
	return values
}

// among is the condition that a column is one of ids, which are sorted and passed as $1. A storm's
// IDs are nearly consecutive, and one walk along the index is then cheaper than a descent for each.
func among(id string, ids []int64) string {
	if len(ids) > 1 && ids[len(ids)-1]-ids[0] < 4*int64(len(ids)) {
		return id + ` between ($1::bigint[])[1] and $1[cardinality($1)] and $1[width_bucket(` + id + `, $1)] = ` + id + ` + 0`
	}
	return id + ` = any($1)`
}

// only returns the items that pass, in a slice of their own.
func only[T any](items []T, passes func(T) bool) (passed []T) {
	for _, item := range items {
		if passes(item) {
			passed = append(passed, item)
		}
	}
	return passed
}

// distinct returns each ID once, in ascending order. It reuses the slice.
func distinct(ids []int64) []int64 {
	slices.Sort(ids)
	return slices.Compact(ids)
}

// groupBy gathers the items that share a key. Groups, and the items in each, keep the order in which they came.
func groupBy[T any, K comparable](items []T, key func(T) K) (groups [][]T) {
	places := map[K]int{}
	for _, item := range items {
		k := key(item)
		place, seen := places[k]
		if !seen {
			place = len(groups)
			places[k] = place
			groups = append(groups, nil)
		}
		groups[place] = append(groups[place], item)
	}
	return groups
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

// orNull is nil, which Postgres takes as null, for the zero value.
func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// orZero is the zero value for null.
func orZero[T any](value *T) (zero T) {
	if value == nil {
		return zero
	}
	return *value
}
