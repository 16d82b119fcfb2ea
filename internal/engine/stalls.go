package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

const (
	stallInterval = 5 * time.Second
	// A look for stalls can read a large backlog. The next waits stallRest times as long as it took, up to longestStallRest.
	stallRest        = 50
	longestStallRest = time.Minute
)

// confirmWorking tells the other processes which task queues this one polls, until ctx ends.
func (e *Engine) confirmWorking(ctx context.Context) {
	periodic.Run(ctx, confirmInterval, nil, "say that this worker runs", func(ctx context.Context) error {
		return e.Store.ConfirmWorking(ctx, slices.Collect(maps.Keys(e.routes.taskQueues())))
	})
}

// stallWatch finds out why retries are not being made, for the overview and the alerts.
type stallWatch struct {
	*Engine
	next time.Time
}

func (w *stallWatch) look(ctx context.Context) error {
	const watcher = "look for stalls"
	if err := w.Dispatcher.CheckTemporal(ctx); err != nil {
		return w.Store.ReplaceTroubles(ctx, watcher, []store.Trouble{{Kind: view.TroubleStalled, Subject: "temporal",
			Detail: "Temporal does not answer, so no retry or redrive is made. Failures are still stored: " + err.Error()}})
	}
	began := time.Now()
	if began.Before(w.next) {
		return nil
	}
	stalls, err := w.Store.Stalls(ctx, GoneAfter)
	if err != nil {
		return err
	}
	w.next = time.Now().Add(min(stallRest*time.Since(began), longestStallRest))
	troubles := make([]store.Trouble, len(stalls))
	for i, stall := range stalls {
		why := "no worker runs for task queue %s: start `reprise worker`, `reprise serve` or the Go program that hosts the route"
		if stall.HasWorker {
			why = "the workers of task queue %s attempt none: read their logs and, with a build ID, make that build current"
		}
		troubles[i] = store.Trouble{Route: stall.Route, Kind: view.TroubleStalled, Subject: "workers",
			Detail: "retries are due, but " + fmt.Sprintf(why, stall.TaskQueue)}
	}
	return w.Store.ReplaceTroubles(ctx, watcher, troubles)
}
