package alerts

import (
	"fmt"
	"strings"
	"time"

	"github.com/reprise-mq/reprise/internal/duration"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

const (
	// A condition must stay away this long before its return is news.
	quiet      = 10 * time.Minute
	causeQuiet = time.Hour
	// checksPerCauseAlert spaces a route's alerts about new causes. Those that appear in between share the next.
	checksPerCauseAlert = 6
	// checksPerTrouble is how long a trouble must last to be worth an alert.
	checksPerTrouble = 3
	namedCauses      = 3
	// nearlyAll is the share of a route's latest attempts whose failure is worth an alert.
	nearlyAll = 0.85
)

// check turns one survey into findings.
type check struct {
	config Config
	say    phrases
	now    time.Time
	// causeText looks up what a cause says.
	causeText func(store.CauseCount) (string, error)
	known     map[store.ConditionKey]store.Condition
	holds     map[store.ConditionKey]bool
	findings  store.Findings
}

func judge(config Config, survey store.Survey, causeText func(store.CauseCount) (string, error)) (store.Findings, error) {
	c := check{config: config, say: config.phrases(), now: survey.Now, causeText: causeText,
		known: map[store.ConditionKey]store.Condition{}, holds: map[store.ConditionKey]bool{}}
	lastCauseAlert := map[string]time.Time{}
	for _, known := range survey.Conditions {
		c.known[known.ConditionKey] = known
		if known.Kind == view.AlertNewCause && known.Since.After(lastCauseAlert[known.Route]) {
			lastCauseAlert[known.Route] = known.Since
		}
	}
	newCauses := map[string][]store.CauseCount{}
	for _, count := range survey.Causes {
		if !config.NewCause.Disabled && c.isNews(causeKey(count)) {
			newCauses[count.Route] = append(newCauses[count.Route], count)
		}
	}
	for _, r := range survey.Routes {
		c.breaker(r)
		c.failing(r)
		c.backlog(r)
		c.surge(r)
		c.expired(r)
		c.blocked(r)
		if len(newCauses[r.Name]) > 0 && c.now.Sub(lastCauseAlert[r.Name]) >= checksPerCauseAlert*config.Interval {
			if err := c.newCauses(r.Name, newCauses[r.Name]); err != nil {
				return store.Findings{}, err
			}
		}
	}
	for _, trouble := range survey.Troubles {
		c.trouble(trouble)
	}
	for _, known := range survey.Conditions {
		c.age(known)
	}
	return c.findings, nil
}

func causeKey(count store.CauseCount) store.ConditionKey {
	return store.ConditionKey{Kind: view.AlertNewCause, Route: count.Route, CauseID: count.CauseID}
}

// isNews notes that a condition holds, and reports whether it needs an alert: its first, or one for its return.
func (c *check) isNews(key store.ConditionKey) bool {
	c.holds[key] = true
	return c.known[key].Alert == 0 || isRelapse(c.known[key])
}

// isRelapse is for a condition that holds. One that has been away for less than quiet gets an alert of its own, which
// goes to no webhook. Causes and backlogs come and go with every redrive, so theirs are opened again instead.
func isRelapse(known store.Condition) bool {
	return known.GoneAt != nil && known.Kind != view.AlertNewCause && known.Kind != view.AlertBacklog
}

func (c *check) raise(key store.ConditionKey, count int64, summary string) {
	var webhooks []string
	if !isRelapse(c.known[key]) {
		webhooks = c.config.webhooksFor(key.Route)
	}
	c.findings.Raise = append(c.findings.Raise, store.NewAlert{
		Alert:    view.Alert{Kind: key.Kind, Route: key.Route, Count: count, Summary: summary},
		About:    []store.ConditionKey{key},
		Webhooks: webhooks,
	})
}

func (c *check) breaker(r store.RouteHealth) {
	key := store.ConditionKey{Kind: view.AlertBreakerOpen, Route: r.Name}
	if !c.config.Breaker.Disabled && r.Breaker != store.BreakerClosed && c.isNews(key) {
		c.raise(key, r.Waiting, fmt.Sprintf(c.say.breaker, r.Name, r.Waiting, r.BreakerCause))
	}
}

// failing warns while the messages still have retries. An open breaker has an alert of its own.
func (c *check) failing(r store.RouteHealth) {
	key := store.ConditionKey{Kind: view.AlertFailing, Route: r.Name}
	inDanger := r.Waiting > 0 && r.Breaker == store.BreakerClosed && !r.Paused
	if !c.config.Failing.Disabled && inDanger && r.Failing >= nearlyAll && c.isNews(key) {
		c.raise(key, r.Waiting, fmt.Sprintf(c.say.failing, r.Name, r.Waiting))
	}
}

func (c *check) surge(r store.RouteHealth) {
	key, limit := store.ConditionKey{Kind: view.AlertSurge, Route: r.Name}, c.config.Surge
	if !limit.Disabled && r.Surge >= int64(limit.Count) && c.isNews(key) {
		c.raise(key, r.Surge, fmt.Sprintf(c.say.surge, r.Name, r.Surge, duration.Format(limit.Window)))
	}
}

func (c *check) expired(r store.RouteHealth) {
	key := store.ConditionKey{Kind: view.AlertExpired, Route: r.Name}
	if r.Expired > 0 && c.isNews(key) {
		c.raise(key, r.Expired, fmt.Sprintf(c.say.expired, r.Name, r.Expired))
	}
}

// blocked names no key, because a key can come from a message's body.
func (c *check) blocked(r store.RouteHealth) {
	key := store.ConditionKey{Kind: view.AlertBlocked, Route: r.Name}
	if !c.config.Blocked.Disabled && r.Stuck > 0 && c.isNews(key) {
		c.raise(key, r.Stuck, fmt.Sprintf(c.say.blocked, r.Name, r.Stuck, r.StuckKeys))
	}
}

// trouble waits out what a restart or a deployment causes.
func (c *check) trouble(t store.LastingTrouble) {
	key := store.ConditionKey{Kind: t.Kind, Route: t.Route, CauseID: t.Subject}
	if c.config.Troubles.Disabled || !c.isNews(key) || t.Age < checksPerTrouble*c.config.Interval {
		return
	}
	if t.Route != "" {
		t.Detail = fmt.Sprintf(c.say.trouble, t.Route, t.Detail)
	}
	c.raise(key, 0, t.Detail)
}

// backlog watches a large backlog for one window after another, until it has grown over one.
func (c *check) backlog(r store.RouteHealth) {
	key, limit := store.ConditionKey{Kind: view.AlertBacklog, Route: r.Name}, c.config.Backlog
	// The alert about an open breaker has said it already.
	explained := r.Breaker == store.BreakerOpen && !c.config.Breaker.Disabled
	if limit.Disabled || explained || r.Waiting < int64(limit.Count) || !c.isNews(key) {
		return
	}
	switch watch, watching := c.known[key]; {
	case watching && c.now.Sub(watch.Since) < limit.Window:
	case watching && r.Waiting > watch.Baseline:
		summary := fmt.Sprintf(c.say.backlog, r.Name, watch.Baseline, r.Waiting, duration.Format(limit.Window))
		if r.Paused {
			summary += c.say.paused
		}
		c.raise(key, r.Waiting, summary)
	default:
		c.findings.Keep = append(c.findings.Keep, store.Condition{ConditionKey: key, Baseline: r.Waiting, Since: c.now})
	}
}

// newCauses raises one alert for all of them, which names the largest.
func (c *check) newCauses(routeName string, causes []store.CauseCount) error {
	alert := store.NewAlert{Alert: view.Alert{Kind: view.AlertNewCause, Route: routeName, CauseID: causes[0].CauseID},
		Webhooks: c.config.webhooksFor(routeName)}
	var named []string
	for i, count := range causes {
		alert.About = append(alert.About, causeKey(count))
		alert.Count += count.Count
		if i < namedCauses {
			text, err := c.causeText(count)
			if err != nil {
				return err
			}
			named = append(named, fmt.Sprintf(c.say.parked, text, count.Count))
		}
	}
	if others := len(causes) - len(named); others > 0 {
		named = append(named, fmt.Sprintf(c.say.more, others))
	}
	alert.Summary = fmt.Sprintf(c.say.newCause, routeName, named[0])
	if len(causes) > 1 {
		alert.Summary = fmt.Sprintf(c.say.newCauses, routeName, len(causes), strings.Join(named, "; "))
	}
	c.findings.Raise = append(c.findings.Raise, alert)
	return nil
}

// age notes that a known condition has gone or come back, and forgets one that has stayed away.
func (c *check) age(known store.Condition) {
	memory := quiet
	if known.Kind == view.AlertNewCause {
		memory = causeQuiet
	}
	switch holds, gone := c.holds[known.ConditionKey], known.GoneAt != nil; {
	case holds && gone && !isRelapse(known):
		known.GoneAt = nil
		c.findings.Keep = append(c.findings.Keep, known)
	case holds:
	case known.Alert == 0, gone && c.now.Sub(*known.GoneAt) >= memory:
		c.findings.Forget = append(c.findings.Forget, known.ConditionKey)
	case !gone:
		known.GoneAt = &c.now
		c.findings.Keep = append(c.findings.Keep, known)
	}
}
