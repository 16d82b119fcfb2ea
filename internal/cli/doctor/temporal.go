package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/workflows"
)

const (
	// pollerSilence is longer than a poll, which lasts a minute. Temporal lists a worker for five after it has gone.
	pollerSilence = 90 * time.Second
	// lateAfter gives a platform time to start a worker from zero.
	lateAfter = 2 * time.Minute

	fixCredentials = "correct TEMPORAL_API_KEY or the TEMPORAL_TLS_ variables, and give that identity write access to the namespace"
	fixAddress     = "start Temporal, or correct TEMPORAL_ADDRESS and the TEMPORAL_TLS variables"
)

func checkTemporal(ctx context.Context, options Options, found stored) []Finding {
	const c = check("temporal")
	if options.EngineError != nil {
		return []Finding{c.fail(options.EngineError.Error(), "correct the variable or the Temporal profile that it names")}
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	settings := options.Engine.Temporal
	settings.Logger = log.NewStructuredLogger(slog.New(slog.DiscardHandler))
	address, namespace := cmp.Or(settings.HostPort, client.DefaultHostPort), cmp.Or(settings.Namespace, client.DefaultNamespace)
	temporal, err := client.DialContext(ctx, settings)
	if err == nil {
		defer temporal.Close()
		_, err = temporal.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: namespace})
	}
	if _, missing := errors.AsType[*serviceerror.NamespaceNotFound](err); missing {
		return []Finding{c.fail(fmt.Sprintf("%s has no namespace %s", address, namespace),
			"correct TEMPORAL_NAMESPACE, or run: temporal operator namespace create --namespace "+namespace)}
	}
	if err != nil {
		return []Finding{c.failTemporal(fmt.Errorf("%s: %w", address, err))}
	}
	findings := []Finding{c.ok("namespace %s at %s", namespace, address),
		checkAttributes(ctx, temporal, namespace, found.missingAttributes)}

	own := cmp.Or(options.Engine.TaskQueue, engine.DefaultTaskQueue)
	overdue := map[string]time.Duration{own: 0}
	for _, r := range found.routes {
		// Another queue may be that of a route which was retired, so it matters only while it has work.
		if queue := cmp.Or(r.Spec.TaskQueue, own); r.overdue > 0 && !r.isHeld() {
			overdue[queue] = max(overdue[queue], r.overdue)
		}
	}
	for _, queue := range slices.Sorted(maps.Keys(overdue)) {
		findings = append(findings, checkWorkers(ctx, temporal, queue, overdue[queue]))
	}
	return findings
}

func (c check) failTemporal(err error) Finding {
	if engine.IsDenied(err) {
		return c.fail(err.Error(), fixCredentials)
	}
	return c.fail(err.Error(), fixAddress)
}

func checkAttributes(ctx context.Context, temporal client.Client, namespace string, doneWithout []string) Finding {
	const c = check("temporal.attributes")
	missing, err := engine.MissingAttributes(ctx, temporal, namespace)
	if err != nil {
		return c.failTemporal(err)
	}
	for name := range missing {
		if !slices.Contains(doneWithout, name) {
			return c.fail("the namespace lacks the search attributes "+missing.String(), "run `reprise migrate`")
		}
	}
	switch {
	case len(missing) > 0:
		return c.warn("workflows do without the search attributes "+missing.String(),
			"to search by them in the Temporal UI, add them to the namespace and run `reprise migrate`")
	case len(doneWithout) > 0:
		return c.warn("the namespace has all search attributes, but workflows still do without some", "run `reprise migrate`")
	}
	return c.ok("all %d search attributes are there", len(workflows.SearchAttributes))
}

func checkWorkers(ctx context.Context, temporal client.Client, queue string, overdue time.Duration) Finding {
	const c = check("temporal.workers")
	description, err := temporal.DescribeTaskQueue(ctx, queue, enums.TASK_QUEUE_TYPE_ACTIVITY)
	if err != nil {
		return c.failTemporal(err)
	}
	workers := 0
	for _, poller := range description.GetPollers() {
		if time.Since(poller.GetLastAccessTime().AsTime()) < pollerSilence {
			workers++
		}
	}
	const start = "start `reprise worker`, `reprise serve` or the Go program that hosts the route"
	late := fmt.Sprintf("a retry is %s overdue", overdue.Round(time.Second))
	switch {
	case workers == 0 && overdue > lateAfter:
		return c.fail(fmt.Sprintf("no worker polls task queue %s, and %s", queue, late), start)
	case workers == 0:
		return c.warn("no worker polls task queue "+queue, start+", unless workers are scaled to zero")
	case overdue > lateAfter:
		return c.warn(fmt.Sprintf("task queue %s is polled, but %s", queue, late),
			"read the workers' logs; add workers, or raise the route's concurrency or rate; with --build-id, make that build current")
	}
	return c.ok("workers polling task queue %s: %d", queue, workers)
}
