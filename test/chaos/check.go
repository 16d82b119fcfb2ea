package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"
)

const examplesShown = 3

// violation is a promise that was broken, and each case of that.
type violation struct {
	promise string
	cases   []string
}

func (v violation) String() string {
	return fmt.Sprintf("BROKEN %d times: %s\n      %s", len(v.cases), v.promise, strings.Join(v.cases[:min(len(v.cases), examplesShown)], "\n      "))
}

// What the checker holds Reprise to.
const (
	nothingLost  = "every acknowledged order ends done, parked, discarded or blocked by a parked one"
	storedOnce   = "a failed order is stored once, byte for byte, under one key"
	effectOnce   = "a transactional effect happens once if the order is done, and otherwise never"
	neverEarly   = "no retry comes early"
	withinLimit  = "no attempt goes past the limit"
	noRetrySpent = "only a handler's failure uses up a retry"
	onlyAsAsked  = "only what the operator asked for is discarded"
	inOrder      = "no order overtakes an earlier one of its account"
	proven       = "only what the Java consumer has handled is resolved"
	alwaysOwned  = "every waiting order has a running workflow"
	recovers     = "Reprise recovers by itself"
)

func (e *evidence) check() (violations []violation) {
	add := func(promise string, cases []string) {
		if len(cases) > 0 {
			violations = append(violations, violation{promise, cases})
		}
	}
	// each takes a check that says what is wrong with one order, if anything.
	each := func(promise string, stories []*story, check func(*story) string) {
		var cases []string
		for _, s := range stories {
			if wrong := check(s); wrong != "" {
				cases = append(cases, s.ID+" on "+s.Route+": "+wrong)
			}
		}
		add(promise, cases)
	}
	each(nothingLost, e.cases, (*story).checkEnding)
	each(storedOnce, e.cases, (*story).checkStorage)
	each(effectOnce, e.cases, (*story).checkEffects)
	each(neverEarly, e.cases, func(s *story) string { return s.checkWaits(e.wokenAt) })
	each(withinLimit, e.cases, (*story).checkLimit)
	each(noRetrySpent, e.cases, (*story).checkAttempts)
	add(noRetrySpent, e.checkBlame())
	each(onlyAsAsked, e.cases, (*story).checkDiscard)
	each(inOrder, e.cases, (*story).checkTurn)
	each(nothingLost, e.handedBack, (*story).checkHandledOrKept)
	each(proven, e.handedBack, (*story).checkProof)
	add(alwaysOwned, e.checkOwners())
	add(recovers, e.checkRecovery())
	return violations
}

// ending is "done", "parked" or "discarded" by the database's account, or says what else it found.
func (s *story) ending() string {
	var stored row
	if len(s.rows) > 0 {
		stored = s.rows[0]
	}
	switch {
	case stored.Waiting:
		return "still waiting"
	case stored.State != "" && stored.State != "resolved":
		return stored.State
	case s.marked:
		return "done"
	}
	return "lost"
}

func (s *story) checkEnding() string {
	switch ending := s.ending(); ending {
	case "parked", "discarded":
		return ""
	case "blocked":
		if !s.isBehindADeadLetter() {
			return "blocked by nothing"
		}
		return ""
	case "done":
		if !s.wasHandled() {
			return "marked done, but no call succeeded"
		}
		return ""
	default:
		return fmt.Sprintf("%s after %d calls", ending, len(s.calls))
	}
}

func (s *story) checkStorage() string {
	switch {
	case len(s.rows) > 1:
		return fmt.Sprintf("stored %d times", len(s.rows))
	case len(s.rows) == 1 && !bytes.Equal(s.rows[0].Body, s.body()):
		return "stored with another body"
	case slices.ContainsFunc(s.calls, func(c call) bool { return c.Key != s.calls[0].Key }):
		return "delivered under two keys"
	}
	return ""
}

func (s *story) checkEffects() string {
	want := 0
	if s.Route != httpRoute && s.ending() == "done" {
		want = 1
	}
	if s.effects != want {
		return fmt.Sprintf("%s with %d effects", s.ending(), s.effects)
	}
	return ""
}

// firstCalls gives the time at which each attempt first reached the handler.
func (s *story) firstCalls() map[int]time.Time {
	first := map[int]time.Time{}
	for _, c := range s.calls {
		if at, seen := first[c.Attempt]; !seen || c.At.Before(at) {
			first[c.Attempt] = c.At
		}
	}
	return first
}

