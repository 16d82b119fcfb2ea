package store

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/view"
)

// ConditionKey names something that can be wrong. CauseID is that of a new cause, or a trouble's subject.
type ConditionKey struct{ Kind, Route, CauseID string }

// Condition is what is remembered of it, so that it causes one alert.
type Condition struct {
	ConditionKey
	// Alert is 0 until it has caused one.
	Alert int64
	// Baseline is a backlog's size at Since.
	Baseline int64
	Since    time.Time
	// GoneAt is nil while the condition holds.
	GoneAt *time.Time
}

// RouteHealth is what alerts need to know of a route.
type RouteHealth struct {
	Name         string
	Paused       bool
	Breaker      BreakerState
	BreakerCause string
	// Waiting leaves out redrives, and Surge, the messages parked within the window, leaves out redrives and imports.
	Waiting, Surge int64
	// Failing is the share of the latest attempts that failed, or 0 while there have been fewer than RecentAttempts.
	Failing float64
	// Expired counts the hand-backs that were parked within the window because their broker no longer had them.
	Expired int64
	// Stuck counts the messages that are blocked by a parked one, and StuckKeys their order keys.
	Stuck, StuckKeys int64
}

// CauseCount is how many of a route's parked messages have a cause.
type CauseCount struct {
	Route, CauseID string
	Count          int64
}

// Survey is the state of every route, and the conditions that earlier checks found.
type Survey struct {
	Now    time.Time
	Routes []RouteHealth
	// Causes are the largest first.
	Causes     []CauseCount
	Troubles   []LastingTrouble
	Conditions []Condition
}

// LastingTrouble is a Trouble with its age.
type LastingTrouble struct {
	Trouble
	Age time.Duration
}

// NewAlert is an alert about one or more conditions.
type NewAlert struct {
	view.Alert
	About []ConditionKey
	// Webhooks are those that it is to be delivered to.
	Webhooks []string
}

// Findings are what a check makes of a Survey.
type Findings struct {
	Raise  []NewAlert
	Keep   []Condition
	Forget []ConditionKey
}

// CheckAlerts surveys the routes and stores what judge finds, with the deliveries of
// each new alert. It does nothing while another replica is checking.
func (s *Store) CheckAlerts(ctx context.Context, surgeWindow time.Duration, judge func(Survey) (Findings, error)) error {
	return transact(ctx, s.pool, func(tx pgx.Tx) error {
		var (
			survey Survey
			mine   bool
			read   pgx.Batch
		)
		err := tx.QueryRow(ctx, `select now(), pg_try_advisory_xact_lock(hashtextextended('reprise alerts', 0))`).Scan(&survey.Now, &mine)
		if err != nil || !mine {
			return err
		}
		read.Queue(`select name, paused, breaker, breaker_cause, coalesce(waiting, 0), (
				select count(*) from reprise.ledger l where l.route = r.name and l.state = 'parked'
					and `+listedAt+` > now() - $1::interval and l.first_parked_at > now() - $1::interval
						and l.reason <> 'imported'),
				coalesce((select failing from reprise.answers where route = r.name and attempts >= $2), 0), (
				select count(*) from reprise.ledger l where l.route = r.name and l.state = 'parked' and (spec->'hands_back')::boolean
					and `+listedAt+` > now() - $1::interval and l.reason = 'expired'), stuck.*
			from reprise.routes r cross join lateral (
				select coalesce(sum(blocked), 0)::bigint, count(*) from reprise.lines
				where route = r.name and blocked_since is not null and not moving
			) stuck left join (
				select route as name, sum(n)::bigint as waiting from reprise.route_counts where state = 'waiting' group by route
			) counts using (name)
			order by name`, surgeWindow, RecentAttempts).Query(into(&survey.Routes, pgx.RowToStructByPos[RouteHealth]))
		read.Queue(`select route, cause_id, sum(n)::bigint from reprise.cause_counts group by 1, 2 having sum(n) > 0 order by 3 desc, 2`).
			Query(into(&survey.Causes, pgx.RowToStructByPos[CauseCount]))
		read.Queue(`select route, kind, subject, detail, now() - since from ` + currentTroubles + ` order by since`).
			Query(into(&survey.Troubles, pgx.RowToStructByPos[LastingTrouble]))
		read.Queue(`select kind, route, cause_id, alert, baseline, since, gone_at from reprise.alert_conditions`).
			Query(into(&survey.Conditions, pgx.RowToStructByPos[Condition]))
		if err := tx.SendBatch(ctx, &read).Close(); err != nil {
			return err
		}
		findings, err := judge(survey)
		if err != nil {
			return err
		}
		return saveFindings(ctx, tx, findings, survey.Now)
	})
}

