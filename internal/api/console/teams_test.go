package console_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/oidctest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func publishOrders(t *testing.T, b brokertest.Broker, topic, prefix string, count int) {
	messages := make([]rocketmq.Message, count)
	for i := range messages {
		id := fmt.Sprint(prefix, i)
		messages[i] = rocketmq.Message{Topic: topic, Keys: []string{id}, Body: fmt.Appendf(nil, `{"order_id":%q}`, id)}
	}
	b.Publish(t, messages...)
}

func TestTwoTeamsShareAnInstallationAndSeeOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	functionURL, broker := functionServer(t), brokertest.Shared(t)
	teams := []string{"shop", "billing"}
	tokens, routes := "tokens:\n  watcher: {secret: the-secret-of-watcher, role: monitor}\n", "routes:\n"
	for _, team := range teams {
		topic := broker.Subscription(t, 1).Topic
		publishOrders(t, broker, topic, team+"-", 3)
		tokens += fmt.Sprintf("  %s: {secret: the-secret-of-%[1]s, role: operate, routes: '%[1]s-*'}\n", team)
		routes += fmt.Sprintf("  %s-orders: {source: {consume: {topic: %s, group: %[2]s}}, target: {http: {url: '%s/orders'}}, retry: {max_retries: 0}}\n",
			team, topic, functionURL)
	}
	b := newBrowser(t)
	b.open(functionURL)
	b.click("Break the gateway")
	b.see("Every order fails")
	d := e2e.New(t, stacktest.Shared(t), "alerts: {interval: 200ms}\n"+tokens+routes)
	d.Start("serve")
	signIn := func(name string) {
		b.open(d.URL)
		b.fill("token", "the-secret-of-"+name+kb.Enter)
		b.see("Sign out " + name)
	}

	var othersMessage string
	for i, team := range teams {
		other := teams[1-i]
		signIn(team)
		b.open(d.URL + "/dead-letters")
		b.see("3 dead letters")
		ownMessage := evaluate[string](b, `document.querySelector("main tbody a").href`)
		b.click("Redrive all")
		b.confirm("Preview")
		b.see("Start: redrive 3 messages")
		for page, loaded := range map[string]string{"/": "1 route,", "/causes": "1 cause", "/jobs": "0 of 3", "/alerts": "Route " + team,
			"/audit": "Preview job", "/find?q=" + team + "-1": "Parked"} {
			b.open(d.URL + page)
			b.see(loaded)
			b.seeNo(other)
		}
		b.open(d.URL + "/find?q=" + other + "-1")
		b.see("No message has that ID or key")
		if othersMessage != "" {
			b.open(othersMessage)
			b.see("There is no message")
		}
		othersMessage = ownMessage
		b.click("Sign out " + team)
	}

	signIn("watcher")
	b.see("shop-orders", "billing-orders")
	b.open(othersMessage)
	b.see("the payment gateway timed out", "Attempts")
	b.seeNo("order_id")
}

// serveWithProvider adds the provider to a running service, since it must know the console's address.
func serveWithProvider(t *testing.T, tokenLifetime time.Duration) *e2e.Deployment {
	d, functionURL := serve(t, "")
	submit(t, d, "orders", failedOrders(2)...)
	submit(t, d, "slow", failedOrders(1)...)
	d.Configure(fmt.Sprintf(routes+`oidc:
  issuer: %[2]s
  client_id: %[3]s
  client_secret: %[4]s
  console_url: %[5]s
  groups: {shop: {role: operate, routes: orders}, staff: {role: read}}
`, functionURL, oidctest.Start(t, d.URL, tokenLifetime), oidctest.ClientID, oidctest.ClientSecret, d.URL))
	d.Eventually("the service asks who calls", func() bool { return d.Run("routes", "list").Code != 0 })
	return d
}

func (b *browser) signInAs(email, groups string) {
	b.t.Helper()
	b.click("Sign in with your organisation")
	b.fill("email", email)
	b.fill("groups", groups+kb.Enter)
}

func TestAPersonSignsInAndTheirGroupsGiveRolesOnRoutes(t *testing.T) {
	t.Parallel()
	d, b := serveWithProvider(t, time.Hour), newBrowser(t)
	b.open(d.URL + "/dead-letters?route=orders")
	b.signInAs("oncall@example.com", "shop staff unknown")
	b.see("2 dead letters", "Sign out oncall@example.com")
	b.click("Discard all")
	b.fill("reason", "test orders")
	b.confirm("Discard")
	b.click("Audit trail")
	b.see("test orders")
	require.Contains(t, evaluate[string](b, `document.querySelector("main tbody tr").innerText`), "oncall@example.com")

	idToken, plain := evaluate[string](b, `sessionStorage.getItem("token")`), d.Runner
	d.Runner = plain.With("REPRISE_TOKEN=" + idToken)
	require.Equal(t, "1\n", d.MustRun("retries", "count"), "staff may read every route")
	require.Contains(t, d.Run("routes", "pause", "slow").Stderr, `there is no route "slow"`, "only shop may operate, and not there")
	parts := strings.Split(idToken, ".")
	claims, err := base64.RawURLEncoding.DecodeString(parts[1])
	require.NoError(t, err)
	parts[1] = base64.RawURLEncoding.EncodeToString(bytes.ReplaceAll(claims, []byte("oncall@"), []byte("other@")))
	d.Runner = plain.With("REPRISE_TOKEN=" + strings.Join(parts, "."))
	require.Contains(t, d.Run("retries", "count").Stderr, "signature")

	b.click("Sign out oncall@example.com")
	b.open(d.URL + "/signed-in?code=planted&state=planted")
	b.see("was not begun in this tab")
}

func TestASignInExpiresAndAStrangerGetsNothing(t *testing.T) {
	t.Parallel()
	d, b := serveWithProvider(t, 10*time.Second), newBrowser(t)
	b.open(d.URL)
	b.signInAs("guest@example.com", "unknown")
	b.see("guest@example.com is in no group")
	d.Runner = d.Runner.With("REPRISE_TOKEN=" + evaluate[string](b, `sessionStorage.getItem("token")`))
	d.Eventually("the token expires", func() bool { return strings.Contains(d.Run("retries", "count").Stderr, "expired") })
}
