package alerts

import (
	"context"
	"time"

	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

const pingTimeout = 5 * time.Second

// databaseWatch tells one webhook of an outage of Postgres, where other alerts wait. So each replica sends its own.
type databaseWatch struct {
	store   *store.Store
	config  Config
	webhook Webhook

	// failures counts the failed checks in a row, and told is set once the webhook has heard of them.
	failures int
	told     bool
}

func (w *databaseWatch) look(ctx context.Context) error {
	asking, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if w.store.Ping(asking) == nil {
		w.failures, w.told = 0, false
		return nil
	}
	w.failures++
	if w.told || w.failures <= checksPerTrouble {
		return nil
	}
	// The error names hosts and users, and is in the log already.
	alert := view.Alert{At: time.Now(), Kind: view.AlertDatabase, Summary: w.config.phrases().database}
	err := w.webhook.send(ctx, []view.Alert{alert}, w.config.ConsoleURL)
	w.told = err == nil
	return err
}
