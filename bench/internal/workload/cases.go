// Package workload defines the benchmark's cases and runs them on real servers.
package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise-mq/reprise/bench/internal/peer"
	"github.com/reprise-mq/reprise/bench/internal/report"
)

// Case is one contender's run of one workload, or one other measurement.
type Case struct {
	// Name is the workload, a slash, and the contender or variant.
	Name, Title       string
	Messages, Repeats int

	broker bool
	run    func(*trial)
}

const kib = 1 << 10

var cases = []Case{
	{"storm/reprise", "a storm through HTTP intake", 100_000, 3, false, intakeStorm(kib)},
	{"storm/river", "River", 100_000, 3, false, peerStorm(peer.River, 1)},
	{"storm/asynq", "Asynq", 100_000, 3, false, peerStorm(peer.Asynq, 1)},
	{"storm/pooled", "Reprise through PgBouncer", 100_000, 3, false, pooledStorm},
	{"storm/distant", "2 ms from Postgres and from the handler", 100_000, 1, false, distantStorm},
	{"steady/reprise", "20 routes, 50 failures a second each", 180_000, 1, false, repriseSteady},
	{"steady/river", "River, with 20 queues", 180_000, 1, false, peerSteady(peer.River)},
	{"steady/asynq", "Asynq, with 20 queues", 180_000, 1, false, peerSteady(peer.Asynq)},
	{"routes/reprise", "a storm over 200 routes", 20_000, 1, false, manyRoutes},
	{"routes/river", "River, with 200 queues", 20_000, 1, false, peerStorm(peer.River, stormRoutes)},
	{"routes/asynq", "Asynq, with 200 queues", 20_000, 1, false, peerStorm(peer.Asynq, stormRoutes)},
	{"each/reprise", "a workflow each", 1000, 1, false, repriseEach},
	{"each/temporal", "a plain workflow each", 1000, 1, false, temporalEach},
	{"topic/reprise", "a storm from a topic", 100_000, 1, true, repriseFromTopic(stormFailures)},
	{"topic/consumer", "a push consumer with a dedupe check", 100_000, 1, true, consumerFromTopic(peer.Consumer, stormFailures)},
	{"topic/unguarded", "a push consumer without dedupe", 100_000, 1, true, consumerFromTopic(peer.ConsumerUnguarded, stormFailures)},
	{"healthy/reprise", "healthy traffic from a topic", 100_000, 3, true, repriseFromTopic(0)},
	{"healthy/consumer", "a push consumer with a dedupe check", 100_000, 3, true, consumerFromTopic(peer.Consumer, 0)},
	{"healthy/redis", "a push consumer with Redis SET NX", 100_000, 3, true, consumerFromTopic(peer.ConsumerRedis, 0)},
	{"healthy/unguarded", "a push consumer without dedupe", 100_000, 1, true, consumerFromTopic(peer.ConsumerUnguarded, 0)},
	{"healthy/aged", "20,000,000 dedupe keys, some expiring", 100_000, 1, true, healthyWhenAged},
	{"order/reprise", "10,000 order keys, a 5 ms handler", 100_000, 3, true, repriseInOrder(takes5ms, true)},
	{"order/orderly", "an orderly push consumer", 100_000, 1, true, orderlyConsumer(takes5ms)},
	{"order-failing/reprise", "10,000 order keys, 1% failing once", 100_000, 3, true, repriseInOrder(failsNowAndThen, true)},
	{"order-failing/orderly", "an orderly push consumer", 100_000, 1, true, orderlyConsumer(failsNowAndThen)},
	{"order-cost/ordered", "10,000 order keys, an instant handler", 100_000, 3, true, repriseInOrder(succeeds, true)},
	{"order-cost/unordered", "the same, with the keys ignored", 100_000, 3, true, repriseInOrder(succeeds, false)},
	{"order-cost/blocked", "beside 100,000 behind a parked one", 100_000, 1, true, behindAParkedOne},
	{"redrive/reprise", "a redrive job", 100_000, 1, false, repriseRedrive},
	{"redrive/river", "River's JobRetryTx", 100_000, 1, false, riverRedrive(peer.RiverRetry)},
	{"redrive/river-sql", "River, after one UPDATE", 100_000, 1, false, riverRedrive(peer.RiverRetrySQL)},
	{"redrive-few/own", "dead letters with a workflow each", 1000, 1, false, redriveFew(10_000)},
	{"redrive-few/shared", "dead letters that share one", 1000, 1, false, redriveFew(1)},

	{"jitter/none", "a storm with waits of 10 s", 50_000, 1, false, jitteredStorm(0)},
	{"jitter/half", "the same, with jitter 0.5", 50_000, 1, false, jitteredStorm(0.5)},
	{"lateness/storm", "a quiet route beside a storm", 100_000, 1, false, latenessInStorm},
	{"lateness/hang", "beside a storm whose handler hangs", 100_000, 1, false, latenessInHang},
	{"actions/quiet", "Temporal actions, a workflow each", 20, 1, false, actionsWhenQuiet},
	{"actions/storm", "Temporal actions in a storm", 50_000, 1, false, actionsInStorm},
	{"actions/steady", "at 50 failures a second, with waits of 1 s", 3000, 1, false, actionsWhenSteady},
	{"actions/exhausted", "a workflow each, 16 retries and parking", 5, 1, false, actionsUntilExhausted},
	{"start/worker", "a new worker, one retry due", 5, 1, false, coldStart},
	{"start/on-demand", "no worker, one retry due", 7, 1, false, onDemand},
	{"start/cli", "the command line", 1000, 1, false, cliStart},

	{"width/100B", "a storm of 100 B bodies", 20_000, 1, false, intakeStorm(100)},
	{"width/64KiB", "a storm of 64 KiB bodies", 2000, 1, false, intakeStorm(64 * kib)},
	{"width/4MiB", "a storm of 4 MiB bodies", 50, 1, false, intakeStorm(4 * kib * kib)},
	{"width/slow", "a handler that takes 200 ms", 3000, 1, false, slowHandler},
	{"width/go-tx", "a Go handler with a transaction, failing once", 10_000, 1, true, goHandler},
	{"width/drain", "a broker's dead letters", 10_000, 1, true, drainAndHandBack},
	{"width/transfer", "export and import", 20_000, 1, false, exportAndImport},
	{"width/single", "one message per intake request", 5000, 1, false, singleRequests},

	{"scale/waiting", "waiting messages", 1_000_000, 1, false, growWaiting},
	{"scale/parked", "parked messages", 1_000_000, 1, false, growParked},
	{"scale/plans", "plans, with autovacuum off", 50_000, 1, false, plans},
}

