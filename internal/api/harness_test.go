package api_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/api"
	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/redrive"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

// noon is when seeded messages were parked, unless they say otherwise.
var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// client calls a server, with the same headers each time.
type client struct {
	t      *testing.T
	url    string
	header http.Header
}

func serve(t *testing.T, options api.Options) client {
	t.Helper()
	options.TemporalUI = "http://127.0.0.1:8233/"
	handler, err := api.New(options)
	require.NoError(t, err)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return client{t, server.URL, http.Header{}}
}

func (c client) with(name, value string) client {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

type answer struct {
	t      *testing.T
	status int
	header http.Header
	body   []byte
}

func (c client) send(method, path string, body io.Reader) answer {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, body)
	require.NoError(c.t, err)
	request.Header, request.Host = c.header, c.header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	require.NoError(c.t, err)
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)
	return answer{c.t, response.StatusCode, response.Header, data}
}

func (c client) get(path string) answer {
	c.t.Helper()
	return c.send(http.MethodGet, path, nil)
}

// post sends a string as it is, and anything else as JSON.
func (c client) post(path string, body any) answer {
	c.t.Helper()
	data, err := json.Marshal(body)
	require.NoError(c.t, err)
	if text, ok := body.(string); ok {
		data = []byte(text)
	}
	return c.send(http.MethodPost, path, bytes.NewReader(data))
}

// as decodes a successful answer.
func as[T any](a answer) (value T) {
	a.t.Helper()
	require.Less(a.t, a.status, 300, string(a.body))
	require.NoError(a.t, json.Unmarshal(a.body, &value))
	return value
}

func (a answer) refused(status int, because string) {
	a.t.Helper()
	require.Equal(a.t, status, a.status, string(a.body))
	var problem wire.Problem
	require.NoError(a.t, json.Unmarshal(a.body, &problem))
	require.Contains(a.t, problem.Detail, because)
}

// listed pages through a list of messages.
func (c client) listed(path string, f view.Filter, limit string) []view.Summary {
	c.t.Helper()
	var all []view.Summary
	query := f.Query()
	query.Set("limit", limit)
	for {
		page := as[struct {
			Items []view.Summary
			Next  string
		}](c.get(path + "?" + query.Encode()))
		if all = append(all, page.Items...); page.Next == "" {
			return all
		}
		query.Set("cursor", page.Next)
	}
}

// found is the message IDs in a list, which its count must agree with.
func (c client) found(path string, f view.Filter) []string {
	c.t.Helper()
	var ids []string
	for _, m := range c.listed(path, f, "5") {
		ids = append(ids, m.MessageID)
	}
	require.EqualValues(c.t, len(ids), c.count(path, f))
	return ids
}

func (c client) count(path string, f view.Filter) int64 {
	c.t.Helper()
	return as[wire.Count](c.get(path + "/count?" + f.Query().Encode())).Count
}

func (c client) message(id string) view.Message {
	c.t.Helper()
	return as[view.Message](c.get("/v1/messages/" + url.PathEscape(id)))
}

// await polls on the test's own goroutine, so that the condition may fail the test.
func await(t *testing.T, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(enginetest.Patience); !condition(); time.Sleep(50 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "the condition never held")
	}
}

const (
	deadLetters = "/v1/dead-letters"
	retries     = "/v1/retries"
)

// dlq is a server on a database of its own that nothing else changes: no attempts run.
type dlq struct {
	client
	store *store.Store
	jobs  *redrive.Service
	db    *pgxpool.Pool
}

func newDLQ(t *testing.T, tokens ...api.Token) dlq {
	t.Helper()
	e := enginetest.New(t)
	e.Add(route.Spec{Name: "orders"}, nil)
	e.Add(route.Spec{Name: "billing"}, nil)
	return dlq{serve(t, api.Options{Engine: e.Engine, Settings: api.Settings{Tokens: tokens}}), e.Store, e.Jobs, e.DB}
}

func (d dlq) exec(sql string, args ...any) {
	d.t.Helper()
	_, err := d.db.Exec(d.t.Context(), sql, args...)
	require.NoError(d.t, err)
}

// seed is a message that has failed once. The route is orders unless it is set.
type seed struct {
	id, route, topic, tag, body, err string
	keys                             []string
	properties                       map[string]string
	// after is how long after noon it arrived.
	after   time.Duration
	waiting bool
}

func (d dlq) add(seeds ...seed) {
	d.t.Helper()
	failures := make([]store.Outcome, len(seeds))
	for i, s := range seeds {
		c := &store.Claimed{Key: uuid.New(), Message: reprise.Message{
			Route: cmp.Or(s.route, "orders"), ID: s.id, Topic: s.topic, Tag: s.tag, Keys: s.keys, Properties: s.properties, Body: []byte(s.body),
		}}
		c.Entry.Route, c.Entry.Policy = c.Message.Route, 1
		failures[i] = store.Outcome{Claimed: c, Verdict: route.Verdict{Park: route.Exhausted},
			Result: route.Result{Outcome: route.Failed, Error: s.err, Cause: cause.Of(s.err, &reprise.Message{})}}
		if s.waiting {
			failures[i].Verdict = route.Verdict{Retry: 1, Wait: time.Hour}
		}
	}
	admissions, err := d.store.Admit(d.t.Context(), failures)
	require.NoError(d.t, err)
	var (
		ids      []int64
		arrivals []time.Time
	)
	for i, s := range seeds {
		ids, arrivals = append(ids, admissions[i].ID), append(arrivals, noon.Add(s.after))
	}
	// Each is given its time, and a workflow ID that needs escaping.
	d.exec(`
		with m as (
			update reprise.messages set received_at = at from unnest($1::bigint[], $2::timestamptz[]) seed (message, at)
			where id = message returning id, at, message_id)
		update reprise.ledger l set round_at = at, workflow_id = route || '/' || message_id,
			parked_at = case when state = 'parked' then at end
		from m where m.id = l.id`, ids, arrivals)
	d.exec(`update reprise.cohorts set phase = 'started'`)
}

// claim holds a waiting message for an attempt.
func (d dlq) claim(id int64) *store.Claimed {
	d.t.Helper()
	row, cohort := store.RowVersion{ID: id}, int64(0)
	require.NoError(d.t, d.db.QueryRow(d.t.Context(), `select version, cohort from reprise.ledger where id = $1`, id).Scan(&row.Version, &cohort))
	claimed, err := d.store.ClaimMembers(d.t.Context(), store.NewClaim(time.Hour), cohort, []store.RowVersion{row})
	require.NoError(d.t, err)
	return claimed[0]
}
