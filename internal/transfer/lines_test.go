package transfer_test

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding/unicode"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/transfer"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

func (d dlq) park(messages ...reprise.Message) []intake.Receipt {
	d.t.Helper()
	failures := make([]intake.Failure, len(messages))
	for i, m := range messages {
		failures[i] = intake.Failure{Message: m, Member: fmt.Sprint(i), Error: "支付 timed out", Deliveries: 3, Park: route.Permanent}
	}
	receipts, err := d.Intake.Accept(d.t.Context(), d.orders, failures)
	require.NoError(d.t, err)
	return receipts
}

var (
	oneDiscarded = []string{"Added in the state discarded, as the file has them, and so not among the parked ones: 1."}
	oneEdited    = []string{"Edited in the file and already present, so the stored version stays: 1."}
)

func TestExportRoundTripsByteForByte(t *testing.T) {
	t.Parallel()
	from, to := newDLQ(t, ""), newDLQ(t, "")
	messages := []reprise.Message{
		{ID: "text", Topic: "orders", Tag: "paid", Keys: []string{"a", "订单"}, Properties: map[string]string{"nul": "a\x00b"},
			Body: []byte("{\"note\":\"订单 <&>\"}\r\n"), Flag: -7, BornAt: time.UnixMilli(1772366400123)},
		{ID: "odd\xff", Topic: "orders", Keys: []string{"\xfe"}, Properties: map[string]string{"\xff": "\x80", "\xfe": ""}, Body: []byte{0, 0xff, '\n'}},
		{ID: "empty"},
		{ID: "edited", Properties: map[string]string{"was": "\xff"}, Body: []byte("original")},
		{ID: "discarded", Body: []byte("x")},
		{ID: "twin", Body: []byte("same")}, {ID: "twin", Body: []byte("same")},
	}
	for i := range 3 {
		messages = append(messages, reprise.Message{ID: "large", Body: bytes.Repeat([]byte{byte(i), 0xff}, wire.MaxBodyBytes/2)})
	}
	receipts := from.park(messages...)
	require.NoError(t, from.Store.Edit(t.Context(), receipts[3].ID, store.Edit{Generation: 1, Apply: func(m *reprise.Message) error {
		m.Body, m.Properties = []byte("repaired"), nil
		return nil
	}}, oncall))
	_, err := from.Store.Discard(t.Context(), store.Filter{MessageID: "discarded"}, store.Change{Actor: "oncall", Reason: "test order"})
	require.NoError(t, err)

	file := from.export(wire.FormatJSONL)
	require.Equal(t, wire.ImportResult{Added: 10, BadRows: []wire.BadRow{}, Notes: oneDiscarded}, to.load(file, wire.ImportOptions{}))
	require.Equal(t, from.letters(), to.letters())
	require.True(t, bytes.Equal(file, to.export(wire.FormatJSONL)))
	require.Equal(t, messages[1].Properties, to.letters()[1].Message.Properties)

	for _, d := range []dlq{from, to} {
		require.Equal(t, wire.ImportResult{Present: 10, BadRows: []wire.BadRow{}, Notes: oneEdited}, d.load(file, wire.ImportOptions{}))
	}
	for _, receipt := range to.park(messages[:5]...) {
		require.Equal(t, intake.Duplicate, receipt.Status, "a late copy of an imported message")
	}
	// The large bodies fill a first batch.
	require.Equal(t, []string{"import 9", "import 1", "export 0", "import 0"},
		enginetest.Value[[]string](to.Engine, `select array_agg(action || ' ' || cardinality(messages) order by id) from reprise.audit where actor = 'oncall'`))
	require.Zero(t, enginetest.Value[int](to.Engine, `select count(*) from seen.dead_letters where cohort is not null`))
}

func TestAuditSaysWhatWasExportedInPlainText(t *testing.T) {
	t.Parallel()
	d := newDLQ(t, "")
	_, err := transfer.Select(t.Context(), d.Store, store.Filter{Error: "退款 failed", Body: "a\x00b"}, wire.FormatCSV, oncall)
	require.NoError(t, err)
	require.Equal(t, `0 as csv body="a\x00b" error=退款 failed`, enginetest.Value[string](d.Engine, `select detail from reprise.audit`))
}

