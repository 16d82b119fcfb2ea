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
	{"storm/river", "River", 100_000, 1, false, riverStorm},
	{"each/reprise", "a workflow each", 1000, 1, false, repriseEach},
	{"each/temporal", "a plain workflow each", 1000, 1, false, temporalEach},
	{"topic/reprise", "a storm from a topic", 100_000, 1, true, repriseFromTopic(stormFailures)},
	{"topic/consumer", "a push consumer with a dedupe check", 100_000, 1, true, consumerFromTopic(peer.Consumer, stormFailures)},
	{"topic/unguarded", "a push consumer without dedupe", 100_000, 1, true, consumerFromTopic(peer.ConsumerUnguarded, stormFailures)},
	{"healthy/reprise", "healthy traffic from a topic", 100_000, 3, true, repriseFromTopic(0)},
	{"healthy/consumer", "a push consumer with a dedupe check", 100_000, 3, true, consumerFromTopic(peer.Consumer, 0)},
	{"healthy/unguarded", "a push consumer without dedupe", 100_000, 1, true, consumerFromTopic(peer.ConsumerUnguarded, 0)},
	{"order/reprise", "10,000 order keys, a 5 ms handler", 100_000, 3, true, repriseInOrder(takes5ms, true)},
	{"order/orderly", "an orderly push consumer", 100_000, 1, true, orderlyConsumer(takes5ms)},
	{"order-failing/reprise", "10,000 order keys, 1% failing once", 100_000, 3, true, repriseInOrder(failsNowAndThen, true)},
	{"order-failing/orderly", "an orderly push consumer", 100_000, 1, true, orderlyConsumer(failsNowAndThen)},
	{"order-cost/ordered", "10,000 order keys, an instant handler", 100_000, 3, true, repriseInOrder(succeeds, true)},
	{"order-cost/unordered", "the same, with the keys ignored", 100_000, 3, true, repriseInOrder(succeeds, false)},
	{"redrive/reprise", "a redrive job", 100_000, 1, false, repriseRedrive},
	{"redrive/river", "River's JobRetryTx", 100_000, 1, false, riverRedrive(peer.RiverRetry)},
	{"redrive/river-sql", "River, after one UPDATE", 100_000, 1, false, riverRedrive(peer.RiverRetrySQL)},

	{"lateness/storm", "a quiet route beside a storm", 100_000, 1, false, latenessInStorm},
	{"lateness/hang", "beside a storm whose handler hangs", 100_000, 1, false, latenessInHang},
	{"actions/quiet", "Temporal actions, a workflow each", 20, 1, false, actionsWhenQuiet},
	{"actions/storm", "Temporal actions in a storm", 50_000, 1, false, actionsInStorm},
	{"start/worker", "a new worker, one retry due", 5, 1, false, coldStart},
	{"start/cli", "the command line", 1000, 1, false, cliStart},

	{"width/100B", "a storm of 100 B bodies", 20_000, 1, false, intakeStorm(100)},
	{"width/64KiB", "a storm of 64 KiB bodies", 2000, 1, false, intakeStorm(64 * kib)},
	{"width/4MiB", "a storm of 4 MiB bodies", 50, 1, false, intakeStorm(4 * kib * kib)},
	{"width/slow", "a handler that takes 200 ms", 3000, 1, false, slowHandler},
	{"width/routes", "a storm over 200 routes", 20_000, 1, false, manyRoutes},
	{"width/go-tx", "a Go handler with a transaction, failing once", 10_000, 1, true, goHandler},
	{"width/drain", "a broker's dead letters", 10_000, 1, true, drainAndHandBack},
	{"width/transfer", "export and import", 20_000, 1, false, exportAndImport},
	{"width/single", "one message per intake request", 5000, 1, false, singleRequests},

	{"scale/waiting", "waiting messages", 1_000_000, 1, false, growWaiting},
	{"scale/parked", "parked messages", 1_000_000, 1, false, growParked},
	{"scale/plans", "plans, with autovacuum off", 50_000, 1, false, plans},
}

// Comparisons are the pairs of cases whose rates are compared, with Reprise's targets.
var Comparisons = []report.Comparison{
	{Workload: "Storm", Against: "River", Reprise: "storm/reprise", Peer: "storm/river", Must: 2, Goal: 5},
	{Workload: "Storm", Against: "a Temporal workflow each", Reprise: "storm/reprise", Peer: "each/temporal", Must: 100, Goal: 300},
	{Workload: "Storm from a topic", Against: "RocketMQ's retry, dedupe check", Reprise: "topic/reprise", Peer: "topic/consumer", Must: 1, Goal: 2},
	{Workload: "Storm from a topic", Against: "RocketMQ's retry, no dedupe", Reprise: "topic/reprise", Peer: "topic/unguarded"},
	{Workload: "Healthy traffic", Against: "push consumer, dedupe check", Reprise: "healthy/reprise", Peer: "healthy/consumer", Must: 2, Goal: 4},
	{Workload: "Healthy traffic", Against: "push consumer, no dedupe", Reprise: "healthy/reprise", Peer: "healthy/unguarded"},
	{Workload: "In order", Against: "orderly consumer", Reprise: "order/reprise", Peer: "order/orderly", Must: 5},
	{Workload: "In order, 1% failing", Against: "orderly consumer", Reprise: "order-failing/reprise", Peer: "order-failing/orderly", Must: 12},
	{Workload: "In order, instant handler", Against: "Reprise without order", Reprise: "order-cost/ordered", Peer: "order-cost/unordered", Must: 0.5},
	{Workload: "Redrive", Against: "River, JobRetryTx", Reprise: "redrive/reprise", Peer: "redrive/river", Must: 2, Goal: 5},
	{Workload: "Redrive", Against: "River, plain SQL", Reprise: "redrive/reprise", Peer: "redrive/river-sql"},
	{Workload: "A workflow each", Against: "a Temporal workflow each", Reprise: "each/reprise", Peer: "each/temporal", Must: 0.9, Goal: 2},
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
