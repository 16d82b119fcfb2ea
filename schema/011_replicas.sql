-- +goose Up

-- The service's running processes, and the configuration that each has.
create table reprise.replicas (
    id         uuid primary key,
    seen_at    timestamptz not null default now(),
    loaded_at  timestamptz not null default now(),
    name       text not null,
    role       text not null,
    version    text not null,
    task_queue text not null,
    -- A digest of the file that is in force.
    config     text not null,
    -- Why a newer file was refused, or empty.
    error      text not null
);

call reprise.adopt_table('reprise.replicas');

-- Finds the jobs that redrive another's failures.
create index jobs_follow_ups on reprise.jobs (((filter->>'failed_in')::bigint)) where filter ? 'failed_in';
