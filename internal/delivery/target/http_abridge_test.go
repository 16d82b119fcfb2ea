package target_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/route"
)

// headsTo returns a target, and a function that delivers to it and returns the request's headers and their size.
func headsTo(t *testing.T, config target.HTTPConfig) (target.Target, func(*reprise.Message) (http.Header, int)) {
	requests := make(chan *http.Request, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		requests <- r.Clone(t.Context())
	}))
	t.Cleanup(server.Close)
	config.URL = server.URL
	to := newHTTP(t, config, route.Spec{})
	return to, func(m *reprise.Message) (http.Header, int) {
		require.NoError(t, to.Deliver(t.Context(), &target.Delivery{Message: m, Record: 7300000001}))
		request := <-requests
		head, err := httputil.DumpRequest(request, false)
		require.NoError(t, err)
		return request.Header, len(head)
	}
}

func TestWhatDoesNotFitInTheHeadersIsLeftOutAndMarked(t *testing.T) {
	m := &reprise.Message{ID: "m", Keys: []string{"order-7", strings.Repeat("k", 9000)},
		Properties: map[string]string{"region": "east", "note": strings.Repeat("备注", 1000)}}
	to, deliver := headsTo(t, target.HTTPConfig{})
	header, _ := deliver(m)
	require.True(t, target.NeedsRecord(to, m))
	for name, want := range map[string]string{"Reprise-Keys": "order-7", "Reprise-Properties": "region=east",
		"Reprise-Omitted": "keys=1&properties=1", "Reprise-Record": "7300000001"} {
		require.Equal(t, want, header.Get(name))
	}

	to, deliver = headsTo(t, target.HTTPConfig{MaxHeaderBytes: 64 << 10})
	header, _ = deliver(m)
	require.False(t, target.NeedsRecord(to, m))
	require.Empty(t, header.Get("Reprise-Omitted"))
	require.Contains(t, header.Get("Reprise-Properties"), "note=")
}

func TestHeadersOfAnyMessageFitIn8KiBAndAccountForEverything(t *testing.T) {
	to, deliver := headsTo(t, target.HTTPConfig{Secret: "c2VjcmV0"})
	rapid.Check(t, func(t *rapid.T) {
		text := func() string {
			length := rapid.SampledFrom([]int{1, 10, 300, 3000, 7000, 20000}).Draw(t, "length")
			return strings.Repeat(rapid.SampledFrom([]string{"x", "备", "&"}).Draw(t, "letter"), length)
		}
		many := rapid.SampledFrom([]int{0, 1, 3000})
		m := &reprise.Message{ID: text(), Topic: text(), Tag: text(), IdempotencyKey: "key", Keys: []string{text()},
			Properties: map[string]string{text(): text(), "traceparent": text(), "tracestate": text()}}
		for i := range many.Draw(t, "keys") {
			m.Keys = append(m.Keys, fmt.Sprint(i))
		}
		for i := range many.Draw(t, "properties") {
			m.Properties[fmt.Sprint(i)] = "v"
		}

		header, size := deliver(m)

		require.LessOrEqual(t, size, 8<<10-500)
		require.NotEmpty(t, header.Get("Ce-Id"))
		omitted, _ := url.ParseQuery(header.Get("Reprise-Omitted"))
		require.Equal(t, len(omitted) > 0, target.NeedsRecord(to, m))
		count := func(name string) int { n, _ := strconv.Atoi(omitted.Get(name)); return n }
		properties, _ := url.ParseQuery(header.Get("Reprise-Properties"))
		for name := range properties {
			require.Equal(t, m.Properties[name], properties.Get(name))
		}
		require.Equal(t, len(m.Properties), len(properties)+count("properties"))
		require.Equal(t, len(m.Keys), len(strings.Fields(header.Get("Reprise-Keys")))+count("keys"))
		require.Equal(t, header.Get("Reprise-Tag") == "", omitted.Has("tag"))
	})
}
