package e2e_test

import (
	"crypto/tls"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
	"github.com/reprise-mq/reprise/workflows"
)

// beyondANamespace matches the calls that Temporal Cloud refuses to a key for one namespace.
var beyondANamespace = regexp.MustCompile(`grpc\.health\.|operatorservice\.|/(ListNamespaces|GetClusterInfo|GetSearchAttributes|` +
	`RegisterNamespace|UpdateNamespace|DeprecateNamespace)$`)

// ownNamespace is a deployment in a new namespace.
type ownNamespace struct {
	*e2e.Deployment
	name     string
	function *function
	t        *testing.T
}

func deployInOwnNamespace(t *testing.T) ownNamespace {
	t.Parallel()
	name, f := stacktest.Name(t, "space"), newFunction(t, stillBroken)
	_, err := dialTemporal(t).WorkflowService().RegisterNamespace(t.Context(),
		&workflowservice.RegisterNamespaceRequest{Namespace: name, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour)})
	require.NoError(t, err)
	d := e2e.Unmigrated(t, stacktest.Shared(t),
		"routes:\n  orders: {retry: {schedule: 100ms, max_retries: 1}, target: {http: {url: "+f.url+"}}}\n")
	d.Runner = d.Runner.With("TEMPORAL_NAMESPACE=" + name)
	return ownNamespace{d, name, f, t}
}

func (n ownNamespace) addAttributes(attributes engine.Attributes) {
	_, err := dialTemporal(n.t).OperatorService().AddSearchAttributes(n.t.Context(),
		&operatorservice.AddSearchAttributesRequest{Namespace: n.name, SearchAttributes: attributes})
	require.NoError(n.t, err)
}

func (n ownNamespace) awaitWorkflows(count int64, query string) {
	temporal := dialTemporal(n.t)
	n.Eventually(query, func() bool {
		found, _ := temporal.CountWorkflow(n.t.Context(), &workflowservice.CountWorkflowExecutionsRequest{Namespace: n.name, Query: query})
		return found.GetCount() == count
	})
}

// parkAndRedrive takes one order through its retry, the DLQ and a job.
func (n ownNamespace) parkAndRedrive(i int) {
	n.function.setAnswer(stillBroken)
	submitRange(n.t, n.Deployment, "orders", i, i+1)
	awaitOutput(n.Deployment, "1", "dlq", "count")
	n.function.setAnswer(succeed)
	n.MustRun("dlq", "redrive", "--route", "orders", "--yes", "--wait")
	require.Equal(n.t, 1, n.function.successes(order(i)))
}

func TestAKeyForOneNamespaceIsEnough(t *testing.T) {
	d := deployInOwnNamespace(t)
	server := newIdentity(t)
	var startsFail atomic.Bool
	address := secureTemporal(t, &tls.Config{Certificates: []tls.Certificate{server.Certificate}}, "a-key", func(method string) bool {
		return beyondANamespace.MatchString(method) || strings.HasSuffix(method, "/StartWorkflowExecution") && startsFail.Swap(false)
	})
	d.Runner = d.Runner.With("TEMPORAL_ADDRESS="+address, "TEMPORAL_API_KEY=a-key", "TEMPORAL_TLS_SERVER_CA_CERT_PATH="+server.certPath)

	migration := d.Run("migrate")
	require.Zero(t, migration.Code, migration)
	require.Contains(t, migration.Stderr, "RepriseRoute=Keyword")
	require.Contains(t, migration.Stdout, "do without")
	require.Regexp(t, "^warning: workflows do without", diagnose(t, d.Deployment)["temporal.attributes"])
	d.Start("serve")
	startsFail.Store(true)
	d.parkAndRedrive(0)
	require.False(t, startsFail.Load(), "the dispatcher recovered from a failed start")

	// An administrator adds the attributes, and the running service takes them up.
	all := engine.Attributes{}
	for _, key := range workflows.SearchAttributes {
		all[key.GetName()] = key.GetValueType()
	}
	d.addAttributes(all)
	d.Eventually("migrate finds them", func() bool { return strings.Contains(d.MustRun("migrate"), "and search attributes are up to date") })
	require.Empty(t, diagnose(t, d.Deployment))
	d.parkAndRedrive(1)
	d.awaitWorkflows(1, "RepriseMessageId = 'm1' AND RepriseState = 'moved'")
}

func TestANamespaceWithFewFreeSlotsGetsTheAttributesThatFit(t *testing.T) {
	d := deployInOwnNamespace(t)
	d.addAttributes(engine.Attributes{"Shop": enums.INDEXED_VALUE_TYPE_INT, "Till": enums.INDEXED_VALUE_TYPE_INT})
	for range 2 {
		migration := d.Run("migrate")
		require.Contains(t, migration.Stderr, "no free slots")
		require.Contains(t, migration.Stdout, "without the search attributes RepriseMessages.")
	}
	d.Start("serve")
	submitOrders(t, d.Deployment, "orders", 1)
	d.awaitWorkflows(1, "RepriseMessageId = 'm0' AND RepriseState = 'parked'")
}
