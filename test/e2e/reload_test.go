package e2e_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func routeTo(f *function, name, settings string) string {
	return fmt.Sprintf("  %s: {target: {http: {url: %q}}, %s}\n", name, f.url, settings)
}

func awaitOverview(t *testing.T, d *e2e.Deployment, what string, holds func(wire.Overview) bool) {
	t.Helper()
	d.Eventually(what, func() bool { return holds(succeeds(d.Client().Overview(d.Context()))(t)) })
}

func reloadsOf(d *e2e.Deployment, route string) (details []string) {
	for _, entry := range e2e.JSON[view.AuditEntry](d, "audit", "--action", "reload") {
		if entry.Route == route {
			details = append(details, entry.Detail)
		}
	}
	return details
}

func TestRoutesAreAddedChangedAndRemovedUnderLoad(t *testing.T) {
	t.Parallel()
	stack := stacktest.Shared(t)
	var failedOnce sync.Map
	flaky := func(body string) (int, string) {
		time.Sleep(20 * time.Millisecond)
		if _, again := failedOnce.LoadOrStore(body, true); !again && strings.HasSuffix(body, "7}") {
			return http.StatusInternalServerError, "try later"
		}
		return succeed(body)
	}
	steady, before, after, added := newFunction(t, succeed), newFunction(t, flaky), newFunction(t, flaky), newFunction(t, succeed)
	orders := newTopic(t, stack)
	reading := func(f *function, name string) string {
		return routeTo(f, name, fmt.Sprintf("retry: {schedule: 1s}, source: {consume: {topic: %s, group: %[1]s-%s}}", orders.name, name))
	}
	d := e2e.New(t, stack, "routes:\n"+reading(steady, "steady")+reading(before, "changed")+routeTo(steady, "removed", ""))
	d.Start("serve")

	sent := 0
	sendUntil := func(done func() bool) {
		d.Eventually("the load has lasted", func() bool {
			orders.send(sent, sent+10)
			sent += 10
			return done()
		})
	}
	sendUntil(func() bool { return before.callCount() > 50 })
	d.Configure("routes:\n" + reading(steady, "steady") + reading(after, "changed") + reading(added, "added"))
	sendUntil(func() bool { return after.callCount() > 50 && added.callCount() > 50 })

	requireEachOnce := func(functions ...*function) {
		for i := range sent {
			successes := func() (n int) {
				for _, f := range functions {
					n += f.successes(order(i))
				}
				return n
			}
			d.Eventually(order(i)+" has succeeded", func() bool { return successes() > 0 })
			require.Equal(t, 1, successes(), order(i))
		}
	}
	requireEachOnce(steady)
	requireEachOnce(added)
	requireEachOnce(before, after)
	for _, name := range []string{"added", "changed", "removed"} {
		require.Equal(t, []string{"the route was " + name}, reloadsOf(d, name))
	}
	require.Empty(t, reloadsOf(d, "steady"))
	require.True(t, routeNamed(d, "removed").Removed)
}

func TestABadFileKeepsTheOldConfigurationAndSaysSo(t *testing.T) {
	t.Parallel()
	f := newFunction(t, succeed)
	good := "routes:\n" + routeTo(f, "orders", "retry: {schedule: 10ms}")
	d := e2e.New(t, stacktest.Shared(t), good)
	serve := d.Start("serve")
	for n, bad := range []struct{ file, why string }{
		{good + "  other: {targt: {}}\n", "targt"},
		{"", "it has no routes"},
		{good + "task_queue: another\n", "takes a restart"},
		{good + "  other: {target: {consumer_group: no-such-group}}\n", "no-such-group"},
	} {
		d.Configure(bad.file)
		require.NoError(t, serve.Signal(syscall.SIGHUP))
		d.Eventually("the refusal shows", func() bool { return strings.Contains(d.Run("routes", "list").Stderr, bad.why) })
		require.Contains(t, serve.Log(), bad.why)
		require.Contains(t, scrape(t, serve), "reprise_config_refused 1")
		submitOrder(t, d, "orders", n)
		d.Eventually("the old route delivers", func() bool { return f.successes(order(n)) == 1 })
	}

	// Only the broker can refuse this one, and only once the route has started.
	sql := fmt.Sprintf("source: {consume: {topic: %s, group: %[1]s, sql: 'a = = 1'}}", newTopic(t, stacktest.Shared(t)).name)
	d.Configure(good + routeTo(f, "filtered", sql))
	awaitOverview(t, d, "the refusal is gone", func(o wire.Overview) bool { return !o.ConfigRefused })
	require.Contains(t, scrape(t, serve), "reprise_config_refused 0")
	d.Eventually("the source's refusal shows", func() bool { return strings.Contains(d.Run("routes", "list").Stderr, "its source is refused") })
}