// testdata/v1.jsonl stands for the files that users have kept. Never write it again.
func TestVersion1OpensHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	d, file := newDLQ(t, ""), fixture(t, "v1.jsonl")
	require.Equal(t, wire.ImportResult{Added: 7, BadRows: []wire.BadRow{}, Notes: oneDiscarded}, d.load(file, wire.ImportOptions{}))
	letters := d.letters()
	require.Equal(t, "{\"note\":\"订单 <&>\"}\r\n", string(letters[0].Message.Body))
	require.Contains(t, string(file), letters[0].Message.IdempotencyKey)
	require.Equal(t, "支付 timed out", letters[0].History[0].Error)
	require.Equal(t, "odd\xff", letters[1].Message.ID)
	require.Equal(t, []byte{0, 0xff, '\n'}, letters[1].Message.Body)
	require.Equal(t, "original", string(letters[3].Revisions[0].Body))
	require.Equal(t, view.StateDiscarded, letters[4].State)

	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(file)
	require.NoError(t, err)
	for _, saved := range [][]byte{utf16, bytes.TrimSpace(file), append([]byte("\uFEFF"), bytes.ReplaceAll(file, []byte("\n"), []byte("\r\n\r\n"))...)} {
		require.Equal(t, wire.ImportResult{Present: 7, BadRows: []wire.BadRow{}, Notes: oneEdited}, d.load(saved, wire.ImportOptions{}))
	}
	spaced := regexp.MustCompile(`(_at":"[0-9-]{10})T`).ReplaceAll(file, []byte("$1 "))
	require.NotEqual(t, file, spaced)
	require.Equal(t, wire.ImportResult{Present: 7, BadRows: []wire.BadRow{}, Notes: oneEdited}, d.load(spaced, wire.ImportOptions{}))
	lastTime := bytes.LastIndex(file, []byte(`"parked_at":"`)) + len(`"parked_at":"`)
	badEnd := d.load(slices.Concat(file[:lastTime], []byte("x"), file[lastTime:]), wire.ImportOptions{})
	require.Equal(t, 7, badEnd.BadRows[0].Row)
	require.False(t, badEnd.Incomplete)
	for other, want := range map[string]string{"": "is empty", "\x89PNG\r\n\x1a\n": "image/png", "Dear all,\n": "text/plain", "PK\x03\x04": "spreadsheet"} {
		_, err := transfer.Import(t.Context(), d.Store, strings.NewReader(other), wire.ImportOptions{}, oncall)
		require.ErrorContains(t, err, want)
	}
	lines := bytes.SplitAfter(file, []byte("\n"))
	require.True(t, d.load(bytes.Join(lines[:3], nil), wire.ImportOptions{}).Incomplete)
	require.True(t, d.load(bytes.Join(lines[3:], nil), wire.ImportOptions{}).Incomplete)
}

func TestBadLinesAreNumberedAndTheRestGoIn(t *testing.T) {
	t.Parallel()
	d := newDLQ(t, "property:payment")
	line := func(fields string) string {
		return `{"reprise_export":1,"route":"orders","message_id":"m",` + fields + "}"
	}
	var (
		file []string
		want = map[int]string{}
	)
	for _, row := range [][2]string{
		{"Dead letters of March", "not one whole JSON object"},
		{line(`"body":"a","properties":{"payment":"1"}`), ""},
		{line(`"body":"b","properties":{"payment":"1"}`), ""},
		{line(`"body":"c","state":"resolved"`), ""},
		{"", ""},
		{`{"reprise_export":2,"body":{}}`, "upgrade Reprise"},
		{`{"id":7,"message_id":"m"}`, "not from `reprise dlq export`"},
		{line(`"tag":"x"`), "one of body and body_base64"},
		{line(`"body":"a","body_sha256":"00"`), "changed since the export"},
		{line("\"body\":\"\xb6\xa9\""), "not UTF-8"},
		{line(`"body":"a","attempts":"3"`), "attempts cannot be a JSON string"},
		{line(`"body":"a","attempts":4000000000`), "must be between"},
		{line(`"body":"a","attempts":1,"history":[{"number":1,"outcome":"failed"},{"number":1,"outcome":"failed"}]`), "out of order"},
		{line(`"body":"a","attempts":1,"history":[{"number":1,"outcome":"lost"}]`), `"lost"`},
		{line(`"body":"a","history":[` + strings.Repeat("{},", 100_000) + `{}]`), "more than 100000 items"},
		{line(`"body":"a","route":"billing"`), `no route "billing"`},
		{line(`"body":"a","state":"waiting"`), "not a dead letter's"},
		{line(`"body":"cut`), "not one whole JSON object"},
	} {
		if file = append(file, row[0]); row[1] != "" {
			want[len(file)] = row[1]
		}
	}
	result := d.load([]byte(strings.Join(file, "\n")), wire.ImportOptions{})
	requireBadRows(t, want, result)
	require.Equal(t, []string{"a parked imported", "b parked conflict", "c resolved imported"}, enginetest.Value[[]string](d.Engine,
		`select array_agg(concat_ws(' ', encode(body, 'escape'), state, reason) order by body) from seen.dead_letters join reprise.messages using (id)`))
	require.EqualValues(t, 3, d.load([]byte(strings.Join(file, "\n")), wire.ImportOptions{}).Present)

	merged := d.load([]byte(line(`"body":"d","route":"billing"`)+"\n"+line(`"body":"d","route":"refunds"`)), wire.ImportOptions{Route: "orders"})
	require.EqualValues(t, 1, merged.Added)
	requireBadRows(t, map[int]string{2: "import a file for each"}, merged)
}

