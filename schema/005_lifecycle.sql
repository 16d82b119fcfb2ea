-- One row and one state for each message. This file makes the tables, step 6 calls
-- copy_v1_messages until it has moved every message into them, and 007 drops the old ones.

-- +goose Up

-- Renaming these first also stops a process of release 0.1.0 from changing any message.
alter table reprise.ledger rename to ledger_v1;
alter index reprise.ledger_pkey rename to ledger_v1_pkey;
alter table reprise.attempts rename to attempts_v1;
alter index reprise.attempts_pkey rename to attempts_v1_pkey;
alter table reprise.dead_letters rename to dead_letters_v1;

-- What holds for the whole installation.
create table reprise.installation (
    only_row       boolean primary key default true constraint installation_only_row check (only_row),
    -- Workflows carry it, so that a worker with another database can tell that they are not its own.
    id             uuid not null default gen_random_uuid(),
    created_at     timestamptz not null default now(),
    -- A build runs on this schema if it knows the migrations up to this one. A migration
    -- raises the number only if it changes something that older builds use.
    oldest_build   integer not null,
    -- How long things are kept. Nothing expires while these are null.
    keep_dedupe    interval,
    keep_history   interval,
    keep_discarded interval,
    keep_audit     interval,
    -- The partition of reprise.dedupe that takes new keys, and since when.
    period         smallint not null default 0,
    period_began   timestamptz not null default now()
);
insert into reprise.installation (oldest_build) values (7);

-- Where each stored message stands. Its content is in reprise.messages, which no attempt rewrites.
-- A failed retry changes no indexed column, and the free space keeps that update on its page.
create table reprise.ledger (
    id              bigint primary key,
    -- The cohort whose workflow owns the message. A parked message keeps it after the workflow has closed.
    cohort          bigint,
    -- The job behind the latest redrive.
    job             bigint,
    due_at          timestamptz not null,
    -- When the message arrived, or was last redriven. A policy's maximum age counts from here.
    round_at        timestamptz not null,
    -- When the state last changed.
    changed_at      timestamptz not null,
    first_parked_at timestamptz,
    parked_at       timestamptz,
    -- When the attempts of this round began to miss the target. Null if the last one reached it.
    missed_at       timestamptz,
    -- Rises with every change. A change applies only to the version that its maker read.
    version         integer not null,
    -- Rises with every change that a person makes, and with each parking but the first.
    generation      integer not null,
    policy          integer not null,
    attempts        integer not null,
    -- Which retry of its round comes next; 0 is a first delivery or a redrive.
    retry           integer not null,
    redrives        integer not null,
    -- The body's length in bytes.
    size            integer not null,
    -- How much points to this message having stopped a process: see store.Suspicion.
    suspicion       smallint not null,
    -- A redrive without a new round: a failure parks the message again.
    once            boolean not null,
    -- Set just before a delivery that counts as an attempt even if it never reports back.
    started         boolean not null,
    -- The body is still as the broker had it, because it could not be decompressed.
    undecodable     boolean not null,
    state           text not null constraint ledger_state
        check (state in ('waiting', 'blocked', 'done', 'parked', 'redriving', 'resolved', 'handed_back', 'discarded')),
    route           text not null,
    -- Copied from the message, for the indexes below.
    topic           text not null,
    tag             text not null,
    -- The latest workflow that the message had.
    workflow_id     text not null,
    -- Why the last attempt failed.
    cause           text not null,
    -- These three are set by parking. Until then the last error is found in reprise.attempts.
    cause_id        text,
    reason          text not null,
    error           text,
    -- Why it was discarded, or why its hand-back cannot be confirmed.
    note            text not null,
    -- Messages of a route that must keep an order share a key. Null for all others.
    order_key       text
) with (fillfactor = 50, autovacuum_vacuum_scale_factor = 0.05, autovacuum_analyze_scale_factor = 0.05);

create index ledger_members on reprise.ledger (cohort) where cohort is not null;
-- Lists go by when a message was parked or, if it never was, by when it arrived. With a plain id in these
-- indexes, statistics taken on an empty table would have the planner read all of one to find a single row.
create index ledger_listed on reprise.ledger (route, state, coalesce(parked_at, round_at), (id + 0));
-- Statistics from before an incident say that nothing is parked, so the planner would take the next three
-- for no better than the one above. A query picks them by comparing the route in their collation.
-- Topics and tags are hashed because an index entry has a size limit.
create index ledger_parked_by_cause
    on reprise.ledger (cause_id, route collate "C", coalesce(parked_at, round_at), (id + 0))
    where state = 'parked' and cause_id <> '';
