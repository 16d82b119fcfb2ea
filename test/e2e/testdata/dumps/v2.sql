SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA reprise;
CREATE PROCEDURE reprise.adopt_table(IN name regclass)
    LANGUAGE plpgsql
    AS $_$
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
end $_$;
CREATE FUNCTION reprise.count_job_items() RETURNS trigger
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    insert into reprise.job_counts
    select job, state, sum(n) from (
        select job, state, -1 as n from before union all select job, state, 1 from after) changes
    group by 1, 2 having sum(n) <> 0;
    return null;
end $$;
CREATE FUNCTION reprise.end_dedupe_period(ending smallint) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '1s'
    AS $$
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
CREATE FUNCTION reprise.key_hashes(keys text[]) RETURNS integer[]
    LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
    AS $$
declare
    key    text;
    hashes integer[] := '{}';
begin
    foreach key in array keys loop
        hashes := hashes || pg_catalog.hashtext(key);
    end loop;
    return hashes;
end $$;
CREATE FUNCTION reprise.lapsed(lease_until timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN ((lease_until < now()) AND (pg_postmaster_start_time() < (now() - '00:00:05'::interval)));
CREATE FUNCTION reprise.refuse_handler() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    raise insufficient_privilege using message = format(
        'a handler must not change %I.%I, which is Reprise''s own table: give yours another name or schema',
        tg_table_schema, tg_table_name);
end $$;
CREATE FUNCTION reprise.span(ids bigint[]) RETURNS int8range
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN (SELECT int8range(min(id.id), max(id.id), '[]'::text) AS int8range FROM unnest(span.ids) id(id) HAVING (count(*) > 0));
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE reprise.alert_conditions (
    kind text NOT NULL,
    route text NOT NULL,
    cause_id text NOT NULL,
    alert bigint NOT NULL,
    baseline bigint NOT NULL,
    since timestamp with time zone NOT NULL,
    gone_at timestamp with time zone
);
CREATE TABLE reprise.alert_deliveries (
    alert bigint NOT NULL,
    webhook text NOT NULL,
    pending boolean DEFAULT true NOT NULL,
    delivered_at timestamp with time zone,
    error text DEFAULT ''::text NOT NULL
);
CREATE TABLE reprise.alert_webhooks (
    name text NOT NULL,
    next_at timestamp with time zone NOT NULL,
    failures integer DEFAULT 0 NOT NULL
);
CREATE TABLE reprise.alerts (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    cleared_at timestamp with time zone,
    count bigint NOT NULL,
    kind text NOT NULL,
    route text NOT NULL,
    cause_id text NOT NULL,
    summary text NOT NULL,
    CONSTRAINT alerts_kind CHECK ((kind = ANY (ARRAY['new_cause'::text, 'dlq_surge'::text, 'failing'::text, 'backlog'::text, 'breaker_open'::text, 'stalled'::text, 'source'::text, 'expiring'::text, 'expired'::text, 'blocked'::text])))
);
ALTER TABLE reprise.alerts ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME reprise.alerts_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE UNLOGGED TABLE reprise.answers (
    route text NOT NULL,
    at timestamp with time zone,
    attempts integer DEFAULT 0 NOT NULL,
    failing real DEFAULT 0 NOT NULL,
    concurrency_limit integer DEFAULT 0 NOT NULL
)
WITH (fillfactor='30');
CREATE TABLE reprise.attempts (
    block bigint NOT NULL,
    first bigint NOT NULL,
    finished_at timestamp with time zone NOT NULL,
    number integer NOT NULL,
    retry integer NOT NULL,
    outcome text NOT NULL,
    workflow_id text NOT NULL,
    messages bigint[] NOT NULL,
    durations_ms integer[] NOT NULL,
    errors text[] NOT NULL,
    CONSTRAINT attempts_outcome CHECK ((outcome = ANY (ARRAY['succeeded'::text, 'failed'::text, 'held'::text, 'unknown'::text, 'handed_back'::text])))
)
WITH (toast_tuple_target='8000');
CREATE TABLE reprise.audit (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    reason text DEFAULT ''::text NOT NULL,
    route text DEFAULT ''::text NOT NULL,
    messages bigint[] DEFAULT '{}'::bigint[] NOT NULL,
    job bigint,
    detail text DEFAULT ''::text NOT NULL
);
ALTER TABLE reprise.audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME reprise.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE reprise.cause_counts (
    route text NOT NULL,
    cause_id text NOT NULL,
    n bigint NOT NULL
);
ALTER TABLE ONLY reprise.cause_counts REPLICA IDENTITY FULL;
CREATE TABLE reprise.chores (
    name text NOT NULL,
    next_at timestamp with time zone NOT NULL
);
CREATE TABLE reprise.claims (
    id bigint NOT NULL,
    cohort bigint NOT NULL,
    lease_until timestamp with time zone NOT NULL,
    messages bigint[] NOT NULL,
    versions integer[] NOT NULL
)
WITH (toast_tuple_target='8000');
ALTER TABLE ONLY reprise.claims ALTER COLUMN messages SET STORAGE EXTERNAL;
ALTER TABLE ONLY reprise.claims ALTER COLUMN versions SET STORAGE EXTERNAL;
CREATE TABLE reprise.cohorts (
    id bigint DEFAULT (1 + ((random() * ('9000000000000000'::numeric)::double precision))::bigint) NOT NULL,
    workflow_id text NOT NULL,
    route text NOT NULL,
    policy integer NOT NULL,
    notify_at timestamp with time zone,
    check_at timestamp with time zone,
    held_at timestamp with time zone,
    phase text DEFAULT 'starting'::text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    retry integer DEFAULT 0 NOT NULL,
    parked boolean DEFAULT false NOT NULL,
    size integer DEFAULT 0 NOT NULL,
    untried boolean DEFAULT false NOT NULL,
    joined_at timestamp with time zone,
    wakes_at timestamp with time zone,
    follows boolean DEFAULT false NOT NULL,
    CONSTRAINT cohorts_phase CHECK ((phase = ANY (ARRAY['gathering'::text, 'starting'::text, 'started'::text])))
)
WITH (autovacuum_vacuum_scale_factor='0.05');
CREATE TABLE reprise.dedupe (
    key uuid NOT NULL,
    content uuid NOT NULL,
    claim bigint,
    lease_until timestamp with time zone,
    message bigint,
    done_at timestamp with time zone,
    started boolean DEFAULT false NOT NULL,
    period smallint DEFAULT 0 NOT NULL,
    suspicion smallint DEFAULT 0 NOT NULL
)
PARTITION BY LIST (period);
CREATE TABLE reprise.dedupe_0 (
    key uuid NOT NULL,
    content uuid NOT NULL,
    claim bigint,
    lease_until timestamp with time zone,
    message bigint,
    done_at timestamp with time zone,
    started boolean DEFAULT false NOT NULL,
    period smallint DEFAULT 0 NOT NULL,
    suspicion smallint DEFAULT 0 NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE reprise.dedupe_1 (
    key uuid NOT NULL,
    content uuid NOT NULL,
    claim bigint,
    lease_until timestamp with time zone,
    message bigint,
    done_at timestamp with time zone,
    started boolean DEFAULT false NOT NULL,
    period smallint DEFAULT 0 NOT NULL,
    suspicion smallint DEFAULT 0 NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE reprise.dedupe_2 (
    key uuid NOT NULL,
    content uuid NOT NULL,
    claim bigint,
    lease_until timestamp with time zone,
    message bigint,
    done_at timestamp with time zone,
    started boolean DEFAULT false NOT NULL,
    period smallint DEFAULT 0 NOT NULL,
    suspicion smallint DEFAULT 0 NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE reprise.dedupe_3 (
    key uuid NOT NULL,
    content uuid NOT NULL,
    claim bigint,
    lease_until timestamp with time zone,
    message bigint,
    done_at timestamp with time zone,
    started boolean DEFAULT false NOT NULL,
    period smallint DEFAULT 0 NOT NULL,
    suspicion smallint DEFAULT 0 NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE reprise.duplicates (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    original bigint,
    original_done_at timestamp with time zone,
    dedupe_key uuid NOT NULL,
    route text NOT NULL,
    message_id text NOT NULL,
    topic text NOT NULL,
    tag text NOT NULL,
    keys text[] NOT NULL
);
ALTER TABLE reprise.duplicates ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME reprise.duplicates_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE reprise.error_reports (
    key uuid NOT NULL,
    content uuid NOT NULL,
    reported_at timestamp with time zone NOT NULL,
    message bigint,
    attempts integer,
    pending boolean NOT NULL,
    error text NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE reprise.hand_backs (
    message bigint NOT NULL,
    queue_offset bigint NOT NULL,
    handed_at timestamp with time zone DEFAULT now() NOT NULL,
    read_at timestamp with time zone,
    queue integer NOT NULL,
    attempt integer NOT NULL,
    deliveries integer NOT NULL,
    retries_left integer NOT NULL,
    route text NOT NULL,
    consumer_group text NOT NULL,
    broker text NOT NULL,
    topic text NOT NULL
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0.05');
CREATE TABLE reprise.installation (
    only_row boolean DEFAULT true NOT NULL,
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    oldest_build integer NOT NULL,
    keep_dedupe interval,
    keep_history interval,
    keep_discarded interval,
    keep_audit interval,
    period smallint DEFAULT 0 NOT NULL,
    period_began timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT installation_only_row CHECK (only_row)
);
CREATE TABLE reprise.job_counts (
    job bigint NOT NULL,
    state text NOT NULL,
    n bigint NOT NULL
);
ALTER TABLE ONLY reprise.job_counts REPLICA IDENTITY FULL;
CREATE TABLE reprise.job_items (
    job bigint NOT NULL,
    message bigint NOT NULL,
    redrives integer DEFAULT 0 NOT NULL,
    kind integer DEFAULT 0 NOT NULL,
    state text DEFAULT 'pending'::text NOT NULL,
    detail text DEFAULT ''::text NOT NULL,
    follows boolean DEFAULT false NOT NULL,
    CONSTRAINT job_items_state CHECK ((state = ANY (ARRAY['pending'::text, 'running'::text, 'retrying'::text, 'blocked'::text, 'confirming'::text, 'resolved'::text, 'handed_back'::text, 'failed'::text, 'skipped'::text])))
)
WITH (fillfactor='30');
CREATE TABLE reprise.jobs (
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    started_at timestamp with time zone,
    changed_at timestamp with time zone DEFAULT now() NOT NULL,
    ended_at timestamp with time zone,
    move_at timestamp with time zone DEFAULT now() NOT NULL,
    ensured_at timestamp with time zone,
    cursor bigint DEFAULT 0 NOT NULL,
    busy boolean DEFAULT false NOT NULL,
    state text DEFAULT 'preview'::text NOT NULL,
    detail text DEFAULT ''::text NOT NULL,
    actor text NOT NULL,
    reason text NOT NULL,
    automatic boolean NOT NULL,
    workflow_id text DEFAULT ''::text NOT NULL,
    filter jsonb NOT NULL,
    routes text[] DEFAULT '{}'::text[] NOT NULL,
    causes jsonb DEFAULT '[]'::jsonb NOT NULL,
    options jsonb NOT NULL,
    memory jsonb DEFAULT '{}'::jsonb NOT NULL,
    sample bigint[] DEFAULT '{}'::bigint[] NOT NULL,
    CONSTRAINT jobs_state CHECK ((state = ANY (ARRAY['preview'::text, 'canary'::text, 'running'::text, 'paused'::text, 'stopped'::text, 'cancelled'::text, 'finished'::text])))
)
WITH (fillfactor='50');
ALTER TABLE reprise.jobs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME reprise.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE reprise.ledger (
    id bigint NOT NULL,
    cohort bigint,
    job bigint,
    due_at timestamp with time zone NOT NULL,
    round_at timestamp with time zone NOT NULL,
    changed_at timestamp with time zone NOT NULL,
    first_parked_at timestamp with time zone,
    parked_at timestamp with time zone,
    missed_at timestamp with time zone,
    version integer NOT NULL,
    generation integer NOT NULL,
    policy integer NOT NULL,
    attempts integer NOT NULL,
    retry integer NOT NULL,
    redrives integer NOT NULL,
    size integer NOT NULL,
    suspicion smallint NOT NULL,
    once boolean NOT NULL,
    started boolean NOT NULL,
    undecodable boolean NOT NULL,
    state text NOT NULL,
    route text NOT NULL,
    topic text NOT NULL,
    tag text NOT NULL,
    workflow_id text NOT NULL,
    cause text NOT NULL,
    cause_id text,
    reason text NOT NULL,
    error text,
    note text NOT NULL,
    order_key text,
    CONSTRAINT ledger_state CHECK ((state = ANY (ARRAY['waiting'::text, 'blocked'::text, 'done'::text, 'parked'::text, 'redriving'::text, 'resolved'::text, 'handed_back'::text, 'discarded'::text])))
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0.05', autovacuum_analyze_scale_factor='0.05');
CREATE TABLE reprise.lines (
    name text NOT NULL COLLATE pg_catalog."C",
    head bigint DEFAULT 0 NOT NULL,
    blocked bigint DEFAULT 0 NOT NULL,
    blocked_since timestamp with time zone,
    moving boolean DEFAULT false NOT NULL,
    route text NOT NULL
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0.05');
CREATE SEQUENCE reprise.message_ids
    START WITH 7300000001
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE reprise.messages (
    id bigint NOT NULL,
    received_at timestamp with time zone DEFAULT now() NOT NULL,
    born_at timestamp with time zone,
    dedupe_key uuid NOT NULL,
    flag integer NOT NULL,
    route text NOT NULL,
    message_id text NOT NULL,
    topic text NOT NULL,
    tag text NOT NULL,
    keys text[] NOT NULL,
    properties jsonb NOT NULL,
    raw_headers bytea,
    body bytea NOT NULL
);
ALTER TABLE ONLY reprise.messages ALTER COLUMN body SET COMPRESSION lz4;
CREATE TABLE reprise.migrations (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);
ALTER TABLE reprise.migrations ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME reprise.migrations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE reprise.policies (
    id integer NOT NULL,
    route text NOT NULL,
    name text NOT NULL,
    spec jsonb NOT NULL,
    digest text GENERATED ALWAYS AS (md5((spec)::text)) STORED,
    registered_at timestamp with time zone DEFAULT now() NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE reprise.policies ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME reprise.policies_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE reprise.replicas (
    id uuid NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL,
    loaded_at timestamp with time zone DEFAULT now() NOT NULL,
    name text NOT NULL,
    role text NOT NULL,
    version text NOT NULL,
    task_queue text NOT NULL,
    config text NOT NULL,
    error text NOT NULL
);
CREATE TABLE reprise.revisions (
    message bigint NOT NULL,
    number integer NOT NULL,
    replaced_at timestamp with time zone DEFAULT now() NOT NULL,
    actor text NOT NULL,
    reason text NOT NULL,
    properties jsonb NOT NULL,
    raw_headers bytea,
    body bytea NOT NULL,
    new_key boolean DEFAULT false NOT NULL
);
CREATE TABLE reprise.route_counts (
    route text NOT NULL,
    state text NOT NULL,
    n bigint NOT NULL,
    policy integer NOT NULL
);
ALTER TABLE ONLY reprise.route_counts REPLICA IDENTITY FULL;
CREATE TABLE reprise.routes (
    name text NOT NULL,
    spec jsonb NOT NULL,
    registered_at timestamp with time zone DEFAULT now() NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    breaker text DEFAULT 'closed'::text NOT NULL,
    breaker_changed_at timestamp with time zone,
    breaker_cause text DEFAULT ''::text NOT NULL,
    probe_at timestamp with time zone,
    seen_at timestamp with time zone DEFAULT now() NOT NULL,
    removed boolean DEFAULT false NOT NULL,
    worked_at timestamp with time zone DEFAULT now() NOT NULL,
    orderly_group text DEFAULT ''::text NOT NULL,
    rate_reserved_until timestamp with time zone,
    worker_joined_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT routes_breaker CHECK ((breaker = ANY (ARRAY['closed'::text, 'open'::text, 'expired'::text])))
);
CREATE TABLE reprise.samples (
    step interval NOT NULL,
    at timestamp with time zone NOT NULL,
    route text NOT NULL,
    backlog bigint NOT NULL,
    parked bigint NOT NULL
);
CREATE TABLE reprise.sources (
    route text NOT NULL,
    seen_at timestamp with time zone NOT NULL,
    oldest_unread_at timestamp with time zone,
    lag bigint NOT NULL,
    brokers jsonb NOT NULL,
    silent_brokers text[] NOT NULL
);
CREATE TABLE reprise.start_budgets (
    route text NOT NULL,
    tokens double precision NOT NULL,
    counted_at timestamp with time zone DEFAULT now() NOT NULL,
    shared_at timestamp with time zone DEFAULT '1970-01-01 00:00:00+00'::timestamp with time zone NOT NULL
);
CREATE TABLE reprise.temporal (
    only_row boolean DEFAULT true NOT NULL,
    namespace text NOT NULL,
    missing_attributes text[] DEFAULT '{}'::text[] NOT NULL,
    CONSTRAINT temporal_only_row CHECK (only_row)
);
CREATE TABLE reprise.troubles (
    watcher text NOT NULL,
    route text NOT NULL,
    kind text NOT NULL,
    subject text NOT NULL,
    detail text NOT NULL,
    since timestamp with time zone DEFAULT now() NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE ONLY reprise.dedupe ATTACH PARTITION reprise.dedupe_0 FOR VALUES IN ('0');
ALTER TABLE ONLY reprise.dedupe ATTACH PARTITION reprise.dedupe_1 FOR VALUES IN ('1');
ALTER TABLE ONLY reprise.dedupe ATTACH PARTITION reprise.dedupe_2 FOR VALUES IN ('2');
ALTER TABLE ONLY reprise.dedupe ATTACH PARTITION reprise.dedupe_3 FOR VALUES IN ('3');
COPY reprise.alert_conditions (kind, route, cause_id, alert, baseline, since, gone_at) FROM stdin;
\.
COPY reprise.alert_deliveries (alert, webhook, pending, delivered_at, error) FROM stdin;
\.
COPY reprise.alert_webhooks (name, next_at, failures) FROM stdin;
\.
COPY reprise.alerts (id, at, cleared_at, count, kind, route, cause_id, summary) FROM stdin;
\.
COPY reprise.answers (route, at, attempts, failing, concurrency_limit) FROM stdin;
legacy	2027-01-04 15:26:13.400938+00	1	0	64
orders	2027-01-04 15:26:13.384+00	8	0.75	8
\.
COPY reprise.attempts (block, first, finished_at, number, retry, outcome, workflow_id, messages, durations_ms, errors) FROM stdin;
28515625	7300000001	2027-01-04 15:26:11.957023+00	1	0	failed		{7300000001,7300000002,7300000003,7300000004,7300000005,7300000006,7300000007}	{0,0,0,0,0,0,0}	{"payment 1000: no such account","payment 1001: no such account","payment 1002: no such account","payment 1003: no such account","payment 1004: no such account","payment 1005: no such account","payment 1006: no such account"}
28515625	7300000008	2027-01-04 15:26:11.998302+00	1	0	failed		{7300000008}	{0}	{declined}
28515625	7300000005	2027-01-04 15:26:12.210441+00	2	1	failed	orders:m4:6512bf7544f0	{7300000005}	{1}	{"HTTP 422: no such account"}
28515625	7300000002	2027-01-04 15:26:12.311268+00	2	1	failed	orders:m1:47831bcb3452	{7300000002}	{0}	{"HTTP 500: try later"}
28515625	7300000003	2027-01-04 15:26:12.311268+00	2	1	failed	orders:m2:e03e58fcc5c1	{7300000003}	{0}	{"HTTP 422: no such account"}
28515625	7300000004	2027-01-04 15:26:12.311268+00	2	1	failed	orders:m3:df9e3ed590cb	{7300000004}	{0}	{"HTTP 422: no such account"}
28515625	7300000006	2027-01-04 15:26:12.311268+00	2	1	failed	orders:m5:f6c0e4c1a636	{7300000006}	{0}	{"HTTP 422: no such account"}
28515625	7300000007	2027-01-04 15:26:13.106291+00	2	1	failed	orders:m6:e9c426a4d6fc	{7300000007}	{0}	{"HTTP 422: no such account"}
28515625	7300000001	2027-01-04 15:26:13.206425+00	2	1	succeeded	orders:m0:af682b21c1e2	{7300000001}	{0}	{""}
28515625	7300000004	2027-01-04 15:26:13.384042+00	3	0	succeeded	orders:m3:b4548c37d32c	{7300000004}	{0}	{""}
28515625	7300000008	2027-01-04 15:26:13.484652+00	2	0	handed_back	legacy:m9:2e43b1a258a7	{7300000008}	{40}	{""}
28515625	7300000009	2027-01-04 15:26:13.690831+00	1	0	failed		{7300000009}	{0}	{declined}
28515625	7300000010	2027-01-04 15:26:14.936244+00	1	0	failed		{7300000010}	{0}	{declined}
\.
COPY reprise.audit (id, at, actor, action, reason, route, messages, job, detail) FROM stdin;
1	2027-01-04 15:26:13.226352+00	test	start_job		orders	{}	1	1 selected
2	2027-01-04 15:26:13.237761+00	test	start_job		legacy	{}	2	1 selected
3	2027-01-04 15:26:13.263402+00	test	redrive		orders	{7300000004}	1	
4	2027-01-04 15:26:13.269024+00	test	redrive		legacy	{7300000008}	2	
5	2027-01-04 15:26:13.391342+00	reprise	finish_job		orders	{}	1	1 selected: 1 resolved
6	2027-01-04 15:26:13.555917+00	test	read		orders	{7300000003}	\N	
7	2027-01-04 15:26:13.558418+00	test	edit	wrong account	orders	{7300000003}	\N	changed the body
8	2027-01-04 15:26:13.56573+00	test	discard	refunded	orders	{7300000005}	\N	message_id=m4
9	2027-01-04 15:26:13.569859+00	test	preview_job		orders	{}	3	1 selected
10	2027-01-04 15:26:13.574321+00	test	start_job		orders	{}	4	1 selected
11	2027-01-04 15:26:13.604757+00	test	redrive		orders	{7300000006}	4	
12	2027-01-04 15:26:13.686751+00	test	pause	maintenance	orders	{}	\N	
\.
COPY reprise.cause_counts (route, cause_id, n) FROM stdin;
legacy	a8bfacf3bcd7	1
orders	fe950b15d528	1
orders	fe950b15d528	3
orders	fe950b15d528	1
orders	fe950b15d528	-1
legacy	a8bfacf3bcd7	-1
orders	fe950b15d528	-1
orders	fe950b15d528	-1
\.
COPY reprise.chores (name, next_at) FROM stdin;
check alerts	2027-01-04 15:26:21.956466+00
look for ended workflows	2027-01-04 15:26:14.964626+00
expire old rows	2027-01-04 15:36:11.964881+00
tally counts	2027-01-04 15:26:16.967133+00
look for stalls	2027-01-04 15:26:16.96597+00
check workflows	2027-01-04 15:26:15.977537+00
review holds	2027-01-04 15:26:14.986054+00
\.
COPY reprise.claims (id, cohort, lease_until, messages, versions) FROM stdin;
2436895945720345667	6146945865902424	2027-01-04 15:26:17.42963+00	{7300000006}	{5}
\.
COPY reprise.cohorts (id, workflow_id, route, policy, notify_at, check_at, held_at, phase, created_at, retry, parked, size, untried, joined_at, wakes_at, follows) FROM stdin;
5158005447349592	orders:m6:e9c426a4d6fc	orders	2	\N	2027-01-04 15:26:42.15294+00	\N	started	2027-01-04 15:26:12.022629+00	1	f	1	f	\N	\N	f
6512284809392188	orders:m2:e03e58fcc5c1	orders	2	\N	2027-01-04 15:26:42.128476+00	\N	started	2027-01-04 15:26:12.022629+00	1	f	1	f	\N	\N	f
3008016064467550	orders:m1:47831bcb3452	orders	2	\N	2027-01-04 15:26:42.13271+00	\N	started	2027-01-04 15:26:12.022629+00	1	f	1	f	\N	\N	f
6146945865902424	orders:m5:23862a3f1850	orders	2	\N	2027-01-04 15:26:43.655381+00	\N	started	2027-01-04 15:26:13.64394+00	0	f	1	f	\N	\N	f
6423166532990174	orders:cohort:b3859977ca5c	orders	2	\N	2027-01-04 15:26:43.837382+00	2027-01-04 15:26:14.755074+00	started	2027-01-04 15:26:13.690831+00	1	f	1	t	2027-01-04 15:26:13.726742+00	2027-01-04 15:26:13.790831+00	f
8793543983403790	orders:cohort:79730923d20b	orders	2	2027-01-04 15:26:14.936244+00	\N	\N	gathering	2027-01-04 15:26:14.936244+00	1	f	1	f	\N	\N	f
\.
COPY reprise.dedupe_0 (key, content, claim, lease_until, message, done_at, started, period, suspicion) FROM stdin;
610c3533-549a-37ce-1122-517bd8f3bf7b	7aa86ac5-c732-c0e8-b7e0-bf6c135dce7e	\N	\N	7300000006	\N	f	0	0
65c15ea4-f373-1a2b-480c-e84bf33e8dd0	cfffdf09-bccf-4a61-36b4-232ccf442edd	\N	\N	7300000003	\N	f	0	0
67caa037-bfde-da53-fc12-ea84e12bab3a	e28f0981-0bc0-e276-8ccd-cba95602b66b	\N	\N	7300000001	\N	f	0	0
9cc33aa8-273c-8b72-4a2d-67168ff8c55e	24bb8eb0-7a0b-f5b5-5eff-11c6c0a5ccb1	\N	\N	7300000004	\N	f	0	0
a711aa59-d732-a479-2fcd-489b42a45f3e	67922571-d4de-5798-fb1c-cf23ff5bbdee	\N	\N	7300000005	\N	f	0	0
dbbbf1a8-5b01-1789-a074-46802d357a65	8d9ab561-8991-0372-35c4-d7abd3643a9b	\N	\N	7300000007	\N	f	0	0
df44b1d0-e2df-a6a8-a8dc-a15b3a9fdd2b	a781679e-0130-8cfe-f909-83a4c1350319	\N	\N	7300000002	\N	f	0	0
ca29e1cf-d501-35e8-4d09-59176dfaa0d9	5f1bbb26-6dc1-82ff-7c37-390595d8d587	\N	\N	7300000008	\N	f	0	0
6c2152ea-8eac-2991-cb32-d96ed5b977b5	8bcbace4-a85b-fd65-5264-d50663d10000	\N	\N	7300000009	\N	f	0	0
692140d9-4621-2d66-a25f-5096c2b7d0dd	5425b0dd-e57d-49e5-4a51-28f7a9c7c347	\N	\N	7300000010	\N	f	0	0
\.
COPY reprise.dedupe_1 (key, content, claim, lease_until, message, done_at, started, period, suspicion) FROM stdin;
\.
COPY reprise.dedupe_2 (key, content, claim, lease_until, message, done_at, started, period, suspicion) FROM stdin;
\.
COPY reprise.dedupe_3 (key, content, claim, lease_until, message, done_at, started, period, suspicion) FROM stdin;
\.
COPY reprise.duplicates (id, at, original, original_done_at, dedupe_key, route, message_id, topic, tag, keys) FROM stdin;
\.
COPY reprise.error_reports (key, content, reported_at, message, attempts, pending, error) FROM stdin;
\.
COPY reprise.hand_backs (message, queue_offset, handed_at, read_at, queue, attempt, deliveries, retries_left, route, consumer_group, broker, topic) FROM stdin;
7300000008	0	2027-01-04 15:26:13.484652+00	\N	0	2	1	15	legacy	orders-kjzzdn7wz6	broker-a	%RETRY%orders-kjzzdn7wz6
\.
COPY reprise.installation (only_row, id, created_at, oldest_build, keep_dedupe, keep_history, keep_discarded, keep_audit, period, period_began) FROM stdin;
t	074aeff3-117f-4ede-a675-c2b4dc5cd156	2027-01-04 15:26:11.734164+00	7	876000:00:00	876000:00:00	876000:00:00	8760:00:00	0	2027-01-04 15:26:11.734164+00
\.
COPY reprise.job_counts (job, state, n) FROM stdin;
1	resolved	1
3	pending	1
4	running	1
2	confirming	1
\.
COPY reprise.job_items (job, message, redrives, kind, state, detail, follows) FROM stdin;
1	7300000004	0	-2095587887	resolved		f
2	7300000008	0	-2092514781	confirming		f
3	7300000007	0	-2095587887	pending		f
4	7300000006	0	-2095587887	running		f
\.
COPY reprise.jobs (id, created_at, started_at, changed_at, ended_at, move_at, ensured_at, cursor, busy, state, detail, actor, reason, automatic, workflow_id, filter, routes, causes, options, memory, sample) FROM stdin;
1	2027-01-04 15:26:13.226352+00	2027-01-04 15:26:13.226352+00	2027-01-04 15:26:13.391342+00	2027-01-04 15:26:13.391342+00	2027-01-04 15:26:13.420904+00	2027-01-04 15:26:13.236314+00	7300000004	f	finished		test		f	redrive-job/1/vc5udi7h	{"message_id": "m3"}	{orders}	[{"id": "fe950b15d528", "cause": "HTTP 422: no such account", "count": 1, "route": "orders", "last_seen": "2027-01-04T15:26:12.311268+00:00", "sample_id": 7300000004, "first_seen": "2027-01-04T15:26:12.311268+00:00", "sample_error": "HTTP 422: no such account"}]	{"rate": 0, "canary": 0, "new_round": false, "stop_ratio": 0.5, "return_wait": 30000000000}	{"mark": {"pending": 1}, "seen": {"resolved": 1}, "speed": 0, "canary": {"state": "", "failed": 0, "succeeded": 0}, "seen_at": "2027-01-04T15:26:13.392433Z", "trusted": true, "measured": 0, "down_since": "0001-01-01T00:00:00Z", "release_at": "0001-01-01T00:00:00Z", "returns_by": "0001-01-01T00:00:00Z", "handed_back": 0, "measured_at": "2027-01-04T15:26:13.264632Z"}	{}
3	2027-01-04 15:26:13.569859+00	\N	2027-01-04 15:26:13.569859+00	\N	2027-01-04 15:26:13.569859+00	\N	0	f	preview		test		f		{"message_id": "m6"}	{orders}	[{"id": "fe950b15d528", "cause": "HTTP 422: no such account", "count": 1, "route": "orders", "last_seen": "2027-01-04T15:26:13.106291+00:00", "sample_id": 7300000007, "first_seen": "2027-01-04T15:26:13.106291+00:00", "sample_error": "HTTP 422: no such account"}]	{"rate": 0, "canary": 12, "new_round": false, "stop_ratio": 0.5, "return_wait": 30000000000}	{}	{}
2	2027-01-04 15:26:13.237761+00	2027-01-04 15:26:13.237761+00	2027-01-04 15:26:13.237761+00	\N	2027-01-04 15:26:15.024846+00	2027-01-04 15:26:13.245491+00	7300000008	t	running	waiting for proof that 1 hand-backs were handled	test		f	redrive-job/2/pmvx56jf	{"message_id": "m9"}	{legacy}	[{"id": "a8bfacf3bcd7", "cause": "declined", "count": 1, "route": "legacy", "last_seen": "2027-01-04T15:26:11.998302+00:00", "sample_id": 7300000008, "first_seen": "2027-01-04T15:26:11.998302+00:00", "sample_error": "declined"}]	{"rate": 0, "canary": 0, "new_round": false, "stop_ratio": 0.5, "return_wait": 30000000000}	{"mark": {"pending": 1}, "seen": {"confirming": 1}, "speed": 0, "canary": {"state": "", "failed": 0, "succeeded": 0}, "seen_at": "2027-01-04T15:26:13.517059Z", "trusted": true, "measured": 1, "down_since": "0001-01-01T00:00:00Z", "release_at": "0001-01-01T00:00:00Z", "returns_by": "0001-01-01T00:00:00Z", "handed_back": 0, "measured_at": "2027-01-04T15:26:14.286885Z"}	{}
4	2027-01-04 15:26:13.574321+00	2027-01-04 15:26:13.574321+00	2027-01-04 15:26:13.574321+00	\N	2027-01-04 15:26:14.814936+00	2027-01-04 15:26:13.579092+00	7300000006	t	running	route orders is paused: the job goes on when it is resumed	test		f	redrive-job/4/55somn2s	{"message_id": "m5"}	{orders}	[{"id": "fe950b15d528", "cause": "HTTP 422: no such account", "count": 1, "route": "orders", "last_seen": "2027-01-04T15:26:12.311268+00:00", "sample_id": 7300000006, "first_seen": "2027-01-04T15:26:12.311268+00:00", "sample_error": "HTTP 422: no such account"}]	{"rate": 0, "canary": 0, "new_round": false, "stop_ratio": 0.5, "return_wait": 30000000000}	{"mark": {"pending": 1}, "seen": {"running": 1}, "speed": 0, "canary": {"state": "", "failed": 0, "succeeded": 0}, "seen_at": "2027-01-04T15:26:13.605189Z", "trusted": true, "measured": 0, "down_since": "0001-01-01T00:00:00Z", "release_at": "0001-01-01T00:00:00Z", "returns_by": "0001-01-01T00:00:00Z", "handed_back": 0, "measured_at": "2027-01-04T15:26:13.605189Z"}	{}
\.
COPY reprise.ledger (id, cohort, job, due_at, round_at, changed_at, first_parked_at, parked_at, missed_at, version, generation, policy, attempts, retry, redrives, size, suspicion, once, started, undecodable, state, route, topic, tag, workflow_id, cause, cause_id, reason, error, note, order_key) FROM stdin;
7300000002	3008016064467550	\N	2027-01-04 16:26:12.311268+00	2027-01-04 15:26:11.957023+00	2027-01-04 15:26:11.957023+00	\N	\N	\N	3	1	2	2	2	0	11	0	f	f	f	waiting	orders	orders		orders:m1:47831bcb3452	HTTP 500: try later	\N		\N		\N
7300000007	5158005447349592	\N	2027-01-04 15:26:12.057023+00	2027-01-04 15:26:11.957023+00	2027-01-04 15:26:13.106291+00	2027-01-04 15:26:13.106291+00	2027-01-04 15:26:13.106291+00	\N	3	1	2	2	1	0	11	0	f	f	f	parked	orders	orders		orders:m6:e9c426a4d6fc	HTTP 422: no such account	fe950b15d528	permanent	HTTP 422: no such account		\N
7300000001	\N	\N	2027-01-04 15:26:12.057023+00	2027-01-04 15:26:11.957023+00	2027-01-04 15:26:13.206425+00	\N	\N	\N	3	1	2	2	1	0	11	0	f	f	f	done	orders	orders		orders:m0:af682b21c1e2	payment <n>: no such account	\N		\N		\N
7300000004	\N	1	2027-01-04 15:26:13.263402+00	2027-01-04 15:26:13.263402+00	2027-01-04 15:26:13.384042+00	2027-01-04 15:26:12.311268+00	2027-01-04 15:26:12.311268+00	\N	6	2	2	3	0	1	11	0	t	f	f	resolved	orders	orders		orders:m3:b4548c37d32c	HTTP 422: no such account	fe950b15d528	permanent	HTTP 422: no such account		\N
7300000008	\N	2	2027-01-04 15:26:13.269024+00	2027-01-04 15:26:13.269024+00	2027-01-04 15:26:13.484652+00	2027-01-04 15:26:11.998302+00	2027-01-04 15:26:11.998302+00	\N	5	2	1	2	0	1	11	0	t	f	f	handed_back	legacy	orders		legacy:m9:2e43b1a258a7	declined	a8bfacf3bcd7	exhausted	declined		\N
7300000003	6512284809392188	\N	2027-01-04 15:26:12.057023+00	2027-01-04 15:26:11.957023+00	2027-01-04 15:26:12.311268+00	2027-01-04 15:26:12.311268+00	2027-01-04 15:26:12.311268+00	\N	4	2	2	2	1	0	18	0	f	f	f	parked	orders	orders		orders:m2:e03e58fcc5c1	HTTP 422: no such account	fe950b15d528	permanent	HTTP 422: no such account		\N
7300000005	\N	\N	2027-01-04 15:26:12.057023+00	2027-01-04 15:26:11.957023+00	2027-01-04 15:26:13.56573+00	2027-01-04 15:26:12.210441+00	2027-01-04 15:26:12.210441+00	\N	4	2	2	2	1	0	11	0	f	f	f	discarded	orders	orders		orders:m4:6512bf7544f0	HTTP 422: no such account	fe950b15d528	permanent	HTTP 422: no such account	refunded	\N
7300000006	6146945865902424	4	2027-01-04 15:26:13.604757+00	2027-01-04 15:26:13.604757+00	2027-01-04 15:26:13.604757+00	2027-01-04 15:26:12.311268+00	2027-01-04 15:26:12.311268+00	\N	5	2	2	2	0	1	11	0	t	f	f	redriving	orders	orders		orders:m5:23862a3f1850	HTTP 422: no such account	fe950b15d528	permanent	HTTP 422: no such account		\N
7300000009	6423166532990174	\N	2027-01-04 15:26:13.790831+00	2027-01-04 15:26:13.690831+00	2027-01-04 15:26:13.690831+00	\N	\N	\N	1	1	2	1	1	0	11	0	f	f	f	waiting	orders	orders		orders:cohort:b3859977ca5c	declined	\N		\N		\N
7300000010	8793543983403790	\N	2027-01-04 15:26:15.036244+00	2027-01-04 15:26:14.936244+00	2027-01-04 15:26:14.936244+00	\N	\N	\N	1	1	2	1	1	0	11	0	f	f	f	waiting	orders	orders		orders:cohort:79730923d20b	declined	\N		\N		\N
\.
COPY reprise.lines (name, head, blocked, blocked_since, moving, route) FROM stdin;
\.
COPY reprise.messages (id, received_at, born_at, dedupe_key, flag, route, message_id, topic, tag, keys, properties, raw_headers, body) FROM stdin;
7300000001	2027-01-04 15:26:11.957023+00	\N	67caa037-bfde-da53-fc12-ea84e12bab3a	0	orders	m0	orders		{}	{}	\N	\\x7b226f72646572223a307d
7300000002	2027-01-04 15:26:11.957023+00	\N	df44b1d0-e2df-a6a8-a8dc-a15b3a9fdd2b	0	orders	m1	orders		{}	{}	\N	\\x7b226f72646572223a317d
7300000004	2027-01-04 15:26:11.957023+00	\N	9cc33aa8-273c-8b72-4a2d-67168ff8c55e	0	orders	m3	orders		{}	{}	\N	\\x7b226f72646572223a337d
7300000005	2027-01-04 15:26:11.957023+00	\N	a711aa59-d732-a479-2fcd-489b42a45f3e	0	orders	m4	orders		{}	{}	\N	\\x7b226f72646572223a347d
7300000006	2027-01-04 15:26:11.957023+00	\N	610c3533-549a-37ce-1122-517bd8f3bf7b	0	orders	m5	orders		{}	{}	\N	\\x7b226f72646572223a357d
7300000007	2027-01-04 15:26:11.957023+00	\N	dbbbf1a8-5b01-1789-a074-46802d357a65	0	orders	m6	orders		{}	{}	\N	\\x7b226f72646572223a367d
7300000008	2027-01-04 15:26:11.998302+00	\N	ca29e1cf-d501-35e8-4d09-59176dfaa0d9	0	legacy	m9	orders		{}	{}	\N	\\x7b226f72646572223a397d
7300000003	2027-01-04 15:26:11.957023+00	\N	65c15ea4-f373-1a2b-480c-e84bf33e8dd0	0	orders	m2	orders		{}	{}	\N	\\x7b226f72646572223a22656469746564227d
7300000009	2027-01-04 15:26:13.690831+00	\N	6c2152ea-8eac-2991-cb32-d96ed5b977b5	0	orders	m7	orders		{}	{}	\N	\\x7b226f72646572223a377d
7300000010	2027-01-04 15:26:14.936244+00	\N	692140d9-4621-2d66-a25f-5096c2b7d0dd	0	orders	m8	orders		{}	{}	\N	\\x7b226f72646572223a387d
\.
COPY reprise.migrations (id, version_id, is_applied, tstamp) FROM stdin;
1	0	t	2027-01-04 15:26:11.654472
2	1	t	2027-01-04 15:26:11.660139
3	2	t	2027-01-04 15:26:11.69222
4	3	t	2027-01-04 15:26:11.709116
5	4	t	2027-01-04 15:26:11.729056
6	5	t	2027-01-04 15:26:11.734164
7	6	t	2027-01-04 15:26:11.781467
8	7	t	2027-01-04 15:26:11.782136
9	8	t	2027-01-04 15:26:11.792923
10	9	t	2027-01-04 15:26:11.797713
11	10	t	2027-01-04 15:26:11.80731
12	11	t	2027-01-04 15:26:11.812703
13	12	t	2027-01-04 15:26:11.816545
14	13	t	2027-01-04 15:26:11.817582
\.
COPY reprise.policies (id, route, name, spec, registered_at, seen_at) FROM stdin;
1	legacy	default	{"schedule": "10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h", "max_retries": 0}	2027-01-04 15:26:14.884102+00	2027-01-04 15:26:14.884102+00
2	orders	default	{"schedule": "100ms 1h", "max_retries": 2}	2027-01-04 15:26:14.889058+00	2027-01-04 15:26:14.889058+00
3	failed-sends	default	{"schedule": "1s 2s 4s 8s 16s 32s 1m", "max_retries": 1440}	2027-01-04 15:26:14.891836+00	2027-01-04 15:26:14.891836+00
\.
COPY reprise.replicas (id, seen_at, loaded_at, name, role, version, task_queue, config, error) FROM stdin;
b43edb1f-d615-4196-8c96-5eb40dfdeec0	2027-01-04 15:26:11.931996+00	2027-01-04 15:26:11.925929+00	vm/21592	serve	dev	queue-4c3mkkptss	444ad7937b4e	
58f359fe-f468-4cd9-8b80-44a1b07df1b3	2027-01-04 15:26:14.921264+00	2027-01-04 15:26:14.895107+00	vm/21616	bridge	dev	queue-4c3mkkptss	444ad7937b4e	
\.
COPY reprise.revisions (message, number, replaced_at, actor, reason, properties, raw_headers, body, new_key) FROM stdin;
7300000003	1	2027-01-04 15:26:13.558418+00	test	wrong account	{}	\N	\\x7b226f72646572223a327d	t
\.
COPY reprise.route_counts (route, state, n, policy) FROM stdin;
orders	waiting	7	2
legacy	parked	1	1
orders	waiting	-1	2
orders	parked	1	2
orders	waiting	-3	2
orders	parked	3	2
orders	waiting	-1	2
orders	parked	1	2
orders	waiting	-1	2
orders	done	1	2
orders	redriving	1	2
orders	parked	-1	2
legacy	parked	-1	1
legacy	redriving	1	1
orders	redriving	-1	2
orders	resolved	1	2
legacy	redriving	-1	1
legacy	handed_back	1	1
orders	parked	-1	2
orders	discarded	1	2
orders	parked	-1	2
orders	redriving	1	2
orders	waiting	1	2
orders	waiting	1	2
\.
COPY reprise.routes (name, spec, registered_at, paused, breaker, breaker_changed_at, breaker_cause, probe_at, seen_at, removed, worked_at, orderly_group, rate_reserved_until, worker_joined_at) FROM stdin;
legacy	{"name": "legacy", "rate": 0, "lease": 15000000000, "rules": null, "cohort": {"rate": 2, "burst": 100, "max_size": 5000}, "dedupe": {"key": "", "conflict_is_duplicate": false}, "hosted": false, "policy": {"schedule": "10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h", "max_retries": 0}, "source": "HTTP intake", "target": "consumer group orders-kjzzdn7wz6", "breaker": {"disabled": false, "max_hold": 86400000000000, "threshold": 10}, "timeout": 10000000000, "hands_back": true, "task_queue": "queue-4c3mkkptss", "concurrency": 64, "parked_wait": 259200000000000, "unsafe_to_repeat": false}	2027-01-04 15:26:14.884102+00	f	closed	\N		\N	2027-01-04 15:26:14.884102+00	f	2027-01-04 15:26:11.951272+00		\N	2027-01-04 15:26:12.157057+00
orders	{"name": "orders", "rate": 0, "lease": 3000000000, "rules": null, "cohort": {"rate": 2, "burst": 100, "max_size": 5000}, "dedupe": {"key": "", "conflict_is_duplicate": false}, "hosted": false, "policy": {"schedule": "100ms 1h", "max_retries": 2}, "source": "HTTP intake", "target": "POST http://127.0.0.1:44793", "breaker": {"disabled": false, "max_hold": 86400000000000, "threshold": 10}, "timeout": 300000000000, "adaptive": true, "task_queue": "queue-4c3mkkptss", "concurrency": 512, "parked_wait": 259200000000000, "unsafe_to_repeat": false}	2027-01-04 15:26:14.889058+00	t	closed	\N		\N	2027-01-04 15:26:14.889058+00	f	2027-01-04 15:26:11.951272+00		\N	2027-01-04 15:26:12.157057+00
failed-sends	{"name": "failed-sends", "rate": 0, "lease": 15000000000, "rules": null, "cohort": {"rate": 2, "burst": 100, "max_size": 5000}, "dedupe": {"key": "", "conflict_is_duplicate": false}, "hosted": false, "policy": {"schedule": "1s 2s 4s 8s 16s 32s 1m", "max_retries": 1440}, "source": "failed sends", "target": "the topic it was sent to", "breaker": {"disabled": false, "max_hold": 86400000000000, "threshold": 10}, "timeout": 10000000000, "task_queue": "queue-4c3mkkptss", "concurrency": 64, "parked_wait": 259200000000000, "unsafe_to_repeat": false}	2027-01-04 15:26:14.891836+00	f	closed	\N		\N	2027-01-04 15:26:14.891836+00	f	2027-01-04 15:26:11.951272+00		\N	2027-01-04 15:26:12.157057+00
\.
COPY reprise.samples (step, at, route, backlog, parked) FROM stdin;
00:00:10	2027-01-04 15:26:10+00		0	0
00:04:00	2027-01-04 15:24:00+00		0	0
00:30:00	2027-01-04 15:00:00+00		0	0
\.
COPY reprise.sources (route, seen_at, oldest_unread_at, lag, brokers, silent_brokers) FROM stdin;
\.
COPY reprise.start_budgets (route, tokens, counted_at, shared_at) FROM stdin;
failed-sends	Infinity	2027-01-04 15:26:11.923012+00	1970-01-01 00:00:00+00
legacy	99	2027-01-04 15:26:13.311454+00	1970-01-01 00:00:00+00
orders	93.38704	2027-01-04 15:26:13.728921+00	2027-01-04 15:26:13.728921+00
	198.80968	2027-01-04 15:26:13.729032+00	1970-01-01 00:00:00+00
\.
COPY reprise.temporal (only_row, namespace, missing_attributes) FROM stdin;
t	default	{}
\.
COPY reprise.troubles (watcher, route, kind, subject, detail, since, seen_at) FROM stdin;
\.
SELECT pg_catalog.setval('reprise.alerts_id_seq', 1, false);
SELECT pg_catalog.setval('reprise.audit_id_seq', 12, true);
SELECT pg_catalog.setval('reprise.duplicates_id_seq', 1, false);
SELECT pg_catalog.setval('reprise.jobs_id_seq', 4, true);
SELECT pg_catalog.setval('reprise.message_ids', 7300000010, true);
SELECT pg_catalog.setval('reprise.migrations_id_seq', 14, true);
SELECT pg_catalog.setval('reprise.policies_id_seq', 6, true);
ALTER TABLE ONLY reprise.alert_conditions
    ADD CONSTRAINT alert_conditions_pkey PRIMARY KEY (kind, route, cause_id);
ALTER TABLE ONLY reprise.alert_deliveries
    ADD CONSTRAINT alert_deliveries_pkey PRIMARY KEY (alert, webhook);
ALTER TABLE ONLY reprise.alert_webhooks
    ADD CONSTRAINT alert_webhooks_pkey PRIMARY KEY (name);
ALTER TABLE ONLY reprise.alerts
    ADD CONSTRAINT alerts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.answers
    ADD CONSTRAINT answers_pkey PRIMARY KEY (route);
ALTER TABLE ONLY reprise.attempts
    ADD CONSTRAINT attempts_pkey PRIMARY KEY (block, number, first);
ALTER TABLE ONLY reprise.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.chores
    ADD CONSTRAINT chores_pkey PRIMARY KEY (name);
ALTER TABLE ONLY reprise.claims
    ADD CONSTRAINT claims_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.cohorts
    ADD CONSTRAINT cohorts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.cohorts
    ADD CONSTRAINT cohorts_workflow_id_key UNIQUE (workflow_id);
ALTER TABLE ONLY reprise.dedupe_0
    ADD CONSTRAINT dedupe_0_pkey PRIMARY KEY (key);
ALTER TABLE ONLY reprise.dedupe_1
    ADD CONSTRAINT dedupe_1_pkey PRIMARY KEY (key);
ALTER TABLE ONLY reprise.dedupe_2
    ADD CONSTRAINT dedupe_2_pkey PRIMARY KEY (key);
ALTER TABLE ONLY reprise.dedupe_3
    ADD CONSTRAINT dedupe_3_pkey PRIMARY KEY (key);
ALTER TABLE ONLY reprise.duplicates
    ADD CONSTRAINT duplicates_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.error_reports
    ADD CONSTRAINT error_reports_pkey PRIMARY KEY (key, content);
ALTER TABLE ONLY reprise.hand_backs
    ADD CONSTRAINT hand_backs_pkey PRIMARY KEY (message);
ALTER TABLE ONLY reprise.installation
    ADD CONSTRAINT installation_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY reprise.job_items
    ADD CONSTRAINT job_items_pkey PRIMARY KEY (job, message);
ALTER TABLE ONLY reprise.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.lines
    ADD CONSTRAINT lines_pkey PRIMARY KEY (name);
ALTER TABLE ONLY reprise.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.policies
    ADD CONSTRAINT policies_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.policies
    ADD CONSTRAINT policies_route_name_digest_key UNIQUE (route, name, digest);
ALTER TABLE ONLY reprise.replicas
    ADD CONSTRAINT replicas_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.revisions
    ADD CONSTRAINT revisions_pkey PRIMARY KEY (message, number);
ALTER TABLE ONLY reprise.routes
    ADD CONSTRAINT routes_pkey PRIMARY KEY (name);
ALTER TABLE ONLY reprise.samples
    ADD CONSTRAINT samples_pkey PRIMARY KEY (step, at, route);
ALTER TABLE ONLY reprise.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (route);
ALTER TABLE ONLY reprise.start_budgets
    ADD CONSTRAINT start_budgets_pkey PRIMARY KEY (route);
ALTER TABLE ONLY reprise.temporal
    ADD CONSTRAINT temporal_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY reprise.troubles
    ADD CONSTRAINT troubles_pkey PRIMARY KEY (watcher, route, kind, subject);
CREATE INDEX alert_conditions_alert ON reprise.alert_conditions USING btree (alert);
CREATE INDEX alert_deliveries_pending ON reprise.alert_deliveries USING btree (webhook, alert) WHERE pending;
CREATE INDEX audit_by_message ON reprise.audit USING gist (reprise.span(messages));
CREATE INDEX claims_cohort ON reprise.claims USING btree (cohort);
CREATE INDEX cohorts_by_route ON reprise.cohorts USING btree (route);
CREATE INDEX cohorts_check ON reprise.cohorts USING btree (check_at) WHERE (check_at IS NOT NULL);
CREATE INDEX cohorts_gathering ON reprise.cohorts USING btree (route) WHERE (phase = 'gathering'::text);
CREATE INDEX cohorts_held ON reprise.cohorts USING btree (route, held_at) WHERE (held_at IS NOT NULL);
CREATE INDEX cohorts_joinable ON reprise.cohorts USING btree (route, joined_at) WHERE (joined_at IS NOT NULL);
CREATE INDEX cohorts_notify ON reprise.cohorts USING btree (route, notify_at) WHERE (notify_at IS NOT NULL);
CREATE INDEX duplicates_by_key ON reprise.duplicates USING gin (reprise.key_hashes(keys)) WHERE (keys <> '{}'::text[]);
CREATE INDEX duplicates_by_message_id ON reprise.duplicates USING btree (hashtext(message_id));
CREATE INDEX error_reports_by_age ON reprise.error_reports USING btree (reported_at);
CREATE INDEX hand_backs_by_queue ON reprise.hand_backs USING btree (route, consumer_group, broker, topic, queue, queue_offset);
CREATE INDEX job_counts_job ON reprise.job_counts USING btree (job);
CREATE INDEX jobs_automatic ON reprise.jobs USING btree (actor, id) WHERE automatic;
CREATE INDEX jobs_busy ON reprise.jobs USING btree (id) WHERE busy;
CREATE INDEX jobs_follow_ups ON reprise.jobs USING btree ((((filter ->> 'failed_in'::text))::bigint)) WHERE (filter ? 'failed_in'::text);
CREATE INDEX ledger_finished ON reprise.ledger USING btree (state, changed_at) WHERE (state = ANY (ARRAY['done'::text, 'resolved'::text, 'discarded'::text]));
CREATE INDEX ledger_in_line ON reprise.ledger USING btree ((((route || ':'::text) || order_key)), state, ((id + 0))) WHERE ((order_key IS NOT NULL) AND (state = ANY (ARRAY['blocked'::text, 'parked'::text])));
CREATE INDEX ledger_listed ON reprise.ledger USING btree (route, state, COALESCE(parked_at, round_at), ((id + 0)));
CREATE INDEX ledger_members ON reprise.ledger USING btree (cohort) WHERE (cohort IS NOT NULL);
CREATE INDEX ledger_parked_by_cause ON reprise.ledger USING btree (cause_id, route COLLATE "C", COALESCE(parked_at, round_at), ((id + 0))) WHERE ((state = 'parked'::text) AND (cause_id <> ''::text));
CREATE INDEX ledger_parked_by_tag ON reprise.ledger USING btree (hashtext(tag), route COLLATE "C", COALESCE(parked_at, round_at), ((id + 0))) WHERE ((state = 'parked'::text) AND (tag <> ''::text));
CREATE INDEX ledger_parked_by_topic ON reprise.ledger USING btree (hashtext(topic), route COLLATE "C", COALESCE(parked_at, round_at), ((id + 0))) WHERE ((state = 'parked'::text) AND (topic <> ''::text));
CREATE INDEX lines_blocked ON reprise.lines USING btree (route, blocked_since) WHERE (blocked_since IS NOT NULL);
CREATE INDEX messages_by_key ON reprise.messages USING gin (reprise.key_hashes(keys)) WHERE (keys <> '{}'::text[]);
CREATE INDEX messages_message_id ON reprise.messages USING hash (message_id);
CREATE TRIGGER count_updated AFTER UPDATE ON reprise.job_items REFERENCING OLD TABLE AS before NEW TABLE AS after FOR EACH STATEMENT EXECUTE FUNCTION reprise.count_job_items();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.alert_conditions FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.alert_deliveries FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.alert_webhooks FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.alerts FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.answers FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.attempts FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.audit FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.cause_counts FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.chores FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.claims FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.cohorts FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.dedupe FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.dedupe_0 FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.dedupe_1 FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.dedupe_2 FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.dedupe_3 FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.duplicates FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.error_reports FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.hand_backs FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.installation FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.job_counts FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.job_items FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.jobs FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.ledger FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.lines FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.messages FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.migrations FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.policies FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.replicas FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.revisions FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.route_counts FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.routes FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.samples FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.sources FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.start_budgets FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.temporal FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
CREATE TRIGGER refuse_handler BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON reprise.troubles FOR EACH STATEMENT WHEN ((current_setting('reprise.in_handler'::text, true) = 'on'::text)) EXECUTE FUNCTION reprise.refuse_handler();
ALTER TABLE ONLY reprise.alert_deliveries
    ADD CONSTRAINT alert_deliveries_alert_fkey FOREIGN KEY (alert) REFERENCES reprise.alerts(id) ON DELETE CASCADE;
ALTER TABLE ONLY reprise.claims
    ADD CONSTRAINT claims_cohort_fkey FOREIGN KEY (cohort) REFERENCES reprise.cohorts(id) ON DELETE CASCADE;
