package config

import (
	"cmp"
	"slices"
	"time"

	"github.com/reprise-mq/reprise/internal/intake/send"
	"github.com/reprise-mq/reprise/internal/redrive"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/tlsfiles"
)

// Route is a route's settings and its two ends. It has at most one source and
// exactly one target.
type Route struct {
	Spec route.Spec

	Consume     *rocketmq.Subscription
	DeadLetters *DeadLetters

	HTTP     *HTTP
	HandBack *HandBack
	// Topic is the topic to republish to, or empty.
	Topic string

	AutoRedrive []redrive.Rule

	// Fingerprint changes with its settings, and with the content of the files that they name.
	Fingerprint string
}

// NeedsBroker reports whether either end is RocketMQ.
func (r Route) NeedsBroker() bool { return r.Consume != nil || r.DeadLetters != nil || r.HTTP == nil }

type routeSection struct {
	Cluster        string         `yaml:"cluster"`
	Source         *sourceSection `yaml:"source"`
	Target         targetSection  `yaml:"target"`
	Retry          retrySection   `yaml:"retry"`
	Dedupe         dedupeSection  `yaml:"dedupe"`
	Order          orderSection   `yaml:"order"`
	Concurrency    int            `yaml:"concurrency" range:"positive"`
	Rate           float64        `yaml:"rate"`
	UnsafeToRepeat bool           `yaml:"unsafe_to_repeat"`
	Cohort         cohortSection  `yaml:"cohort"`
	Breaker        breakerSection `yaml:"breaker"`
	Lease          time.Duration  `yaml:"lease" range:"positive"`
	ParkedWait     time.Duration  `yaml:"parked_wait" range:"positive"`
	AutoRedrive    []redrive.Rule `yaml:"auto_redrive"`
}

type dedupeSection struct {
	Key        string `yaml:"key"`
	OnConflict string `yaml:"on_conflict"`
}

type orderSection struct {
	Key    string `yaml:"key"`
	OnPark string `yaml:"on_park"`
}

type cohortSection struct {
	MaxSize int     `yaml:"max_size" range:"positive"`
	Burst   int     `yaml:"burst" range:"positive"`
	Rate    float64 `yaml:"rate" range:"positive"`
}

type breakerSection struct {
	Disabled  bool          `yaml:"disabled"`
	Threshold int           `yaml:"threshold" range:"positive"`
	MaxHold   time.Duration `yaml:"max_hold" range:"positive"`
}

func (s routeSection) build(at place, name, taskQueue string) Route {
	r := Route{Spec: route.Spec{Name: name, TaskQueue: taskQueue, Cluster: s.Cluster, UnsafeToRepeat: s.UnsafeToRepeat}}
	if !at.check(r.Spec.Validate()) {
		return r
	}
	if name == send.ServiceRoute {
		at.failf("Reprise keeps this name for messages that `reprise send` could not publish: choose another")
	}
	// Checking after each setting ties a refusal to that setting's line.
	set := func(at place, change func(*route.Spec)) {
		changed := r.Spec
		if change(&changed); at.check(changed.Validate()) {
			r.Spec = changed
		}
	}
	set(at.key("concurrency"), func(spec *route.Spec) { spec.Concurrency = s.Concurrency })
	set(at.key("rate"), func(spec *route.Spec) { spec.Rate = s.Rate })
	set(at.key("lease"), func(spec *route.Spec) { spec.Lease = s.Lease })
	set(at.key("parked_wait"), func(spec *route.Spec) { spec.ParkedWait = s.ParkedWait })
	set(at.key("cohort"), func(spec *route.Spec) { spec.Cohort = route.Cohort(s.Cohort) })
	set(at.key("breaker"), func(spec *route.Spec) { spec.Breaker = route.Breaker(s.Breaker) })
	set(at.key("dedupe").key("key"), func(spec *route.Spec) { spec.Dedupe = s.Dedupe.build(at.key("dedupe")) })
	set(at.key("order").key("key"), func(spec *route.Spec) { spec.Order = s.Order.build(at.key("order")) })
	var tlsFiles []*tlsfiles.Files
	if http := s.Target.HTTP; http != nil {
		r.Spec.Adaptive, tlsFiles = true, http.tlsFiles()
		set(at.key("target").key("http").key("timeout"), func(spec *route.Spec) { spec.Timeout = http.Timeout })
	}
	r.Spec.Policy, r.Spec.Rules = s.Retry.build(at.key("retry"))
	s.Source.build(at.key("source"), &r)
	s.Target.build(at.key("target"), &r)
	if s.Cluster != "" {
		r.Spec.Source += ", on cluster " + s.Cluster
	}
	if s.Order.Key == route.ByQueue && s.Source == nil {
		at.key("order").key("key").failf("failures that are posted over HTTP have no queue: order them by keys, property:NAME or json:PATH")
	}
	if len(s.AutoRedrive) > maxRules {
		at.key("auto_redrive").failf("a route can have %d rules, not %d", maxRules, len(s.AutoRedrive))
		return r
	}
	for i, rule := range s.AutoRedrive {
		rule.Route = name
		if slices.ContainsFunc(r.AutoRedrive, func(earlier redrive.Rule) bool { return earlier.Name() == rule.Name() }) {
			at.key("auto_redrive").item(i).failf("an earlier rule has the same conditions: keep one of them")
		}
		r.AutoRedrive = append(r.AutoRedrive, rule)
	}
	r.Spec, r.Fingerprint = r.Spec.WithDefaults(), fingerprint(s, tlsFiles...)
	return r
}

func (s dedupeSection) build(at place) route.Dedupe {
	at.key("on_conflict").oneOf(cmp.Or(s.OnConflict, "park"), "park", "duplicate")
	if s.OnConflict != "" && s.Key == "" {
		at.key("on_conflict").failf("only messages with a business key can conflict: set key too, or remove this")
	}
	return route.Dedupe{Key: s.Key, ConflictIsDuplicate: s.OnConflict == "duplicate"}
}

func (s orderSection) build(at place) route.Order {
	at.key("on_park").oneOf(cmp.Or(s.OnPark, "block"), "block", "continue")
	return route.Order{Key: s.Key, PassParked: s.OnPark == "continue"}
}
