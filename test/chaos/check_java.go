package main

import (
	"fmt"
	"slices"
)

// A Java order can be stored more than once, since RocketMQ itself repeats deliveries and so dead letters.

func (s *story) wasHandled() bool {
	return slices.ContainsFunc(s.calls, func(c call) bool { return c.Attempt > s.Fails })
}

// checkHandledOrKept accepts an unconfirmed hand-back, which is in the DLQ for a person to look at.
func (s *story) checkHandledOrKept() string {
	kept := func(r row) bool { return slices.Contains([]string{"parked", "discarded", "handed_back"}, r.State) }
	if s.wasHandled() || slices.ContainsFunc(s.rows, kept) {
		return ""
	}
	return fmt.Sprintf("neither handled nor kept after %d deliveries", len(s.calls))
}

func (s *story) checkProof() string {
	finished := func(r row) bool { return r.State == "resolved" || r.State == "" && !r.Waiting }
	if !s.wasHandled() && slices.ContainsFunc(s.rows, finished) {
		return fmt.Sprintf("finished, though all %d deliveries failed", len(s.calls))
	}
	return ""
}

func (e *evidence) javaSummary() string {
	states := map[string]int{}
	for _, s := range e.handedBack {
		for _, r := range s.rows {
			states[r.State]++
		}
	}
	return fmt.Sprintf("Java's dead letters: %d confirmed, %d unconfirmed, %d parked, %d discarded",
		states["resolved"], states["handed_back"], states["parked"], states["discarded"])
}
