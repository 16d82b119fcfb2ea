package engine

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
)

// Migrate creates or updates the tables and the search attributes. Replicas may call it at the same time.
func (e *Engine) Migrate(ctx context.Context) error { return e.migrate(ctx, e.Store.ClaimNamespace) }

// MoveNamespace is Migrate for a database that has been used with another Temporal namespace.
func (e *Engine) MoveNamespace(ctx context.Context) error {
	return e.migrate(ctx, e.Store.MoveNamespace)
}

func (e *Engine) migrate(ctx context.Context, record func(ctx context.Context, namespace string) error) error {
	if err := e.Store.Migrate(ctx); err != nil {
		return err
	}
	missing, why, err := e.addSearchAttributes(ctx)
	if err != nil {
		return fmt.Errorf("the tables are up to date, but not Temporal's search attributes: %w", err)
	}
	// Only now, so that a mistyped namespace is not recorded.
	if err := record(ctx, e.Namespace); err != nil {
		return err
	}
	if len(missing) > 0 {
		slog.Warn("workflows will do without some search attributes, which only narrows searches in the Temporal UI; "+
			"to have them, add them to the namespace and migrate again", "missing", missing.String(), "why", why)
	}
	return e.Store.SetMissingAttributes(ctx, slices.Sorted(maps.Keys(missing)))
}
