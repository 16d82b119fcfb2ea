package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

func TestDiscardingOneTopicBeforeACutoffTouchesNothingElse(t *testing.T) {
	t.Parallel()
	d := newDLQ(t)
	d.add(
		seed{id: "old", topic: "paid"},
		seed{id: "at-cutoff", topic: "paid", after: time.Hour},
		seed{id: "other-topic", topic: "sent"},
		seed{id: "other-group", topic: "paid", route: "billing"},
	)
	oncall := d.with(wire.ActorHeader, "oncall")
	f := view.Filter{Route: "orders", Topic: "paid", Until: noon.Add(time.Hour)}
	require.Equal(t, view.BulkResult{Changed: 1}, as[view.BulkResult](oncall.post(deadLetters+"/discard", wire.BulkRequest{Filter: f, Reason: "refunded"})))
	require.ElementsMatch(t, []string{"at-cutoff", "other-topic", "other-group"}, d.found(deadLetters, view.Filter{}))
	require.Equal(t, []string{"old"}, d.found(deadLetters, view.Filter{State: view.StateDiscarded}))
	require.Len(t, d.found(deadLetters, view.Filter{State: view.AnyState}), 4)
	require.Equal(t, "refunded", d.message("old").Note)

	require.Equal(t, view.BulkResult{Changed: 1}, as[view.BulkResult](d.post(deadLetters+"/restore", "\uFEFF"+`{"filter": {"ids": [1, "other-topic"]}}`)))
	m := d.message("old")
	require.Equal(t, view.StateParked, m.State)
	require.Equal(t, []string{"oncall discard refunded", "anonymous restore "}, trail(m.Audit))
	require.Empty(t, d.message("other-topic").Audit)
	require.Equal(t, []string{"oncall discard refunded"}, trail(as[view.Audit](d.get("/v1/audit?route=orders&actor=oncall")).Items))
}

func TestADiscardWithoutAReasonSaysSoAndAHandBackCanBeRestoredOrDiscarded(t *testing.T) {
	t.Parallel()
	d := newDLQ(t)
	d.add(seed{id: "A"}, seed{id: "B", waiting: true}, seed{id: "C", waiting: true})
	handedBack := route.Result{Outcome: route.HandedBack}
	_, err := d.store.RecordOutcomes(t.Context(), []store.Outcome{{Claimed: d.claim(2), Result: handedBack}, {Claimed: d.claim(3), Result: handedBack}})
	require.NoError(t, err)

	as[view.BulkResult](d.post(deadLetters+"/discard", `{"all": true}`))
	require.Equal(t, []string{"anonymous discard no reason given"}, trail(d.message("A").Audit))
	as[view.BulkResult](d.post(deadLetters+"/restore", `{"filter": {"ids": ["B"], "state": "handed_back"}}`))
	require.Equal(t, []string{"B"}, d.found(deadLetters, view.Filter{}))
	as[view.BulkResult](d.post(deadLetters+"/discard", `{"filter": {"route": "orders", "state": "handed_back"}}`))
	require.ElementsMatch(t, []string{"A", "C"}, d.found(deadLetters, view.Filter{State: view.StateDiscarded}))
}

func trail(entries []view.AuditEntry) (lines []string) {
	for _, e := range entries {
		lines = append(lines, e.Actor+" "+e.Action+" "+e.Reason)
	}
	return lines
}

func TestABulkChangeNeverWidensByAccident(t *testing.T) {
	t.Parallel()
	d := newDLQ(t)
	d.add(seed{id: "A"})
	for request, because := range map[string]string{
		`{"reason": "r"}`: `"all"`,
		`{"reason": "r", "filter": {"state": "parked"}}`:                `"all"`,
		`{"reason": "r", "filter": {"route": "orders", "ids": []}}`:     "ids is empty",
		`{"reason": "r", "filter": {"route": "orders", "topic": ""}}`:   "topic",
		`{"reason": "r", "filter": {"route": "orders", "topc": "x"}}`:   "topc",
		`{"reason": "r", "all": true, "filter": {"state": "resolved"}}`: "only to parked",
	} {
		d.post(deadLetters+"/discard", request).refused(http.StatusUnprocessableEntity, because)
	}
	require.Equal(t, []string{"A"}, d.found(deadLetters, view.Filter{}))
}

