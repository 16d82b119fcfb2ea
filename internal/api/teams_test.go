package api_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/api"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

// theirs is in everything of the other team's, and content in every body, property and full error of one's own.
const (
	theirs  = "billing"
	content = "4111-secret"
)

// operations lists the OpenAPI document's operations as "METHOD /path".
func (c client) operations() (all []string) {
	document := as[struct {
		Paths map[string]map[string]struct{}
	}](c.get("/openapi.json"))
	for path, methods := range document.Paths {
		for method := range methods {
			all = append(all, strings.ToUpper(method)+" "+path)
		}
	}
	slices.Sort(all)
	return all
}

func (c client) bearing(t api.Token) client { return c.with("Authorization", "Bearer "+t.Secret) }

// fillRoute leaves something of every kind on a route, and returns the numbers of a dead letter and of a job.
func fillRoute(d dlq, admin client, name, secret string) (message, job string) {
	t, ctx := d.t, d.t.Context()
	seeded := func(id string, waiting bool) seed {
		return seed{id: name + id, route: name, topic: name, keys: []string{name}, body: secret, err: name + " failed\n" + secret,
			properties: map[string]string{"card": secret}, waiting: waiting}
	}
	d.add(seeded("-parked", false), seeded("-discarded", false), seeded("-waiting", true))
	as[view.BulkResult](admin.post(deadLetters+"/discard", wire.BulkRequest{Filter: view.Filter{MessageID: name + "-discarded"}, Reason: name}))
	parked := admin.message(name + "-parked")
	as[view.Message](admin.post(fmt.Sprint("/v1/messages/", parked.ID, "/edit"), wire.EditRequest{Generation: parked.Generation, Body: new(secret + "!")}))
	preview := as[view.Job](admin.post("/v1/jobs", wire.JobRequest{Filter: view.Filter{Route: name, Body: secret}}))
	admin.get(deadLetters + "/export?route=" + name + "&body=" + secret)
	_, err := d.store.RecordDuplicates(ctx, []store.Dropped{{Message: &reprise.Message{Route: name, ID: name + "-twice"}}})
	require.NoError(t, err)
	require.NoError(t, d.store.CheckAlerts(ctx, time.Minute, func(store.Survey) (store.Findings, error) {
		return store.Findings{Raise: []store.NewAlert{{Alert: view.Alert{Kind: view.AlertSurge, Route: name, Summary: name}}}}, nil
	}))
	d.exec(`update reprise.ledger set order_key = $2 where id = $1`, parked.ID, secret)
	d.exec(`insert into reprise.lines (name, route, head, blocked, blocked_since) values ($1 || ':' || $2, $1, $3, 5, now())`, name, secret, parked.ID)
	return fmt.Sprint(parked.ID), fmt.Sprint(preview.ID)
}

// readEverything calls each GET of the OpenAPI document, with each of the IDs and queries. Times are left out of the answers.
func readEverything(c client, ids []string, queries ...string) map[string]string {
	times := regexp.MustCompile(`\d{4}-\d\d-\d\dT[0-9:.]+(Z|[+-][0-9:]+)`)
	answers := map[string]string{}
	for _, operation := range c.operations() {
		pattern, isRead := strings.CutPrefix(operation, "GET ")
		if !isRead {
			continue
		}
		for _, id := range ids {
			for _, query := range append(queries, "") {
				path := strings.ReplaceAll(pattern, "{id}", id) + "?" + query
				if _, asked := answers[path]; !asked {
					a := c.get(path)
					require.Less(c.t, a.status, 500, path)
					answers[path] = fmt.Sprint(a.status, " ", times.ReplaceAllString(string(a.body), "TIME"))
				}
			}
		}
	}
	return answers
}

func teamTokens() (admin, team, monitor api.Token) {
	team = api.Token{Name: "team", Secret: "the-secret-of-the-team", Roles: []wire.Role{wire.RoleOperate}, Routes: route.Patterns{"ord*"}}
	return token(wire.RoleOperate), team, token(wire.RoleMonitor)
}

