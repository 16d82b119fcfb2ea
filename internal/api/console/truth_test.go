package console_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/wire"
)

func TestAnActionAppliesToWhatWasShown(t *testing.T) {
	t.Parallel()
	d, _ := serve(t, "")
	b := newBrowser(t)
	receipts := submit(t, d, "orders", failedOrders(60)...)

	d.MustRun("dlq", "discard", "--error", "order A1", "--reason", "for later", "--yes")
	b.open(d.URL + "/dead-letters")
	b.click("Discard all")
	b.see("Discard 49 messages")
	d.MustRun("dlq", "restore", "--all", "--yes")
	b.fill("reason", "counted")
	b.confirm("Discard")
	b.see("Discarded 49 messages", "11 dead letters")

	b.open(d.URL + "/audit?text=LATER")
	b.see("error=order A1")
	b.rows(1)
	b.click("11 messages")
	b.see("11 dead letters")
	d.MustRun("dlq", "restore", "--all", "--yes")

	b.open(d.URL + "/dead-letters")
	b.rows(50)
	b.press("jx")
	b.click("Next")
	b.rows(10)
	b.press("jx")
	b.see("2 selected")
	b.do(chromedp.Reload())
	b.see("2 selected", "Discard selected")
	b.click("Clear the selection")
	b.see("Discard all")

	b.open(fmt.Sprint(d.URL, "/messages/", receipts[0].ID))
	b.click("Discard")
	b.fill("reason", "an older version")
	m, err := d.Client().Message(d.Context(), "A0", "")
	require.NoError(t, err)
	_, err = d.Client().Edit(d.Context(), m.ID, wire.EditRequest{Generation: m.Generation, Body: new("mended")})
	require.NoError(t, err)
	b.click("Discard")
	b.see("has changed since you saw it")
	require.Equal(t, "60\n", d.MustRun("dlq", "count"))
}

func TestARowKeepsItsFocusAndADoubleClickActsOnce(t *testing.T) {
	t.Parallel()
	d, _ := serve(t, "")
	b := newBrowser(t)
	receipts := submit(t, d, "orders", wire.IntakeMessage{ID: "0", Error: "declined"})
	b.open(d.URL + "/causes")
	b.rows(1)
	b.press("j")
	submit(t, d, "orders", failedOrders(5)...)
	b.press("r")
	b.rows(2)
	require.Equal(t, "declined", evaluate[string](b, "document.activeElement.innerText"))

	b.open(fmt.Sprint(d.URL, "/messages/", receipts[0].ID))
	b.see("Edit")
	b.until(`{
		const edit = [...document.querySelectorAll("button")].find((e) => e.innerText === "Edit");
		for (const detail of [1, 2, 0]) edit.dispatchEvent(new MouseEvent("click", {detail}));
		true;
	}`)
	b.confirm("Back")
}

func TestTheEditorWarnsKeepsLineEndsAndKnowsItsOwnSave(t *testing.T) {
	t.Parallel()
	d, _ := serve(t, "")
	b := newBrowser(t)
	id := submit(t, d, "orders", wire.IntakeMessage{ID: "mixed", Body: "[1,\r\n2,\n3,\r4]"})[0].ID
	b.open(fmt.Sprint(d.URL, "/messages/", id))
	b.click("Edit")
	b.fill("body", "[1,\r2,\r3,\r5")
	b.press(kb.Escape)
	b.see("Your changes are not saved")
	b.do(chromedp.Click("dialog [name=redrive]"))
	b.click("Save")
	b.see("no longer is")

	b.until(`{
		const send = fetch;
		window.fetch = async (...request) => {
			if (request[1]?.method !== "POST") return send(...request);
			window.fetch = send;
			await send(...request);
			throw new Error("the answer is lost");
		};
		true;
	}`)
	b.click("Save")
	b.see("No answer from Reprise")
	b.confirm("Save")
	b.see("Saved.")
	saved, err := d.Client().Body(d.Context(), id, 0)
	require.NoError(t, err)
	require.Equal(t, "[1,\r\n2,\n3,\r5", string(saved))
}

func TestAMessageIsFoundFromWhereverItsIDIsPasted(t *testing.T) {
	t.Parallel()
	d, _ := serve(t, "")
	b := newBrowser(t)
	submit(t, d, "orders", failedOrders(3)...)
	submit(t, d, "slow", wire.IntakeMessage{ID: "on-two-routes"})
	submit(t, d, "orders", wire.IntakeMessage{ID: "on-two-routes"})

	b.open(d.URL + "/dead-letters?error=on-two-routes")
	b.click("Look for it as an ID or a key")
	b.see("Waiting", "Parked")
	b.open(d.URL + "/messages/on-two-routes")
	b.see("Find a message", "Waiting", "Parked")
	b.fill("q", "A0, A2"+kb.Enter)
	b.see("order <id>")
	b.rows(2)

	b.open(d.URL + "/dead-letters?key=A1")
	b.see("1 dead letter")
	b.until(`{
		document.querySelector("[name=until]").value = document.querySelector("main tbody time").title.replace(" ", "T");
		document.querySelector("main form").requestSubmit();
		true;
	}`)
	b.see("Until: ", "1 dead letter")
}

func TestAStormsMessageSaysThatItsWorkflowIsShared(t *testing.T) {
	t.Parallel()
	d, _ := serve(t, "")
	b := newBrowser(t)
	submit(t, d, "orders", failedOrders(40)...)
	d.MustRun("dlq", "redrive", "--all", "--canary", "0", "--yes", "--wait")
	b.open(d.URL + "/messages/A3")
	b.see("Shared with other messages")
}
