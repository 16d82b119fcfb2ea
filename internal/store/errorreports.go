package store

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/lifecycle"
	"github.com/reprise-mq/reprise/internal/route"
)

// ReportKey names a message that a consumer group has failed.
type ReportKey struct{ Group, MessageID string }

func (k ReportKey) hash() [16]byte { return uuid.NewSHA1(uuid.Nil, []byte(k.Group+"\x00"+k.MessageID)) }

// ErrorReport is a consumer's word on why it failed a message that it left to the broker.
type ErrorReport struct {
	ReportKey
	// Content is as in route.Identity, or zero. It tells apart the members of a batch that share an ID.
	Content uuid.UUID
	Error   string
}

// reportLifetime outlasts a broker's retries and its usual retention.
const reportLifetime = 72 * time.Hour

// SaveErrorReports keeps the latest report about each message, until JoinErrorReports finds the message or it expires.
func (s *Store) SaveErrorReports(ctx context.Context, reports []ErrorReport) error {
	_, err := s.hot.Exec(ctx, `
		insert into reprise.error_reports (key, content, error, reported_at, pending)
		select distinct on (key, content) key, content, error, clock_timestamp(), true
		from unnest($1::uuid[], $2::uuid[], $3::text[]) with ordinality r (key, content, error, place)
		order by key, content, place desc
		on conflict (key, content) do update set error = excluded.error, reported_at = excluded.reported_at, pending = true`,
		column(reports, ErrorReport.hash),
		column(reports, func(r ErrorReport) [16]byte { return r.Content }),
		column(reports, func(r ErrorReport) string { return storable(r.Error) }))
	return err
}

// fitsContent is true of the report r unless it is about another body than the one with this content.
func fitsContent(content string) string {
	return `r.content in ('00000000-0000-0000-0000-000000000000', ` + content + `)`
}

// FillInErrors gives each of the reports the Error of a pending one about the same message, if there is one.
func (s *Store) FillInErrors(ctx context.Context, wanted []ErrorReport) error {
	var (
		place int
		text  string
	)
	batch := batchByKey()
	batch.Queue(`
		select place - 1, error from unnest($1::uuid[], $2::uuid[]) with ordinality c (key, content, place)
		cross join lateral (select error from reprise.error_reports r
			where r.key = c.key and pending and `+fitsContent("c.content")+` order by reported_at desc limit 1) latest`,
		column(wanted, ErrorReport.hash), column(wanted, func(r ErrorReport) [16]byte { return r.Content }),
	).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&place, &text}, func() error {
			wanted[place].Error = text
			return nil
		})
		return err
	})
	return send(ctx, s.hot, batch)
}

// NoReason starts the error of a group's dead letter that no report has explained. Such errors are stored.
func NoReason(group string) string {
	return "a consumer in group " + group + " failed it, and RocketMQ records no reason"
}

// reportMatch is a pending report, and a stored message that it is about.
type reportMatch struct {
	Key, Content [16]byte
	ReportedAt   time.Time
	Group, Error string
	ID           int64
	Attempts     int32
	// Number and LastError are those of the message's last attempt, and Joined says that an older report gave that error.
	Number    int32
	LastError string
	Joined    bool
}

func (m reportMatch) isShown() bool { return m.LastError == cause.Shorten(m.Error, route.MaxError) }

func (m reportMatch) explains() bool {
	return !m.isShown() && (m.Joined || strings.HasPrefix(m.LastError, NoReason(m.Group)))
}

// drainsGroup is true if the route of the ledger row l drains c.group_name. Whoever posts a message can give it any
// group's name, and must not get that group's errors for it.
const drainsGroup = `exists (select from reprise.routes, jsonb_array_elements_text(spec->'reads'->'dead_letters_of') pattern
	where name = l.route and c.group_name like translate(regexp_replace(pattern, '[%_]', '\\\&', 'g'), '*', '%'))`

