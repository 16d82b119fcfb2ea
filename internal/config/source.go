package config

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
)

// DeadLetters names the groups whose dead-letter topics a route drains. Its Groups are sorted.
type DeadLetters source.DeadLetters

// patterns returns the pattern, or the names, which match only themselves.
func (d *DeadLetters) patterns() []string {
	switch {
	case d == nil:
		return nil
	case d.Pattern != "":
		return []string{d.Pattern}
	}
	return d.Groups
}

// overlap reports whether some group matches both patterns.
func overlap(a, b string) bool {
	firstA, firstB := strings.IndexByte(a, '*'), strings.IndexByte(b, '*')
	if firstA < 0 || firstB < 0 {
		aHoldsB, _ := path.Match(a, b) // * is the only special character that a checked pattern can have
		bHoldsA, _ := path.Match(b, a)
		return aHoldsB || bHoldsA
	}
	// With a star in each, a long enough name has room for both middles.
	endA, endB := a[strings.LastIndexByte(a, '*')+1:], b[strings.LastIndexByte(b, '*')+1:]
	return (strings.HasPrefix(a, b[:firstB]) || strings.HasPrefix(b, a[:firstA])) &&
		(strings.HasSuffix(endA, endB) || strings.HasSuffix(endB, endA))
}

type sourceSection struct {
	Consume     *consumeSection     `yaml:"consume"`
	DeadLetters *deadLettersSection `yaml:"dead_letters"`
}

type consumeSection struct {
	Topic string   `yaml:"topic"`
	Group string   `yaml:"group"`
	Tags  []string `yaml:"tags"`
	SQL   string   `yaml:"sql"`
	From  string   `yaml:"from"`
}

type deadLettersSection struct {
	Group   string   `yaml:"group"`
	Groups  []string `yaml:"groups"`
	Pattern string   `yaml:"pattern"`
	Topic   string   `yaml:"topic"`
}

func (s *sourceSection) build(at place, r *Route) {
	switch {
	case s == nil:
		r.Spec.Source = "HTTP intake"
	case count(s.Consume != nil, s.DeadLetters != nil) != 1:
		at.failf("give either consume: {topic: T, group: G} or dead_letters: {group: G}; a route with no source takes failures over HTTP")
	case s.Consume != nil:
		r.Consume = s.Consume.build(at.key("consume"))
		r.Spec.SetReads(route.Reads{Topic: r.Consume.Topic, Group: r.Consume.Group})
	default:
		r.DeadLetters = s.DeadLetters.build(at.key("dead_letters"))
		r.Spec.SetReads(route.Reads{DeadLettersOf: r.DeadLetters.patterns()})
	}
}

func (s *consumeSection) build(at place) *rocketmq.Subscription {
	sub := &rocketmq.Subscription{Topic: s.Topic, Group: s.Group, Tags: strings.Join(s.Tags, " || "), SQL: s.SQL, FromFirst: s.From != "last"}
	at.key("from").oneOf(cmp.Or(s.From, "first"), "first", "last")
	switch {
	case s.Topic == "" || s.Group == "":
		at.failf("give both a topic and a group, such as {topic: orders, group: order-svc}")
	case rocketmq.IsGroupTopic(s.Topic):
		at.key("topic").failf("%s belongs to a consumer group: to take its failures, use the source dead_letters: {group: G}", s.Topic)
	default:
		at.check(sub.Check())
	}
	return sub
}

func (s *deadLettersSection) build(at place) *DeadLetters {
	if count(s.Group != "", len(s.Groups) > 0, s.Pattern != "") != 1 {
		at.failf(`give one of group: G, groups: [G, H] or pattern: "order-*"`)
	}
	groups, where := slices.Compact(slices.Sorted(slices.Values(s.Groups))), at.key("groups")
	if s.Group != "" {
		groups, where = []string{s.Group}, at.key("group")
	}
	for _, group := range groups {
		checkGroup(where, group)
	}
	if s.Pattern != "" && rocketmq.CheckGroup(strings.ReplaceAll(s.Pattern, "*", "x")) != nil {
		at.key("pattern").failf(`a pattern is a group name in which * stands for any text, such as "order-*"; it is not a regular expression`)
	}
	if s.Topic != "" && at.key("topic").check(rocketmq.CheckTopic(s.Topic)) && len(groups) != 1 {
		at.key("topic").failf("a topic holds the dead letters of one group: name it, as in {topic: T, group: G}")
	}
	return &DeadLetters{Groups: groups, Pattern: s.Pattern, Topic: s.Topic}
}

func checkGroup(at place, group string) {
	if rocketmq.IsGroupTopic(group) {
		at.failf("%s is a topic: give the group's own name, without the part between the %% signs", group)
		return
	}
	at.check(rocketmq.CheckGroup(group))
}
