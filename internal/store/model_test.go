package store_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

// letter is what the model knows of a stored message. It is written without package lifecycle, so that it can disagree.
type letter struct {
	id          int64
	name, state string
	outcomes    []string
	retry       int
	once        bool
	wasParked   bool
	confirmed   bool
	job         int64
	// attempt is the live claim on it, if there is one.
	attempt *store.Claimed
}

func (l *letter) inBacklog() bool { return l.state == "waiting" || l.state == "redriving" }
func (l *letter) idle() bool      { return l.inBacklog() && l.attempt == nil }

func (l *letter) park() { l.state, l.wasParked = "parked", true }

func (l *letter) wait() {
	l.state = "waiting"
	if l.wasParked {
		l.state = "redriving"
	}
}

// fail applies the policy after a failure.
func (l *letter) fail() {
	if l.once || l.retry >= maxRetries {
		l.park()
		return
	}
	l.retry++
	l.wait()
}

func (l *letter) redrive(newRound bool, job int64) {
	l.state, l.retry, l.once, l.job = "redriving", 0, !newRound, job
}

// endHandBack rewrites the last outcome if the message is handed back.
func (l *letter) endHandBack(outcome string) {
	if l.state == "handed_back" {
		l.outcomes[len(l.outcomes)-1] = outcome
	}
}

// model is a few maps that take the same steps as a real store.
type model struct {
	*database
	random  *rand.Rand
	letters []*letter
	// keys has the names whose dedupe key is taken, each with the message that has it or, after a first delivery, nil.
	keys  map[string]*letter
	names int
	// attempts are all that have begun and not ended, including those whose claim has lapsed.
	attempts []*store.Claimed
	claims   []*store.Claim
}

func (m *model) chance() bool { return m.random.IntN(2) == 0 }

func pick[T any](m *model, items ...T) T { return items[m.random.IntN(len(items))] }

// some chooses messages in any state, so that each step also meets those that it must leave alone.
func (m *model) some() (chosen []*letter, f store.Filter) {
	var ids []int64
	for _, l := range m.letters {
		if m.random.IntN(4) == 0 {
			chosen, ids = append(chosen, l), append(ids, l.id)
		}
	}
	return chosen, named(ids...)
}

// one returns a message that passes, or nil.
func (m *model) one(passes func(*letter) bool) *letter {
	for _, i := range m.random.Perm(len(m.letters)) {
		if passes(m.letters[i]) {
			return m.letters[i]
		}
	}
	return nil
}

// arrival is a new message, or now and then one that has come before.
func (m *model) arrival() *store.Claimed {
	number := m.names
	if m.names > 0 && m.random.IntN(4) == 0 {
		number = m.random.IntN(m.names)
	} else {
		m.names++
	}
	return m.message([]string{"orders", "emails"}[number%2], fmt.Sprint("m", number))
}

func (m *model) store(id int64, name string, result route.Result) {
	l := &letter{id: id, name: name, outcomes: []string{"failed"}}
	if result.Park != "" {
		l.park()
	} else {
		l.fail()
	}
	m.letters, m.keys[name] = append(m.letters, l), l
}

// requireAgreement compares the tables with the model, and with each other.
func (m *model) requireAgreement(when string) {
	type row struct {
		ID              int64
		State, Outcomes string
		Claimed         bool
		JobResult       string
	}
	want := []row{}
	for _, l := range m.letters {
		r := row{l.id, l.state, strings.Join(l.outcomes, " "), l.attempt != nil, ""}
		if l.job != 0 && l.state != "discarded" {
			r.JobResult = map[string]string{"parked": "failed", "resolved": "resolved", "handed_back": "confirming"}[l.state]
			if l.state == "redriving" {
				r.JobResult = map[bool]string{true: "running", false: "retrying"}[l.retry == 0]
			}
		}
		want = append(want, r)
	}
	require.Equal(m.t, want, rows[row](m.database, `
		select id, state, outcomes, id in (select id from seen.backlog where claimed),
			coalesce((select state from reprise.job_items where (job, message) = (l.job, l.id) and l.state <> 'discarded'), '')
		from reprise.ledger l
		left join (select message, string_agg(outcome, ' ' order by number) as outcomes from seen.attempts group by 1) a on message = id
		order by id`), when)
	m.requireCountsMatchRows()
	require.Equal(m.t, []string{}, value[[]string](m.database, `select array(
		select 'no workflow will attempt ' || id from seen.backlog l where not exists (select from reprise.cohorts where id = l.cohort)
		union all select 'half of ' || id || ' is left' from reprise.messages m full join reprise.ledger l using (id)
			where m.id is null or l.id is null
		union all select 'attempts outlive ' || first from reprise.attempts a
			where not exists (select from reprise.ledger where id = any(a.messages))
		union all select 'the place of hand-back ' || coalesce(id, message) || ' is wrong' from reprise.hand_backs
			full join (select id from reprise.ledger where state = 'handed_back') l on id = message where id is null or message is null
		union all select 'key ' || key || ' is there twice' from reprise.dedupe group by key having count(*) > 1)`), when)
}

func TestRandomStepsLeaveTheStoreAsItsModelSays(t *testing.T) {
	steps := []struct {
		name   string
		weight int
		take   func(*model)
	}{
		{"intake", 2, (*model).intake}, {"first delivery", 2, (*model).firstDelivery}, {"dispatch", 1, (*model).dispatch},
		{"begin", 7, (*model).begin}, {"finish", 6, (*model).finish}, {"lapse", 2, (*model).lapse},
		{"park", 1, (*model).park}, {"retry now", 1, (*model).retryNow}, {"job", 3, (*model).redriveByJob},
		{"withdraw", 1, (*model).withdraw}, {"edit", 1, (*model).editAndRedrive}, {"return", 1, (*model).comeBack},
		{"discard", 1, (*model).discard}, {"restore", 1, (*model).restore}, {"expiry", 1, (*model).expiry}, {"tally", 1, (*model).tally},
		{"end of hand-backs", 1, (*model).endHandBacks},
	}
	var weighted []int
	for i, step := range steps {
		weighted = append(weighted, slices.Repeat([]int{i}, step.weight)...)
	}
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{database: newDatabase(t), random: rand.New(rand.NewPCG(seed, 0)), keys: map[string]*letter{}}
			reached := map[string]bool{}
			for n := range 400 {
				step := steps[pick(m, weighted...)]
				step.take(m)
				m.requireAgreement(fmt.Sprintf("after step %d, %s", n, step.name))
				for _, l := range m.letters {
					reached[l.state] = true
				}
			}
			require.Len(t, reached, 7, "the steps must reach every state")
		})
	}
}
