-- +goose Up

alter table reprise.routes
    -- Processes reserve the route's calls ahead, at its rate. This is when the calls reserved so far have been made.
    add column rate_reserved_until timestamptz,
    -- When a worker last began to poll the route's task queue.
    add column worker_joined_at timestamptz not null default now();

-- The search attributes that the namespace lacks, and that workflows therefore do without.
alter table reprise.temporal add column missing_attributes text[] not null default '{}';
