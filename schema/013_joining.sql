-- +goose Up

-- Messages that fail steadily join a cohort that has its workflow already. size then counts all that have ever joined.
alter table reprise.cohorts
    -- When messages last joined. Null for a cohort that takes no others.
    add column joined_at timestamptz,
    -- When its workflow will read its members again, without being told to. Null if that is not known.
    add column wakes_at  timestamptz,
    -- It gathers messages whose turn in their order key's line has come.
    add column follows   boolean not null default false;

create index cohorts_by_route on reprise.cohorts (route);
create index cohorts_joinable on reprise.cohorts (route, joined_at) where joined_at is not null;
