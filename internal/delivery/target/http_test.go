package target_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/route"
)

func httpTarget(t *testing.T, config target.HTTPConfig, spec route.Spec, handle http.HandlerFunc) func(reprise.Message) error {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	config.URL = server.URL + "/orders?token=hidden"
	to, err := target.NewHTTP(config, spec)
	require.NoError(t, err)
	return func(m reprise.Message) error { return to.Deliver(context.Background(), &target.Delivery{Message: &m}) }
}

func TestRequestCarriesTheMessageAndItsSignature(t *testing.T) {
	const (
		secret = "whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQ="
		trace  = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	)
	var (
		header http.Header
		body   []byte
	)
	deliver := httpTarget(t, target.HTTPConfig{Secret: secret, Headers: map[string]string{"x-team": "payments"}}, route.Spec{}, func(_ http.ResponseWriter, r *http.Request) {
		header = r.Header
		body, _ = io.ReadAll(r.Body)
	})
	properties := map[string]string{"备注": "a\r\nX-Injected: 1", "traceparent": trace}

	require.NoError(t, deliver(reprise.Message{ID: "id\r\n1", Route: "orders", Topic: "ns%orders", Tag: "已付", Keys: []string{"a b", "c"},
		Properties: properties, Body: []byte(`{"a":1}`), Attempt: 3, IdempotencyKey: "key"}))

	for name, want := range map[string]string{"ce-id": "id%0D%0A1", "ce-specversion": "1.0", "ce-source": "/routes/orders", "Content-Type": "application/json",
		"Idempotency-Key": "key", "Reprise-Attempt": "3", "Reprise-Topic": "ns%25orders", "Reprise-Tag": "%E5%B7%B2%E4%BB%98",
		"Reprise-Keys": "a%20b c", "traceparent": trace, "X-Team": "payments", "X-Injected": ""} {
		assert.Equal(t, want, header.Get(name), name)
	}
	sent, err := url.ParseQuery(header.Get("Reprise-Properties"))
	require.NoError(t, err)
	require.Equal(t, properties["备注"], sent.Get("备注"))
	verifier, err := webhooks.NewWebhook(secret)
	require.NoError(t, err)
	require.NoError(t, verifier.Verify(body, header))
}

func TestAnswersAreJudgedByStatus(t *testing.T) {
	for _, c := range []struct {
		status                 int
		answer, want           string
		permanent, unreachable bool
	}{
		{status: 302, want: "HTTP 302: Found"},
		{status: 400, answer: "no such order\n", want: "HTTP 400: no such order"},
		{status: 422, answer: `{"error":{"message":"bad card"}}`, want: "HTTP 422: bad card\n" + `{"error":{"message":"bad card"}}`, permanent: true},
		{status: 429, want: "HTTP 429: Too Many Requests", unreachable: true},
		{status: 500, answer: "<html>", want: "HTTP 500: Internal Server Error\n<html>"},
		{status: 504, want: "HTTP 504: Gateway Timeout", unreachable: true},
	} {
		err := httpTarget(t, target.HTTPConfig{}, route.Spec{}, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.Header().Set("Retry-After", "90")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.answer)
		})(reprise.Message{})

		require.EqualError(t, err, c.want)
		require.Equal(t, c.unreachable, errors.Is(err, target.ErrUnreachable))
		_, permanent := errors.AsType[*reprise.PermanentError](err)
		require.Equal(t, c.permanent, permanent)
		if after, ok := errors.AsType[*reprise.RetryAfterError](err); !permanent {
			require.True(t, ok)
			require.Equal(t, 90*time.Second, after.Wait)
		}
	}
}

func TestUnsafeRouteIsNotRepeatedWhenItsConnectionBreaks(t *testing.T) {
	var calls atomic.Int64
	deliver := httpTarget(t, target.HTTPConfig{}, route.Spec{UnsafeToRepeat: true}, func(_ http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "key", r.Header.Get("Idempotency-Key"))
		if calls.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
	})
	m := reprise.Message{Body: []byte("x"), IdempotencyKey: "key"}
	require.NoError(t, deliver(m))

	err := deliver(m)

	require.ErrorIs(t, err, target.ErrUncertain)
	require.NotContains(t, err.Error(), "hidden")
	require.EqualValues(t, 2, calls.Load())
}

func TestConnectionTrouble(t *testing.T) {
	release := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		assert.Equal(t, "u:p /a//b%2Fc?q=1", user+":"+password+" "+r.RequestURI)
		if r.Header.Get("Ce-Id") == "hang" {
			<-release
		}
	}))
	to, err := target.NewHTTP(target.HTTPConfig{URL: "http://u:p@" + server.Listener.Addr().String() + "/a//b%2Fc?q=1"}, route.Spec{})
	require.NoError(t, err)
	deliver := func(id string, timeout time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		return to.Deliver(ctx, &target.Delivery{Message: &reprise.Message{ID: id}})
	}

	require.NoError(t, deliver("first", time.Minute))
	server.CloseClientConnections()
	require.NoError(t, deliver("after the server closed the connection", time.Minute))
	require.ErrorIs(t, deliver("hang", 200*time.Millisecond), context.DeadlineExceeded)
	close(release)
	server.Close()
	err = deliver("refused", time.Minute)
	require.ErrorContains(t, err, "connection refused")
	require.ErrorIs(t, err, target.ErrUnreachable)
	require.NotErrorIs(t, err, target.ErrUncertain)
}