func saveFindings(ctx context.Context, tx pgx.Tx, f Findings, now time.Time) error {
	var raise, remember pgx.Batch
	for _, a := range f.Raise {
		raise.Queue(`with alert as (
				insert into reprise.alerts (kind, route, cause_id, summary, count) values ($1, $2, $3, $4, $5) returning id
			), deliveries as (
				insert into reprise.alert_deliveries (alert, webhook) select id, unnest($6::text[]) from alert
			)
			select id from alert`, a.Kind, a.Route, a.CauseID, a.Summary, a.Count, a.Webhooks).QueryRow(func(row pgx.Row) error {
			var id int64
			err := row.Scan(&id)
			for _, key := range a.About {
				f.Keep = append(f.Keep, Condition{ConditionKey: key, Alert: id, Since: now})
			}
			return err
		})
	}
	if err := tx.SendBatch(ctx, &raise).Close(); err != nil {
		return err
	}
	for _, c := range f.Keep {
		remember.Queue(`insert into reprise.alert_conditions values ($1, $2, $3, $4, $5, $6, $7)
			on conflict (kind, route, cause_id) do update set alert = $4, baseline = $5, since = $6, gone_at = $7`,
			c.Kind, c.Route, c.CauseID, c.Alert, c.Baseline, c.Since, c.GoneAt)
	}
	if len(f.Keep) > 0 {
		remember.Queue(`update reprise.alerts a set cleared_at = (
				select case when bool_and(gone_at is not null) then max(gone_at) end from reprise.alert_conditions where alert = a.id)
			where id = any($1)`, column(f.Keep, func(c Condition) int64 { return c.Alert }))
	}
	for _, key := range f.Forget {
		remember.Queue(`delete from reprise.alert_conditions where (kind, route, cause_id) = ($1, $2, $3)`, key.Kind, key.Route, key.CauseID)
	}
	return tx.SendBatch(ctx, &remember).Close()
}

const alertColumns = `id, at, kind, route, cause_id, summary, count, cleared_at`

// scanAlert reads alertColumns, and any columns after them into more.
func scanAlert(row pgx.Row, more ...any) (view.Alert, error) {
	var (
		a       view.Alert
		cleared *time.Time
	)
	err := row.Scan(append([]any{&a.ID, &a.At, &a.Kind, &a.Route, &a.CauseID, &a.Summary, &a.Count, &cleared}, more...)...)
	a.ClearedAt = orZero(cleared)
	return a, err
}

// Alerts returns a page of a route's alerts, or of all if routeName is empty, newest first.
func (s *Store) Alerts(ctx context.Context, routeName string, page view.Page) (view.Alerts, error) {
	var (
		p    params
		c    conditions
		list view.Alerts
	)
	// An alert without a route is about the whole installation.
	c = append(c, `(route = '' or `+scopeOf(ctx).admits(&p, "route")+`)`)
	c.where(&p, `route = ?`, routeName)
	if err := c.before(&p, "id", page.Cursor); err != nil {
		return list, err
	}
	rows, err := collectInOrder(ctx, s.pool, func(row pgx.CollectableRow) (view.Alert, error) {
		var (
			delivered *time.Time
			failure   string
		)
		a, err := scanAlert(row, &delivered, &failure)
		a.DeliveredAt, a.Error = orZero(delivered), failure
		return a, err
	}, `select `+alertColumns+`, d.* from reprise.alerts a cross join lateral (
			select case when bool_and(delivered_at is not null) then max(delivered_at) end,
				coalesce(string_agg(webhook || ': ' || nullif(error, ''), '; '), '')
			from reprise.alert_deliveries where alert = a.id) d
		where `+c.String()+` order by id desc limit `+p.add(page.Limit+1), p...)
	list.Items, list.Next = cutPage(rows, page.Limit, func(a view.Alert) string { return strconv.FormatInt(a.ID, 10) })
	return list, err
}

// Delivery is the alerts that a webhook is owed, oldest first.
type Delivery struct {
	Webhook string
	Alerts  []view.Alert
	// Failures is how many requests to the webhook have failed in a row.
	Failures int
}

// TakeDelivery returns up to limit alerts if it is time for a request to the
// webhook. No other caller gets any until FinishDelivery, or until lease is over.
func (s *Store) TakeDelivery(ctx context.Context, webhook string, limit int, lease time.Duration) (Delivery, error) {
	d := Delivery{Webhook: webhook}
	var err error
	d.Alerts, err = collect(ctx, s.pool, func(row pgx.CollectableRow) (view.Alert, error) { return scanAlert(row, &d.Failures) }, `
		with owed as (
			select alert from reprise.alert_deliveries where webhook = $1 and pending order by alert limit $2
		), turn as (
			insert into reprise.alert_webhooks as w (name, next_at) select $1, now() + $3 where exists (select from owed)
			on conflict (name) do update set next_at = excluded.next_at where w.next_at <= now() returning failures
		)
		select `+alertColumns+`, failures from reprise.alerts, turn where id = any(array(select alert from owed)) order by id`,
		webhook, limit, lease)
	return d, err
}

// FinishDelivery records a request's outcome, in which an empty failure is a
// success, and keeps the webhook from any other request for rest.
func (s *Store) FinishDelivery(ctx context.Context, d Delivery, failure string, rest time.Duration) error {
	var batch pgx.Batch
	batch.Queue(`update reprise.alert_deliveries set error = $3, pending = $3 <> '', delivered_at = case when $3 = '' then now() end
		where alert = any($2) and webhook = $1 and pending`, d.Webhook, column(d.Alerts, func(a view.Alert) int64 { return a.ID }), storable(failure))
	batch.Queue(`update reprise.alert_webhooks set next_at = now() + $2, failures = case when $3 then failures + 1 else 0 end
		where name = $1`, d.Webhook, rest, failure != "")
	return s.pool.SendBatch(ctx, &batch).Close()
}

// ExpireAlerts gives up on deliveries that are older than patience, and deletes alerts that cleared longer than keep ago.
func (s *Store) ExpireAlerts(ctx context.Context, patience, keep time.Duration) error {
	var batch pgx.Batch
	batch.Queue(`update reprise.alert_deliveries d set pending = false, error = concat_ws(': ', 'gave up', nullif(error, ''))
		where pending and (select at from reprise.alerts where id = d.alert) < now() - $1::interval`, patience)
	batch.Queue(`delete from reprise.alerts where cleared_at < now() - $1::interval`, keep)
	return s.pool.SendBatch(ctx, &batch).Close()
}
