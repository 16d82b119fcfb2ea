package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// function is a route's HTTP target. It counts its calls, and by body its successes.
type function struct {
	url string

	mu        sync.Mutex
	answer    func(body string) (status int, text string)
	calls     int
	succeeded map[string]int
}

func succeed(string) (int, string) { return http.StatusOK, "" }

func newFunction(t *testing.T, answer func(body string) (int, string)) *function {
	f := &function{answer: answer, succeeded: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		f.mu.Lock()
		f.calls++
		answer := f.answer
		f.mu.Unlock()
		status, text := answer(string(body))
		if status == http.StatusOK {
			f.mu.Lock()
			f.succeeded[string(body)]++
			f.mu.Unlock()
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, text)
	}))
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func (f *function) setAnswer(answer func(body string) (int, string)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.answer = answer
}

func (f *function) callCount() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.calls
}

func (f *function) successes(body string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.succeeded[body]
}

// deploy configures one route that delivers to f. settings are further keys of the route.
func deploy(t *testing.T, f *function, settings string) (d *e2e.Deployment, route string) {
	route = stacktest.Name(t, "orders")
	config := fmt.Sprintf("routes:\n  %s: {target: {http: {url: %q, timeout: 5m}}, %s}\n", route, f.url, settings)
	return e2e.New(t, stacktest.Shared(t), config), route
}

// consuming is a route's source: the topic, read as a group of the same name.
func consuming(topic string) string {
	return fmt.Sprintf("source: {consume: {topic: %s, group: %[1]s}}", topic)
}

func order(i int) string { return fmt.Sprintf(`{"order":%d}`, i) }

// submitOrders hands in orders 0 to count-1 as failures, with the IDs m0 and up.
func submitOrders(t *testing.T, d *e2e.Deployment, route string, count int) {
	submitRange(t, d, route, 0, count)
}

// submitRange is submitOrders for those from first up to, but without, end.
func submitRange(t *testing.T, d *e2e.Deployment, route string, first, end int) {
	result, err := d.Client().Submit(d.Context(), route, failedOrders(first, end)...)
	require.NoError(t, err)
	require.Equal(t, end-first, result.Accepted)
}

func failedOrders(first, end int) (messages []wire.IntakeMessage) {
	for i := first; i < end; i++ {
		messages = append(messages, wire.IntakeMessage{ID: fmt.Sprint("m", i), Topic: "orders", Body: order(i),
			Error: fmt.Sprintf("payment %d: no such account", 1000+i)})
	}
	return messages
}

func awaitOutput(d *e2e.Deployment, want string, args ...string) {
	d.Eventually(fmt.Sprintf("%v prints %s", args, want), func() bool { return d.MustRun(args...) == want+"\n" })
}

func requireRefusal(t *testing.T, result e2e.Result, want string) {
	t.Helper()
	require.Equal(t, 1, result.Code, result)
	require.Contains(t, result.Stderr, want)
}
