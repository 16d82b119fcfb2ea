package transfer

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"golang.org/x/sync/errgroup"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

const (
	// One transaction stores at most this many rows, or bytes of them.
	batchRows  = 2000
	batchBytes = 8 << 20

	// sniffed is how much of a file's start shows its kind.
	sniffed = 1024

	maxBadRows    = 10_000
	maxBadRowText = 400
)

var (
	// askAgain paces the rows whose dedupe key was busy, or that go in under another key as conflicts.
	askAgain    = periodic.Backoff{First: 10 * time.Millisecond, Longest: 200 * time.Millisecond}
	errRowsLeft = errors.New("some rows are not stored yet")
)

const errLossy = Refusal("this is a CSV or xlsx export, which is for reading: it lacks the attempts and the idempotency keys, " +
	"and may have cut or altered bodies; export again as JSON Lines (--out FILE.jsonl) and import that")

// row is a line of a file, with its dead letter or what is wrong with it.
type row struct {
	store.Import
	number, size int
	// group and origin are set for a row from the dashboard: its consumer group, and its rocketmq.Message.Origin.
	group, origin string
	err           error
}

// reader passes on the rows of a file, and adds to result what it learns of the whole.
type reader func(emit func(row) error, result *wire.ImportResult) error

// Import stores the rows of a JSON Lines export or of the dashboard's spreadsheet.
// After an error the result counts what was stored, and importing again is safe.
func Import(ctx context.Context, s *store.Store, file io.Reader, options wire.ImportOptions, by store.Change) (wire.ImportResult, error) {
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	lines := &lineReader{ctx: ctx, file: bufio.NewReaderSize(decoded, 64<<10)}
	defer lines.close()
	kind, read, err := recognize(lines, options)
	if err != nil {
		return wire.ImportResult{}, err
	}
	places, err := loadDestinations(ctx, s, options.Route)
	if err != nil {
		return wire.ImportResult{}, err
	}
	var (
		in      = importer{store: s, places: places, by: by, detail: "from " + kind, result: wire.ImportResult{BadRows: []wire.BadRow{}}}
		whole   wire.ImportResult
		batches = make(chan []row)
	)
	in.notParked = map[string]int{}
	if options.Route != "" {
		in.detail += ", into the chosen route"
	}
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(batches)
		return readBatches(running, read, &whole, batches)
	})
	group.Go(func() error {
		for rows := range batches {
			if err := in.add(running, rows); err != nil {
				return err
			}
		}
		return nil
	})
	if err = group.Wait(); err == nil && in.result.Added == 0 {
		detail := fmt.Sprintf("%s: none added, %d already present, %d refused", in.detail, in.result.Present, in.result.Bad)
		err = s.RecordAction(ctx, by, "import", options.Route, detail)
	}
	if in.result.Incomplete = whole.Incomplete; in.result.Added > 0 {
		in.result.Notes = whole.Notes
	}
	in.addNotes()
	slices.SortStableFunc(in.result.BadRows, func(a, b wire.BadRow) int { return a.Row - b.Row })
	return in.result, err
}

var (
	jsonArray    = regexp.MustCompile(`^\s*\[\s*\{`)
	ourCSV       = regexp.MustCompile(`(?i)^[^{]*\bmessage.id\b.*\bbody.encoding\b`)
	dashboardCSV = regexp.MustCompile(`(?i)^[^{]*\bmsgId\b.*\bmessageBody\b`)
)

// recognize tells the kinds of file apart by how they start.
func recognize(lines *lineReader, options wire.ImportOptions) (kind string, read reader, err error) {
	sheet, err := newDashboard(options)
	if err != nil {
		return "", nil, err
	}
	r := lines.file
	start, err := r.Peek(sniffed)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return "", nil, err
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
		return "the RocketMQ dashboard's spreadsheet", func(emit func(row) error, result *wire.ImportResult) (err error) {
			result.Notes, err = sheet.read(r, emit)
			return err
		}, nil
	case bytes.HasPrefix(start, []byte("\xD0\xCF\x11\xE0")):
		return "", nil, Refusal("this is an .xls file, or a spreadsheet with a password: save it as .xlsx without one")
	case bytes.HasPrefix(start, []byte("\x1F\x8B")):
		return "", nil, Refusal("this file is compressed with gzip: unpack it first, as in `gunzip -c FILE | reprise dlq import -`")
	case jsonArray.Match(start):
		return "", nil, Refusal("this is one JSON array, not JSON Lines: convert it with `jq -c '.[]' FILE`")
	case ourCSV.Match(start):
		return "", nil, errLossy
	case dashboardCSV.Match(start):
		return "", nil, Refusal("this is the dashboard's spreadsheet saved as text, which can alter IDs and bodies: import the .xlsx file")
	case len(start) < sniffed && len(bytes.TrimSpace(start)) == 0:
		return "", nil, Refusal("the file is empty: the export that made it failed, or matched nothing")
	case len(bytes.TrimSpace(start)) > 0 && !bytes.Contains(start, []byte(`{"`)) && !bytes.Contains(start, []byte(`{ "`)):
		return "", nil, refuse("this is neither a Reprise export nor the dashboard's spreadsheet: it looks like %s", http.DetectContentType(start))
	}
	return "JSON Lines", func(emit func(row) error, result *wire.ImportResult) (err error) {
		result.Incomplete, err = readLines(lines, emit)
		return err
	}, nil
}