func TestNoReadShowsATeamThatAnotherHasAnything(t *testing.T) {
	t.Parallel()
	admin, team, _ := teamTokens()
	d := newDLQ(t, admin, team)
	ownMessage, ownJob := fillRoute(d, d.bearing(admin), "orders", content)
	queries := []string{"state=all", "state=discarded", "route=orders", "route=unknown", "route=" + theirs, "key=" + theirs, "q=" + theirs,
		"body=" + theirs, "error=failed", "topic=" + theirs, "message_id=" + theirs + "-parked", "actor=operate-token"}
	ids := []string{ownMessage, ownJob, theirs + "-parked"}
	before := readEverything(d.bearing(team), ids, queries...)
	require.Contains(t, before["/v1/messages/"+ownMessage+"?"], content)

	otherMessage, otherJob := fillRoute(d, d.bearing(admin), theirs, theirs+"-secret")
	spanning := as[view.Job](d.bearing(admin).post("/v1/jobs", wire.JobRequest{All: true, Reason: theirs}))
	for path, answer := range readEverything(d.bearing(team), ids, queries...) {
		if strings.HasPrefix(path, "/v1/audit") && !strings.Contains(path, "actor=") && answer != before[path] {
			// The trail has grown by the team's own reading.
			require.NotContains(t, answer, `"route":"`+theirs, path)
			require.NotContains(t, answer, `"reason":"`+theirs, path)
		} else {
			require.Equal(t, before[path], answer, path)
		}
	}
	for path, answer := range readEverything(d.bearing(team), []string{otherMessage, otherJob, fmt.Sprint(spanning.ID)},
		"id="+otherMessage, "q="+otherMessage) {
		require.NotContains(t, answer, theirs, path)
	}
	require.Contains(t, fmt.Sprint(readEverything(d.bearing(admin), ids)), theirs+"-secret")
}

func TestNoChangeByATeamReachesAnother(t *testing.T) {
	t.Parallel()
	admin, team, _ := teamTokens()
	d := newDLQ(t, admin, team)
	fillRoute(d, d.bearing(admin), "orders", content)
	message, job := fillRoute(d, d.bearing(admin), theirs, theirs+"-secret")
	export := string(d.bearing(admin).get(deadLetters + "/export?route=" + theirs).body)
	snapshot := func() (rows string) {
		require.NoError(t, d.db.QueryRow(t.Context(), `select concat(
			(select array_agg(l order by id) from reprise.ledger l where route = $1),
			(select array_agg(m order by id) from reprise.messages m where route = $1),
			(select array_agg(j order by id) from reprise.jobs j where $1 = any(routes)),
			(select paused from reprise.routes where name = $1),
			(select count(*) from reprise.dedupe), (select count(*) from reprise.error_reports))`, theirs).Scan(&rows))
		return rows
	}
	before := snapshot()

	bulk := []string{`{"all": true}`, `{"filter": {"route": "billing"}}`, `{"filter": {"ids": [` + message + `]}}`}
	attempts := map[string][]string{
		"/v1/dead-letters/discard": bulk, "/v1/dead-letters/restore": bulk, "/v1/retries/now": bulk, "/v1/retries/park": bulk, "/v1/jobs": bulk,
		"/v1/jobs/{id}/start": {"{}"}, "/v1/jobs/{id}/pause": {"{}"}, "/v1/jobs/{id}/resume": {"{}"}, "/v1/jobs/{id}/cancel": {"{}"},
		"/v1/routes/{route}/pause": {"{}"}, "/v1/routes/{route}/resume": {"{}"}, "/v1/routes/{route}/delete": {"{}"},
		"/v1/routes/{route}/messages": {`{"messages": [{"id": "refund"}]}`},
		"/v1/messages/{id}/edit":      {`{"generation": 2, "body": "changed"}`},
		"/v1/errors":                  {`{"errors": [{"group": "billing", "message_id": "m", "error": "planted"}]}`},
		"/v1/routes/{route}/replay":   {`{"since": "2026-01-01T00:00:00Z", "until": "2026-01-02T00:00:00Z"}`},
		"/v1/alerts/test":             {""},
		// The second file would take a key that a message of the other team's may come to need.
		"/v1/dead-letters/import": {export, strings.NewReplacer(`"route":"billing"`, `"route":"orders"`,
			regexp.MustCompile(`"idempotency_key":"[^"]*"`).FindString(export), `"idempotency_key":"`+uuid.NewString()+`"`).Replace(export)},
	}
	for _, operation := range d.operations() {
		pattern, isChange := strings.CutPrefix(operation, "POST ")
		if !isChange {
			continue
		}
		require.Contains(t, attempts, pattern, "a new operation needs a request here that aims at the other team")
		for _, id := range []string{message, job} {
			for _, body := range attempts[pattern] {
				a := d.bearing(team).post(strings.NewReplacer("{id}", id, "{route}", theirs).Replace(pattern), body)
				require.Less(t, a.status, 500, "%s %s", pattern, body)
				require.NotContains(t, string(a.body), theirs+"-", "%s %s", pattern, body)
				require.Equal(t, before, snapshot(), "%s %s", pattern, body)
			}
		}
	}
	require.Zero(t, d.bearing(team).count(retries, view.Filter{}), "its own messages were changed")
}

