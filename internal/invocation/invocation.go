// Package invocation runs a worker in each invocation of an AWS Lambda function.
package invocation

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
)

const (
	// DefaultIdle is how long an invocation waits for more work. It is billed for that time, and starting again is cheap.
	DefaultIdle = 5 * time.Second
	// answerTime is kept back from the deadline, for closing connections and answering Lambda.
	answerTime = time.Second
)

// Serve calls work for each invocation, with a context that has its deadline, until ctx ends. Lambda freezes the
// process in between, so work must open all that it uses, and close it before it returns.
func Serve(ctx context.Context, work func(context.Context) error) error {
	if os.Getenv("AWS_LAMBDA_RUNTIME_API") == "" {
		return errors.New("AWS_LAMBDA_RUNTIME_API is not set: this runs only as a Lambda function, or under its emulator")
	}
	// turn is held during an invocation, and for good once ctx has ended.
	turn := make(chan struct{}, 1)
	go lambda.StartWithOptions(func(invoked context.Context) error {
		turn <- struct{}{}
		defer func() { <-turn }()
		deadline, _ := invoked.Deadline()
		limited, cancel := context.WithDeadline(invoked, deadline.Add(-answerTime))
		defer cancel()
		err := work(limited)
		if errors.Is(limited.Err(), context.DeadlineExceeded) {
			return errors.Join(errors.New("the invocation ran out of time: see whether it can reach Postgres and Temporal"), err)
		}
		return err
	}, lambda.WithContext(ctx))
	<-ctx.Done()
	turn <- struct{}{}
	return nil
}