func readBatches(ctx context.Context, read reader, whole *wire.ImportResult, batches chan<- []row) error {
	var (
		rows []row
		size int
	)
	send := func() error {
		select {
		case batches <- rows:
			rows, size = nil, 0
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := read(func(next row) error {
		if rows, size = append(rows, next), size+next.size; len(rows) < batchRows && size < batchBytes {
			return nil
		}
		return send()
	}, whole)
	if err != nil {
		return err
	}
	return send()
}

// importer stores rows and keeps the score.
type importer struct {
	store     *store.Store
	places    *destinations
	by        store.Change
	detail    string
	result    wire.ImportResult
	conflicts int
	// notParked counts the added rows by state, and edited the rows with edits that were present already.
	notParked map[string]int
	edited    int
}

// addNotes says where to find the rows that a look at the parked dead letters will not show as the file has them.
func (in *importer) addNotes() {
	note := func(count int, text string) {
		if count > 0 {
			in.result.Notes = append(in.result.Notes, fmt.Sprintf("%s: %d.", text, count))
		}
	}
	note(in.conflicts, "Added as conflicts, since another body has their dedupe key")
	for _, state := range slices.Sorted(maps.Keys(in.notParked)) {
		note(in.notParked[state], "Added in the state "+state+", as the file has them, and so not among the parked ones")
	}
	note(in.edited, "Edited in the file and already present, so the stored version stays")
}

func (in *importer) refuse(r *row, why error) {
	if in.result.Bad++; len(in.result.BadRows) < maxBadRows {
		in.result.BadRows = append(in.result.BadRows, wire.BadRow{Row: r.number, Error: cause.Shorten(why.Error(), maxBadRowText)})
	}
}

// placed is a row that has a route.
type placed struct {
	*row
	to *destination
	// own is the identity that the route gives the row, and conflict says that its key was found taken.
	own      route.Identity
	conflict bool
}

func (in *importer) add(ctx context.Context, rows []row) error {
	var open []placed
	for i := range rows {
		p := placed{row: &rows[i]}
		if p.err == nil {
			p.to, p.err = in.places.of(p.row)
		}
		if p.err != nil {
			in.refuse(p.row, p.err)
			continue
		}
		if p.complete(); store.IsScoped(ctx) && !p.hasOwnKey() {
			in.refuse(p.row, errForeignKey)
			continue
		}
		open = append(open, p)
	}
	open, err := in.withoutStored(ctx, open)
	if err != nil || len(open) == 0 {
		return err
	}
	if err := in.useFormerKeys(ctx, open); err != nil {
		return err
	}
	return askAgain.Retry(ctx, func() error {
		letters := make([]*store.Import, len(open))
		for i, p := range open {
			letters[i] = &p.Import
		}
		states, err := in.store.ImportLetters(ctx, letters, in.by, in.detail)
		if err != nil {
			return periodic.Final(err)
		}
		open = in.settle(open, states)
		if len(open) > 0 {
			return errRowsLeft
		}
		return nil
	})
}

// useFormerKeys has each row whose business key is stored in its former form claim that one instead, as at intake.
func (in *importer) useFormerKeys(ctx context.Context, rows []placed) error {
	keyed := slices.DeleteFunc(slices.Clone(rows), func(p placed) bool { return p.own.Former == uuid.Nil || p.Key != p.own.Key })
	if len(keyed) == 0 {
		return nil
	}
	keys := make([]store.FormerKey, len(keyed))
	for i, p := range keyed {
		keys[i] = store.FormerKey{Key: p.own.Former, Topic: p.Message.Topic, Tag: p.Message.Tag}
	}
	hold, err := in.store.FormerKeysHold(ctx, keys)
	if err != nil {
		return err
	}
	for i, p := range keyed {
		if hold[i] {
			p.Key = p.own.Former
		}
	}
	return nil
}

// withoutStored drops the dashboard's rows that the route holds under a key which the
// spreadsheet cannot give, such as a message that was handed back and died again.
func (in *importer) withoutStored(ctx context.Context, rows []placed) ([]placed, error) {
	if len(rows) == 0 || rows[0].group == "" {
		return rows, nil
	}
	ids := make([]string, len(rows))
	for i, p := range rows {
		ids[i] = p.Message.ID
	}
	stored, err := in.store.Likenesses(ctx, ids)
	if err != nil {
		return nil, err
	}
	fresh := slices.DeleteFunc(rows, func(p placed) bool {
		m := &p.Message
		ungrouped := store.Likeness{Route: m.Route, MessageID: m.ID, Topic: m.Topic, Tag: m.Tag, Keys: strings.Join(m.Keys, " "), Content: p.Content}
		drained := ungrouped
		drained.Group = p.group
		return stored[ungrouped] || stored[drained]
	})
	in.result.Present += int64(len(ids) - len(fresh))
	return fresh, nil
}

// errForeignKey keeps one team from taking a key that another's message will need: all routes share the dedupe table.
var errForeignKey = errors.New("its idempotency_key is not the one that this route gives it: " +
	"importing it takes a token for all routes")

// hasOwnKey reports whether the row's key follows from its content and the route that it goes to.
func (p *placed) hasOwnKey() bool {
	for _, id := range []route.Identity{p.own, p.own.Within(p.Message.Properties[route.GroupProperty])} {
		if p.Key == id.Key || p.Key == id.Own || p.Key == id.Former {
			return true
		}
	}
	return false
}

// complete fills in what the file did not say.
func (p *placed) complete() {
	original := p.Message
	// An edit leaves a message the identity that it arrived with.
	if len(p.Revisions) > 0 {
		original.Properties, original.Body = p.Revisions[0].Properties, p.Revisions[0].Body
	}
	if p.group == "" || p.to.Reads.Topic != "" {
		p.own = p.to.Identify(&original, "")
	} else {
		// As a dead_letters source would know it, whether that has drained it already or will later.
		p.own = p.to.Identify(&original, p.origin).Within(p.group)
	}
	// Only the file knows a key that came from the message's queue.
	p.OrderKey = cmp.Or(p.to.Order.KeyOf(&original, route.Queue{}), route.StorableOrderKey(p.OrderKey))
	if p.to.Order.Key == route.Unordered {
		p.OrderKey = ""
	}
	policy, _ := p.to.PolicyFor(&p.Message)
	p.Message.Route, p.Policy = p.to.Name, p.to.policies[policy]
	p.Key, p.Content = cmp.Or(p.Key, p.own.Key), p.own.Content
	p.State, p.Reason = cmp.Or(p.State, view.StateParked), cmp.Or(p.Reason, string(route.Imported))
	p.Cause = cmp.Or(p.Cause, p.Error)
	p.ParkedAt = cmp.Or(p.ParkedAt, time.Now())
	p.FirstParkedAt = cmp.Or(p.FirstParkedAt, p.ParkedAt)
	p.ReceivedAt = cmp.Or(p.ReceivedAt, time.Now())
}

// settle counts the guard's answers, and returns the rows to ask about again.
func (in *importer) settle(asked []placed, states []store.KeyState) (again []placed) {
	for i, p := range asked {
		switch state := states[i]; {
		case state == store.KeyWon:
			if in.result.Added++; p.conflict {
				in.conflicts++
			}
			if p.State != view.StateParked {
				in.notParked[p.State]++
			}
		case state == store.KeyBusy:
			again = append(again, p)
		case state == store.KeyDuplicate, p.to.Dedupe.ConflictIsDuplicate:
			if in.result.Present++; len(p.Revisions) > 0 {
				in.edited++
			}
		case p.conflict:
			in.refuse(p.row, errors.New("other messages hold both its idempotency_key and its default key"))
		default:
			// As at intake, the default key covers the body.
			p.conflict, p.Key, p.Reason = true, p.own.Own, string(route.Conflict)
			p.Cause = "conflict: another body has already arrived under this dedupe key"
			p.Error = p.Cause + "\nlast error: " + p.Error
			again = append(again, p)
		}
	}
	return again
}
