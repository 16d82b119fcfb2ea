package rocketmq

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
)

// Subscription says what [Consume] reads.
type Subscription struct {
	Topic, Group string
	// Tags keeps only messages with one of these tags: "paid || refunded". Empty or "*" keeps all.
	Tags string
	// SQL is an SQL92 filter on properties, in place of Tags. The broker needs enablePropertyFilter=true.
	SQL string
	// FromFirst starts a new group at the oldest message kept. Otherwise a group that has no offset in the topic
	// starts at its end. Either way, queues that are added later are read from their start.
	FromFirst bool
	// Broadcast gives every Instance every message. Each keeps its offsets on the broker, in a group of its
	// own named Group-Instance, so it carries on after a restart on any machine.
	Broadcast bool
	// Instance is the stable name that Broadcast needs.
	Instance string
	// DeadLettersOf, if set, says that Topic is where a cloud saves that group's dead letters.
	DeadLettersOf string
}

// Check returns an [ErrInvalid] for a subscription that no broker could serve. It makes no request.
func (s Subscription) Check() error {
	switch {
	case s.SQL != "" && len(s.tags()) > 0:
		return fmt.Errorf("%w: a subscription has tags or an SQL92 filter, not both; write the tags into the filter as TAGS IN ('a', 'b')", ErrInvalid)
	case strings.ContainsAny(strings.ReplaceAll(s.Tags, "||", ""), ",|"):
		// Read as one odd tag, this would skip every message.
		return fmt.Errorf(`%w: separate tags with ||, as in "paid || refunded"`, ErrInvalid)
	case s.Broadcast && s.Instance == "":
		return fmt.Errorf("%w: a broadcast subscription needs an instance name that stays the same across restarts", ErrInvalid)
	}
	return errors.Join(CheckTopic(s.Topic), CheckGroup(s.BrokerGroup()))
}

// BrokerGroup is the group that the broker sees.
func (s Subscription) BrokerGroup() string {
	if s.Broadcast {
		return s.Group + "-" + strings.ReplaceAll(s.Instance, ".", "_") // host names make good instance names
	}
	return s.Group
}

// tags is empty when every tag is wanted.
func (s Subscription) tags() []string {
	var tags []string
	for tag := range strings.SplitSeq(s.Tags, "||") {
		if tag = strings.TrimSpace(tag); tag != "" {
			tags = append(tags, tag)
		}
	}
	if slices.Contains(tags, "*") {
		return nil
	}
	return tags
}

// filter is one topic's subscription in the broker's terms.
type filter struct {
	Topic      string   `json:"topic"`
	Type       string   `json:"expressionType"`
	Expression string   `json:"subString"`
	Tags       []string `json:"tagsSet,omitempty"`
	TagHashes  []int32  `json:"codeSet,omitempty"`
	// Version stays zero, so that it never displaces the filter of another client in the group. Our pulls
	// carry their own.
	Version int64 `json:"subVersion"`
}

func everything(topic string) filter { return filter{Topic: topic, Type: "TAG", Expression: "*"} }

func (s Subscription) filter() filter {
	f := everything(s.Topic)
	if s.SQL != "" {
		f.Type, f.Expression = "SQL92", s.SQL
	} else if f.Tags = s.tags(); f.Tags != nil {
		f.Expression = strings.Join(f.Tags, "||")
	}
	for _, tag := range f.Tags {
		f.TagHashes = append(f.TagHashes, javaHash(tag))
	}
	return f
}

// keeps repeats the tag test, because the broker compares only hashes.
func (f filter) keeps(r record) bool {
	return f.Tags == nil || slices.Contains(f.Tags, r.properties[propertyTag])
}

func javaHash(s string) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(s)) {
		hash = 31*hash + int32(unit)
	}
	return hash
}

// sameAs reports whether two filters on one topic select the same messages.
func (f filter) sameAs(other filter) bool {
	if f.Type == "SQL92" || other.Type == "SQL92" {
		return f.Type == other.Type && slices.Equal(strings.Fields(f.Expression), strings.Fields(other.Expression))
	}
	return slices.Equal(f.tagSet(), other.tagSet())
}

func (f filter) tagSet() []string {
	tags := Subscription{Tags: f.Expression}.tags()
	slices.Sort(tags)
	return slices.Compact(tags)
}
