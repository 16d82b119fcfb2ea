package transfer

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // The service's image has no zone files.
	"unicode/utf16"
	"unicode/utf8"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/xuri/excelize/v2"

	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/wire"
)

// compressedFrom is the size from which RocketMQ's clients compress a body by default.
const compressedFrom = 4 << 10

// uncheckedNote ends the error of a row whose body was taken without a matching CRC.
const uncheckedNote = "CRC was not checked"

var neededColumns = []string{"topic", "msgId", "properties", "messageBody", "bodyCRC"}

// dashboard reads the spreadsheet of dead letters that the RocketMQ dashboard exports.
type dashboard struct {
	options wire.ImportOptions
	// zone is nil if none was given.
	zone *time.Location
	// sheet is the one being read, and header its columns' names once they are found.
	sheet  string
	header []string
	// sheets counts those with a header, and unchecked the rows whose CRC could not be checked.
	sheets, unchecked int
}

func newDashboard(options wire.ImportOptions) (*dashboard, error) {
	d := &dashboard{options: options}
	if options.TimeZone == "" {
		return d, nil
	}
	for _, layout := range []string{"-07:00", "-0700", "-07"} {
		if at, err := time.ParseInLocation(layout, options.TimeZone, time.UTC); err == nil {
			d.zone = at.Location()
			return d, nil
		}
	}
	var err error
	if d.zone, err = time.LoadLocation(options.TimeZone); err != nil || options.TimeZone == "Local" {
		return nil, refuse("time zone %.60q is not known: give a name such as Asia/Shanghai, or an offset such as +08:00", options.TimeZone)
	}
	return d, nil
}

// read passes on each row below a header, and returns notes on the whole file.
func (d *dashboard) read(r io.Reader, emit func(row) error) (notes []string, err error) {
	err = readWorkbook(r, func(sheet string, number int, cells []string) error {
		if sheet != d.sheet {
			d.sheet, d.header = sheet, nil
		}
		if isHeader, err := d.takeHeader(cells); isHeader || d.header == nil || strings.TrimSpace(strings.Join(cells, "")) == "" {
			return err
		}
		next := row{number: number, size: len(d.cell(cells, "messageBody")) + len(d.cell(cells, "properties"))}
		if next.err = d.parse(cells, &next); next.err != nil && d.sheets > 1 {
			next.err = fmt.Errorf("on sheet %q: %w", sheet, next.err)
		}
		return emit(next)
	})
	if err == nil && d.sheets == 0 {
		err = refuse("no sheet has the columns of the RocketMQ dashboard's DLQ export: %s", strings.Join(neededColumns, ", "))
	}
	if d.zone == nil {
		notes = append(notes, "The spreadsheet's times have no zone and none was given (--time-zone), so its messages have no born time and count as parked now.")
	}
	if d.unchecked > 0 {
		notes = append(notes, fmt.Sprintf("Rows whose CRC was not checked, since producers compress bodies from 4 KiB: %d. "+
			"To list them: reprise dlq list --error %q", d.unchecked, uncheckedNote))
	}
	return notes, err
}

// columnName ignores case, spaces and underscores.
var columnName = strings.NewReplacer(" ", "", "\u00a0", "", "_", "")

func (d *dashboard) takeHeader(cells []string) (bool, error) {
	names := make([]string, len(cells))
	for i, cell := range cells {
		names[i] = strings.ToLower(columnName.Replace(cell[:min(len(cell), 40)]))
	}
	switch {
	case slices.Contains(names, "messageid") && slices.Contains(names, "bodyencoding"):
		return true, errLossy
	case !slices.Contains(names, "msgid"):
		return false, nil
	}
	for _, needed := range neededColumns {
		if !slices.Contains(names, strings.ToLower(needed)) {
			return true, refuse("sheet %q has no column %s: import the spreadsheet with all the columns that the dashboard wrote", d.sheet, needed)
		}
	}
	if d.header == nil {
		d.sheets++
	}
	d.header = names
	return true, nil
}

func (d *dashboard) cell(cells []string, name string) string {
	if i := slices.Index(d.header, strings.ToLower(name)); i >= 0 && i < len(cells) {
		return cells[i]
	}
	return ""
}

