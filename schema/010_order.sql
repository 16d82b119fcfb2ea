-- +goose Up

-- The messages of one route that share an order key are a line, and go by their IDs. A line has a row here while
-- one of its messages holds up whatever comes after it. Whoever changes a line's messages locks its row first.
create table reprise.lines (
    -- route:order_key
    name          text collate "C" primary key,
    -- The message that the others are behind. It is 0 only inside a transaction.
    head          bigint not null default 0,
    -- How many messages are blocked, and since when there has been any.
    blocked       bigint not null default 0,
    blocked_since timestamptz,
    -- The head is being tried, or its hand-back is awaited. Otherwise it is parked.
    moving        boolean not null default false,
    route         text not null
) with (fillfactor = 50, autovacuum_vacuum_scale_factor = 0.05);

create index lines_blocked on reprise.lines (route, blocked_since) where blocked_since is not null;

-- Finds the first of a line's blocked messages, and the first of its parked ones.
create index ledger_in_line on reprise.ledger ((route || ':' || order_key), state, (id + 0))
    where order_key is not null and state in ('blocked', 'parked');

-- The consumer group that the route has taken over, if that group was seen to be an orderly one.
alter table reprise.routes add column orderly_group text not null default '';

-- An earlier message of the item's line was parked too, so the item is no use as a canary.
alter table reprise.job_items add column follows boolean not null default false;

call reprise.adopt_table('reprise.lines');
