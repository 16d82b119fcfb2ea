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
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/workflows"
)

const registerTries = 10

// Attributes are search attributes with their types.
type Attributes map[string]enums.IndexedValueType

// String lists them as NAME=TYPE.
func (a Attributes) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(a)) {
		pairs = append(pairs, name+"="+a[name].String())
	}
	return strings.Join(pairs, " ")
}

// addSearchAttributes adds those that it can, and returns the others with the reason.
func (e *Engine) addSearchAttributes(ctx context.Context) (missing Attributes, why string, err error) {
	// Two replicas can each find an attribute missing, and then one's request is refused.
	tries := 0
	err = periodic.Backoff{First: 100 * time.Millisecond, Longest: 3 * time.Second}.Retry(ctx, func() (err error) {
		if missing, err = MissingAttributes(ctx, e.Temporal, e.Namespace); err != nil || len(missing) == 0 {
			return periodic.Final(err)
		}
		switch err = e.add(ctx, missing); {
		case IsDenied(err):
			why = "this client may not add them, as on Temporal Cloud"
			return nil
		case isOutOfSlots(err):
			why = "the namespace has no free slots of their types"
			if err = e.addThoseThatFit(ctx, missing); err == nil {
				return nil
			}
		}
		// Even without an error, only the next listing shows that they are there.
		err = errors.Join(fmt.Errorf("cannot add %s", missing), err)
		tries++
		if tries == registerTries {
			return periodic.Final(err)
		}
		return err
	})
	return missing, why, err
}

func (e *Engine) add(ctx context.Context, attributes Attributes) error {
	_, err := e.Temporal.OperatorService().AddSearchAttributes(ctx,
		&operatorservice.AddSearchAttributesRequest{Namespace: e.Namespace, SearchAttributes: attributes})
	return err
}

// addThoseThatFit takes the ones that it adds out of missing.
func (e *Engine) addThoseThatFit(ctx context.Context, missing Attributes) error {
	for _, key := range workflows.SearchAttributes {
		kind, wanted := missing[key.GetName()]
		if !wanted {
			continue
		}
		if err := e.add(ctx, Attributes{key.GetName(): kind}); err == nil {
			delete(missing, key.GetName())
		} else if !isOutOfSlots(err) {
			return err
		}
	}
	return nil
}

// MissingAttributes returns those that Reprise uses and the namespace lacks.
func MissingAttributes(ctx context.Context, temporal client.Client, namespace string) (Attributes, error) {
	list, err := temporal.OperatorService().ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: namespace})
	mayList := !IsDenied(err)
	if err != nil && mayList {
		return nil, err
	}
	missing := Attributes{}
	for _, key := range workflows.SearchAttributes {
		name, kind := key.GetName(), key.GetValueType()
		present := list.GetCustomAttributes()[name] == kind
		if !mayList {
			if present, err = isSearchable(ctx, temporal, namespace, name, kind); err != nil {
				return nil, err
			}
		}
		if !present {
			missing[name] = kind
		}
	}
	return missing, nil
}

// sampleValues has a value that a query may compare each type with.
var sampleValues = map[enums.IndexedValueType]string{
	enums.INDEXED_VALUE_TYPE_KEYWORD:  "'-'",
	enums.INDEXED_VALUE_TYPE_INT:      "0",
	enums.INDEXED_VALUE_TYPE_DATETIME: "'2000-01-01T00:00:00Z'",
}

// isSearchable asks with a query, which takes no right beyond the namespace. Temporal refuses one that names an unknown attribute.
func isSearchable(ctx context.Context, temporal client.Client, namespace, name string, kind enums.IndexedValueType) (bool, error) {
	_, err := temporal.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{
		Namespace: namespace, Query: name + " = " + sampleValues[kind]})
	if _, unknown := errors.AsType[*serviceerror.InvalidArgument](err); unknown {
		return false, nil
	}
	return err == nil, err
}

// IsDenied reports whether Temporal refused a call for want of a right.
func IsDenied(err error) bool {
	_, denied := errors.AsType[*serviceerror.PermissionDenied](err)
	return denied
}

// isOutOfSlots goes by the text, since the server has no code for it.
func isOutOfSlots(err error) bool {
	refusal, invalid := errors.AsType[*serviceerror.InvalidArgument](err)
	return invalid && strings.Contains(refusal.Message, "cannot have more than")
}
