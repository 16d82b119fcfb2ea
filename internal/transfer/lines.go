package transfer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/reprise-mq/reprise/internal/store"
)

// writeLines holds each line back until the next is known, so that the last can carry the total.
func writeLines(w io.Writer, each letters) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	var (
		held  *line
		total int64
	)
	err := each(func(l *store.Letter) (err error) {
		if held != nil {
			err = encoder.Encode(held)
		}
		held, total = lineOf(l), total+1
		return err
	})
	if err != nil || held == nil {
		return err
	}
	held.Total = total
	return encoder.Encode(held)
}

var lastLine = regexp.MustCompile(`,"export_total":(\d+)}\n$`)

func verifyLines(end tail, selected int64) (int64, error) {
	if selected == 0 && len(end) == 0 {
		return 0, nil
	}
	match := lastLine.FindSubmatch(end)
	if match == nil {
		return 0, errCutShort
	}
	return strconv.ParseInt(string(match[1]), 10, 64)
}

// readLines passes on each line that is not blank, and reports whether the file lacks lines of its export.
func readLines(r *lineReader, emit func(row) error) (incomplete bool, err error) {
	var (
		text           []byte
		seen, promised int64
	)
	for number, more := 1, true; more; number++ {
		text, err = r.next(text[:0])
		if more = !errors.Is(err, io.EOF); err != nil && more && !errors.Is(err, errLongLine) {
			return false, err
		}
		next := row{number: number, size: len(text)}
		// Files that were joined have a byte order mark at the start of each.
		switch data := bytes.Trim(text, " \t\r\n\uFEFF"); {
		case errors.Is(err, errLongLine):
			next.err = err
		case len(data) == 0:
			continue
		default:
			var in line
			if next.err = parseLine(data, &in); next.err == nil {
				next.Letter, next.err = in.letter()
			}
			promised += cmp.Or(in.Total, totalIn(data))
		}
		seen++
		if err := emit(next); err != nil {
			return false, err
		}
	}
	return promised == 0 || seen < promised, nil
}

var totalField = regexp.MustCompile(`"export_total": ?(\d{1,15})\s*}?$`)

// totalIn is for a last line that could not be parsed. It still shows that the file was not cut short.
func totalIn(data []byte) (total int64) {
	const longestField = 64
	if match := totalField.FindSubmatch(data[max(0, len(data)-longestField):]); match != nil {
		total, _ = strconv.ParseInt(string(match[1]), 10, 64) // The pattern admits only what fits.
	}
	return total
}

func parseLine(data []byte, in *line) error {
	switch {
	case string(data) == failureMark:
		return errors.New("the export failed at this point: export again to get the rest")
	case !utf8.Valid(data):
		return errors.New("it is not UTF-8, so the file was saved in another encoding or damaged: use the file as it was exported")
	}
	err := json.Unmarshal(data, in)
	mistyped, isMistyped := errors.AsType[*json.UnmarshalTypeError](err)
	untimely, isUntimely := errors.AsType[*time.ParseError](err)
	_, isMalformed := errors.AsType[*json.SyntaxError](err)
	switch {
	case in.Version > formatVersion:
		return fmt.Errorf("it is in version %d of the format, and this release reads up to %d: upgrade Reprise", in.Version, formatVersion)
	case isMistyped && mistyped.Field != "":
		return fmt.Errorf("%s cannot be a JSON %s", mistyped.Field, mistyped.Value)
	case isMistyped || isMalformed:
		return fmt.Errorf("it is not one whole JSON object on one line (%w)", err)
	case isUntimely:
		return fmt.Errorf("%.40q is not a time such as 2026-03-01T12:00:00Z", untimely.Value)
	case err != nil:
		return err
	case in.Version < 1:
		return errors.New("it has no reprise_export field, so it is not from `reprise dlq export`; what `dlq list --json` prints has no bodies")
	}
	return nil
}
