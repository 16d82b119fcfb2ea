package api_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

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
	db    *pgxpool.Pool
}

func newDLQ(t *testing.T, tokens ...api.Token) dlq {
	t.Helper()
	e := enginetest.New(t)
	e.Add(route.Spec{Name: "orders"}, nil)
	e.Add(route.Spec{Name: "billing"}, nil)
	return dlq{serve(t, api.Options{Engine: e.Engine, Jobs: redrive.New(e.Engine), Tokens: tokens}), e.Store, e.DB}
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
	for _, s := range seeds {
		why := cause.Of(s.err, &reprise.Message{})
		d.exec(`
			with m as (
				insert into reprise.messages (id, received_at, dedupe_key, policy, flag, route, message_id, topic, tag, keys, properties, body)
				values (nextval('reprise.message_ids'), $1, gen_random_uuid(), 1, 0, coalesce(nullif($2, ''), 'orders'), $3, $4, $5,
					coalesce($6::text[], '{}'), coalesce($7::jsonb, '{}'), $8)
				returning id, route)
			insert into reprise.attempts (message, number, retry, duration_ms, outcome, error) select id, 1, 0, 7, 'failed', $9 from m`,
			noon.Add(s.after), s.route, s.id, s.topic, s.tag, s.keys, s.properties, []byte(s.body), s.err)
		const latest = ` from reprise.messages order by id desc limit 1`
		if s.waiting {
			d.exec(`insert into reprise.ledger (id, due_at, policy, attempts, retry, size, route, cause)
				select id, now() + interval '1 hour', 1, 1, 1, 0, route, $1`+latest, why)
			continue
		}
		d.exec(`insert into reprise.dead_letters (id, parked_at, attempts, route, reason, workflow_id, cause_id, cause, error)
			select id, received_at, 1, route, 'exhausted', route || '/' || message_id, $1, $2, $3`+latest, cause.ID(why), why, s.err)
	}
}