func TestAMountedFileIsFollowedAndReplicasThatDisagreeAreShown(t *testing.T) {
	t.Parallel()
	routes := "routes:\n" + routeTo(newFunction(t, succeed), "orders", "")
	d := e2e.New(t, stacktest.Shared(t), routes)
	// Kubernetes swaps a link to a directory.
	mount := t.TempDir()
	publish := func(version, config string) {
		require.NoError(t, os.Mkdir(filepath.Join(mount, version), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(mount, version, "reprise.yaml"), []byte(config), 0o600))
		require.NoError(t, os.Symlink(version, filepath.Join(mount, "next")))
		require.NoError(t, os.Rename(filepath.Join(mount, "next"), filepath.Join(mount, "data")))
	}
	publish("1", routes)
	worker := d.Start("worker", "--config", filepath.Join(mount, "data", "reprise.yaml"))
	d.Start("bridge")
	awaitOverview(t, d, "both agree", func(o wire.Overview) bool { return len(o.Replicas) == 2 && !o.ConfigsDiffer })

	publish("2", routes+"retention: {history: 1d}\n")
	awaitOverview(t, d, "they differ", func(o wire.Overview) bool { return o.ConfigsDiffer })
	require.Regexp(t, `(?s)different configurations.*\(worker\) runs`, d.Run("routes", "list").Stderr)
	require.NoError(t, worker.Stop(d.Context()))
	require.Len(t, succeeds(d.Client().Overview(d.Context()))(t).Replicas, 1)
}

func TestTokensWebhooksAndTheCertificateAreReloaded(t *testing.T) {
	t.Parallel()
	const oldSecret, newSecret = "the-secret-that-leaked", "the-secret-that-replaces-it"
	id, f := newIdentity(t), newFunction(t, succeed)
	common := fmt.Sprintf("tls: {cert: %q, key: %q}\nroutes:\n", id.certPath, id.keyPath) +
		routeTo(f, "orders", "retry: {max_retries: 0}") + routeTo(f, "billing", "retry: {max_retries: 0}")
	d := e2e.New(t, stacktest.Shared(t), common+"tokens: {a: {role: operate, secret: "+oldSecret+"}}")
	serve := d.Start("serve")
	require.True(t, strings.HasPrefix(d.URL, "https://"))
	plain := d.Runner
	works := func(secret, authority string) bool {
		d.Runner = plain.With("REPRISE_TOKEN="+secret, "SSL_CERT_FILE="+authority)
		return d.Run("routes", "list").Code == 0
	}
	require.True(t, works(oldSecret, id.certPath))

	d.Configure(common)
	d.Eventually("a file without tokens is refused", func() bool { return strings.Contains(serve.Log(), "it has no tokens") })

	ordersHook, billingHook := newFunction(t, succeed), newFunction(t, succeed)
	d.Configure(common + "tokens: {a: {role: operate, routes: 'ord*', secret: " + newSecret + "}}\n" + fmt.Sprintf(
		"alerts: {interval: 200ms, webhooks: [{name: a, url: %q, routes: 'ord*'}, {name: b, url: %q, routes: billing}]}", ordersHook.url, billingHook.url))
	d.Eventually("the new token works", func() bool { return works(newSecret, id.certPath) })
	d.MustRun("alerts", "test")
	require.Equal(t, 1, ordersHook.callCount())
	authorities := x509.NewCertPool()
	authorities.AddCert(id.Leaf)
	https := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authorities}}}
	request := succeeds(http.NewRequestWithContext(t.Context(), http.MethodPost, d.URL+"/v1/routes/orders/messages",
		strings.NewReader(`{"messages": [{"id": "A", "error": "declined"}]}`)))(t)
	request.Header.Set("Authorization", "Bearer "+newSecret)
	response, err := https.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	d.Eventually("the route's webhook has its alert", func() bool { return ordersHook.callCount() == 2 })
	require.Zero(t, billingHook.callCount())
	require.False(t, works(oldSecret, id.certPath))

	renewed := newIdentity(t)
	require.False(t, works(newSecret, renewed.certPath))
	require.NoError(t, errors.Join(os.Rename(renewed.certPath, id.certPath), os.Rename(renewed.keyPath, id.keyPath)))
	require.NoError(t, serve.Signal(syscall.SIGHUP))
	d.Eventually("the new certificate is served", func() bool { return works(newSecret, id.certPath) })
}
