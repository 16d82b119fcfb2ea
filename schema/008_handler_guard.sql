-- +goose Up

-- A transactional handler shares its database with these tables, and may share their role and schema. A slip
-- such as "delete from messages" must not reach them. Reprise sets reprise.in_handler while a handler runs.
-- +goose StatementBegin
create function reprise.refuse_handler() returns trigger
language plpgsql as $$
begin
    raise insufficient_privilege using message = format(
        'a handler must not change %I.%I, which is Reprise''s own table: give yours another name or schema',
        tg_table_schema, tg_table_name);
end $$;
-- +goose StatementEnd

-- The tables are named, because a user's may be in the same schema.
-- +goose StatementBegin
do $$
declare
    name text;
begin
    foreach name in array array[
        'alert_conditions', 'alert_deliveries', 'alert_webhooks', 'alerts', 'answers', 'attempts', 'audit',
        'cause_counts', 'chores', 'claims', 'cohorts', 'dedupe', 'dedupe_0', 'dedupe_1', 'dedupe_2', 'dedupe_3',
        'duplicates', 'hand_backs', 'installation', 'job_counts', 'job_items', 'jobs', 'ledger', 'messages',
        'migrations', 'policies', 'revisions', 'route_counts', 'routes', 'samples', 'start_budgets', 'temporal'
    ] loop
        execute format($sql$
            create trigger refuse_handler before insert or update or delete or truncate on reprise.%I
            when (current_setting('reprise.in_handler', true) = 'on') execute function reprise.refuse_handler()
        $sql$, name);
    end loop;
end $$;
-- +goose StatementEnd