// stackFlags are what some cases need of the stack.
var stackFlags = map[string]string{"storm/pooled": "--pooler", "start/on-demand": "--on-demand"}

// Comparisons are the pairs of cases whose rates are compared.
var Comparisons = []report.Comparison{
	{Workload: "Storm", Against: "River", Reprise: "storm/reprise", Peer: "storm/river"},
	{Workload: "Storm", Against: "Asynq", Reprise: "storm/reprise", Peer: "storm/asynq"},
	{Workload: "Storm through PgBouncer", Against: "Reprise without it", Reprise: "storm/pooled", Peer: "storm/reprise"},
	{Workload: "Storm with 2 ms round trips", Against: "Reprise without them", Reprise: "storm/distant", Peer: "storm/reprise"},
	{Workload: "Steady failures, per CPU second", Against: "River", Reprise: "steady/reprise", Peer: "steady/river"},
	{Workload: "Steady failures, per CPU second", Against: "Asynq", Reprise: "steady/reprise", Peer: "steady/asynq"},
	{Workload: "Storm over 200 routes", Against: "River", Reprise: "routes/reprise", Peer: "routes/river"},
	{Workload: "Storm over 200 routes", Against: "Asynq", Reprise: "routes/reprise", Peer: "routes/asynq"},
	{Workload: "Storm from a topic", Against: "RocketMQ's retry, dedupe check", Reprise: "topic/reprise", Peer: "topic/consumer"},
	{Workload: "Storm from a topic", Against: "RocketMQ's retry, no dedupe", Reprise: "topic/reprise", Peer: "topic/unguarded"},
	{Workload: "Healthy traffic", Against: "push consumer, dedupe check", Reprise: "healthy/reprise", Peer: "healthy/consumer"},
	{Workload: "Healthy traffic", Against: "push consumer, Redis SET NX", Reprise: "healthy/reprise", Peer: "healthy/redis"},
	{Workload: "Healthy traffic", Against: "push consumer, no dedupe", Reprise: "healthy/reprise", Peer: "healthy/unguarded"},
	{Workload: "Healthy traffic, 20 million keys", Against: "Reprise with none", Reprise: "healthy/aged", Peer: "healthy/reprise"},
	{Workload: "In order", Against: "orderly consumer", Reprise: "order/reprise", Peer: "order/orderly"},
	{Workload: "In order, 1% failing", Against: "orderly consumer", Reprise: "order-failing/reprise", Peer: "order-failing/orderly"},
	{Workload: "In order, instant handler", Against: "Reprise without order", Reprise: "order-cost/ordered", Peer: "order-cost/unordered"},
	{Workload: "Redrive", Against: "River, JobRetryTx", Reprise: "redrive/reprise", Peer: "redrive/river"},
	{Workload: "Redrive", Against: "River, plain SQL", Reprise: "redrive/reprise", Peer: "redrive/river-sql"},
	{Workload: "Redrive of 1,000, a workflow each", Against: "Reprise with one workflow", Reprise: "redrive-few/own", Peer: "redrive-few/shared"},
	{Workload: "A workflow each", Against: "a Temporal workflow each", Reprise: "each/reprise", Peer: "each/temporal"},
}

func (c Case) workload() string {
	name, _, _ := strings.Cut(c.Name, "/")
	return name
}

// Names lists every case, in the report's order.
func Names() []string {
	names := make([]string, len(cases))
	for i, c := range cases {
		names[i] = c.Name
	}
	return names
}

// Select takes the names of workloads and cases, joined by commas. No name at all selects every case.
func Select(list string) ([]Case, error) {
	if list == "" {
		return cases, nil
	}
	picked := map[string]bool{}
	for name := range strings.SplitSeq(list, ",") {
		name, found := strings.TrimSpace(name), false
		for _, c := range cases {
			if name == c.Name || name == c.workload() {
				picked[c.Name], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("there is no workload or case %q: see --list", name)
		}
	}
	return slices.DeleteFunc(slices.Clone(cases), func(c Case) bool { return !picked[c.Name] }), nil
}

// Interleave lists each repeat. A workload's contenders take turns, so that a
// drift in the machine's speed reaches them all. If repeats is 0, each case has its own number.
func Interleave(selected []Case, repeats int) []Case {
	type turn struct {
		Case
		workload, round int
	}
	var turns []turn
	for _, c := range selected {
		first := slices.IndexFunc(selected, func(other Case) bool { return other.workload() == c.workload() })
		for round := range cmp.Or(repeats, c.Repeats) {
			turns = append(turns, turn{c, first, round})
		}
	}
	slices.SortStableFunc(turns, func(a, b turn) int { return cmp.Or(a.workload-b.workload, a.round-b.round) })
	order := make([]Case, len(turns))
	for i, t := range turns {
		order[i] = t.Case
	}
	return order
}
