package target

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/reprise-mq/reprise"
)

// inProcess runs Go code as a Target. Go cannot stop a function that ignores its
// context, so at the timeout it is left running and its answer is ignored.
type inProcess reprise.Handler

func (run inProcess) Deliver(ctx context.Context, d *Delivery) error {
	answer := make(chan error, 1)
	go func() {
		err := errors.New("the handler ended its goroutine without returning")
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
			}
			answer <- err
		}()
		err = run(ctx, d.Message)
	}()
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Handler delivers to a Go function. A panic is a failure, with its stack.
func Handler(handle reprise.Handler) Target { return inProcess(handle) }
