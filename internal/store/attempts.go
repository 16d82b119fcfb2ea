package store

import (
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/view"
)

const (
	// attemptBlock is how many consecutive message IDs may share a row of reprise.attempts. The schema fixes it.
	attemptBlock = 256
	// rowErrorBytes bounds the different errors in a row, so that reading one of them stays cheap.
	rowErrorBytes = 1500
)

// attemptsOfEntry ends a query for the attempts a of the ledger row l, the latest first.
const attemptsOfEntry = `a.block = l.id / 256 and (a.number, a.first) <= (l.attempts, l.id) and l.id = any(a.messages)
	order by a.number desc, a.first desc`

// lastError is the latest error of the ledger row l, or its cause if it has had no attempt.
const lastError = `coalesce((
	select own.error from reprise.attempts a,
		lateral (select errors[least(array_position(messages, l.id), cardinality(errors))] as error) own
	where own.error <> '' and ` + attemptsOfEntry + ` limit 1), l.cause)`

// attempt is one delivery of one message.
type attempt struct {
	message    int64
	durationMS int32
	error      string
	attemptRow
}

// attemptRow is what attempts must have in common to share a row.
type attemptRow struct {
	number, retry int32
	// finishedAt is zero for now.
	finishedAt time.Time
	outcome    route.Outcome
	workflowID string
}

// attemptsOf lists the attempts that led to the moves.
func attemptsOf(moves []*move) (attempts []attempt) {
	for _, m := range moves {
		if result := m.attempt; result != nil {
			attempts = append(attempts, attempt{m.id(), int32(result.Duration.Milliseconds()), result.Error, attemptRow{
				number: m.to.Attempts, retry: m.from.Retry, outcome: result.Outcome, workflowID: m.from.WorkflowID,
			}})
		}
	}
	return attempts
}

// attemptRows gathers attempts, which are in the order of their messages' IDs, into rows.
func attemptRows(attempts []attempt) (rows [][]attempt) {
	type key struct {
		block, alone int64
		attemptRow
	}
	for _, alike := range groupBy(attempts, func(a attempt) key {
		k := key{block: a.message / attemptBlock, attemptRow: a.attemptRow}
		if a.outcome == route.HandedBack {
			k.alone = a.message
		}
		return k
	}) {
		if shareAnError(alike) {
			rows = append(rows, alike)
			continue
		}
		start, size := 0, 0
		for i, a := range alike {
			size += len(a.error)
			if size > rowErrorBytes && i > start {
				rows, start, size = append(rows, alike[start:i]), i, len(a.error)
			}
		}
		rows = append(rows, alike[start:])
	}
	return rows
}

func shareAnError(row []attempt) bool {
	return !slices.ContainsFunc(row, func(a attempt) bool { return a.error != row[0].error })
}

var arrayEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// errorsLiteral is a row's errors as Postgres writes an array of text.
func errorsLiteral(row []attempt) string {
	if shareAnError(row) {
		row = row[:1]
	}
	escaped := column(row, func(a attempt) string { return arrayEscapes.Replace(storable(a.error)) })
	return `{"` + strings.Join(escaped, `","`) + `"}`
}

// queueAttempts takes attempts in the order of their messages' IDs.
func queueAttempts(batch *pgx.Batch, attempts []attempt) {
	if len(attempts) == 0 {
		return
	}
	rows := attemptRows(attempts)
	// Postgres has no array of arrays of different lengths, so each row names its part of two flat ones.
	var (
		messages         = make([]int64, 0, len(attempts))
		durations        = make([]int32, 0, len(attempts))
		partFrom, partTo []int32
	)
	for _, row := range rows {
		partFrom = append(partFrom, int32(len(messages))+1)
		for _, a := range row {
			messages, durations = append(messages, a.message), append(durations, a.durationMS)
		}
		partTo = append(partTo, int32(len(messages)))
	}
	batch.Queue(`
		insert into reprise.attempts
			(block, first, messages, durations_ms, finished_at, number, retry, outcome, errors, workflow_id)
		select ($1::bigint[])[low] / 256, $1[low], $1[low:high], ($2::int[])[low:high], coalesce(finished_at, now()),
			number, retry, outcome, errors::text[], workflow_id
		from unnest($3::int[], $4::int[], $5::timestamptz[], $6::int[], $7::int[], $8::text[], $9::text[], $10::text[])
			part (low, high, finished_at, number, retry, outcome, errors, workflow_id)`,
		messages, durations, partFrom, partTo,
		column(rows, func(row []attempt) *time.Time { return orNull(row[0].finishedAt) }),
		column(rows, func(row []attempt) int32 { return row[0].number }),
		column(rows, func(row []attempt) int32 { return row[0].retry }),
		column(rows, func(row []attempt) string { return string(row[0].outcome) }),
		column(rows, errorsLiteral),
		column(rows, func(row []attempt) string { return row[0].workflowID }))
}

func blocksOf(ids []int64) []int64 {
	return distinct(column(ids, func(id int64) int64 { return id / attemptBlock }))
}

// queueHistories reads every attempt at the messages into a map by ID, the oldest first.
func queueHistories(batch *pgx.Batch, ids []int64) map[int64][]view.Attempt {
	histories, wanted := make(map[int64][]view.Attempt, len(ids)), setOf(ids)
	var (
		a          view.Attempt
		messages   []int64
		durations  []int32
		errorTexts []string
	)
	batch.Queue(`select messages, durations_ms, number, retry, finished_at, outcome, errors from reprise.attempts
		where block = any($1) and messages && $2 order by block, number`, blocksOf(ids), ids).Query(func(rows pgx.Rows) error {
		fields := []any{&messages, &durations, &a.Number, &a.Retry, &a.FinishedAt, &a.Outcome, &errorTexts}
		_, err := pgx.ForEachRow(rows, fields, func() error {
			for i, id := range messages {
				if wanted[id] {
					a.DurationMS, a.Error = int(durations[i]), errorTexts[min(i, len(errorTexts)-1)]
					histories[id] = append(histories[id], a)
				}
			}
			return nil
		})
		return err
	})
	return histories
}