func TestCountsFollowBulkChangesInBatches(t *testing.T) {
	t.Parallel()
	d := newDLQ(t)
	seeds := make([]seed, 5000)
	for i := range seeds {
		seeds[i] = seed{id: fmt.Sprint("M", i+1), topic: "paid", err: "timeout", waiting: true}
		if (i+1)%10 == 0 {
			seeds[i].route = "billing"
		}
	}
	d.add(seeds...)
	d.claim(1)
	orders := func() [3]int64 {
		r := as[wire.Overview](d.get("/v1/overview")).Routes[1]
		require.NoError(t, d.store.Tally(t.Context()))
		require.Equal(t, r, as[wire.Overview](d.get("/v1/overview")).Routes[1], "folding changes no count")
		require.Equal(t, r.Parked, d.count(deadLetters, view.Filter{Route: "orders", Cause: "timeout"}))
		require.Equal(t, r.Parked == 0, r.OldestParked.IsZero())
		return [3]int64{r.Backlog, r.Parked, r.Discarded}
	}
	require.Equal(t, [3]int64{4500, 0, 0}, orders())

	require.Equal(t, view.BulkResult{Changed: 1, Skipped: 1}, as[view.BulkResult](d.post(retries+"/now", `{"filter": {"ids": [1, 2]}}`)))
	require.WithinDuration(t, time.Now(), d.message("M2").DueAt, 10*time.Minute)
	require.Equal(t, view.BulkResult{Changed: 4999, Skipped: 1}, as[view.BulkResult](d.post(retries+"/park", `{"all": true}`)))
	require.Equal(t, [3]int64{1, 4499, 0}, orders())
	require.Equal(t, view.BulkResult{Changed: 4499}, as[view.BulkResult](d.post(deadLetters+"/discard", `{"filter": {"route": "orders", "topic": "paid"}, "reason": "stale"}`)))
	require.Equal(t, [3]int64{1, 0, 4499}, orders())
	require.Equal(t, []string{"anonymous park ", "anonymous discard stale"}, trail(d.message("M4999").Audit))
	require.Equal(t, []string{"anonymous park "}, trail(d.message("M4990").Audit))

	for _, window := range []string{"1h", "1d", "7d"} {
		samples := as[view.History](d.get("/v1/history?route=orders&window=" + window)).Samples
		require.EqualValues(t, 4500, samples[0].Backlog)
		require.EqualValues(t, 1, samples[len(samples)-1].Backlog)
	}
	samples := as[view.History](d.get("/v1/history")).Samples
	require.EqualValues(t, 500, samples[len(samples)-1].Parked)
	var rows int
	require.NoError(t, d.db.QueryRow(t.Context(), `select count(*) from reprise.route_counts`).Scan(&rows))
	require.Equal(t, 3, rows, "one row is left for each count that is not zero")
}

func TestAnEditKeepsEveryEarlierVersion(t *testing.T) {
	t.Parallel()
	d := newDLQ(t)
	d.add(seed{id: "A", body: "\xff original", properties: map[string]string{"keep": "1", "drop": "2"}}, seed{id: "W", waiting: true})
	const edit = "/v1/messages/A/edit"
	m := as[view.Message](d.post(edit, wire.EditRequest{Generation: 1, SetProperties: map[string]string{"new": "a\x00b"}, RemoveProperties: []string{"drop"}}))
	require.Equal(t, map[string]string{"keep": "1", "new": "a\x00b"}, m.Properties)
	d.post(edit, wire.EditRequest{Generation: 1, Body: new("stale")}).refused(http.StatusConflict, "has changed")
	d.post(edit, wire.EditRequest{Generation: 2, RemoveProperties: []string{"Keep"}}).refused(http.StatusUnprocessableEntity, "no property")
	d.post(edit, wire.EditRequest{Generation: 2, Body: new(strings.Repeat("x", wire.MaxBodyBytes+1))}).refused(http.StatusRequestEntityTooLarge, "limit")
	d.post(edit, `{"generation": 2, "body": "`+"\xb6\xa9"+`"}`).refused(http.StatusBadRequest, "not UTF-8")
	d.post("/v1/messages/W/edit", wire.EditRequest{Generation: 1, Body: new("x")}).refused(http.StatusConflict, "park it first")

	largest := []byte(strings.Repeat("\xfe", wire.MaxBodyBytes))
	m = as[view.Message](d.post(edit, wire.EditRequest{Generation: m.Generation, BodyBase64: largest}))
	require.Equal(t, view.StateParked, m.State)
	require.Len(t, m.Revisions, 2)
	require.Equal(t, map[string]string{"keep": "1", "drop": "2"}, m.Revisions[0].Properties)
	require.Equal(t, "\xff original", string(d.get("/v1/messages/A/body?revision=1").body))
	require.Equal(t, largest, d.get("/v1/messages/A/body").body)
	d.get("/v1/messages/A/body?revision=3").refused(http.StatusNotFound, "no revision 3")
}

func TestAConfirmedChangeLeavesOutWhatEnteredTheStateAfterTheCount(t *testing.T) {
	t.Parallel()
	d := newDLQ(t)
	d.add(seed{id: "counted"}, seed{id: "restored-later"})
	later := wire.BulkRequest{Filter: view.Filter{MessageID: "restored-later"}}
	as[view.BulkResult](d.post(deadLetters+"/discard", later))
	confirmed := wire.BulkRequest{All: true, AsOf: as[wire.Overview](d.get("/v1/overview")).Now}
	as[view.BulkResult](d.post(deadLetters+"/restore", later))

	require.Equal(t, view.BulkResult{Changed: 1}, as[view.BulkResult](d.post(deadLetters+"/discard", confirmed)))
	require.Equal(t, []string{"restored-later"}, d.found(deadLetters, view.Filter{}))
}
