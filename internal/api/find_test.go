package api_test

import (
	"bufio"
	"crypto/rand"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

func TestEveryFilterSelectsDeadLettersAndRetriesAlike(t *testing.T) {
	t.Parallel()
	var long string // Too long for an index entry, even compressed.
	for range 400 {
		long += rand.Text()
	}
	for path, waiting := range map[string]bool{deadLetters: false, retries: true} {
		d := newDLQ(t)
		d.add(
			seed{waiting: waiting, id: "A", topic: "paid", tag: "eu", keys: []string{"k1", "k2"}, err: "Timeout after 30s", properties: map[string]string{"biz": "a=b", "n": "1"}},
			seed{waiting: waiting, id: "B", topic: "paid", tag: "us", keys: []string{"k2"}, err: "Timeout after 31s", after: time.Hour, properties: map[string]string{"biz": "a=b"}},
			seed{waiting: waiting, id: "007", route: "billing", topic: "sent", err: "余额不足 100%", body: "Needle", after: 2 * time.Hour},
			seed{waiting: waiting, id: "1", topic: long, tag: long, keys: []string{long}, err: "ÉCHEC", after: 3 * time.Hour},
		)
		for _, c := range []struct {
			filter view.Filter
			want   string
		}{
			{view.Filter{}, "1 007 B A"},
			{view.Filter{Route: "billing"}, "007"},
			{view.Filter{Topic: "paid"}, "B A"},
			{view.Filter{Topic: long, Tag: long}, "1"},
			{view.Filter{Key: long}, "1"},
			{view.Filter{Topic: "paid", Tag: "eu"}, "A"},
			{view.Filter{Key: "k2"}, "B A"},
			{view.Filter{Key: "k2", Route: "billing"}, ""},
			{view.Filter{Key: "k"}, ""},
			{view.Filter{IDs: view.IDs{"2", "007", "none", "B"}}, "007 B"},
			{view.Filter{IDs: view.IDs{"1"}}, "A"},
			{view.Filter{MessageID: "1"}, "1"},
			{view.Filter{Properties: []string{"biz=a=b"}}, "B A"},
			{view.Filter{Properties: []string{"biz=a=b", "n=1"}}, "A"},
			{view.Filter{Cause: "Timeout after <n>"}, "B A"},
			{view.Filter{Cause: cause.ID("ÉCHEC"), Route: "orders"}, "1"},
			{view.Filter{Error: "TIMEOUT AFTER 31"}, "B"},
			{view.Filter{Error: "échec"}, "1"},
			{view.Filter{Error: "不足"}, "007"},
			{view.Filter{Error: "%"}, "007"},
			{view.Filter{Error: "' or '' = '\x00"}, ""},
			{view.Filter{Body: "needle"}, "007"},
			{view.Filter{Since: noon.Add(time.Hour), Until: noon.Add(3 * time.Hour)}, "007 B"},
		} {
			require.Equal(t, c.want, strings.Join(d.found(path, c.filter), " "), "%s %.200v", path, c.filter)
		}
	}
}

func TestBodySearchTakesTextLiterallyInAnyCase(t *testing.T) {
	t.Parallel()
	d := newDLQ(t)
	d.add(
		seed{id: "chinese", body: `{"备注":"订单A7支付失败"}`},
		seed{id: "escaped", body: `{"note":"\u8BA2\u5355A7\u652f\u4ed8"}`},
		seed{id: "binary", body: "\x00\xff\xe4Marker\x00\x80"},
		seed{id: "accents", body: "Café МОСКВА"},
		seed{id: "symbols", body: `50%_off C:\344m (a.b)`},
		seed{id: "deep", body: strings.Repeat("x", 1<<20) + "The End"},
	)
	for text, want := range map[string]string{
		"支付失败": "chinese", "订单a7支付": "escaped chinese", "MARKER": "binary", "\xff\xe4": "binary", "r\x00": "binary",
		"CAFÉ": "accents", "москва": "accents", "é м": "accents", "%": "symbols", "_": "symbols", "5_%": "", "(A.B)": "symbols",
		`\344m`: "symbols", "344m": "symbols", "344marker": "", "the end": "deep",
	} {
		require.Equal(t, want, strings.Join(d.found(deadLetters, view.Filter{Body: text}), " "), "%q", text)
	}
}

func TestCausesGroupLikeFailures(t *testing.T) {
	t.Parallel()
	d := newDLQ(t)
	d.add(
		seed{id: "A", topic: "paid", err: "order 11 timed out"},
		seed{id: "B", topic: "paid", err: "order 12 timed out", after: time.Hour},
		seed{id: "C", topic: "paid", err: "no such account"},
	)
	// The first is answered from the kept counts, and the second from the rows.
	for _, query := range []string{"?limit=1", "?limit=1&topic=paid"} {
		causes := as[view.Causes](d.get(deadLetters + "/causes" + query))
		require.EqualValues(t, 2, causes.Total)
		require.Len(t, causes.Items, 1)
		got := causes.Items[0]
		got.FirstSeen, got.LastSeen = got.FirstSeen.UTC(), got.LastSeen.UTC()
		require.Equal(t, view.Cause{
			ID: cause.ID("order <n> timed out"), Cause: "order <n> timed out", Route: "orders", Count: 2,
			FirstSeen: noon, LastSeen: noon.Add(time.Hour), SampleID: 2, SampleError: "order 12 timed out",
		}, got)
	}
}

func TestAFilterThatCannotBeMeantIsRefused(t *testing.T) {
	t.Parallel()
	d := newDLQ(t)
	d.get(deadLetters+"?rout=orders").refused(http.StatusUnprocessableEntity, "rout")
	d.get(deadLetters+"?route=order").refused(http.StatusNotFound, `"orders"`)
	d.get(deadLetters+"?route=orders&route=billing").refused(http.StatusBadRequest, "more than once")
	d.get(deadLetters+"?body=100%").refused(http.StatusBadRequest, "percent-encode")
	d.get(deadLetters+"?property=biz").refused(http.StatusUnprocessableEntity, "NAME=VALUE")
	d.get(deadLetters+"?since=yesterday").refused(http.StatusUnprocessableEntity, "since")
	d.get(deadLetters+"?state=dead").refused(http.StatusUnprocessableEntity, "parked")
	d.get(deadLetters+"?cursor=x").refused(http.StatusUnprocessableEntity, "cursor")
	d.get(retries+"?state=parked").refused(http.StatusUnprocessableEntity, "only dead letters")
}

func TestAMessageShowsItsAttemptsBodyAndWorkflow(t *testing.T) {
	t.Parallel()
	d := newDLQ(t)
	large := strings.Repeat("支", 100_000)
	d.add(seed{id: "a/b", body: large, err: "boom"}, seed{id: "twice", body: "\xff\x00", waiting: true}, seed{id: "twice", route: "billing"})

	m := d.message("a/b")
	require.Equal(t, "http://127.0.0.1:8233/namespaces/default/workflows/orders%2Fa%2Fb", m.WorkflowURL)
	require.Equal(t, view.StateParked, m.State)
	require.Len(t, m.History, 1)
	require.Equal(t, "boom", m.History[0].Error)
	require.True(t, m.Cut)
	require.True(t, m.Text != "" && strings.HasPrefix(large, m.Text), "the cut falls between characters")
	download := d.get("/v1/messages/1/body")
	require.Equal(t, large, string(download.body))
	require.Equal(t, "application/octet-stream", download.header.Get("Content-Type"))

	d.get("/v1/messages/twice").refused(http.StatusConflict, "[2 3]")
	m = as[view.Message](d.get("/v1/messages/twice?route=orders"))
	require.Equal(t, view.StateWaiting, m.State)
	require.Equal(t, []byte("\xff\x00"), m.Base64)
	require.True(t, m.DueAt.After(time.Now()))
	d.get("/v1/messages/99").refused(http.StatusNotFound, "no message")
}

func TestTwelveFailuresAreFoundAmongSevenHundredThousand(t *testing.T) {
	t.Parallel()
	const total = 700_000
	d := newDLQ(t)
	// One statement parks them at one instant, so paging cannot lean on the time.
	d.exec(`insert into reprise.messages (id, dedupe_key, flag, route, message_id, topic, tag, keys, properties, body)
		select n, '00000000-0000-0000-0000-000000000000', 0, 'orders', 'M' || n, '', '', case when rare then '{vip}'::text[] else '{}' end, '{}',
			convert_to(case when rare then '退款 ' else '订单 ' end || n, 'UTF8')
		from generate_series(1, $1::int) n, lateral (select n % 60000 = 1) r (rare)`, total)
	d.exec(`insert into reprise.ledger (id, due_at, round_at, changed_at, parked_at, version, generation, policy, attempts, retry,
			redrives, size, suspicion, once, started, undecodable, state, route, topic, tag, workflow_id, cause, cause_id, reason, error, note)
		select n, now(), now(), now(), now(), 1, 1, 1, 1, 0, 0, 0, 0, false, false, false, 'parked', 'orders', '', '', '',
			why, substr(md5(why), 1, 12), 'exhausted', why, ''
		from generate_series(1, $1::int) n, lateral (select case when n % 60000 = 1 then 'ledger is sealed' else 'timeout' end) w (why)`, total)
	d.exec(`insert into reprise.route_counts select 'orders', 'parked', count(*), 1 from reprise.ledger;
		insert into reprise.cause_counts select 'orders', cause_id, count(*) from reprise.ledger group by 2`)

	for _, f := range []view.Filter{{Error: "Sealed"}, {Key: "vip"}, {Body: "退款"}} {
		rare := d.listed(deadLetters, f, "50")
		require.Len(t, rare, 12)
		require.Equal(t, "M1", rare[11].MessageID)
	}
	require.EqualValues(t, total, d.count(deadLetters, view.Filter{}))
	require.EqualValues(t, total-12, d.count(deadLetters, view.Filter{Error: "timeout"}))
	causes := as[view.Causes](d.get(deadLetters + "/causes")).Items
	require.Equal(t, []int64{total - 12, 12}, []int64{causes[0].Count, causes[1].Count})

	require.Equal(t, 12, d.exportedLines("?key=vip"))
	require.Equal(t, total, d.exportedLines(""))

	want := int64(total)
	for page := (view.Page{Limit: 10_000}); want > 0; {
		list, err := d.store.DeadLetters(t.Context(), store.Filter{}, page)
		require.NoError(t, err)
		for _, item := range list.Items {
			if item.ID != want {
				require.Equal(t, want, item.ID)
			}
			want--
		}
		require.Equal(t, want == 0, list.Next == "")
		page.Cursor = list.Next
	}
}

// exportedLines counts the lines of an export without holding it.
func (c client) exportedLines(query string) (n int) {
	c.t.Helper()
	response, err := http.Get(c.url + deadLetters + "/export" + query)
	require.NoError(c.t, err)
	defer func() { _ = response.Body.Close() }()
	require.Equal(c.t, http.StatusOK, response.StatusCode)
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		n++
	}
	require.NoError(c.t, lines.Err())
	return n
}