// JoinErrorReports puts pending reports in place of the errors that say nothing. Whoever commits a report or a
// dead letter calls it afterwards, so the later of the two always finds the other.
func (s *Store) JoinErrorReports(ctx context.Context, keys []ReportKey, causeOf func(string, *reprise.Message) string) error {
	var matches []reportMatch
	batch := batchByKey()
	batch.Queue(`
		select distinct on (l.id) r.key, r.content, r.reported_at, c.group_name, r.error, l.id, l.attempts,
			a.number, a.error, coalesce((r.message, r.attempts) = (l.id, l.attempts), false)
		from unnest($1::uuid[], $2::text[], $3::text[]) c (key, group_name, message_id)
		cross join lateral (select * from reprise.error_reports where key = c.key and pending offset 0) r
		cross join lateral (select * from reprise.messages where message_id = c.message_id offset 0) m
		cross join lateral (select * from reprise.ledger where id = m.id offset 0) l
		cross join lateral (select number, errors[least(array_position(messages, l.id), cardinality(errors))] as error
			from reprise.attempts a where `+attemptsOfEntry+` limit 1) a
		where m.properties ->> $4::text = c.group_name and `+fitsContent(contentOf("m.body"))+` and `+drainsGroup+`
			and l.state not in ('handed_back', 'done', 'resolved', 'discarded') and not `+isClaimed("true")+`
		order by l.id, r.reported_at desc`,
		column(keys, ReportKey.hash), column(keys, func(k ReportKey) string { return storable(k.Group) }),
		column(keys, func(k ReportKey) string { return storable(k.MessageID) }), route.GroupProperty,
	).Query(into(&matches, pgx.RowToStructByPos[reportMatch]))
	if err := send(ctx, s.hot, batch); err != nil || len(matches) == 0 {
		return err
	}
	// Few at a time, because a cause is made from the whole body.
	for part := range slices.Chunk(only(matches, reportMatch.explains), 32) {
		err := transactByKey(ctx, s.hot, func(ctx context.Context, tx pgx.Tx) error { return explain(ctx, tx, part, causeOf) })
		if err != nil {
			return err
		}
	}
	batch = batchByKey()
	queueJoined(batch, only(matches, reportMatch.isShown))
	return send(ctx, s.hot, batch)
}

// explain takes matches in the order of their messages' IDs. It passes over a message that has had another attempt since.
func explain(ctx context.Context, tx pgx.Tx, matches []reportMatch, causeOf func(string, *reprise.Message) string) error {
	ids := column(matches, func(m reportMatch) int64 { return m.ID })
	entries, err := lockEntries(ctx, tx, ids)
	if err != nil {
		return err
	}
	records, err := collect(ctx, tx, func(row pgx.CollectableRow) (Record, error) { return scanRecord(row) },
		`select `+recordColumns+` from reprise.messages m where id = any($1)`, ids)
	if err != nil {
		return err
	}
	var (
		moves  []*move
		joined []reportMatch
	)
	for _, e := range entries {
		match := matches[slices.Index(ids, e.ID)]
		record := slices.IndexFunc(records, func(r Record) bool { return r.ID == e.ID })
		if record >= 0 && e.allows(lifecycle.Explain) && e.Attempts == match.Attempts {
			failure := route.Result{Error: cause.Shorten(match.Error, route.MaxError)}
			failure.Cause = causeOf(match.Error, &records[record].Message)
			moves, joined = append(moves, explainMove(e.Entry, failure)), append(joined, match)
		}
	}
	if _, err := change(ctx, tx, moves); err != nil || len(moves) == 0 {
		return err
	}
	ids = column(moves, (*move).id)
	var batch pgx.Batch
	batch.Queue(`
		update reprise.attempts a set errors = array(
			select case when (($1::bigint[])[i], ($2::int[])[i]) = (id, a.number) then ($3::text[])[i]
				else errors[least(place, cardinality(errors))] end
			from unnest(messages) with ordinality each (id, place), width_bucket(id, $1) i order by place)
		where block = any($4) and number = any($2) and messages && $1`,
		ids, column(joined, func(m reportMatch) int32 { return m.Number }),
		column(moves, func(m *move) string { return m.error }), blocksOf(ids))
	queueJoined(&batch, joined)
	return send(ctx, tx, &batch)
}

// queueJoined leaves a report pending if a newer one has replaced it since it was read.
func queueJoined(batch *pgx.Batch, matches []reportMatch) {
	slices.SortFunc(matches, func(a, b reportMatch) int { return compareKeys(a.Key, b.Key) })
	for _, m := range matches {
		batch.Queue(`update reprise.error_reports set pending = reported_at <> $3, message = $4, attempts = $5
			where (key, content) = ($1, $2)`, m.Key, m.Content, m.ReportedAt, m.ID, m.Attempts)
	}
}

// ExpireErrorReports deletes the reports that are old, or older than history is kept.
func (s *Store) ExpireErrorReports(ctx context.Context) error {
	for {
		tag, err := s.pool.Exec(ctx, `delete from reprise.error_reports where ctid = any(array(
			select ctid from reprise.error_reports
			where reported_at < now() - least($1::interval, (select keep_history from reprise.installation))
			order by reported_at limit $2))`, reportLifetime, expiryBatch)
		if err != nil || tag.RowsAffected() < expiryBatch {
			return err
		}
	}
}