// cancelling ends a context at its first write.
type cancelling struct {
	io.Writer
	cancel context.CancelFunc
}

func (c cancelling) Write(p []byte) (int, error) {
	c.cancel()
	return c.Writer.Write(p)
}

func TestUnfinishedExportNeverLooksWhole(t *testing.T) {
	t.Parallel()
	d := newDLQ(t, "")
	d.park(make([]reprise.Message, 1001)...)
	for _, format := range []string{wire.FormatJSONL, wire.FormatCSV, wire.FormatXLSX} {
		whole := d.export(format)
		atLineEnd := whole[:bytes.LastIndexByte(whole[:len(whole)-1], '\n')+1]
		for _, cut := range [][]byte{nil, whole[:len(whole)/2], atLineEnd} {
			_, err := transfer.Verify(bytes.NewReader(cut), format, 1001)
			require.ErrorContains(t, err, "cut short", format)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	export, err := transfer.Select(ctx, d.Store, store.Filter{}, wire.FormatJSONL, oncall)
	require.NoError(t, err)
	var file bytes.Buffer
	require.ErrorIs(t, export.Write(ctx, cancelling{&file, cancel}), context.Canceled)
	result := d.load(file.Bytes(), wire.ImportOptions{})
	require.True(t, result.Incomplete)
	require.Contains(t, result.BadRows[len(result.BadRows)-1].Error, "the export failed at this point")
}

func TestTablesKeepTextAsTextAndCannotBeImported(t *testing.T) {
	t.Parallel()
	d := newDLQ(t, "")
	d.park(
		reprise.Message{ID: "007", Tag: " @SUM(A1)", Body: []byte("=1+1")},
		reprise.Message{ID: "long", Body: []byte(strings.Repeat("订😀", 20_000))},
		reprise.Message{ID: "binary", Body: []byte{0, 0xff}})
	const id, tag, body, cut = 2, 4, 18, 19

	text := d.export(wire.FormatCSV)
	require.True(t, bytes.HasPrefix(text, []byte("\uFEFF")), "Excel needs the mark to read UTF-8")
	fromCSV, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	require.NoError(t, err)
	require.Equal(t, []string{"' @SUM(A1)", "'=1+1"}, []string{fromCSV[1][tag], fromCSV[1][body]})

	sheet := d.export(wire.FormatXLSX)
	book, err := excelize.OpenReader(bytes.NewReader(sheet))
	require.NoError(t, err)
	fromSheet, err := book.GetRows("Dead letters")
	require.NoError(t, err)
	require.Equal(t, []string{"007", "=1+1"}, []string{fromSheet[1][id], fromSheet[1][body]})
	formula, err := book.GetCellFormula("Dead letters", "S2")
	require.NoError(t, err)
	require.Empty(t, formula)

	for _, rows := range [][][]string{fromCSV, fromSheet} {
		require.Regexp(t, `^订😀.*…\[cut\]$`, rows[2][body])
		require.Equal(t, "body", rows[2][cut])
		require.Equal(t, []string{"base64", "AP8="}, rows[3][body-1:body+1])
	}
	d.refuses(text, "export again as JSON Lines")
	d.refuses(sheet, "export again as JSON Lines")
}

func TestATimeThatCannotBeHeldNeverGetsIn(t *testing.T) {
	t.Parallel()
	d := newDLQ(t, "")
	// A broker reads these as milliseconds, whatever the producer meant.
	for _, stamp := range []int64{1772366400123456, 1772366400123456789, -1772366400123456} {
		d.park(reprise.Message{ID: fmt.Sprint(stamp), BornAt: time.UnixMilli(stamp)})
	}
	file := d.export("jsonl")
	require.NotContains(t, string(file), "born_at")

	to := newDLQ(t, "")
	late := bytes.Replace(file, []byte(`"message_id"`), []byte(`"born_at":"9999-12-31T23:00:00-10:00","message_id"`), 1)
	requireBadRows(t, map[int]string{1: "outside the years"}, to.load(late, wire.ImportOptions{}))
}
