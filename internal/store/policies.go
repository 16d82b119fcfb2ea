package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise"
)

// Policy returns a stored policy. One that has been deleted, which takes a process
// that slept for days between choosing and using it, reads as the default policy.
func (s *Store) Policy(ctx context.Context, id int32) (reprise.Policy, error) {
	return s.policyIn(ctx, s.hot, id)
}

func (s *Store) policyIn(ctx context.Context, q querier, id int32) (reprise.Policy, error) {
	if known, ok := s.policies.Load(id); ok {
		return known.(reprise.Policy), nil
	}
	found, err := collect(ctx, q, pgx.RowTo[reprise.Policy], `select spec from reprise.policies where id = $1`, id)
	if err != nil || len(found) == 0 {
		return reprise.Policy{}, err
	}
	s.policies.Store(id, found[0])
	return found[0], nil
}

// waitBefore is what a policy has a message wait before a retry, which is nothing before a first delivery or a redrive.
func (s *Store) waitBefore(ctx context.Context, q querier, policyID int32, retry int) (time.Duration, error) {
	if retry == 0 {
		return 0, nil
	}
	policy, err := s.policyIn(ctx, q, policyID)
	return policy.Wait(retry), err
}

// PolicyIDs returns the newest version of each of a route's policies, by name.
func (s *Store) PolicyIDs(ctx context.Context, routeName string) (ids map[string]int32, err error) {
	err = s.pool.QueryRow(ctx, `select coalesce(jsonb_object_agg(name, id order by registered_at), '{}')
		from reprise.policies where route = $1`, routeName).Scan(&ids)
	return ids, err
}

// newestPolicies maps each of the policies to its newest version.
func newestPolicies(ctx context.Context, tx pgx.Tx, ids []int64) (newest map[int32]int32, err error) {
	err = tx.QueryRow(ctx, `
		select coalesce(jsonb_object_agg(id, (
			select id from reprise.policies where (route, name) = (own.route, own.name) order by registered_at desc limit 1
		)), '{}')
		from reprise.policies own where id = any($1::bigint[])`, distinct(ids)).Scan(&newest)
	return newest, err
}
