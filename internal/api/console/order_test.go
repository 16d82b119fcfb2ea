package console_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func TestBlockedMessagesAreShownAndADiscardSaysWhatItReleases(t *testing.T) {
	t.Parallel()
	d, _ := serve(t, "")
	messages := failedOrders(3)
	for i := range messages {
		messages[i].Properties = map[string]string{"__SHARDINGKEY": "<b>order-7</b>"}
	}
	receipts := submit(t, d, "slow", messages...)
	d.MustRun("retries", "park", "A0")

	b := newBrowser(t)
	b.open(d.URL)
	b.see("Order keys blocked longest", "<b>order-7</b>", "2 messages blocked behind")
	b.open(fmt.Sprint(d.URL, "/messages/", receipts[2].ID))
	b.see("It waits for")
	b.click(fmt.Sprint("Message ", receipts[0].ID))
	b.see("It blocks 2 later messages")
	b.click("Discard")
	b.see("This releases 2 blocked messages")
	b.fill("reason", "a test order")
	b.confirm("Discard")
	b.open(d.URL + "/retries")
	b.see(fmt.Sprint("Behind ", receipts[1].ID))
}

func TestEachPageSaysThatNoWorkerRuns(t *testing.T) {
	t.Parallel()
	d := e2e.New(t, stacktest.Shared(t), fmt.Sprintf(routes, functionServer(t)))
	d.Start("bridge")
	submit(t, d, "slow", failedOrders(1)...)
	d.MustRun("retries", "now", "A0")
	b := newBrowser(t)
	b.open(d.URL)
	b.see("slow needs attention", "no worker runs", "Stalled")
	for _, page := range []string{"/retries", "/jobs", "/messages/A0"} {
		b.open(d.URL + page)
		b.see("no worker runs")
	}
	require.Contains(t, d.Run("retries", "now", "A0").Stderr, "no worker runs")
}
