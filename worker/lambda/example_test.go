package lambda_test

import (
	"context"
	"log"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/worker"
	"github.com/reprise-mq/reprise/worker/lambda"
)

func ExampleServe() {
	refund := func(_ context.Context, m *reprise.Message) error {
		log.Printf("refunding %s", m.ID)
		return nil
	}
	config := worker.Config{Deployment: "refunds", BuildID: "1.0"}
	err := lambda.Serve(context.Background(), config, func(ctx context.Context, w *worker.Worker) error {
		return w.Handle(ctx, worker.Route{Name: "refunds"}, refund)
	})
	if err != nil {
		log.Fatal(err)
	}
}
