package transfer_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/wire"
)

const sheet = "xl/worksheets/sheet1.xml"

// testdata/dashboard.xlsx holds dead letters of a real broker in the dashboard's columns,
// written in Asia/Shanghai by the dashboard's library, EasyExcel 2.2.10.
func TestDashboardRowsGoInUnlessDamagedOrAmbiguous(t *testing.T) {
	t.Parallel()
	d, file := newDLQ(t, ""), fixture(t, "dashboard.xlsx")
	// The library trimmed row 3, row 4 was binary, and row 10 holds what spreadsheets read as an escape.
	damaged := map[int]string{3: "does not match bodyCRC", 4: "does not match bodyCRC", 10: "does not match bodyCRC", 11: "could not look up"}
	doubtful := map[int]string{9: "--trust-properties"}
	for row, why := range damaged {
		doubtful[row] = why
	}
	requireBadRows(t, doubtful, d.load(file, wire.ImportOptions{TimeZone: "Asia/Shanghai"}))
	trusting := d.load(file, wire.ImportOptions{TrustProperties: true})
	requireBadRows(t, damaged, trusting)
	require.Equal(t, []int64{1, 5}, []int64{trusting.Added, trusting.Present})
	require.Contains(t, trusting.Notes[0], "times have no zone")

	letters := d.letters()
	plain := letters[0].Message
	require.Equal(t, time.Date(2027, 1, 2, 8, 12, 4, 0, time.UTC), plain.BornAt.UTC())
	require.Equal(t, reprise.Message{
		ID: "FD00000000000000000000000000000239EE1DBD16A608A050360000", Route: "orders", Topic: "sheet-orders", Tag: "paid", Keys: []string{"plain", "shop-7"},
		Properties: map[string]string{"payment_id": "P-plain", "REPRISE_GROUP": "sheet-order-svc"}, Body: []byte(`{"order":1,"note":"订单 <&> 已支付"}`),
		BornAt: plain.BornAt, IdempotencyKey: plain.IdempotencyKey,
	}, plain)
	require.Equal(t, "paid 😀", string(letters[1].Message.Body))
	require.Equal(t, "a\r\nb", string(letters[2].Message.Body))
	require.Greater(t, len(letters[3].Message.Body), 4096, "the producer compressed it")
	require.Equal(t, "1 Main St, Springfield", letters[4].Message.Properties["address"])
	require.Zero(t, letters[5].Message.BornAt)
	require.Equal(t, "{user=7, shop=9}", letters[5].Message.Properties["context"])
	require.Contains(t, letters[3].Error, "CRC was not checked")
	require.NotContains(t, letters[0].Error, "CRC")
}

func TestLargeDashboardBodyGoesInUnlessItsTextShowsDamage(t *testing.T) {
	t.Parallel()
	const otherCRC = 1
	large := strings.Repeat("x", 4096)
	book := excelize.NewFile()
	require.NoError(t, book.SetSheetRow("Sheet1", "A1", &[]string{"topic", "msgId", "properties", "messageBody", "bodyCRC"}))
	for i, row := range []struct {
		body string
		crc  uint32
	}{
		{large, otherCRC},
		{large + "\uFFFD", crc32.ChecksumIEEE([]byte(large+"\uFFFD")) & math.MaxInt32},
		{large[1:], otherCRC},
		{large + "\uFFFD", otherCRC},
		{"😀" + strings.Repeat("x", excelize.TotalCellChars-2), otherCRC},
	} {
		cells := []any{"%DLQ%sheet-svc", fmt.Sprint("m", i), "{RETRY_TOPIC=orders}", row.body, row.crc}
		require.NoError(t, book.SetSheetRow("Sheet1", fmt.Sprint("A", i+2), &cells))
	}
	file, err := book.WriteToBuffer()
	require.NoError(t, err)

	d := newDLQ(t, "")
	result := d.load(file.Bytes(), wire.ImportOptions{TimeZone: "UTC"})
	requireBadRows(t, map[int]string{4: "it was edited", 5: "U+FFFD", 6: "probably cut"}, result)
	require.Len(t, result.Notes, 1)
	require.Contains(t, result.Notes[0], "bodies from 4 KiB: 1.")
	letters := d.letters()
	require.Len(t, letters, 2)
	require.Equal(t, large, string(letters[0].Message.Body))
	require.Contains(t, letters[0].Error, "CRC was not checked")
	require.NotContains(t, letters[1].Error, "CRC", "a body that was stored plain is checked at any size")
}

func TestDashboardSheetAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	d := newDLQ(t, "")
	book, err := excelize.OpenReader(bytes.NewReader(fixture(t, "dashboard.xlsx")))
	require.NoError(t, err)
	for cell, value := range map[string]any{"B1": " MSG_ID", "D2": time.Date(2026, 3, 1, 20, 0, 0, 0, time.UTC), "D3": "03/01/2026", "A8": "%DLQ%other-svc"} {
		require.NoError(t, book.SetCellValue("dlqs", cell, value))
	}
	require.NoError(t, book.InsertRows("dlqs", 1, 2))
	require.NoError(t, book.InsertCols("dlqs", "A", 1))
	require.NoError(t, book.SetCellValue("dlqs", "A1", "March incident"))
	file, err := book.WriteToBuffer()
	require.NoError(t, err)

	result := d.load(file.Bytes(), wire.ImportOptions{TimeZone: "+08:00"})
	require.Equal(t, 5, result.BadRows[0].Row)
	require.Contains(t, result.BadRows[0].Error, `bornTimestamp "03/01/2026"`)
	require.Contains(t, result.BadRows, wire.BadRow{Row: 10, Error: "no route reads group other-svc: choose the route for the import"})
	require.Equal(t, time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), d.letters()[0].Message.BornAt.UTC())
}

// repacked is the dashboard's file with one part changed.
func repacked(t *testing.T, name string, change func(string) string) []byte {
	t.Helper()
	original := fixture(t, "dashboard.xlsx")
	archive, err := zip.NewReader(bytes.NewReader(original), int64(len(original)))
	require.NoError(t, err)
	var file bytes.Buffer
	out := zip.NewWriter(&file)
	for _, part := range archive.File {
		r, err := part.Open()
		require.NoError(t, err)
		content, err := io.ReadAll(r)
		require.NoError(t, err)
		if part.Name == name {
			content = []byte(change(string(content)))
		}
		w, err := out.Create(part.Name)
		require.NoError(t, err)
		_, err = w.Write(content)
		require.NoError(t, err)
	}
	require.NoError(t, out.Close())
	return file.Bytes()
}

func TestBrokenAndOversizedSpreadsheetsAddNothing(t *testing.T) {
	t.Parallel()
	d := newDLQ(t, "")
	replace := func(old, with string) func(string) string {
		return func(content string) string { return strings.Replace(content, old, with, 1) }
	}
	var bomb bytes.Buffer
	archive := zip.NewWriter(&bomb)
	_, err := archive.CreateRaw(&zip.FileHeader{Name: sheet, Method: zip.Deflate, UncompressedSize64: 2 << 30})
	require.NoError(t, err)
	require.NoError(t, archive.Close())

	d.refuses(bomb.Bytes(), "unpacks to more than 1024 MiB")
	d.refuses(repacked(t, "xl/styles.xml", replace("<fonts", strings.Repeat(" ", 9<<20)+"<fonts")), "apart from its cells")
	d.refuses(repacked(t, sheet, replace("P-comma", strings.Repeat("x", 3<<20))), "a row has more than 2 MiB")
	d.refuses(repacked(t, sheet, replace("P-comma", "<")), "XML syntax error")
	d.refuses(repacked(t, sheet, replace("bodyCRC", "crc")), "no column bodyCRC")
	d.refuses(repacked(t, sheet, replace("msgId", "id")), "no sheet has the columns")
	d.refuses(fixture(t, "dashboard.xlsx")[:3000], "not a readable xlsx")
	d.refuses([]byte("topic,msgId,properties,messageBody,bodyCRC\n"), "import the .xlsx file")
	d.refuses([]byte("[\n  {\n"), "jq -c")
	require.Empty(t, d.letters())
}
