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
CREATE FUNCTION reprise.count_dead_letters() RETURNS trigger
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    with groups as (
        select route, state, cause_id, count(*) * tg_argv[0]::integer as n from changed group by 1, 2, 3
    ), causes as (
        insert into reprise.cause_counts select route, cause_id, n from groups where state = 'parked'
    )
    insert into reprise.route_counts select route, state, sum(n) from groups group by 1, 2;
    return null;
end $$;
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
CREATE FUNCTION reprise.count_ledger() RETURNS trigger
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    insert into reprise.route_counts
    select route, 'waiting', count(*) * tg_argv[0]::integer from changed group by route;
    return null;
end $$;
CREATE FUNCTION reprise.forget_revisions() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    delete from reprise.revisions where message = any(array(select id from changed));
    return null;
end $$;
CREATE FUNCTION reprise.label_dead_letter() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    select topic, tag, array(select hashtext(key) from unnest(keys) key)
    into new.topic, new.tag, new.key_hashes
    from reprise.messages where id = new.id;
    return new;
end $$;
CREATE FUNCTION reprise.lapsed(lease_until timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN ((lease_until < now()) AND (pg_postmaster_start_time() < (now() - '00:00:05'::interval)));
CREATE FUNCTION reprise.record_job_results() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    AS $$
begin
    insert into reprise.job_items as item (job, message, state, detail)
    select job, id, case state when 'parked' then 'failed' when 'redriving' then 'running' else state end,
        case state when 'parked' then left(error, 1000) else '' end
    from changed
    where state <> 'discarded' and job = any(array(
        select id from reprise.jobs where id = any(array(select distinct job from changed))))
    on conflict (job, message) do update
    -- A hand-back that is redriving again has returned, and is on its schedule.
    set state = case when (item.state, excluded.state) = ('handed_back', 'running') then 'retrying' else excluded.state end,
        detail = excluded.detail
    where item.state <> excluded.state and case excluded.state
        when 'running' then item.state in ('pending', 'handed_back')
        else item.state in ('running', 'retrying', 'handed_back') end;
    return null;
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
    CONSTRAINT alerts_kind CHECK ((kind = ANY (ARRAY['new_cause'::text, 'dlq_surge'::text, 'backlog'::text, 'breaker_open'::text])))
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
    at timestamp with time zone NOT NULL
)
WITH (fillfactor='30');
CREATE TABLE reprise.attempts (
    message bigint NOT NULL,
    finished_at timestamp with time zone DEFAULT now() NOT NULL,
    number integer NOT NULL,
    retry integer NOT NULL,
    duration_ms integer NOT NULL,
    outcome text NOT NULL,
    error text NOT NULL,
    workflow_id text DEFAULT ''::text NOT NULL,
    CONSTRAINT attempts_outcome CHECK ((outcome = ANY (ARRAY['succeeded'::text, 'failed'::text, 'held'::text, 'unknown'::text, 'handed_back'::text])))
);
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
CREATE TABLE reprise.chores (
    name text NOT NULL,
    next_at timestamp with time zone NOT NULL
);
CREATE TABLE reprise.cohorts (
    id bigint DEFAULT (1 + ((random() * ('9000000000000000'::numeric)::double precision))::bigint) NOT NULL,
    workflow_id text NOT NULL,
    route text NOT NULL,
    policy integer NOT NULL,
    started boolean DEFAULT false NOT NULL,
    notify_at timestamp with time zone,
    check_at timestamp with time zone,
    held_at timestamp with time zone
)
WITH (autovacuum_vacuum_scale_factor='0.05');
CREATE TABLE reprise.dead_letters (
    id bigint NOT NULL,
    cohort bigint,
    first_parked_at timestamp with time zone DEFAULT now() NOT NULL,
    parked_at timestamp with time zone DEFAULT now() NOT NULL,
    changed_at timestamp with time zone DEFAULT now() NOT NULL,
    redriven_at timestamp with time zone,
    job bigint,
    generation integer DEFAULT 1 NOT NULL,
    attempts integer NOT NULL,
    redrives integer DEFAULT 0 NOT NULL,
    once boolean DEFAULT false NOT NULL,
    wants_workflow boolean DEFAULT false NOT NULL,
    route text NOT NULL,
    state text DEFAULT 'parked'::text NOT NULL,
    reason text NOT NULL,
    workflow_id text DEFAULT ''::text NOT NULL,
    cause_id text NOT NULL,
    cause text NOT NULL,
    error text NOT NULL,
    note text DEFAULT ''::text NOT NULL,
    topic text DEFAULT ''::text NOT NULL,
    tag text DEFAULT ''::text NOT NULL,
    key_hashes integer[] DEFAULT '{}'::integer[] NOT NULL,
    CONSTRAINT dead_letters_state CHECK ((state = ANY (ARRAY['parked'::text, 'redriving'::text, 'handed_back'::text, 'resolved'::text, 'discarded'::text])))
)
WITH (autovacuum_vacuum_scale_factor='0.05');
ALTER TABLE ONLY reprise.dead_letters ALTER COLUMN state SET STATISTICS 0;
CREATE TABLE reprise.dedupe (
    key uuid NOT NULL,
    content uuid NOT NULL,
    claim bigint,
    lease_until timestamp with time zone,
    message bigint,
    done_at timestamp with time zone,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    started boolean DEFAULT false NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE reprise.job_counts (
    job bigint NOT NULL,
    state text NOT NULL,
    n bigint NOT NULL
);
CREATE TABLE reprise.job_items (
    job bigint NOT NULL,
    message bigint NOT NULL,
    redrives integer DEFAULT 0 NOT NULL,
    kind integer DEFAULT 0 NOT NULL,
    state text DEFAULT 'pending'::text NOT NULL,
    detail text DEFAULT ''::text NOT NULL,
    CONSTRAINT job_items_state CHECK ((state = ANY (ARRAY['pending'::text, 'running'::text, 'retrying'::text, 'resolved'::text, 'handed_back'::text, 'failed'::text, 'skipped'::text])))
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
    due_at timestamp with time zone NOT NULL,
    round_at timestamp with time zone DEFAULT now() NOT NULL,
    claim bigint,
    lease_until timestamp with time zone,
    generation integer DEFAULT 1 NOT NULL,
    policy integer NOT NULL,
    attempts integer NOT NULL,
    retry integer NOT NULL,
    size integer NOT NULL,
    once boolean DEFAULT false NOT NULL,
    started boolean DEFAULT false NOT NULL,
    route text NOT NULL,
    cause text NOT NULL
)
WITH (fillfactor='45', autovacuum_vacuum_scale_factor='0.05');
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
    policy integer NOT NULL,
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
    registered_at timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE reprise.policies ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME reprise.policies_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE reprise.revisions (
    message bigint NOT NULL,
    number integer NOT NULL,
    replaced_at timestamp with time zone DEFAULT now() NOT NULL,
    actor text NOT NULL,
    reason text NOT NULL,
    properties jsonb NOT NULL,
    raw_headers bytea,
    body bytea NOT NULL
);
CREATE TABLE reprise.route_counts (
    route text NOT NULL,
    state text NOT NULL,
    n bigint NOT NULL
);
CREATE TABLE reprise.routes (
    name text NOT NULL,
    spec jsonb NOT NULL,
    registered_at timestamp with time zone DEFAULT now() NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    breaker text DEFAULT 'closed'::text NOT NULL,
    breaker_changed_at timestamp with time zone,
    breaker_cause text DEFAULT ''::text NOT NULL,
    probe_at timestamp with time zone,
    CONSTRAINT routes_breaker CHECK ((breaker = ANY (ARRAY['closed'::text, 'open'::text, 'expired'::text])))
);
CREATE TABLE reprise.samples (
    step interval NOT NULL,
    at timestamp with time zone NOT NULL,
    route text NOT NULL,
    backlog bigint NOT NULL,
    parked bigint NOT NULL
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
    CONSTRAINT temporal_only_row CHECK (only_row)
);
COPY reprise.alert_conditions (kind, route, cause_id, alert, baseline, since, gone_at) FROM stdin;
\.
COPY reprise.alert_deliveries (alert, webhook, pending, delivered_at, error) FROM stdin;
\.
COPY reprise.alert_webhooks (name, next_at, failures) FROM stdin;
\.
COPY reprise.alerts (id, at, cleared_at, count, kind, route, cause_id, summary) FROM stdin;
\.
COPY reprise.answers (route, at) FROM stdin;
legacy	2027-01-02 09:12:36.706871+00
orders	2027-01-02 09:12:36.672964+00
\.
COPY reprise.attempts (message, finished_at, number, retry, duration_ms, outcome, error, workflow_id) FROM stdin;
7300000001	2027-01-02 09:12:35.108992+00	1	0	0	failed	payment 1000: no such account	
7300000002	2027-01-02 09:12:35.108992+00	1	0	0	failed	payment 1001: no such account	
7300000003	2027-01-02 09:12:35.108992+00	1	0	0	failed	payment 1002: no such account	
7300000004	2027-01-02 09:12:35.108992+00	1	0	0	failed	payment 1003: no such account	
7300000005	2027-01-02 09:12:35.108992+00	1	0	0	failed	payment 1004: no such account	
7300000006	2027-01-02 09:12:35.108992+00	1	0	0	failed	payment 1005: no such account	
7300000007	2027-01-02 09:12:35.108992+00	1	0	0	failed	payment 1006: no such account	
7300000008	2027-01-02 09:12:35.155607+00	1	0	0	failed	declined	
7300000004	2027-01-02 09:12:35.450928+00	2	1	0	failed	HTTP 422: no such account	orders:m3:776f6055cb54
7300000007	2027-01-02 09:12:35.505472+00	2	1	0	failed	HTTP 422: no such account	orders:m6:1d0d5cb57a18
7300000002	2027-01-02 09:12:35.526499+00	2	1	0	failed	HTTP 500: try later	orders:m1:d6c38942a3c7
7300000005	2027-01-02 09:12:36.341374+00	2	1	0	failed	HTTP 422: no such account	orders:m4:84245b734b34
7300000003	2027-01-02 09:12:36.391203+00	2	1	1	failed	HTTP 422: no such account	orders:m2:0398ee82d7bf
7300000006	2027-01-02 09:12:36.453884+00	2	1	0	failed	HTTP 422: no such account	orders:m5:63ac2f043ba0
7300000001	2027-01-02 09:12:36.496913+00	2	1	0	succeeded		orders:m0:507c66d48660
7300000004	2027-01-02 09:12:36.672362+00	3	0	0	succeeded		orders:m3:8388187575ef
7300000008	2027-01-02 09:12:36.706305+00	2	0	14	handed_back		legacy:m9:ba61ed5d046d
7300000009	2027-01-02 09:12:37.00183+00	1	0	0	failed	declined	
7300000010	2027-01-02 09:12:38.242428+00	1	0	0	failed	declined	
\.
COPY reprise.audit (id, at, actor, action, reason, route, messages, job, detail) FROM stdin;
1	2027-01-02 09:12:36.501828+00	test	start_job		orders	{}	1	1 selected
2	2027-01-02 09:12:36.514101+00	test	start_job		legacy	{}	2	1 selected
3	2027-01-02 09:12:36.5603+00	test	redrive		orders	{7300000004}	1	
4	2027-01-02 09:12:36.584961+00	test	redrive		legacy	{7300000008}	2	
5	2027-01-02 09:12:36.68765+00	reprise	finish_job		orders	{}	1	1 selected: 1 resolved
6	2027-01-02 09:12:36.714144+00	reprise	finish_job		legacy	{}	2	1 selected: 0 resolved, 1 handed back
7	2027-01-02 09:12:36.750876+00	test	edit	wrong account	orders	{7300000003}	\N	changed the body
8	2027-01-02 09:12:36.769558+00	test	discard	refunded	orders	{7300000005}	\N	
9	2027-01-02 09:12:36.780038+00	test	preview_job		orders	{}	3	1 selected
10	2027-01-02 09:12:36.790446+00	test	start_job		orders	{}	4	1 selected
11	2027-01-02 09:12:36.819904+00	test	redrive		orders	{7300000006}	4	
12	2027-01-02 09:12:36.999476+00	test	pause	maintenance	orders	{}	\N	
\.
COPY reprise.cause_counts (route, cause_id, n) FROM stdin;
legacy	a8bfacf3bcd7	1
legacy	a8bfacf3bcd7	-1
legacy	a8bfacf3bcd7	1
orders	fe950b15d528	1
orders	fe950b15d528	1
orders	fe950b15d528	1
orders	fe950b15d528	1
orders	fe950b15d528	1
orders	fe950b15d528	-1
legacy	a8bfacf3bcd7	-1
orders	fe950b15d528	-1
orders	fe950b15d528	1
orders	fe950b15d528	-1
orders	fe950b15d528	-1
\.
COPY reprise.chores (name, next_at) FROM stdin;
expire old rows	2027-01-02 09:22:35.086198+00
expire redrive jobs	2027-01-02 10:12:35.099402+00
tally counts	2027-01-02 09:12:40.106422+00
check alerts	2027-01-02 09:12:45.116752+00
check workflows	2027-01-02 09:12:39.159821+00
review holds	2027-01-02 09:12:39.243435+00
look for ended workflows	2027-01-02 09:12:41.246314+00
\.
COPY reprise.cohorts (id, workflow_id, route, policy, started, notify_at, check_at, held_at) FROM stdin;
1336409607638000	orders:m2:0398ee82d7bf	orders	2	t	\N	2027-01-02 09:13:05.339213+00	\N
4265912195300747	orders:m6:1d0d5cb57a18	orders	2	t	\N	2027-01-02 09:13:05.328988+00	\N
5562877671606404	orders:m1:d6c38942a3c7	orders	2	t	\N	2027-01-02 09:13:05.344373+00	\N
4260981022566004	orders:m5:b3b816e9a52a	orders	2	t	\N	2027-01-02 09:13:06.890336+00	\N
3146156412790795	orders:m7:ef5c68bee0a8	orders	2	t	\N	2027-01-02 09:13:07.141306+00	2027-01-02 09:12:38.068436+00
\.
COPY reprise.dead_letters (id, cohort, first_parked_at, parked_at, changed_at, redriven_at, job, generation, attempts, redrives, once, wants_workflow, route, state, reason, workflow_id, cause_id, cause, error, note, topic, tag, key_hashes) FROM stdin;
7300000007	4265912195300747	2027-01-02 09:12:35.505472+00	2027-01-02 09:12:35.505472+00	2027-01-02 09:12:35.505472+00	\N	\N	1	2	0	f	f	orders	parked	permanent	orders:m6:1d0d5cb57a18	fe950b15d528	HTTP 422: no such account	HTTP 422: no such account		orders		{}
7300000004	\N	2027-01-02 09:12:35.450928+00	2027-01-02 09:12:35.450928+00	2027-01-02 09:12:36.672362+00	2027-01-02 09:12:36.5603+00	1	2	3	1	t	f	orders	resolved	permanent	orders:m3:8388187575ef	fe950b15d528	HTTP 422: no such account	HTTP 422: no such account		orders		{}
7300000008	\N	2027-01-02 09:12:35.155607+00	2027-01-02 09:12:35.155607+00	2027-01-02 09:12:36.706305+00	2027-01-02 09:12:36.584961+00	2	2	2	1	t	f	legacy	handed_back	exhausted	legacy:m9:ba61ed5d046d	a8bfacf3bcd7	declined	declined		orders		{}
7300000003	1336409607638000	2027-01-02 09:12:36.391203+00	2027-01-02 09:12:36.391203+00	2027-01-02 09:12:36.750876+00	\N	\N	2	2	0	f	f	orders	parked	permanent	orders:m2:0398ee82d7bf	fe950b15d528	HTTP 422: no such account	HTTP 422: no such account		orders		{}
7300000005	8485927544466384	2027-01-02 09:12:36.341374+00	2027-01-02 09:12:36.341374+00	2027-01-02 09:12:36.769558+00	\N	\N	2	2	0	f	f	orders	discarded	permanent	orders:m4:84245b734b34	fe950b15d528	HTTP 422: no such account	HTTP 422: no such account	refunded	orders		{}
7300000006	\N	2027-01-02 09:12:36.453884+00	2027-01-02 09:12:36.453884+00	2027-01-02 09:12:36.819904+00	2027-01-02 09:12:36.819904+00	4	2	2	1	t	f	orders	redriving	permanent	orders:m5:63ac2f043ba0	fe950b15d528	HTTP 422: no such account	HTTP 422: no such account		orders		{}
\.
COPY reprise.dedupe (key, content, claim, lease_until, message, done_at, created_at, started) FROM stdin;
610c3533-549a-37ce-1122-517bd8f3bf7b	7aa86ac5-c732-c0e8-b7e0-bf6c135dce7e	\N	\N	7300000006	\N	2027-01-02 09:12:35.108992+00	f
65c15ea4-f373-1a2b-480c-e84bf33e8dd0	cfffdf09-bccf-4a61-36b4-232ccf442edd	\N	\N	7300000003	\N	2027-01-02 09:12:35.108992+00	f
a711aa59-d732-a479-2fcd-489b42a45f3e	67922571-d4de-5798-fb1c-cf23ff5bbdee	\N	\N	7300000005	\N	2027-01-02 09:12:35.108992+00	f
dbbbf1a8-5b01-1789-a074-46802d357a65	8d9ab561-8991-0372-35c4-d7abd3643a9b	\N	\N	7300000007	\N	2027-01-02 09:12:35.108992+00	f
df44b1d0-e2df-a6a8-a8dc-a15b3a9fdd2b	a781679e-0130-8cfe-f909-83a4c1350319	\N	\N	7300000002	\N	2027-01-02 09:12:35.108992+00	f
67caa037-bfde-da53-fc12-ea84e12bab3a	e28f0981-0bc0-e276-8ccd-cba95602b66b	\N	\N	7300000001	2027-01-02 09:12:36.496913+00	2027-01-02 09:12:35.108992+00	f
9cc33aa8-273c-8b72-4a2d-67168ff8c55e	24bb8eb0-7a0b-f5b5-5eff-11c6c0a5ccb1	\N	\N	7300000004	2027-01-02 09:12:36.672362+00	2027-01-02 09:12:35.108992+00	f
ca29e1cf-d501-35e8-4d09-59176dfaa0d9	5f1bbb26-6dc1-82ff-7c37-390595d8d587	\N	\N	7300000008	2027-01-02 09:12:36.706305+00	2027-01-02 09:12:35.155607+00	f
6c2152ea-8eac-2991-cb32-d96ed5b977b5	8bcbace4-a85b-fd65-5264-d50663d10000	\N	\N	7300000009	\N	2027-01-02 09:12:37.00183+00	f
692140d9-4621-2d66-a25f-5096c2b7d0dd	5425b0dd-e57d-49e5-4a51-28f7a9c7c347	\N	\N	7300000010	\N	2027-01-02 09:12:38.242428+00	f
\.
COPY reprise.job_counts (job, state, n) FROM stdin;
1	resolved	1
2	handed_back	1
3	pending	1
4	running	1
\.
COPY reprise.job_items (job, message, redrives, kind, state, detail) FROM stdin;
1	7300000004	0	-2095587887	resolved	
2	7300000008	0	-2092514781	handed_back	
3	7300000007	0	-2095587887	pending	
4	7300000006	0	-2095587887	running	
\.
COPY reprise.jobs (id, created_at, started_at, changed_at, ended_at, move_at, ensured_at, cursor, busy, state, detail, actor, reason, automatic, workflow_id, filter, routes, causes, options, memory, sample) FROM stdin;
2	2027-01-02 09:12:36.514101+00	2027-01-02 09:12:36.514101+00	2027-01-02 09:12:36.714144+00	2027-01-02 09:12:36.714144+00	2027-01-02 09:12:36.741252+00	2027-01-02 09:12:36.530971+00	7300000008	f	finished		test		f	redrive-job/2/py66ic5s	{"message_id": "m9"}	{legacy}	[{"id": "a8bfacf3bcd7", "cause": "declined", "count": 1, "route": "legacy", "last_seen": "2027-01-02T09:12:35.155607+00:00", "sample_id": 7300000008, "first_seen": "2027-01-02T09:12:35.155607+00:00", "sample_error": "declined"}]	{"rate": 0, "canary": 0, "new_round": false, "stop_ratio": 0.5, "return_wait": 30000000000}	{"mark": {"pending": 1}, "seen": {"handed_back": 1}, "speed": 0, "seen_at": "2027-01-02T09:12:36.71456Z", "trusted": true, "measured": 0, "down_since": "0001-01-01T00:00:00Z", "release_at": "0001-01-01T00:00:00Z", "returns_by": "0001-01-01T00:00:00Z", "handed_back": 0, "measured_at": "2027-01-02T09:12:36.585087Z"}	{}
3	2027-01-02 09:12:36.780038+00	\N	2027-01-02 09:12:36.780038+00	\N	2027-01-02 09:12:36.780038+00	\N	0	f	preview		test		f		{"message_id": "m6"}	{orders}	[{"id": "fe950b15d528", "cause": "HTTP 422: no such account", "count": 1, "route": "orders", "last_seen": "2027-01-02T09:12:35.505472+00:00", "sample_id": 7300000007, "first_seen": "2027-01-02T09:12:35.505472+00:00", "sample_error": "HTTP 422: no such account"}]	{"rate": 0, "canary": 12, "new_round": false, "stop_ratio": 0.5, "return_wait": 30000000000}	{}	{}
1	2027-01-02 09:12:36.501828+00	2027-01-02 09:12:36.501828+00	2027-01-02 09:12:36.68765+00	2027-01-02 09:12:36.68765+00	2027-01-02 09:12:36.718312+00	2027-01-02 09:12:36.512835+00	7300000004	f	finished		test		f	redrive-job/1/brkzrpg7	{"message_id": "m3"}	{orders}	[{"id": "fe950b15d528", "cause": "HTTP 422: no such account", "count": 1, "route": "orders", "last_seen": "2027-01-02T09:12:35.450928+00:00", "sample_id": 7300000004, "first_seen": "2027-01-02T09:12:35.450928+00:00", "sample_error": "HTTP 422: no such account"}]	{"rate": 0, "canary": 0, "new_round": false, "stop_ratio": 0.5, "return_wait": 30000000000}	{"mark": {"pending": 1}, "seen": {"resolved": 1}, "speed": 0, "seen_at": "2027-01-02T09:12:36.688726Z", "trusted": true, "measured": 0, "down_since": "0001-01-01T00:00:00Z", "release_at": "0001-01-01T00:00:00Z", "returns_by": "0001-01-01T00:00:00Z", "handed_back": 0, "measured_at": "2027-01-02T09:12:36.560521Z"}	{}
4	2027-01-02 09:12:36.790446+00	2027-01-02 09:12:36.790446+00	2027-01-02 09:12:36.790446+00	\N	2027-01-02 09:12:38.377616+00	2027-01-02 09:12:36.795931+00	7300000006	t	running	route orders is paused: the job goes on when it is resumed	test		f	redrive-job/4/2rcsyrv7	{"message_id": "m5"}	{orders}	[{"id": "fe950b15d528", "cause": "HTTP 422: no such account", "count": 1, "route": "orders", "last_seen": "2027-01-02T09:12:36.453884+00:00", "sample_id": 7300000006, "first_seen": "2027-01-02T09:12:36.453884+00:00", "sample_error": "HTTP 422: no such account"}]	{"rate": 0, "canary": 0, "new_round": false, "stop_ratio": 0.5, "return_wait": 30000000000}	{"mark": {"pending": 1}, "seen": {"running": 1}, "speed": 0, "seen_at": "2027-01-02T09:12:36.820107Z", "trusted": true, "measured": 0, "down_since": "0001-01-01T00:00:00Z", "release_at": "0001-01-01T00:00:00Z", "returns_by": "0001-01-01T00:00:00Z", "handed_back": 0, "measured_at": "2027-01-02T09:12:38.065782Z"}	{}
\.
COPY reprise.ledger (id, cohort, due_at, round_at, claim, lease_until, generation, policy, attempts, retry, size, once, started, route, cause) FROM stdin;
7300000002	5562877671606404	2027-01-02 10:12:35.526499+00	2027-01-02 09:12:35.108992+00	\N	\N	1	2	2	2	11	f	f	orders	HTTP 500: try later
7300000009	3146156412790795	2027-01-02 09:12:37.104114+00	2027-01-02 09:12:37.00183+00	\N	\N	1	2	1	1	11	f	f	orders	declined
7300000006	4260981022566004	2027-01-02 09:12:36.819904+00	2027-01-02 09:12:36.819904+00	2056224377878007607	2027-01-02 09:12:40.69107+00	2	2	2	0	11	t	f	orders	HTTP 422: no such account
7300000010	\N	2027-01-02 09:12:38.356213+00	2027-01-02 09:12:38.242428+00	\N	\N	1	2	1	1	11	f	f	orders	declined
\.
COPY reprise.messages (id, received_at, born_at, dedupe_key, policy, flag, route, message_id, topic, tag, keys, properties, raw_headers, body) FROM stdin;
7300000001	2027-01-02 09:12:35.108992+00	\N	67caa037-bfde-da53-fc12-ea84e12bab3a	2	0	orders	m0	orders		{}	{}	\N	\\x7b226f72646572223a307d
7300000002	2027-01-02 09:12:35.108992+00	\N	df44b1d0-e2df-a6a8-a8dc-a15b3a9fdd2b	2	0	orders	m1	orders		{}	{}	\N	\\x7b226f72646572223a317d
7300000004	2027-01-02 09:12:35.108992+00	\N	9cc33aa8-273c-8b72-4a2d-67168ff8c55e	2	0	orders	m3	orders		{}	{}	\N	\\x7b226f72646572223a337d
7300000005	2027-01-02 09:12:35.108992+00	\N	a711aa59-d732-a479-2fcd-489b42a45f3e	2	0	orders	m4	orders		{}	{}	\N	\\x7b226f72646572223a347d
7300000006	2027-01-02 09:12:35.108992+00	\N	610c3533-549a-37ce-1122-517bd8f3bf7b	2	0	orders	m5	orders		{}	{}	\N	\\x7b226f72646572223a357d
7300000007	2027-01-02 09:12:35.108992+00	\N	dbbbf1a8-5b01-1789-a074-46802d357a65	2	0	orders	m6	orders		{}	{}	\N	\\x7b226f72646572223a367d
7300000008	2027-01-02 09:12:35.155607+00	\N	ca29e1cf-d501-35e8-4d09-59176dfaa0d9	1	0	legacy	m9	orders		{}	{}	\N	\\x7b226f72646572223a397d
7300000003	2027-01-02 09:12:35.108992+00	\N	65c15ea4-f373-1a2b-480c-e84bf33e8dd0	2	0	orders	m2	orders		{}	{}	\N	\\x7b226f72646572223a22656469746564227d
7300000009	2027-01-02 09:12:37.00183+00	\N	6c2152ea-8eac-2991-cb32-d96ed5b977b5	2	0	orders	m7	orders		{}	{}	\N	\\x7b226f72646572223a377d
7300000010	2027-01-02 09:12:38.242428+00	\N	692140d9-4621-2d66-a25f-5096c2b7d0dd	2	0	orders	m8	orders		{}	{}	\N	\\x7b226f72646572223a387d
\.
COPY reprise.migrations (id, version_id, is_applied, tstamp) FROM stdin;
1	0	t	2027-01-02 09:12:34.738731
2	1	t	2027-01-02 09:12:34.744494
3	2	t	2027-01-02 09:12:34.822468
4	3	t	2027-01-02 09:12:34.851434
5	4	t	2027-01-02 09:12:34.900383
\.
COPY reprise.policies (id, route, name, spec, registered_at) FROM stdin;
1	legacy	default	{"schedule": "10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h", "max_retries": 0}	2027-01-02 09:12:38.200664+00
2	orders	default	{"schedule": "100ms 1h", "max_retries": 2}	2027-01-02 09:12:38.206663+00
3	failed-sends	default	{"schedule": "1s 2s 4s 8s 16s 32s 1m", "max_retries": 1440}	2027-01-02 09:12:38.213536+00
\.
COPY reprise.revisions (message, number, replaced_at, actor, reason, properties, raw_headers, body) FROM stdin;
7300000003	1	2027-01-02 09:12:36.750876+00	test	wrong account	{}	\N	\\x7b226f72646572223a327d
\.
COPY reprise.route_counts (route, state, n) FROM stdin;
orders	waiting	7
legacy	parked	1
legacy	parked	-1
legacy	parked	1
orders	waiting	-1
orders	parked	1
orders	waiting	-1
orders	parked	1
orders	waiting	-1
orders	parked	1
orders	waiting	-1
orders	parked	1
orders	waiting	-1
orders	parked	1
orders	waiting	-1
orders	parked	-1
orders	redriving	1
orders	waiting	1
legacy	parked	-1
legacy	redriving	1
legacy	waiting	1
orders	waiting	-1
orders	redriving	-1
orders	resolved	1
legacy	waiting	-1
legacy	redriving	-1
legacy	handed_back	1
orders	parked	-1
orders	parked	1
orders	parked	-1
orders	discarded	1
orders	parked	-1
orders	redriving	1
orders	waiting	1
orders	waiting	1
orders	waiting	1
\.
COPY reprise.routes (name, spec, registered_at, paused, breaker, breaker_changed_at, breaker_cause, probe_at) FROM stdin;
legacy	{"name": "legacy", "rate": 0, "lease": 15000000000, "rules": null, "cohort": {"rate": 2, "burst": 100, "max_size": 2000}, "dedupe": {"key": "", "conflict_is_duplicate": false}, "hosted": false, "policy": {"schedule": "10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h", "max_retries": 0}, "source": "HTTP intake", "target": "consumer group orders-ymgyege3px", "breaker": {"disabled": false, "max_hold": 86400000000000, "threshold": 10}, "timeout": 10000000000, "task_queue": "queue-jmp5bqoauy", "concurrency": 64, "parked_wait": 259200000000000, "unsafe_to_repeat": false}	2027-01-02 09:12:38.200664+00	f	closed	\N		\N
orders	{"name": "orders", "rate": 0, "lease": 3000000000, "rules": null, "cohort": {"rate": 2, "burst": 100, "max_size": 2000}, "dedupe": {"key": "", "conflict_is_duplicate": false}, "hosted": false, "policy": {"schedule": "100ms 1h", "max_retries": 2}, "source": "HTTP intake", "target": "POST http://127.0.0.1:43019", "breaker": {"disabled": false, "max_hold": 86400000000000, "threshold": 10}, "timeout": 300000000000, "task_queue": "queue-jmp5bqoauy", "concurrency": 64, "parked_wait": 259200000000000, "unsafe_to_repeat": false}	2027-01-02 09:12:38.206663+00	t	closed	\N		\N
failed-sends	{"name": "failed-sends", "rate": 0, "lease": 15000000000, "rules": null, "cohort": {"rate": 2, "burst": 100, "max_size": 2000}, "dedupe": {"key": "", "conflict_is_duplicate": false}, "hosted": false, "policy": {"schedule": "1s 2s 4s 8s 16s 32s 1m", "max_retries": 1440}, "source": "failed sends", "target": "the topic it was sent to", "breaker": {"disabled": false, "max_hold": 86400000000000, "threshold": 10}, "timeout": 10000000000, "task_queue": "queue-jmp5bqoauy", "concurrency": 64, "parked_wait": 259200000000000, "unsafe_to_repeat": false}	2027-01-02 09:12:38.213536+00	f	closed	\N		\N
\.
COPY reprise.samples (step, at, route, backlog, parked) FROM stdin;
00:00:10	2027-01-02 09:12:30+00		0	0
00:04:00	2027-01-02 09:12:00+00		0	0
00:30:00	2027-01-02 09:00:00+00		0	0
\.
COPY reprise.start_budgets (route, tokens, counted_at, shared_at) FROM stdin;
failed-sends	Infinity	2027-01-02 09:12:35.034221+00	1970-01-01 00:00:00+00
legacy	99	2027-01-02 09:12:36.612221+00	1970-01-01 00:00:00+00
orders	93.682336	2027-01-02 09:12:37.03268+00	1970-01-01 00:00:00+00
	199	2027-01-02 09:12:37.032697+00	1970-01-01 00:00:00+00
\.
COPY reprise.temporal (only_row, namespace) FROM stdin;
t	default
\.
SELECT pg_catalog.setval('reprise.alerts_id_seq', 1, false);
SELECT pg_catalog.setval('reprise.audit_id_seq', 12, true);
SELECT pg_catalog.setval('reprise.jobs_id_seq', 4, true);
SELECT pg_catalog.setval('reprise.message_ids', 7300000010, true);
SELECT pg_catalog.setval('reprise.migrations_id_seq', 5, true);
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
    ADD CONSTRAINT attempts_pkey PRIMARY KEY (message, number);
ALTER TABLE ONLY reprise.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.chores
    ADD CONSTRAINT chores_pkey PRIMARY KEY (name);
ALTER TABLE ONLY reprise.cohorts
    ADD CONSTRAINT cohorts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.cohorts
    ADD CONSTRAINT cohorts_workflow_id_key UNIQUE (workflow_id);
ALTER TABLE ONLY reprise.dead_letters
    ADD CONSTRAINT dead_letters_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.dedupe
    ADD CONSTRAINT dedupe_pkey PRIMARY KEY (key);
ALTER TABLE ONLY reprise.job_items
    ADD CONSTRAINT job_items_pkey PRIMARY KEY (job, message);
ALTER TABLE ONLY reprise.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.policies
    ADD CONSTRAINT policies_pkey PRIMARY KEY (id);
ALTER TABLE ONLY reprise.policies
    ADD CONSTRAINT policies_route_name_digest_key UNIQUE (route, name, digest);
ALTER TABLE ONLY reprise.revisions
    ADD CONSTRAINT revisions_pkey PRIMARY KEY (message, number);
ALTER TABLE ONLY reprise.routes
    ADD CONSTRAINT routes_pkey PRIMARY KEY (name);
ALTER TABLE ONLY reprise.samples
    ADD CONSTRAINT samples_pkey PRIMARY KEY (step, at, route);
ALTER TABLE ONLY reprise.start_budgets
    ADD CONSTRAINT start_budgets_pkey PRIMARY KEY (route);
ALTER TABLE ONLY reprise.temporal
    ADD CONSTRAINT temporal_pkey PRIMARY KEY (only_row);
CREATE INDEX alert_conditions_alert ON reprise.alert_conditions USING btree (alert);
CREATE INDEX alert_deliveries_pending ON reprise.alert_deliveries USING btree (webhook, alert) WHERE pending;
CREATE INDEX audit_by_message ON reprise.audit USING gist (reprise.span(messages));
CREATE INDEX cohorts_check ON reprise.cohorts USING btree (check_at) WHERE (check_at IS NOT NULL);
CREATE INDEX cohorts_held ON reprise.cohorts USING btree (route, held_at) WHERE (held_at IS NOT NULL);
CREATE INDEX cohorts_notify ON reprise.cohorts USING btree (route, notify_at) WHERE (notify_at IS NOT NULL);
CREATE INDEX dead_letters_by_cause ON reprise.dead_letters USING btree (cause_id COLLATE "C", route COLLATE "C", parked_at, ((id + 0))) WHERE (((state COLLATE "C") = 'parked'::text) AND ((cause_id COLLATE "C") <> ''::text));
CREATE INDEX dead_letters_by_key ON reprise.dead_letters USING gin (key_hashes) WITH (gin_pending_list_limit='512') WHERE ((state COLLATE "C") = 'parked'::text);
CREATE INDEX dead_letters_by_route ON reprise.dead_letters USING btree (route COLLATE "C", state COLLATE "C", parked_at, ((id + 0)));
CREATE INDEX dead_letters_by_tag ON reprise.dead_letters USING btree (hashtext(tag), route COLLATE "C", parked_at, ((id + 0))) WHERE (((state COLLATE "C") = 'parked'::text) AND (tag <> ''::text));
CREATE INDEX dead_letters_by_topic ON reprise.dead_letters USING btree (hashtext(topic), route COLLATE "C", parked_at, ((id + 0))) WHERE (((state COLLATE "C") = 'parked'::text) AND (topic <> ''::text));
CREATE INDEX dead_letters_cohort ON reprise.dead_letters USING btree (cohort) WHERE ((state = 'parked'::text) AND (cohort IS NOT NULL));
CREATE INDEX dead_letters_unowned ON reprise.dead_letters USING btree (route, id) WHERE wants_workflow;
CREATE INDEX dedupe_created ON reprise.dedupe USING btree (created_at);
CREATE INDEX job_counts_job ON reprise.job_counts USING btree (job);
CREATE INDEX jobs_automatic ON reprise.jobs USING btree (actor, id) WHERE automatic;
CREATE INDEX jobs_busy ON reprise.jobs USING btree (id) WHERE busy;
CREATE INDEX ledger_cohort ON reprise.ledger USING btree (cohort) WHERE (cohort IS NOT NULL);
CREATE INDEX ledger_unowned ON reprise.ledger USING btree (route, id) WHERE (cohort IS NULL);
CREATE INDEX messages_message_id ON reprise.messages USING hash (message_id);
CREATE TRIGGER count_deleted AFTER DELETE ON reprise.dead_letters REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION reprise.count_dead_letters('-1');
CREATE TRIGGER count_deleted AFTER DELETE ON reprise.ledger REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION reprise.count_ledger('-1');
CREATE TRIGGER count_inserted AFTER INSERT ON reprise.dead_letters REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION reprise.count_dead_letters('1');
CREATE TRIGGER count_inserted AFTER INSERT ON reprise.ledger REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION reprise.count_ledger('1');
CREATE TRIGGER count_updated AFTER UPDATE ON reprise.job_items REFERENCING OLD TABLE AS before NEW TABLE AS after FOR EACH STATEMENT EXECUTE FUNCTION reprise.count_job_items();
CREATE TRIGGER count_updated_from AFTER UPDATE ON reprise.dead_letters REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION reprise.count_dead_letters('-1');
CREATE TRIGGER count_updated_to AFTER UPDATE ON reprise.dead_letters REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION reprise.count_dead_letters('1');
CREATE TRIGGER forget_revisions AFTER DELETE ON reprise.messages REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION reprise.forget_revisions();
CREATE TRIGGER label BEFORE INSERT ON reprise.dead_letters FOR EACH ROW EXECUTE FUNCTION reprise.label_dead_letter();
CREATE TRIGGER record_job_results AFTER UPDATE ON reprise.dead_letters REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION reprise.record_job_results();
ALTER TABLE ONLY reprise.alert_deliveries
    ADD CONSTRAINT alert_deliveries_alert_fkey FOREIGN KEY (alert) REFERENCES reprise.alerts(id) ON DELETE CASCADE;
