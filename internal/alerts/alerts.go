// Package alerts tells people about new causes, DLQ surges, failing routes, growing backlogs, open breakers,
// and whatever keeps Reprise itself from working.
//
// Alerts wait for their webhooks in Postgres and use no workflow, because the
// one about a growing backlog must get out when Temporal or the workers are down.
package alerts

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

const (
	// spacing keeps a webhook under the 20 requests a minute that DingTalk and WeCom allow.
	spacing     = 4 * time.Second
	longestRest = 5 * time.Minute
	// patience is how long a delivery is tried for.
	patience      = 24 * time.Hour
	alertLifetime = 30 * 24 * time.Hour
	maxPerRequest = 500
)

// Run checks for trouble and delivers alerts until ctx ends. Any number of replicas may run it.
func Run(ctx context.Context, s *store.Store, config Config) {
	m := monitor{store: s, config: config.withDefaults()}
	var loops sync.WaitGroup
	for _, webhook := range config.Webhooks {
		webhook = webhook.withDefaults()
		loops.Go(func() {
			periodic.Run(ctx, time.Second, nil, "deliver alerts", func(ctx context.Context) error { return deliver(ctx, s, webhook, config.ConsoleURL) })
		})
		if !config.Troubles.Disabled {
			watch := &databaseWatch{store: s, config: m.config, webhook: webhook}
			loops.Go(func() { periodic.Run(ctx, m.config.Interval, nil, "say that Postgres is down", watch.look) })
		}
	}
	loops.Go(func() { periodic.Run(ctx, m.config.Interval/4, nil, "check for alerts", m.check) })
	loops.Go(func() {
		periodic.Run(ctx, time.Hour, nil, "expire alerts", func(ctx context.Context) error { return s.ExpireAlerts(ctx, patience, alertLifetime) })
	})
	loops.Wait()
}

// SendTest sends an alert to each webhook at once, and stores nothing. by is who asked.
func SendTest(ctx context.Context, config Config, by string) view.AlertTests {
	alert := view.Alert{At: time.Now(), Kind: view.AlertTest, Summary: fmt.Sprintf(config.phrases().test, by)}
	tests := view.AlertTests{Items: make([]view.WebhookTest, len(config.Webhooks))}
	var sending sync.WaitGroup
	for i, webhook := range config.Webhooks {
		webhook = webhook.withDefaults()
		tests.Items[i].Webhook = webhook.Name
		sending.Go(func() {
			if err := webhook.send(ctx, []view.Alert{alert}, config.ConsoleURL); err != nil {
				tests.Items[i].Error = err.Error()
			}
		})
	}
	sending.Wait()
	return tests
}

type monitor struct {
	store  *store.Store
	config Config
}

func (m *monitor) check(ctx context.Context) error {
	if mine, err := m.store.ClaimChore(ctx, "check alerts", m.config.Interval); err != nil || !mine {
		return err
	}
	var findings store.Findings
	err := m.store.CheckAlerts(ctx, m.config.Surge.Window, func(survey store.Survey) (_ store.Findings, err error) {
		findings, err = judge(m.config, survey, func(c store.CauseCount) (string, error) {
			causes, err := m.store.Causes(ctx, store.Filter{Route: c.Route, Cause: c.CauseID}, 1)
			if err != nil || len(causes.Items) == 0 {
				// Its messages have been redriven or discarded since the survey.
				return c.CauseID, err
			}
			return causes.Items[0].Cause, nil
		})
		return findings, err
	})
	if err != nil {
		return err
	}
	for _, alert := range findings.Raise {
		slog.WarnContext(ctx, "alert", "kind", alert.Kind, "route", alert.Route, "summary", alert.Summary)
	}
	return nil
}

// deliver sends all that a webhook is owed in one request, if it is time for one.
func deliver(ctx context.Context, s *store.Store, webhook Webhook, link string) error {
	delivery, err := s.TakeDelivery(ctx, webhook.Name, maxPerRequest, 3*requestTimeout)
	if err != nil || len(delivery.Alerts) == 0 {
		return err
	}
	// A request that was cut off by a shutdown might have arrived, and would then be repeated.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*requestTimeout)
	defer cancel()
	if err := webhook.send(ctx, delivery.Alerts, link); err != nil {
		rest := min(spacing<<min(delivery.Failures, 10), longestRest)
		slog.WarnContext(ctx, "a webhook did not take its alerts", "webhook", webhook.Name, "error", err, "retry_in", rest)
		return s.FinishDelivery(ctx, delivery, err.Error(), rest)
	}
	return s.FinishDelivery(ctx, delivery, "", spacing)
}
