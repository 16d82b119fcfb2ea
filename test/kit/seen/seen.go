// Package seen gives a test's database views, in the schema "seen", that show Reprise's tables the way that
// assertions want them. They are written apart from the store's own queries, and so check those.
package seen

import (
	"slices"
	"strings"
)

// Views creates the views. Run it once the database has been migrated.
//
//   - backlog is the messages that wait for an attempt, and whether one has claimed them.
//   - dead_letters is those that have ever been parked, and the hand-backs.
//   - attempts has a row for each attempt at each message.
//   - dedupe is the keys, with done_at set on all whose message is finished or handed back.
const Views = `
create schema if not exists seen;
create or replace view seen.backlog as
	select *, exists (select from reprise.claims c, unnest(c.messages, c.versions) held (id, version)
		where c.cohort = l.cohort and (held.id, held.version) = (l.id, l.version)) as claimed
	from reprise.ledger l where state in ('waiting', 'redriving');
create or replace view seen.dead_letters as
	select * from reprise.ledger where parked_at is not null or state = 'handed_back';
create or replace view seen.attempts as
	select message, number, retry, outcome, coalesce(error, errors[1]) as error, finished_at, workflow_id
	from reprise.attempts, unnest(messages, errors) own (message, error);
create or replace view seen.dedupe as
	select key, message, case when l.id is null then done_at
		when l.state in ('done', 'resolved', 'handed_back') then l.changed_at end as done_at
	from reprise.dedupe d left join reprise.ledger l on l.id = d.message`

// Count is a query that counts rows. from starts with the name of a view or of one of Reprise's tables.
func Count(from string) string {
	if name, _, _ := strings.Cut(from, " "); slices.Contains([]string{"backlog", "dead_letters", "attempts", "dedupe"}, name) {
		return "select count(*) from seen." + from
	}
	return "select count(*) from reprise." + from
}
