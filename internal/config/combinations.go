package config

import (
	"maps"
	"slices"
	"strings"
)

// Every pattern is compared with every name and pattern, so their numbers are bounded.
const (
	maxRoutes        = 2000
	maxDrainedGroups = 10_000
)

// wiring says which route reads what. Routes are known by their place in the list.
type wiring struct {
	routes []Route
	// readers are by topic; consumer and namedDrainer are by group.
	readers                map[string][]int
	consumer, namedDrainer map[string]int
	patterned              []int
}

// checkCombinations refuses routes that are each sound but cannot run as they stand together.
func checkCombinations(at place, cfg *Config) {
	drained := 0
	for _, r := range cfg.Routes {
		drained += len(r.DeadLetters.patterns())
	}
	if len(cfg.Routes) > maxRoutes || drained > maxDrainedGroups {
		at.failf("a file can have %d routes that drain %d groups by name, not %d and %d", maxRoutes, maxDrainedGroups, len(cfg.Routes), drained)
		return
	}
	for _, r := range cfg.Routes {
		switch cluster, known := cfg.Clusters[r.Spec.Cluster]; {
		case !known:
			at.key(r.Spec.Name).key("cluster").failf("there is no cluster %q: add it under clusters", r.Spec.Cluster)
		case r.NeedsBroker() && len(cluster.NameServers) == 0:
			at.key(r.Spec.Name).failf("this route needs RocketMQ, but no name server is set: " +
				"export ROCKETMQ_NAMESRV, or set rocketmq.name_servers")
		}
	}
	for _, cluster := range slices.Sorted(maps.Keys(cfg.Clusters)) {
		checkWiring(at, cfg.RoutesOn(cluster))
	}
}

// checkWiring takes the routes of one cluster. Topics and groups of the same name on another are not the same.
func checkWiring(at place, routes []Route) {
	w := wiring{routes: routes, readers: map[string][]int{}, consumer: map[string]int{}, namedDrainer: map[string]int{}}
	for i, r := range routes {
		at := at.key(r.Spec.Name)
		if r.Consume != nil {
			w.addConsumer(at.key("source").key("consume").key("group"), i)
		}
		if r.DeadLetters != nil {
			w.addDrainer(at.key("source").key("dead_letters"), i)
		}
	}
	w.checkLoops(at)
}

func (w *wiring) addConsumer(at place, i int) {
	sub := w.routes[i].Consume
	if other, taken := w.consumer[sub.Group]; taken {
		at.failf("route %q also consumes as %s, so each would get only part of the messages: give each route its own group", w.routes[other].Spec.Name, sub.Group)
	}
	w.consumer[sub.Group] = i
	w.readers[sub.Topic] = append(w.readers[sub.Topic], i)
}

func (w *wiring) addDrainer(at place, i int) {
	refuse := func(other int, what string) {
		at.failf("route %q also drains %s: a group's dead letters can go to only one route", w.routes[other].Spec.Name, what)
	}
	own := w.routes[i].DeadLetters
	if own.Topic != "" {
		w.readers[own.Topic] = append(w.readers[own.Topic], i)
	}
	for _, group := range own.Groups {
		if other, taken := w.drainer(group); taken {
			refuse(other, group)
		}
		w.namedDrainer[group] = i
	}
	if own.Pattern == "" {
		return
	}
	for other, r := range w.routes[:i] {
		if slices.ContainsFunc(r.DeadLetters.patterns(), func(theirs string) bool { return overlap(theirs, own.Pattern) }) {
			refuse(other, "groups that match "+own.Pattern)
			break
		}
	}
	w.patterned = append(w.patterned, i)
}

// drainer returns the route that takes a group's dead letters.
func (w *wiring) drainer(group string) (int, bool) {
	if i, found := w.namedDrainer[group]; found {
		return i, true
	}
	for _, i := range w.patterned {
		if overlap(w.routes[i].DeadLetters.Pattern, group) {
			return i, true
		}
	}
	return 0, false
}

// fedBy lists the routes at which a route's deliveries can arrive as new messages.
// A hand-back that returns to its own route is not new: it continues its record.
func (w *wiring) fedBy(from int) []int {
	r := w.routes[from]
	if r.HandBack == nil {
		return w.readers[r.Topic]
	}
	var fed []int
	if r.HandBack.Origin {
		for i, other := range w.routes {
			if other.Consume != nil && slices.ContainsFunc(r.DeadLetters.patterns(), func(p string) bool { return overlap(p, other.Consume.Group) }) {
				fed = append(fed, i)
			}
		}
		return fed
	}
	if i, found := w.consumer[r.HandBack.Group]; found {
		fed = append(fed, i)
	}
	if i, found := w.drainer(r.HandBack.Group); found && i != from {
		fed = append(fed, i)
	}
	return fed
}

// checkLoops reports the first circle of routes that a depth-first walk finds.
func (w *wiring) checkLoops(at place) {
	cleared := make([]bool, len(w.routes))
	var trail []int
	var walk func(from int) (circle []int)
	walk = func(from int) []int {
		if cleared[from] {
			return nil
		}
		if start := slices.Index(trail, from); start >= 0 {
			return trail[start:]
		}
		trail = append(trail, from)
		for _, to := range w.fedBy(from) {
			if circle := walk(to); circle != nil {
				return circle
			}
		}
		trail, cleared[from] = trail[:len(trail)-1], true
		return nil
	}
	for i := range w.routes {
		if circle := walk(i); circle != nil {
			first := w.routes[circle[0]].Spec.Name
			var steps []string
			for _, member := range circle {
				steps = append(steps, "route "+w.routes[member].Spec.Name, w.routes[member].Spec.Target)
			}
			at.key(first).key("target").failf("messages would loop (%s -> route %s): deliver to something that does not lead back to the source",
				strings.Join(steps, " -> "), first)
			return
		}
	}
}
