package main

import (
	"fmt"
	"slices"
)

// checkTurn compares an order with those that were sent before it for its account. Before its handler is first
// called, each of them must have had its effect, or the operator must have asked to discard it.
func (s *story) checkTurn() string {
	for _, earlier := range s.earlier {
		freedAt := earlier.effectAt
		if earlier.effects == 0 {
			freedAt = earlier.asked.firstDiscardAt
		}
		if slices.ContainsFunc(s.calls, func(c call) bool { return freedAt.IsZero() || c.At.Before(freedAt) }) {
			return fmt.Sprintf("delivered before %s, which is %s", earlier.ID, earlier.ending())
		}
	}
	return ""
}

// isBehindADeadLetter reports whether the order has a reason to be blocked.
func (s *story) isBehindADeadLetter() bool {
	return slices.ContainsFunc(s.earlier, func(earlier *story) bool { return earlier.ending() == "parked" })
}
