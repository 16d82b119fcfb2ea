-- +goose Up

-- Why a consumer group failed a message that it left to the broker. A report joins the message's dead letter.
create table reprise.error_reports (
    -- A hash of the group and the message ID, and one of the body, which is zero if the report gave none.
    key         uuid not null,
    content     uuid not null,
    reported_at timestamptz not null,
    -- The message that the key's previous report joined, and its count of attempts then.
    message     bigint,
    attempts    integer,
    pending     boolean not null,
    error       text not null,
    primary key (key, content)
) with (fillfactor = 70);

create index error_reports_by_age on reprise.error_reports (reported_at);

-- Why something does not move. Each watcher replaces its own rows, and they lapse if it stops doing so.
create table reprise.troubles (
    watcher  text not null,
    -- Empty for a trouble of every route.
    route    text not null,
    kind     text not null,
    subject  text not null,
    detail   text not null,
    since    timestamptz not null default now(),
    seen_at  timestamptz not null default now(),
    primary key (watcher, route, kind, subject)
);

-- The latest look at each route's RocketMQ source.
create table reprise.sources (
    route            text primary key,
    seen_at          timestamptz not null,
    oldest_unread_at timestamptz,
    lag              bigint not null,
    -- When each broker last answered, by name. A name server forgets a dead broker, so only this shows that one is missing.
    brokers          jsonb not null,
    silent_brokers   text[] not null
);

-- When a process last said that it runs the route's retries.
alter table reprise.routes add column worked_at timestamptz not null default now();

-- 'confirming': handed back, with its fate awaited. 'handed_back' is left for those that cannot be confirmed.
alter table reprise.job_items drop constraint job_items_state,
    add constraint job_items_state check (state in
        ('pending', 'running', 'retrying', 'blocked', 'confirming', 'resolved', 'handed_back', 'failed', 'skipped'));

-- Gives a new table what the others have: the rights that roles have on messages, and the guard against handlers.
-- +goose StatementBegin
create procedure reprise.adopt_table(name regclass)
language plpgsql as $$
declare
    granted record;
begin
    for granted in
        select privilege_type, case grantee when 0 then 'public' else grantee::regrole::text end as grantee
        from aclexplode((select relacl from pg_class where oid = 'reprise.messages'::regclass))
    loop
        execute format('grant %s on %s to %s', granted.privilege_type, name, granted.grantee);
    end loop;
    execute format($sql$
        create trigger refuse_handler before insert or update or delete or truncate on %s
        when (current_setting('reprise.in_handler', true) = 'on') execute function reprise.refuse_handler()
    $sql$, name);
end $$;
-- +goose StatementEnd

call reprise.adopt_table('reprise.error_reports');
call reprise.adopt_table('reprise.troubles');
call reprise.adopt_table('reprise.sources');