func (d *dashboard) parse(cells []string, out *row) error {
	field := func(name string) string { return strings.TrimSpace(d.cell(cells, name)) }
	topic := field("topic")
	group, isDeadLetter := strings.CutPrefix(topic, rocketmq.DeadLetterTopic(""))
	switch {
	case field("exception") != "":
		return fmt.Errorf("the dashboard could not look up message %s, so the row holds none: %s", field("msgId"), field("exception"))
	case !isDeadLetter:
		return fmt.Errorf("topic %.60q is not a dead-letter topic, so the row is not one that the dashboard wrote", topic)
	}
	named, err := parseJavaMap(field("properties"), d.options.TrustProperties)
	if err != nil {
		return err
	}
	ext := &primitive.MessageExt{Message: primitive.Message{Topic: topic, Body: []byte(d.cell(cells, "messageBody"))}, MsgId: field("msgId")}
	ext.WithProperties(named)
	m := rocketmq.FromClient(ext)
	if m.Topic == topic {
		return errors.New("properties has no RETRY_TOPIC, so the message's own topic is not known")
	}
	out.group, out.origin, out.Message = group, m.Origin, source.Plain(m)
	out.Message.Properties = target.FromGroup(group, m.Properties)
	out.Error = "imported from the RocketMQ dashboard: a dead letter of group " + group
	if field("reconsumeTimes") != "" {
		if out.Attempts, err = wholeNumber("reconsumeTimes", field("reconsumeTimes"), maxCount); err != nil {
			return err
		}
	}
	if out.Message.BornAt, err = d.moment("bornTimestamp", field("bornTimestamp")); err != nil {
		return err
	}
	if out.ParkedAt, err = d.moment("storeTimestamp", field("storeTimestamp")); err != nil {
		return err
	}
	crc, err := wholeNumber("bodyCRC", field("bodyCRC"), math.MaxInt32)
	if err != nil {
		return err
	}
	checked, err := checkBody(m.Body, uint32(crc))
	if err == nil && !checked {
		d.unchecked++
		out.Error += "; its " + uncheckedNote
	}
	return err
}

// wholeNumber reads a number as spreadsheets store it, such as 16.0 or 1.23456789E9.
func wholeNumber(column, text string, limit float64) (int, error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || n != math.Trunc(n) || n < 0 || n > limit {
		return 0, fmt.Errorf("%s %.40q is not a whole number between 0 and %.0f", column, text, limit)
	}
	return int(n), nil
}

// moment is zero without a zone.
func (d *dashboard) moment(column, text string) (time.Time, error) {
	if d.zone == nil || text == "" {
		return time.Time{}, nil
	}
	const lastSerial = 2958465 // 9999-12-31
	if serial, err := strconv.ParseFloat(text, 64); err == nil && serial < lastSerial {
		if at, err := excelize.ExcelDateToTime(serial, false); err == nil {
			text = at.Round(time.Second).Format(time.DateTime)
		}
	}
	plain := strings.NewReplacer("/", "-", "T", " ").Replace(text)
	for _, layout := range []string{"2006-1-2 15:04:05", "2006-1-2 15:04", "2006-1-2 15:04:05Z07:00"} {
		if at, err := time.ParseInLocation(layout, plain, d.zone); err == nil && store.CanHold(at) {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s %.40q is not a time such as 2026-03-01 14:30:00; without a time zone, times are not read", column, text)
}

// checkBody refuses a body that is known to be damaged, and reports whether the CRC confirms one that is not.
// The dashboard shows a large body decompressed, beside the CRC of its compressed bytes. Those bytes differ
// from one client and codec to the next, so such a body is judged by its text alone.
func checkBody(body []byte, crc uint32) (checked bool, err error) {
	var damage string
	switch text := string(body); {
	case crc32.ChecksumIEEE(body)&math.MaxInt32 == crc: // The broker drops the top bit.
		return true, nil
	case len(body) < compressedFrom:
		damage = "it was edited, or the dashboard damaged it, as it does binary bodies " +
			"and those that start or end with white space"
	case strings.ContainsRune(text, utf8.RuneError):
		damage = "it holds U+FFFD, which the dashboard writes in place of bytes that are not UTF-8"
	case len(utf16.Encode([]rune(text))) >= excelize.TotalCellChars: // Spreadsheets count an emoji as two.
		damage = "it fills a whole cell, so it was probably cut"
	default:
		return false, nil
	}
	return false, fmt.Errorf("the body does not match bodyCRC: %s; "+
		"drain the message from the broker with a dead_letters source", damage)
}
