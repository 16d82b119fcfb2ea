package worker_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
	"github.com/reprise-mq/reprise/test/kit/workertest"
	"github.com/reprise-mq/reprise/worker"
)

func TestWorkerJoinsItsDeploymentAndRetriesOnceItsBuildIsCurrent(t *testing.T) {
	t.Parallel()
	e, deployment := enginetest.New(t), stacktest.Name(t, "billing")
	w, err := worker.Open(t.Context(), worker.Config{
		DatabaseURL: e.Options.DatabaseURL, Temporal: &e.Options.Temporal, TaskQueue: e.Options.TaskQueue,
		Deployment: deployment, BuildID: "1.0",
	})
	require.NoError(t, err)
	t.Cleanup(w.Close)
	require.NoError(t, w.Handle(t.Context(), worker.Route{Name: "orders", Policy: retries(1)}, func(context.Context, *reprise.Message) error { return nil }))
	e.Go(w.Run)
	orders, err := e.Route(t.Context(), "orders")
	require.NoError(t, err)
	e.Fail(orders, "order", 1)

	// Temporal refuses a build that no worker has polled as.
	require.Eventually(t, func() bool {
		_, err := e.Temporal.WorkerDeploymentClient().GetHandle(deployment).
			SetCurrentVersion(t.Context(), client.WorkerDeploymentSetCurrentVersionOptions{BuildID: "1.0"})
		return err == nil
	}, enginetest.Patience, 10*tick)
	enginetest.Await(e, "1 failed, 2 succeeded", workertest.Attempts)
}

func TestHalfADeploymentIsRefused(t *testing.T) {
	t.Parallel()
	for _, config := range []worker.Config{{Deployment: "billing"}, {BuildID: "1.0"}} {
		_, err := worker.Open(t.Context(), config)
		require.ErrorContains(t, err, "both Deployment and BuildID")
	}
}
