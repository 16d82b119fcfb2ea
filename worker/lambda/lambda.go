// Package lambda runs Go handlers as an AWS Lambda function, which Temporal invokes when their retries are due.
//
// The function makes retries and redrives only. Its routes' failures come from a
// Reprise service's HTTP intake, or from a program with the same routes that is always on.
package lambda

import (
	"cmp"
	"context"

	"github.com/reprise-mq/reprise/internal/invocation"
	"github.com/reprise-mq/reprise/worker"
)

// Serve handles the function's invocations until ctx ends. For each it opens a Worker, has addRoutes add
// the routes, runs it as [worker.Config.ExitWhenIdle] describes, and closes it. So no connection or lease is left
// when Lambda freezes the process. ExitWhenIdle is 5 seconds unless config says otherwise.
func Serve(ctx context.Context, config worker.Config, addRoutes func(context.Context, *worker.Worker) error) error {
	config.ExitWhenIdle = cmp.Or(config.ExitWhenIdle, invocation.DefaultIdle)
	return invocation.Serve(ctx, func(ctx context.Context) error {
		w, err := worker.Open(ctx, config)
		if err != nil {
			return err
		}
		defer w.Close()
		if err := addRoutes(ctx, w); err != nil {
			return err
		}
		return w.Run(ctx)
	})
}
