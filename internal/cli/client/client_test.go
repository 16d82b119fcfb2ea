package client_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

func clientOf(t *testing.T, handler http.HandlerFunc) *client.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	c, err := client.New(server.URL, "token", "oncall")
	require.NoError(t, err)
	return c
}

func TestRedirectIsNotFollowed(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.Redirect(w, r, "/login", http.StatusFound)
	})
	_, err := c.Discard(t.Context(), wire.BulkRequest{All: true})
	require.ErrorContains(t, err, "302 Found")
	require.EqualValues(t, 1, requests.Load())
}

func TestAnotherServersPageIsNotAnEmptyResult(t *testing.T) {
	t.Parallel()
	c := clientOf(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") })
	_, err := c.CountDeadLetters(t.Context(), view.Filter{})
	require.ErrorContains(t, err, "check REPRISE_URL")
}

func TestAnswerThatBreaksOffIsAnOutage(t *testing.T) {
	t.Parallel()
	c := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		_, _ = io.WriteString(w, `{"id":`)
	})
	_, err := c.Job(t.Context(), 1)
	require.ErrorIs(t, err, client.ErrUnreachable)
}
