package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/workflows"
)

const signalsPerRound = 3

// requests is the operator's own record for one order. A request counts as soon
// as it is sent, since one that got no answer may still have been carried out.
type requests struct {
	redrives, discards int
	firstDiscardAt     time.Time
}

// operate redrives and discards dead letters until ctx ends, by every way there is.
func (r *run) operate(ctx context.Context, random *rand.Rand) {
	for ; ctx.Err() == nil; periodic.Sleep(ctx, 700*time.Millisecond) {
		round, cancel := context.WithTimeout(ctx, 3*time.Second)
		r.operateOnce(round, random)
		cancel()
	}
}

// operateOnce drops every error: faults cause them, and the checker judges by what came of it.
func (r *run) operateOnce(ctx context.Context, random *rand.Rand) {
	api, err := r.api(r.bridges[random.IntN(len(r.bridges))])
	if err != nil {
		return
	}
	var (
		redrive, discard view.IDs
		signal           []view.DeadLetter
	)
	for letter, err := range api.DeadLetters(ctx, view.Filter{}, 300) {
		if err != nil {
			break
		}
		asked := r.requests[letter.MessageID]
		// Some get both, so that the two race.
		choice := random.IntN(10)
		if choice < 4 {
			asked.redrives++
			redrive = append(redrive, fmt.Sprint(letter.ID))
		}
		if choice == 3 || choice == 4 {
			asked.discards, asked.firstDiscardAt = asked.discards+1, cmp.Or(asked.firstDiscardAt, time.Now())
			discard = append(discard, fmt.Sprint(letter.ID))
		}
		if choice == 5 && letter.WorkflowID != "" && len(signal) < signalsPerRound {
			asked.redrives++
			signal = append(signal, letter)
		}
		r.requests[letter.MessageID] = asked
	}
	if len(redrive) > 0 {
		_, _ = api.CreateJob(ctx, wire.JobRequest{Filter: view.Filter{IDs: redrive}, Start: true,
			JobOptions: view.JobOptions{Canary: new(0), StopRatio: new(1.0)}})
	}
	if len(discard) > 0 {
		_, _ = api.Discard(ctx, wire.BulkRequest{Filter: view.Filter{IDs: discard}, Reason: "refunded"})
	}
	for _, letter := range signal {
		_ = r.temporal.SignalWorkflow(ctx, letter.WorkflowID, "", workflows.SignalRedrive, workflows.SignalPayload{MessageID: letter.MessageID})
	}
}

func (r *run) api(bridge *node) (*client.Client, error) {
	return client.New(bridge.url(), "", "oncall")
}

// wakeSleepers ends the wait of the orders that asked for a long one.
func (r *run) wakeSleepers(ctx context.Context) error {
	api, err := r.api(r.bridges[0])
	if err == nil {
		_, err = api.RetryNow(ctx, wire.BulkRequest{All: true})
	}
	return err
}