create index ledger_parked_by_topic
    on reprise.ledger (hashtext(topic), route collate "C", coalesce(parked_at, round_at), (id + 0))
    where state = 'parked' and topic <> '';
create index ledger_parked_by_tag
    on reprise.ledger (hashtext(tag), route collate "C", coalesce(parked_at, round_at), (id + 0))
    where state = 'parked' and tag <> '';
create index ledger_finished on reprise.ledger (state, changed_at) where state in ('done', 'resolved', 'discarded');
-- Attempts that had one outcome and were recorded together share a row. So that a message's rows
-- can be found without an index entry for each message, a row stays within a block of 256 IDs.
-- A hand-back has a row to itself, because its outcome changes if the message returns.
create table reprise.attempts (
    -- first / 256.
    block        bigint not null,
    -- The lowest ID in messages.
    first        bigint not null,
    finished_at  timestamptz not null,
    number       integer not null,
    -- Which retry of its round this was; 0 is a first delivery or a redrive.
    retry        integer not null,
    -- 'held': failed during an outage, which uses up no retry.
    outcome      text not null
        constraint attempts_outcome check (outcome in ('succeeded', 'failed', 'held', 'unknown', 'handed_back')),
    -- Empty for an attempt made before the message had a workflow.
    workflow_id  text not null,
    messages     bigint[] not null,
    durations_ms integer[] not null,
    -- One for each message, or a single one that they all share.
    errors       text[] not null,
    primary key (block, number, first)
) with (toast_tuple_target = 8000);

-- The hand-backs whose fate is still awaited, and where the broker has each one's latest copy.
create table reprise.hand_backs (
    message        bigint primary key,
    -- -1 until the broker has put a relayed copy in a queue.
    queue_offset   bigint not null,
    handed_at      timestamptz not null default now(),
    -- When the group's offset was first seen past the copy.
    read_at        timestamptz,
    queue          integer not null,
    attempt        integer not null,
    -- The copy's count of failed deliveries, and how many more the consumer allows before it is a dead letter.
    deliveries     integer not null,
    retries_left   integer not null,
    route          text not null,
    consumer_group text not null,
    broker         text not null,
    topic          text not null
) with (fillfactor = 50, autovacuum_vacuum_scale_factor = 0.05);

create index hand_backs_by_queue on reprise.hand_backs (route, consumer_group, broker, topic, queue, queue_offset);

-- The messages that were dropped as duplicates. IDs rise with time.
create table reprise.duplicates (
    id               bigint generated always as identity primary key,
    at               timestamptz not null default now(),
    -- The stored message that had the key or, if there is none, when the message that had it finished.
    original         bigint,
    original_done_at timestamptz,
    dedupe_key       uuid not null,
    route            text not null,
    message_id       text not null,
    topic            text not null,
    tag              text not null,
    keys             text[] not null
);
create index duplicates_by_message_id on reprise.duplicates (hashtext(message_id));

-- A cohort is 'gathering' while new messages may join it. The dispatcher then makes it
-- 'starting', and 'started' once Temporal has its workflow. Only a gathering one uses retry, parked and size.
alter table reprise.cohorts
    add column phase      text not null default 'starting'
        constraint cohorts_phase check (phase in ('gathering', 'starting', 'started')),
    add column created_at timestamptz not null default now(),
    add column retry      integer not null default 0,
    add column parked     boolean not null default false,
    add column size       integer not null default 0,
    -- A held cohort has a member that has yet to miss the target, and so makes the better probe.
    add column untried    boolean not null default false;
update reprise.cohorts set phase = 'started' where started;
alter table reprise.cohorts drop column started;
create index cohorts_gathering on reprise.cohorts (route) where phase = 'gathering';

-- A lease on some members of a cohort, for one attempt at each. A member is held
-- while its ledger row has the version listed here, so recording its outcome frees it.
create table reprise.claims (
    id          bigint primary key,
    cohort      bigint not null references reprise.cohorts on delete cascade,
    lease_until timestamptz not null,
    messages    bigint[] not null,
    versions    integer[] not null
) with (toast_tuple_target = 8000);
-- A claim lives for moments, and is not worth compressing.
alter table reprise.claims alter column messages set storage external, alter column versions set storage external;
create index claims_cohort on reprise.claims (cohort);

-- Keys go to one of four partitions in turn, so that old ones leave by truncation.
-- A key is in one partition at most: a claim looks in all of them before it inserts.
-- While the message that a key names is stored, the ledger says whether the key has expired.
alter table reprise.dedupe rename to dedupe_0;
alter index reprise.dedupe_pkey rename to dedupe_0_pkey;
alter table reprise.dedupe_0
    drop column created_at,
    add column period    smallint not null default 0,
    add column suspicion smallint not null default 0;
