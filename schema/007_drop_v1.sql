-- +goose Up

insert into reprise.route_counts (route, state, policy, n)
select route, state, policy, count(*) from reprise.ledger group by 1, 2, 3;
insert into reprise.cause_counts (route, cause_id, n)
select route, cause_id, count(*) from reprise.ledger where state = 'parked' group by 1, 2;

-- A job's results now follow each outcome. Release 0.1.0 left this step to the job's next move.
update reprise.job_items item set state = 'retrying', detail = 'on its new round of retries after: ' || l.cause
from reprise.ledger l
where item.state = 'running' and l.id = item.message and l.job = item.job and l.state = 'redriving' and l.retry > 0;

drop function reprise.copy_v1_messages;
drop table reprise.ledger_v1, reprise.dead_letters_v1, reprise.attempts_v1;
alter table reprise.messages drop column policy;

-- Finds a message by any of its keys, in any state. Keys are hashed because an index entry has a size limit.
-- +goose StatementBegin
create function reprise.key_hashes(keys text[]) returns integer[]
language plpgsql immutable parallel safe as $$
declare
    key    text;
    hashes integer[] := '{}';
begin
    foreach key in array keys loop
        hashes := hashes || pg_catalog.hashtext(key);
    end loop;
    return hashes;
end $$;
-- +goose StatementEnd
create index messages_by_key on reprise.messages using gin (reprise.key_hashes(keys)) where keys <> '{}';
create index duplicates_by_key on reprise.duplicates using gin (reprise.key_hashes(keys)) where keys <> '{}';

analyze reprise.ledger, reprise.attempts;
