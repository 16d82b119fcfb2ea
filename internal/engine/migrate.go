package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/workflows"
)

const registerTries = 10

// Migrate creates or updates the tables and the search attributes. Replicas may call it at the same time.
func (e *Engine) Migrate(ctx context.Context) error {
	if err := e.Store.Migrate(ctx); err != nil {
		return err
	}
	if err := e.addSearchAttributes(ctx); err != nil {
		return err
	}
	// Last, so that a mistyped namespace is not recorded.
	return e.Store.ClaimNamespace(ctx, e.Namespace)
}

// MoveNamespace is Migrate for a database that has been used with another Temporal namespace.
func (e *Engine) MoveNamespace(ctx context.Context) error {
	if err := e.Store.Migrate(ctx); err != nil {
		return err
	}
	// First, because Temporal Cloud refuses the search attributes.
	if err := e.Store.MoveNamespace(ctx, e.Namespace); err != nil {
		return fmt.Errorf("move to namespace %s: %w", e.Namespace, err)
	}
	return e.addSearchAttributes(ctx)
}

func (e *Engine) addSearchAttributes(ctx context.Context) error {
	// Two replicas can each find an attribute missing, and then one's request is refused.
	tries := 0
	return periodic.Backoff{First: 100 * time.Millisecond, Longest: 3 * time.Second}.Retry(ctx, func() error {
		missing, err := MissingAttributes(ctx, e.Temporal, e.Namespace)
		if _, denied := errors.AsType[*serviceerror.PermissionDenied](err); denied {
			return periodic.Final(fmt.Errorf("the tables are up to date, but Temporal does not let this client manage "+
				"search attributes (%w). On Temporal Cloud, add these to the namespace once: %s", err, missing))
		}
		if err != nil {
			return periodic.Final(fmt.Errorf("list Temporal's search attributes: %w", err))
		}
		if len(missing) == 0 {
			return nil
		}
		_, err = e.Temporal.OperatorService().AddSearchAttributes(ctx,
			&operatorservice.AddSearchAttributesRequest{Namespace: e.Namespace, SearchAttributes: missing})
		// Even without an error, only the next listing shows that they are there.
		err = errors.Join(fmt.Errorf("cannot add the search attributes %s", missing), err)
		tries++
		if tries == registerTries {
			return periodic.Final(err)
		}
		return err
	})
}

// Attributes are search attributes with their types.
type Attributes map[string]enums.IndexedValueType

// MissingAttributes returns those that Reprise needs and the namespace lacks. With an error, it returns all that it needs.
func MissingAttributes(ctx context.Context, temporal client.Client, namespace string) (Attributes, error) {
	list, err := temporal.OperatorService().ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: namespace})
	missing := Attributes{}
	for _, key := range workflows.SearchAttributes {
		if list.GetCustomAttributes()[key.GetName()] != key.GetValueType() {
			missing[key.GetName()] = key.GetValueType()
		}
	}
	return missing, err
}

// String lists them as NAME=TYPE.
func (a Attributes) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(a)) {
		pairs = append(pairs, name+"="+a[name].String())
	}
	return strings.Join(pairs, " ")
}