create table reprise.dedupe (like reprise.dedupe_0 including defaults) partition by list (period);
alter table reprise.dedupe attach partition reprise.dedupe_0 for values in (0);
create table reprise.dedupe_1 partition of reprise.dedupe (primary key (key)) for values in (1) with (fillfactor = 70);
create table reprise.dedupe_2 partition of reprise.dedupe (primary key (key)) for values in (2) with (fillfactor = 70);
create table reprise.dedupe_3 partition of reprise.dedupe (primary key (key)) for values in (3) with (fillfactor = 70);

-- Empties the partition that follows the given period, and has it take new keys. It runs with its
-- owner's rights, so that a role which may delete keys needs no further right to truncate them.
-- +goose StatementBegin
create function reprise.end_dedupe_period(ending smallint) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp set lock_timeout = '1s' as $$
begin
    if not has_table_privilege(session_user, 'reprise.dedupe', 'delete') then
        raise insufficient_privilege using message = 'permission denied for table dedupe';
    end if;
    -- A claim that has read the old period must commit before any reads the new one.
    lock table only reprise.dedupe in exclusive mode;
    update reprise.installation set period = (ending + 1) % 4, period_began = now() where period = ending;
    if found then
        execute format('truncate reprise.dedupe_%s', (ending + 1) % 4);
    end if;
end $$;
-- +goose StatementEnd

alter table reprise.routes
    -- When a process last said that it has the route.
    add column seen_at timestamptz not null default now(),
    -- The service's configuration no longer has the route.
    add column removed boolean not null default false;
alter table reprise.policies add column seen_at timestamptz not null default now();

-- Besides the last answer, if there was one: how many attempts were made lately, the share of those
-- that failed, and how many calls at once the process that reported last would make.
alter table reprise.answers
    alter column at drop not null,
    add column attempts          integer not null default 0,
    add column failing           real not null default 0,
    add column concurrency_limit integer not null default 0;

alter table reprise.alerts drop constraint alerts_kind,
    add constraint alerts_kind check (kind in ('new_cause', 'dlq_surge', 'failing', 'backlog', 'breaker_open',
        'stalled', 'source', 'expiring', 'expired', 'blocked'));

-- The edit that replaced this revision gave the message a new idempotency key. Those of release 0.1.0 did not.
alter table reprise.revisions add column new_key boolean not null default false;

-- The store appends to the counts as it changes states. Counting by policy tells when one is no longer used.
drop function reprise.count_ledger, reprise.count_dead_letters, reprise.label_dead_letter,
    reprise.record_job_results, reprise.forget_revisions cascade;
truncate reprise.route_counts, reprise.cause_counts;
alter table reprise.route_counts add column policy integer not null;

-- These have no key, and logical replication needs a way to name a row.
alter table reprise.route_counts replica identity full;
alter table reprise.cause_counts replica identity full;
alter table reprise.job_counts replica identity full;

-- A role keeps on the new tables the rights that it had on messages.
-- +goose StatementBegin
do $$
declare
    granted record;
begin
    for granted in
        select privilege_type, case grantee when 0 then 'public' else grantee::regrole::text end as grantee
        from aclexplode((select relacl from pg_class where oid = 'reprise.messages'::regclass))
    loop
        execute format('grant %s on reprise.installation, reprise.ledger, reprise.attempts, reprise.hand_backs, '
            'reprise.claims, reprise.duplicates, reprise.dedupe, reprise.dedupe_1, reprise.dedupe_2, '
            'reprise.dedupe_3 to %s',
            granted.privilege_type, granted.grantee);
    end loop;
end $$;
-- +goose StatementEnd

-- Copies the next messages from the old tables, and returns how many. It goes on from
-- the last one in the new ledger, so a migration that was interrupted loses at most one call's work.
-- +goose StatementBegin
create function reprise.copy_v1_messages(most integer) returns bigint
language plpgsql set jit = off set plan_cache_mode = force_custom_plan as $$
declare
    low    bigint := (select coalesce(max(id), 0) + 1 from reprise.ledger);
    high   bigint := (select max(id) from (select id from reprise.messages where id >= low order by id limit most) next);
    copied bigint;
