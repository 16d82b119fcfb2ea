package store_test

import (
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

func (m *model) intake() {
	failures := make([]store.Outcome, 1+m.random.IntN(5))
	for i := range failures {
		failures[i] = outcome(m.arrival(), pick(m, failed("timeout"), failed("declined"), parkedAs(route.Permanent)))
	}
	for i, admission := range must(m.Admit(m.ctx, failures))(m.database) {
		name := failures[i].Message.ID
		if _, taken := m.keys[name]; taken {
			require.Equal(m.t, store.KeyDuplicate, admission.State, name)
			continue
		}
		require.Equal(m.t, store.KeyWon, admission.State, name)
		m.store(admission.ID, name, failures[i].Result)
	}
}

func (m *model) firstDelivery() {
	c, claim := m.arrival(), store.NewClaim(forever)
	name := c.Message.ID
	answer := must(m.ClaimKeys(m.ctx, []store.KeyClaim{{Key: c.Key, Content: c.Content, Claim: claim}}))(m.database)[0]
	if _, taken := m.keys[name]; taken {
		require.Equal(m.t, store.KeyDuplicate, answer.State, name)
		return
	}
	require.Equal(m.t, store.KeyAnswer{State: store.KeyWon}, answer, name)
	c.Token = claim.Token
	result := pick(m, succeeded, failed("timeout"), route.Result{})
	require.Equal(m.t, []bool{true}, must(m.RecordOutcomes(m.ctx, []store.Outcome{outcome(c, result)}))(m.database))
	switch result.Outcome {
	case route.Succeeded:
		m.keys[name] = nil
	case route.Failed:
		m.store(value[int64](m.database, `select max(id) from reprise.messages where message_id = $1`, name), name, result)
	}
}

// dispatch ends the gathering of cohorts that no attempt has begun on, as only those gather in the product.
func (m *model) dispatch() {
	split := m.chance()
	for _, name := range []string{"orders", "emails"} {
		must(m.Assign(m.ctx, name, store.Bucket{}, store.Bucket{}, func(cohorts []store.Gathering, _ store.Budget) (p store.Plan) {
			byKind := map[store.Kind][]store.Gathering{}
			for _, c := range cohorts {
				switch {
				case c.HasWorkflow:
				case split:
					p.Split = append(p.Split, c)
				default:
					byKind[c.Kind] = append(byKind[c.Kind], c)
				}
			}
			for _, c := range cohorts {
				if group := byKind[c.Kind]; c.HasWorkflow && len(group) > 0 && !group[0].HasWorkflow {
					byKind[c.Kind] = slices.Insert(group, 0, c)
				}
			}
			p.Shared = slices.Collect(maps.Values(byKind))
			return p
		}))(m.database)
	}
}

func (m *model) begin() {
	first := m.one((*letter).idle)
	if first == nil {
		return
	}
	m.dispatch()
	cohort := m.cohortOf(first.id)
	var chosen []int64
	claim, claimed := m.claim(cohort, func(id int64) bool {
		if id == first.id || m.chance() {
			chosen = append(chosen, id)
		}
		return slices.Contains(chosen, id)
	})
	require.Len(m.t, claimed, len(chosen))
	require.Contains(m.t, chosen, first.id)
	for _, c := range claimed {
		l := m.one(func(l *letter) bool { return l.id == c.Entry.ID })
		require.True(m.t, l.idle(), "%+v was claimed", l)
		require.Equal(m.t, []any{l.name, len(l.outcomes) + 1}, []any{string(c.Message.Body), c.Message.Attempt})
		l.attempt = c
	}
	m.attempts, m.claims = append(m.attempts, claimed...), append(m.claims, claim)
}

func (m *model) finish() {
	var outcomes []store.Outcome
	held := route.Result{Outcome: route.Held, Error: "refused", Cause: "refused"}
	m.attempts = slices.DeleteFunc(m.attempts, func(c *store.Claimed) bool {
		ends := m.chance()
		if ends {
			outcomes = append(outcomes, outcome(c, pick(m, succeeded, succeeded, handedBack, handedBack, failed("timeout"),
				failed("declined"), held, route.Result{}, parkedAs(route.Permanent))))
		}
		return ends
	})
	for i, applied := range must(m.RecordOutcomes(m.ctx, outcomes))(m.database) {
		l := m.one(func(l *letter) bool { return l.attempt == outcomes[i].Claimed })
		require.Equal(m.t, l != nil, applied, "whether the claim on %d held", outcomes[i].Entry.ID)
		result := outcomes[i].Result
		if l == nil {
			continue
		}
		if l.attempt = nil; result.Outcome != "" {
			l.outcomes = append(l.outcomes, string(result.Outcome))
		}
		switch {
		case result.Outcome == route.Succeeded:
			l.state = map[string]string{"waiting": "done", "redriving": "resolved"}[l.state]
		case result.Outcome == route.HandedBack:
			l.state = "handed_back"
		case result.Park != "":
			l.park()
		case result.Outcome == route.Failed:
			l.fail()
		}
	}
}

func (m *model) lapse() {
	if len(m.claims) == 0 {
		return
	}
	claim := pick(m, m.claims...)
	m.exec(`update reprise.claims set lease_until = now() - interval '1 second' where id = $1`, claim.Token)
	m.claim(claim.Cohort, func(int64) bool { return false })
	for _, l := range m.letters {
		if l.attempt != nil && l.attempt.Token == claim.Token {
			l.attempt = nil
		}
	}
}

// bulk checks a bulk change's count against the chosen messages that change accepts.
func (m *model) bulk(state string, call func(store.Filter) (view.BulkResult, error), change func(*letter) bool) {
	chosen, f := m.some()
	f.State = state
	changed := slices.DeleteFunc(chosen, func(l *letter) bool { return !change(l) })
	require.EqualValues(m.t, len(changed), must(call(f))(m.database).Changed)
}

func (m *model) park() {
	m.bulk("", func(f store.Filter) (view.BulkResult, error) { return m.ParkWaiting(m.ctx, f, oncall) }, func(l *letter) bool {
		idle := l.idle()
		if idle {
			l.park()
		}
		return idle
	})
}

func (m *model) retryNow() {
	m.bulk("", func(f store.Filter) (view.BulkResult, error) { return m.RetryNow(m.ctx, f, oncall) }, (*letter).idle)
}

// byHand is a discard or a restore of the messages in one state.
func (m *model) byHand(from, to string, call func(store.Filter) (view.BulkResult, error)) {
	m.bulk(from, call, func(l *letter) bool {
		if l.state != from {
			return false
		}
		l.endHandBack("unknown")
		l.state, l.wasParked = to, true
		if to == "parked" {
			l.job = 0
			m.retake(l, from)
		}
		return true
	})
}

// retake gives a hand-back that is unfinished again its key, unless another message has that.
func (m *model) retake(l *letter, from string) {
	if _, taken := m.keys[l.name]; !taken && from == "handed_back" {
		m.keys[l.name] = l
	}
}

func (m *model) discard() {
	m.byHand(pick(m, "parked", "parked", "handed_back"), "discarded",
		func(f store.Filter) (view.BulkResult, error) { return m.Discard(m.ctx, f, oncall) })
}

func (m *model) restore() {
	m.byHand(pick(m, "discarded", "handed_back"), "parked",
		func(f store.Filter) (view.BulkResult, error) { return m.Restore(m.ctx, f, oncall) })
}

func (m *model) redriveByJob() {
	chosen, f := m.some()
	chosen = slices.DeleteFunc(chosen, func(l *letter) bool { return l.state != "parked" })
	newRound := m.chance()
	job, err := m.redrive(f, store.JobOptions{NewRound: newRound}, m.chance())
	if len(chosen) == 0 {
		require.ErrorIs(m.t, err, store.ErrNothingSelected)
		return
	}
	require.NoError(m.t, err)
	for _, l := range chosen {
		l.redrive(newRound, job)
	}
}

func (m *model) withdraw() {
	first := m.one(func(l *letter) bool { return l.state == "redriving" && l.job != 0 })
	if first == nil {
		return
	}
	job := first.job
	require.NoError(m.t, m.ChangeJobs(m.ctx, func(tx store.JobTx) error { return must(tx.Lock(m.ctx, job))(m.database).Withdraw(m.ctx) }))
	for _, l := range m.letters {
		if l.job == job && l.idle() && l.retry == 0 {
			l.state, l.job = "parked", 0
		}
	}
}

func (m *model) editAndRedrive() {
	l := m.one(func(l *letter) bool { return l.state == "parked" })
	if l == nil {
		return
	}
	edit := store.Edit{Generation: m.show(l.id).Generation, Redrive: &store.Redrive{NewRound: m.chance()},
		Apply: func(message *reprise.Message) error {
			message.Properties["edits"] += "+"
			return nil
		}}
	require.NoError(m.t, m.Edit(m.ctx, l.id, edit, oncall))
	l.redrive(edit.Redrive.NewRound, 0)
}

func (m *model) comeBack() {
	chosen, _ := m.some()
	// Only a hand-back has a stamp to return with.
	chosen = slices.DeleteFunc(chosen, func(l *letter) bool { return l.state == "resolved" && !l.confirmed })
	if l := m.one(func(l *letter) bool { return l.state == "handed_back" }); l != nil {
		// Twice, as a broker can deliver it.
		chosen = append(chosen, l, l)
	}
	returns := make([]store.Return, len(chosen))
	for i, l := range chosen {
		returns[i] = store.Return{Record: l.id, Key: m.message("", l.name).Key, Attempt: int32(len(l.outcomes)), Result: failed("returned")}
	}
	for i, state := range must(m.RecordReturns(m.ctx, returns, route.Decide))(m.database) {
		l := chosen[i]
		if l.state != "handed_back" && l.state != "resolved" {
			require.Equal(m.t, store.ReturnStale, state)
			continue
		}
		require.Contains(m.t, []store.ReturnState{store.ReturnWaiting, store.ReturnParked}, state)
		l.outcomes[len(l.outcomes)-1], l.confirmed = "failed", false
		m.retake(l, "handed_back")
		l.fail()
	}
}

// endHandBacks has every hand-back confirmed, or lost by its broker.
func (m *model) endHandBacks() {
	confirmed := m.chance()
	for _, name := range []string{"orders", "emails"} {
		at := handedBack.StoredAt
		all := store.Stretch{RetryTopic: store.RetryTopic{Route: name, Broker: at.Broker, Topic: at.Topic}, Below: at.Offset + 1}
		if !confirmed {
			require.NoError(m.t, m.ParkExpired(m.ctx, all, "deleted"))
			continue
		}
		require.NoError(m.t, m.MarkRead(m.ctx, all))
		require.NoError(m.t, m.ConfirmRead(m.ctx, all.RetryTopic, time.Now().Add(time.Hour), nil))
	}
	for _, l := range m.letters {
		switch {
		case l.state != "handed_back":
		case confirmed:
			l.endHandBack("succeeded")
			l.state, l.confirmed = "resolved", true
		default:
			l.endHandBack("failed")
			m.retake(l, "handed_back")
			l.park()
		}
	}
}

func (m *model) expiry() {
	keep := store.Retention{Dedupe: pick(m, 0, forever), History: pick(m, 0, forever), Discarded: pick(m, 0, forever)}
	m.expire(keep)
	m.letters = slices.DeleteFunc(m.letters, func(l *letter) bool {
		gone := (l.state == "done" || l.state == "resolved") && keep.History == 0 || l.state == "discarded" && keep.Discarded == 0
		if gone && m.keys[l.name] == l {
			m.keys[l.name] = nil
		}
		return gone
	})
	maps.DeleteFunc(m.keys, func(_ string, l *letter) bool {
		return keep.Dedupe == 0 && (l == nil || slices.Contains([]string{"done", "resolved", "handed_back"}, l.state))
	})
}

func (m *model) tally() { require.NoError(m.t, m.Tally(m.ctx)) }