func TestATeamImportsItsOwnExport(t *testing.T) {
	t.Parallel()
	admin, team, _ := teamTokens()
	from, to := newDLQ(t, admin, team).bearing(team), newDLQ(t, admin, team).bearing(team)
	as[wire.IntakeResult](from.post("/v1/routes/orders/messages", `{"messages": [{"id": "A", "body": "a"}]}`))
	as[view.BulkResult](from.post(retries+"/park", `{"all": true}`))
	result := as[wire.ImportResult](to.post(deadLetters+"/import", string(from.get(deadLetters+"/export").body)))
	require.EqualValues(t, 1, result.Added, result.BadRows)
}

func TestAMonitorSeesCausesAndNoContent(t *testing.T) {
	t.Parallel()
	admin, _, monitor := teamTokens()
	d := newDLQ(t, admin, monitor)
	message, job := fillRoute(d, d.bearing(admin), "orders", content)
	d.exec(`update reprise.job_items set detail = $1`, content)
	answers := readEverything(d.bearing(monitor), []string{message, job}, "state=all", "q=orders")
	for path, answer := range answers {
		require.NotContains(t, answer, content, path)
	}
	require.Contains(t, answers[deadLetters+"/causes?"], `"cause":"orders failed`)
	require.Contains(t, answers["/v1/messages/"+message+"?"], `"state":"parked"`)
	for _, search := range []string{"body=4", "error=4", "property=card%3D4"} {
		d.bearing(monitor).get(deadLetters+"/count?"+search).refused(http.StatusForbidden, "needs the read role")
	}
}

func TestReadingABodyIsAuditedOnceForEachReader(t *testing.T) {
	t.Parallel()
	admin, team, monitor := teamTokens()
	d := newDLQ(t, admin, team, monitor)
	d.add(seed{id: "A", body: content})
	for range 3 {
		d.bearing(monitor).message("A")
		d.bearing(team).message("A")
		d.bearing(admin).get("/v1/messages/A/body")
	}
	reads := as[view.Audit](d.bearing(admin).get("/v1/audit?action=read")).Items
	require.Equal(t, []string{"operate-token read ", "team read "}, trail(reads))
	require.Equal(t, []int64{d.bearing(team).message("A").ID}, reads[0].Messages)
}

func TestMetricsNeedATokenForAllRoutesOnceThereAreTeams(t *testing.T) {
	t.Parallel()
	admin, team, monitor := teamTokens()
	e := enginetest.New(t)
	with := func(tokens ...api.Token) client {
		metrics := promhttp.HandlerFor(e.Metrics.Registry, promhttp.HandlerOpts{})
		return serve(t, api.Options{Engine: e.Engine, Metrics: metrics, HealthOnly: true, Settings: api.Settings{Tokens: tokens}})
	}
	require.Equal(t, http.StatusOK, with(admin).get("/metrics").status)
	shared := with(team, monitor)
	shared.get("/metrics").refused(http.StatusUnauthorized, "needs a token")
	shared.bearing(team).get("/metrics").refused(http.StatusForbidden, "all routes")
	require.Equal(t, http.StatusOK, shared.bearing(monitor).get("/metrics").status)
}