begin
    insert into reprise.attempts
        (block, first, finished_at, number, retry, outcome, workflow_id, messages, durations_ms, errors)
    select message / 256, min(message), finished_at, number, retry, outcome, workflow_id,
        array_agg(message order by message), array_agg(duration_ms order by message), array[error]
    from reprise.attempts_v1 where message between low and high
    group by message / 256, finished_at, number, retry, outcome, workflow_id, error,
        case outcome when 'handed_back' then message end;

    with old as (
        select m.id, m.route, m.topic, m.tag, octet_length(m.body) as size,
            coalesce(d.state, case
                when w.id is not null then 'waiting'
                when latest.outcome = 'handed_back' then 'handed_back'
                else 'done' end) as state,
            case when w.id is not null then w.cohort when d.state = 'parked' then d.cohort end as cohort,
            coalesce(case when w.id is not null then w.cohort is null else d.wants_workflow end, false) as unowned,
            coalesce(
                (select workflow_id from reprise.cohorts where id = w.cohort), nullif(d.workflow_id, ''),
                latest.workflow_id, '') as workflow_id,
            -- A redrive took the newest version of the policy that the message arrived under.
            coalesce(w.policy, (
                select newer.id from reprise.policies own join reprise.policies newer using (route, name)
                where own.id = m.policy and d.redriven_at is not null
                order by newer.registered_at desc limit 1), m.policy) as policy,
            coalesce(w.due_at, m.received_at) as due_at,
            coalesce(w.round_at, d.redriven_at, least(m.received_at, now())) as round_at,
            least(coalesce(d.changed_at, latest.finished_at, m.received_at), now()) as changed_at,
            coalesce(w.generation, d.generation, 0) as generation,
            coalesce(w.attempts, d.attempts, latest.number, 0) as attempts,
            coalesce(w.retry, case latest.outcome when 'handed_back' then latest.retry end, 0) as retry,
            coalesce(w.once, d.once, false) as once,
            coalesce(w.started, false) as started,
            coalesce(w.cause, d.cause, '') as cause,
            coalesce(d.reason = 'undecodable' and not exists (
                select from reprise.revisions r where r.message = m.id and r.body <> m.body), false) as undecodable,
            d.job, d.first_parked_at, d.parked_at, d.redrives, d.cause_id, d.reason, d.error, d.note
        from reprise.messages m
        left join reprise.ledger_v1 w on w.id = m.id and w.id between low and high
        left join reprise.dead_letters_v1 d on d.id = m.id and d.id between low and high
        left join (
            select distinct on (message) message, number, retry, outcome, finished_at, workflow_id
            from reprise.attempts_v1 where message between low and high order by message desc, number desc
        ) latest on latest.message = m.id
        where m.id between low and high
    ), placed as (
        -- Messages that had yet to get a workflow join gathering cohorts, as new ones do.
        select old.*, case when unowned then
            (row_number() over (partition by unowned, route, policy, retry, state = 'parked' order by id) - 1)
                / (select (spec->'cohort'->>'max_size')::integer from reprise.routes where name = old.route)
            end as part
        from old
    ), gathered as (
        insert into reprise.cohorts (id, workflow_id, route, policy, phase, retry, parked, size, notify_at)
        select 1 + (random() * 9e15)::bigint, route || ':cohort:' || right(gen_random_uuid()::text, 12),
            route, policy, 'gathering', retry, state = 'parked', count(*), now()
        from placed where unowned group by route, policy, retry, state = 'parked', part
        returning id, workflow_id, route, policy, retry, parked, size
    ), numbered as (
        -- Only the last cohort of a kind can be short of full, so this order matches the parts'.
        select *, row_number() over (partition by route, policy, retry, parked order by size desc) - 1 as part
        from gathered
    )
    insert into reprise.ledger (id, cohort, job, due_at, round_at, changed_at, first_parked_at, parked_at, version,
        generation, policy, attempts, retry, redrives, size, suspicion, once, started, undecodable, state, route,
        topic, tag, workflow_id, cause, cause_id, reason, error, note)
    select p.id, coalesce(c.id, p.cohort), job, due_at, round_at, changed_at, first_parked_at, parked_at, 1,
        generation, p.policy, attempts, p.retry, coalesce(redrives, 0), p.size, 0, once, started, undecodable, state,
        p.route, topic, tag, coalesce(c.workflow_id, p.workflow_id), cause, cause_id, coalesce(reason, ''), error,
        coalesce(note, '')
    from placed p
    left join numbered c
        on (c.route, c.policy, c.retry, c.parked, c.part) = (p.route, p.policy, p.retry, p.state = 'parked', p.part)
    order by p.id;
    get diagnostics copied = row_count;
    return copied;
end $$;
-- +goose StatementEnd
