package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/faultproxy"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func TestWhateverKeepsRepriseFromWorkingIsShownAndAlerted(t *testing.T) {
	t.Parallel()
	var (
		mu    sync.Mutex
		heard string
	)
	chat := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		heard += string(body)
	}))
	defer chat.Close()
	f := newFunction(t, succeed)
	d := e2e.New(t, stacktest.Shared(t), fmt.Sprintf(`alerts: {interval: 200ms, webhooks: [{url: %q}]}
routes:
  orders: {target: {http: {url: %q}}, retry: {schedule: 100ms}}
`, chat.URL, f.url))
	awaitAlert := func(text string) {
		d.Eventually("the webhook hears: "+text, func() bool {
			mu.Lock()
			defer mu.Unlock()
			return strings.Contains(heard, text)
		})
	}
	link := func(addr string) *faultproxy.Proxy {
		proxy := succeeds(faultproxy.Start(addr, faultproxy.Options{}))(t)
		t.Cleanup(proxy.Close)
		return proxy
	}
	database := succeeds(url.Parse(d.DatabaseURL))(t)
	temporal, postgres := link(stacktest.Shared(t).TemporalAddress), link(database.Host)
	database.Host = postgres.Addr()
	d.Runner = d.Runner.With("TEMPORAL_ADDRESS="+temporal.Addr(), "DATABASE_URL="+database.String())
	d.Start("bridge")
	submitOrders(t, d, "orders", 1)
	execute(t, d.DatabaseURL, `update reprise.routes set worked_at = now() - interval '1 minute'`)

	awaitAlert("no worker runs")
	require.Contains(t, d.Run("routes", "list").Stderr, "no worker runs")
	temporal.Set(faultproxy.Cut)
	awaitAlert("Temporal does not answer")
	require.Contains(t, d.Run("routes", "list").Stderr, "Temporal does not answer")
	postgres.Set(faultproxy.Cut)
	awaitAlert("cannot write to Postgres")

	temporal.Set(faultproxy.Open)
	postgres.Set(faultproxy.Open)
	d.Start("worker")
	d.Eventually("the retry is made", func() bool { return f.callCount() == 1 })
	d.Eventually("nothing is wrong", func() bool { return len(troublesOf(d, "orders")) == 0 })
}