func (s *story) checkWaits(wokenAt time.Time) string {
	first := s.firstCalls()
	for retry := 1; retry < s.allowed(); retry++ {
		at, made := first[retry+1]
		due := first[retry].Add(schedule[retry-1])
		if s.Sleeps {
			due = wokenAt
		}
		if made && at.Before(due) {
			return fmt.Sprintf("retry %d came %s early", retry, due.Sub(at))
		}
	}
	return ""
}

func (s *story) checkLimit() string {
	limit := min(s.allowed()+s.asked.redrives, s.Fails+1+s.blamed())
	for _, c := range s.calls {
		if c.Attempt > limit {
			return fmt.Sprintf("attempt %d of at most %d", c.Attempt, limit)
		}
	}
	return ""
}

// checkAttempts compares the recorded attempts with the handler's calls.
func (s *story) checkAttempts() string {
	first := s.firstCalls()
	for _, stored := range s.rows {
		for i, a := range stored.Attempts {
			_, made := first[a.Number]
			switch {
			case a.Number != i+1:
				return fmt.Sprintf("attempt %d is not recorded", i+1)
			case a.isBlame():
			case a.Outcome != "succeeded" && !strings.Contains(a.Error, declined):
				return fmt.Sprintf("attempt %d is recorded as %s: %s", a.Number, a.Outcome, a.Error)
			case !made:
				return fmt.Sprintf("attempt %d never reached the handler", a.Number)
			}
		}
		if stored.State != "" && stored.State != "blocked" && len(stored.Attempts) < s.allowed() {
			return fmt.Sprintf("parked after %d of %d attempts", len(stored.Attempts), s.allowed())
		}
	}
	return ""
}

// isBlame reports whether the attempt was counted because three processes stopped over its message, as the guarantees allow.
func (a attempt) isBlame() bool {
	return a.Outcome == "unknown" && strings.Contains(a.Error, "stopped at least three times")
}

func (s *story) blamed() (attempts int) {
	for _, stored := range s.rows {
		for _, a := range stored.Attempts {
			if a.isBlame() {
				attempts++
			}
		}
	}
	return attempts
}

// checkBlame lets the faults hit one message three times by chance, but not one in a thousand.
func (e *evidence) checkBlame() (cases []string) {
	for _, s := range e.cases {
		if s.blamed() > 0 {
			cases = append(cases, s.ID+" is blamed for the faults")
		}
	}
	if len(cases) <= len(e.cases)/1000 {
		return nil
	}
	return cases
}

func (s *story) checkDiscard() string {
	if s.ending() == "discarded" && s.asked.discards == 0 {
		return "discarded unasked"
	}
	return ""
}

func (e *evidence) checkOwners() (cases []string) {
	for _, o := range e.owners {
		if !o.running {
			cases = append(cases, fmt.Sprintf("%d orders wait for the workflow %q", o.Messages, o.Workflow))
		}
	}
	return cases
}

func (e *evidence) checkRecovery() (cases []string) {
	if e.unsettled != nil {
		cases = append(cases, e.unsettled.Error())
	}
	for _, name := range e.crashed {
		cases = append(cases, name+" crashed; see its log")
	}
	return cases
}

// repeats counts the HTTP calls that made an attempt over again, and the orders that succeeded more than once.
func (e *evidence) repeats() (calls, orders int) {
	for _, s := range e.cases {
		if s.Route != httpRoute {
			continue
		}
		calls += len(s.calls) - len(s.firstCalls())
		if successes := slices.DeleteFunc(slices.Clone(s.calls), func(c call) bool { return c.Attempt <= s.Fails }); len(successes) > 1 {
			orders++
		}
	}
	return calls, orders
}

// reachedBy counts the orders that a handler had seen by then. Few mean that the faults had little to break.
func (e *evidence) reachedBy(then time.Time) (n int) {
	for _, s := range e.cases {
		if len(s.calls) > 0 && s.calls[0].At.Before(then) {
			n++
		}
	}
	return n
}

func (e *evidence) summary() string {
	endings := map[string]int{}
	effects, redriven, blamed := 0, 0, 0
	for _, s := range e.cases {
		endings[s.ending()]++
		blamed += s.blamed()
		if effects += s.effects; len(s.firstCalls()) > s.allowed() {
			redriven++
		}
	}
	calls, orders := e.repeats()
	return fmt.Sprintf("%d done, %d parked, %d discarded, %d blocked; %d redriven; %d transactional effects; %d owners checked\n"+
		"  HTTP repeats: %d calls; %d orders succeeded more than once; %d retries were lost to three stops",
		endings["done"], endings["parked"], endings["discarded"], endings["blocked"], redriven, effects, len(e.owners),
		calls, orders, blamed)
}
