// Package transfer writes dead letters to files and reads them back. JSON Lines
// is exact, CSV and xlsx are for people, and the RocketMQ dashboard's
// spreadsheet can be read.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

// failureMark ends what a failed export had written, for those who saved it without noticing.
const failureMark = "EXPORT FAILED: this file is incomplete"

const maxAuditedFilter = 500

// Refusal is a request or a file that cannot be used at all. Its text names the cause and the fix.
type Refusal string

func (r Refusal) Error() string { return string(r) }

func refuse(format string, args ...any) error { return Refusal(fmt.Sprintf(format, args...)) }

// Export is a selection of dead letters that is ready to be written.
type Export struct {
	store  *store.Store
	format string
	ids    []int64
}

// letters visits each dead letter of an export.
type letters func(visit func(*store.Letter) error) error

// Select fixes which dead letters an export holds, and writes its audit row.
func Select(ctx context.Context, s *store.Store, f store.Filter, format string, by store.Change) (*Export, error) {
	ids, err := s.DeadLetterIDs(ctx, f)
	if err != nil {
		return nil, err
	}
	if format == wire.FormatXLSX && len(ids) > maxSheetRows {
		return nil, refuse("%d dead letters match, and a sheet holds %d: narrow the filter, or export JSON Lines or CSV", len(ids), maxSheetRows)
	}
	detail := strings.TrimSpace(fmt.Sprintf("%d as %s %s", len(ids), format,
		cause.Shorten(view.Filter(f).Describe(), maxAuditedFilter)))
	return &Export{s, format, ids}, s.RecordAction(ctx, by, "export", f.Route, detail)
}

// Count is how many dead letters were selected.
func (e *Export) Count() int { return len(e.ids) }

// Write streams the file. After an error, what it wrote does not pass Verify.
func (e *Export) Write(ctx context.Context, w io.Writer) error {
	write := writeLines
	switch e.format {
	case wire.FormatCSV:
		write = writeCSV
	case wire.FormatXLSX:
		write = writeSheet
	}
	err := write(w, func(visit func(*store.Letter) error) error { return e.store.EachLetter(ctx, e.ids, visit) })
	if err != nil {
		_, _ = io.WriteString(w, "\n"+failureMark) // The writer may be what failed.
	}
	return err
}

var errCutShort = errors.New("the export was cut short")

// Verify reads an export to its end, and returns how many dead letters it holds
// or an error if it is not whole. A proxy can make a broken download look finished.
func Verify(r io.Reader, format string, selected int64) (int64, error) {
	if format == wire.FormatCSV {
		return verifyCSV(r, selected)
	}
	var end tail
	if _, err := io.Copy(&end, r); err != nil {
		return 0, err
	}
	if format == wire.FormatXLSX {
		return selected, verifySheet(end)
	}
	return verifyLines(end, selected)
}

// tail keeps the last bytes that were written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const kept = 64
	joined := append(*t, p[max(0, len(p)-kept):]...)
	*t = joined[max(0, len(joined)-kept):]
	return len(p), nil
}
