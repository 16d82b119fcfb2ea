package route

import (
	"fmt"
	"strings"
)

// GroupProperty names the consumer group whose dead letter a stored message was. It never goes to a broker.
const GroupProperty = "REPRISE_GROUP"

// Reads says what a route takes from RocketMQ. It is zero for a route that is only handed failures.
type Reads struct {
	// Topic is consumed as Group.
	Topic string `json:"topic,omitempty"`
	Group string `json:"group,omitempty"`
	// DeadLettersOf names the groups whose dead letters are drained. In a name, * stands for any text.
	DeadLettersOf []string `json:"dead_letters_of,omitempty"`
}

// SetReads records what the route reads, and describes that in Source.
func (s *Spec) SetReads(r Reads) {
	s.Reads = r
	if r.Topic != "" {
		s.Source = fmt.Sprintf("topic %s as group %s", r.Topic, r.Group)
	} else {
		s.Source = "dead letters of " + strings.Join(r.DeadLettersOf, ", ")
	}
}
