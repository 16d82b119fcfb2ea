package console_test

import (
	"fmt"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/examples/function/orders"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// The orders route parks a failure at once, and the slow route keeps it waiting.
const routes = `
temporal_ui: http://127.0.0.1:8233
alerts: {interval: 1s}
routes:
  orders:
    target: {http: {url: "%[1]s/orders"}}
    retry: {max_retries: 0}
  slow:
    target: {http: {url: "%[1]s/orders"}}
    retry: {schedule: 1h}
`

// serve runs the real service, delivering to the example function.
func serve(t *testing.T, moreConfig string) (d *e2e.Deployment, functionURL string) {
	functionURL = functionServer(t)
	d = e2e.New(t, stacktest.Shared(t), fmt.Sprintf(routes, functionURL)+moreConfig)
	d.Start("serve")
	return d, functionURL
}

func functionServer(t *testing.T) (url string) {
	function := httptest.NewServer(new(orders.Function).Handler())
	t.Cleanup(function.Close)
	return function.URL
}

func submit(t *testing.T, d *e2e.Deployment, route string, messages ...wire.IntakeMessage) []wire.Receipt {
	result, err := d.Client().Submit(d.Context(), route, messages...)
	require.NoError(t, err)
	return result.Messages
}

func failedOrders(count int) []wire.IntakeMessage {
	messages := make([]wire.IntakeMessage, count)
	for i := range messages {
		id := fmt.Sprintf("A%d", i)
		messages[i] = wire.IntakeMessage{ID: id, Body: fmt.Sprintf(`{"order_id":%q}`, id), Keys: []string{id}, Error: "order " + id + ": the payment gateway timed out"}
	}
	return messages
}

func TestAnIncidentIsRunFromTheBrowserAlone(t *testing.T) {
	t.Parallel()
	d, functionURL := serve(t, "")
	b := newBrowser(t)
	b.open(functionURL)
	b.click("Break the gateway")
	b.see("Every order fails")

	b.open(d.URL)
	b.see("The DLQ is empty")
	b.click("Acting as console")
	b.fill("actor", "值班 oncall")
	b.confirm("Save")
	submit(t, d, "orders", failedOrders(150)...)
	b.see("DLQ surge", "See why they failed", "Largest causes")

	b.press("gc")
	b.see("order <id>: the payment gateway timed out", "150")
	b.click("Redrive")
	b.fill("reason", "it may have passed")
	b.fill("canary", "5")
	b.confirm("Preview")
	b.click("Start: redrive 150 messages")
	b.see("Canary failed", "The other 145 are untouched", "HTTP 500")
	jobURL := evaluate[string](b, "location.href")

	b.open(functionURL)
	b.see("charged 0 and failed 5 times")
	b.click("Fix the gateway")
	b.see("The payment gateway works")

	b.open(jobURL)
	b.click("Resume")
	b.fill("reason", "the gateway is back")
	b.confirm("Resume the job")
	b.see("Canary passed", "5 succeeded, 0 failed", "145 resolved")
	b.click("Redrive the failed ones")
	b.confirm("Preview")
	b.see("Failed in job: ")
	b.click("Start: redrive 5 messages")
	b.see("Finished", "5 resolved", "These messages failed in job")
	b.open(jobURL)
	b.see("redrives the failed ones")
	b.seeNo("Redrive the failed ones")

	b.click("Audit trail")
	b.see("值班 oncall", "it may have passed", "the gateway is back", "the canary failed")
	b.click("Overview")
	b.see("The DLQ is empty")
	b.open(functionURL)
	b.see("charged 150 and failed 5 times")
}

func TestMessagesAreShownExactlyAndStayInert(t *testing.T) {
	t.Parallel()
	d, _ := serve(t, "")
	b := newBrowser(t)
	const markup = `<img class=planted src=x onerror="document.title='ran'"><script class=planted>document.title='ran'</script>`
	receipts := submit(t, d, "orders",
		wire.IntakeMessage{ID: markup, Body: "a page with " + markup, Error: markup, Topic: markup, Tag: markup, Keys: []string{markup}, Properties: map[string]string{markup: markup}},
		wire.IntakeMessage{ID: "json", Body: `{"z":12345678901234567890,"2":1.10,"1":"\u0041,]","z":[]}`, Error: "reversed \u202egnp.exe"},
		wire.IntakeMessage{ID: "binary", BodyBase64: []byte("\x00\xffAB")},
		wire.IntakeMessage{ID: "large", Body: strings.Repeat("[", 300<<10)},
		// A cause hides what the message has too, so these have the markup only in their error.
		wire.IntakeMessage{ID: "0", Error: markup}, wire.IntakeMessage{ID: "1", Error: markup})
	openMessage := func(i int) { b.open(fmt.Sprintf("%s/messages/%d", d.URL, receipts[i].ID)) }
	inert := func(text string) {
		t.Helper()
		b.see(text)
		require.Zero(t, evaluate[int](b, `document.querySelectorAll(".planted").length`))
	}

	openMessage(0)
	inert(markup)
	b.click("Discard")
	b.fill("reason", markup)
	b.confirm("Discard")
	b.click("Restore")
	b.confirm("Restore")
	for _, page := range []string{"/dead-letters", "/causes", "/audit"} {
		b.open(d.URL + page)
		inert(markup)
	}
	b.open(d.URL + "/alerts")
	inert("<img class=planted")

	openMessage(1)
	b.see(`reversed \u202egnp.exe`)
	require.Equal(t, "{\n  \"z\": 12345678901234567890,\n  \"2\": 1.10,\n  \"1\": \"\\u0041,]\",\n  \"z\": []\n}",
		evaluate[string](b, `document.querySelector(".body").textContent`))
	openMessage(2)
	b.see("00 ff 41 42", "..AB")
	openMessage(3)
	b.see("it shows the first 256.0 KiB of 300.0 KiB")
}

func TestAnEditKeepsTheOriginalAndNeverOverwritesAnother(t *testing.T) {
	t.Parallel()
	d, _ := serve(t, "")
	b := newBrowser(t)
	const original = "{\"currency\":\r\n\"EURO\"}"
	id := submit(t, d, "orders", wire.IntakeMessage{ID: "misspelt", Body: original, Properties: map[string]string{"note": "two\nlines"}})[0].ID
	b.open(fmt.Sprintf("%s/messages/%d", d.URL, id))
	b.click("Edit")
	b.fill("body", `{"currency":"USD"}`)
	_, err := d.Client().Edit(d.Context(), id, wire.EditRequest{Generation: 1, SetProperties: map[string]string{"checked": "yes"}})
	require.NoError(t, err)
	b.click("Save")
	b.see("someone else changed this message first")
	b.click("Back")
	b.confirm("Back")

	b.see("Earlier versions")
	b.click("Edit")
	b.fill("body", `{"currency":"EUR"}`)
	b.confirm("Save")
	b.see("Succeeded", "Temporal UI", "The original, and what changed")
	require.Equal(t, "\r\n\"EURO", evaluate[string](b, `document.querySelector(".body del").textContent`))

	m, err := d.Client().Message(d.Context(), strconv.FormatInt(id, 10), "")
	require.NoError(t, err)
	require.Equal(t, view.StateResolved, m.State)
	require.Equal(t, `{"currency":"EUR"}`, m.Text)
	require.Equal(t, map[string]string{"note": "two\nlines", "checked": "yes"}, m.Properties)
	kept, err := d.Client().Body(d.Context(), id, 1)
	require.NoError(t, err)
	require.Equal(t, original, string(kept))
}

func TestListsAreSearchedPagedAndChanged(t *testing.T) {
	t.Parallel()
	d, _ := serve(t, "")
	b := newBrowser(t)
	submit(t, d, "slow", failedOrders(60)...)
	b.open(d.URL + "/retries")
	b.see("60 waiting messages")
	b.rows(50)
	b.click("Next")
	b.rows(10)
	b.click("Previous")
	b.rows(50)
	b.press("jxjx")
	b.click("Retry selected now")
	b.confirm("Retry now")
	b.see("58 waiting messages")

	b.click("Park all")
	b.see("Park 58 messages")
	submit(t, d, "slow", wire.IntakeMessage{ID: "arrived while the question was open"})
	b.confirm("Park")
	b.see("Parked 58 messages", "1 waiting message")

	b.click("Dead letters")
	b.see("58 dead letters")
	b.press("/")
	b.until(`document.activeElement.name === "error"`)
	b.fill("error", "order a1"+kb.Enter)
	b.see("11 dead letters")
	require.Equal(t, "?error=order+a1", evaluate[string](b, "location.search"))
	b.do(chromedp.Reload())
	b.click("Export all")
	file := b.download("Download", "dead-letters.jsonl")
	exported, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, 11, strings.Count(string(exported), "\n"))

	require.NoError(t, os.WriteFile(file, exported[:len(exported)-20], 0o600))
	b.click("Import")
	b.do(chromedp.SetUploadFiles("dialog [name=file]", []string{file}))
	b.do(chromedp.Click("dialog summary"), chromedp.Click("dialog [name=trust_properties]"))
	b.click("Import")
	b.see("Added 0, already present 10, refused 1")
	b.confirm("Close")

	b.click("Overview")
	b.click("Pause")
	b.confirm("Pause")
	b.see("Paused")
	b.open(d.URL + "/dead-letters?route=ordres")
	b.see(`There is no route "ordres"`)
}

func TestATokenIsAskedForAndLimitsWhatIsOffered(t *testing.T) {
	t.Parallel()
	const secret = "the-secret-of-a-reader"
	d, _ := serve(t, "tokens:\n  viewer: {secret: "+secret+", role: read}\n")
	b := newBrowser(t)
	b.open(d.URL)
	b.fill("token", "a guess"+kb.Enter)
	b.see("the token is not one of this service's")
	b.fill("token", secret+kb.Enter)
	b.see("Active")
	require.NotContains(t, evaluate[string](b, "document.body.innerText"), "Pause")
	b.click("Sign out viewer")
	b.do(chromedp.Reload())
	b.see("Sign in")
}
