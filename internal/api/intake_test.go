package api_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	temporal "go.temporal.io/sdk/client"

	"github.com/reprise-mq/reprise/internal/api"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

const intakePath = "/v1/routes/orders/messages"

func TestIntakeStoresEachMessageOnceAndExactly(t *testing.T) {
	t.Parallel()
	d := newDLQ(t)
	request := wire.IntakeRequest{Messages: []wire.IntakeMessage{
		{ID: "A", Body: "订单\x00<b>", Topic: "paid", Tag: "eu", Keys: []string{"k"}, Properties: map[string]string{"p": "v"}, Error: "bank timed out"},
		{ID: "B", BodyBase64: []byte(strings.Repeat("\xff", wire.MaxBodyBytes))},
		{ID: "B", Body: "another message with the same ID"},
	}}
	first := d.post(intakePath, request)
	require.Equal(t, http.StatusAccepted, first.status)
	result := as[wire.IntakeResult](first)
	require.Equal(t, 3, result.Accepted)
	m := d.message("A")
	require.Equal(t, wire.Receipt{ID: m.ID, MessageID: "A", Status: "waiting"}, result.Messages[0])
	require.Equal(t, request.Messages[0], wire.IntakeMessage{ID: m.MessageID, Body: m.Text, Topic: m.Topic, Tag: m.Tag, Keys: m.Keys, Properties: m.Properties, Error: m.Error})
	require.Equal(t, 1, m.Retry)
	require.Equal(t, request.Messages[1].BodyBase64, d.get(fmt.Sprintf("/v1/messages/%d/body", result.Messages[1].ID)).body)

	// As Windows saves it, and sent without a length.
	saved, err := json.MarshalIndent(request, "", "\t")
	require.NoError(t, err)
	again := io.MultiReader(strings.NewReader("\uFEFF" + strings.ReplaceAll(string(saved), "\n", "\r\n") + "\r\n"))
	require.Equal(t, 3, as[wire.IntakeResult](d.send(http.MethodPost, intakePath, again)).Duplicates)
	require.EqualValues(t, 3, d.count(retries, view.Filter{}))
}

func TestIntakeNamesTheBadMessageAndStoresNothing(t *testing.T) {
	t.Parallel()
	d := newDLQ(t)
	after := func(bad string) string { return `{"messages": [{"id": "good", "body": "x"}, ` + bad + `]}` }
	for _, c := range []struct {
		request string
		status  int
		because string
	}{
		{after(`{"id": "B", "bdy": "x"}`), 422, `messages[1]: unknown field "bdy"`},
		{after(`{"body": "x"}`), 422, `messages[1]: it has no "id"`},
		{after(`{"id": "B", "body": {"a": 1}}`), 422, "messages[1]: body holds a JSON object"},
		{after(`{"id": "B", "body": "x", "body_base64": "eA=="}`), 422, "not both"},
		{after(`{"id": "B", "body_base64": "x!"}`), 422, "messages[1]: body_base64"},
		{after(`{"id": "B", "body": "` + "\xb6\xa9" + `"}`), 400, "messages[1]: it is not UTF-8"},
		{after(`{"id": "B",}`), 400, "messages[1]: it is not JSON"},
		{after(`{"id": "B", "keys": ` + strings.Repeat("[", 100_000)), 400, "depth"},
		{after(`{"id": "B", "body": "` + strings.Repeat("x", wire.MaxBodyBytes+1) + `"}`), 413, "messages[1]: the body has"},
		{after(`{"id": "B", "tag": "` + strings.Repeat("x", wire.MaxHeaderBytes) + `"}`), 413, "messages[1]: the ID, topic, tag"},
		{after(strings.Repeat(`{"id": "B"},`, wire.MaxIntakeMessages) + `{}`), 413, "over 100000 messages"},
		{after(`{"id": "B"}`) + after(`{"id": "C"}`), 422, "more after its end"},
		{`{"messages": [{"id": "good"}], "route": "billing"}`, 422, `found "route"`},
		{`{"messages": [{"id": "good"}`, 400, "ends early"},
		{`[{"id": "A"}]`, 422, `{"messages"`},
		{``, 400, `{"messages"`},
	} {
		d.post(intakePath, c.request).refused(c.status, c.because)
	}
	endless := io.MultiReader(strings.NewReader(`{"messages": [{"id": "A"}`), strings.NewReader(strings.Repeat(" ", wire.MaxRequestBytes)))
	d.send(http.MethodPost, intakePath, endless).refused(http.StatusRequestEntityTooLarge, "64 MiB")
	d.post("/v1/routes/order/messages", after(`{"id": "B"}`)).refused(http.StatusNotFound, `no route "order"`)
	require.Zero(t, d.count(retries, view.Filter{}))
}

func TestIntakeSaysWhenPostgresIsDownAndRecovers(t *testing.T) {
	t.Parallel()
	stack := stacktest.Start(t, "--no-ui", "--no-broker")
	e := enginetest.Open(t, engine.Options{DatabaseURL: stack.NewDatabase(t), Temporal: temporal.Options{HostPort: stack.TemporalAddress}})
	require.NoError(t, e.Store.Migrate(t.Context()))
	e.Add(route.Spec{Name: "orders"}, nil)
	c := serve(t, api.Options{Engine: e.Engine})
	as[wire.IntakeResult](c.post(intakePath, `{"messages": [{"id": "before"}]}`))

	stack.Kill(stacktest.Postgres)
	const during = `{"messages": [{"id": "during"}]}`
	for range 2 { // On a connection that has broken, and then on none.
		refusal := c.post(intakePath, during)
		refusal.refused(http.StatusServiceUnavailable, "Postgres")
		require.NotEmpty(t, refusal.header.Get("Retry-After"))
		c.get(deadLetters).refused(http.StatusServiceUnavailable, "Postgres")
	}
	c.get("/readyz").refused(http.StatusServiceUnavailable, "not ready")
	require.Equal(t, http.StatusOK, c.get("/healthz").status)

	stack.Resume(stacktest.Postgres)
	await(t, func() bool { return c.post(intakePath, during).status == http.StatusAccepted })
	await(t, func() bool { return c.get(retries).status == http.StatusOK })
	require.Equal(t, []string{"during", "before"}, c.found(retries, view.Filter{}))
}
