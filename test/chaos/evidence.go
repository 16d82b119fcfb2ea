package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/log"

	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/rocketmq"
)

var silent = log.NewStructuredLogger(slog.New(slog.DiscardHandler))

// evidence is everything that the checker judges by. It reads Reprise's tables with SQL of its own.
type evidence struct {
	// handedBack has the orders of javaRoute, and cases all others.
	cases, handedBack []*story
	// unsettled says what was still going on when patience ran out.
	unsettled error
	// owners were read while the sleepers still waited.
	owners []owner
	// wokenAt is when the operator ended the sleepers' wait.
	wokenAt time.Time
	crashed []string
}

// story is what each party knows of one order that the broker acknowledged.
type story struct {
	order
	calls    []call
	effects  int
	effectAt time.Time
	// earlier has the orders that were sent before this one for its account.
	earlier []*story
	asked   requests
	rows    []row
	// marked is whether the key that the handler was given has its done mark.
	marked bool
}

// row is a stored message.
type row struct {
	Order   string
	Body    []byte
	Waiting bool
	// State is the dead letter's, if there is one, or else may be blocked.
	State    string
	Attempts []attempt
}

type attempt struct {
	Number         int
	Outcome, Error string
}

// owner is the workflow that the database names for some waiting messages.
type owner struct {
	// Workflow is empty for messages that have none.
	Workflow string
	Messages int
	running  bool
}

// gather waits for recovery, looks at the sleepers' owners, lets the sleepers finish, and reads every record.
// It calls stop before reading, so that the records agree on one moment even if work was still going on.
func (r *run) gather(ctx context.Context, orders []order, stop func()) (*evidence, error) {
	e := &evidence{unsettled: r.await(ctx, r.settled(time.Hour))}
	// Owners come and go until the work has settled.
	if e.wokenAt = time.Now(); e.unsettled == nil {
		if err := r.await(ctx, func(ctx context.Context) (err error) { e.owners, err = r.owners(ctx); return err }); err != nil {
			return nil, err
		}
		e.wokenAt = time.Now()
		if err := r.await(ctx, r.wakeSleepers); err != nil {
			return nil, err
		}
		e.unsettled = r.await(ctx, r.settled(2*longSleep))
	}
	stop()
	for _, n := range r.nodes() {
		if n.crashes.Load() > 0 {
			e.crashed = append(e.crashed, n.name)
		}
	}
	stories := map[string]*story{}
	accounts := map[string][]*story{}
	for _, o := range orders {
		s := &story{order: o, asked: r.requests[o.ID], earlier: accounts[o.Account]}
		stories[o.ID] = s
		if o.Account != "" {
			accounts[o.Account] = append(accounts[o.Account], s)
		}
		if o.Route == javaRoute {
			e.handedBack = append(e.handedBack, s)
		} else {
			e.cases = append(e.cases, s)
		}
	}
	if err := errors.Join(r.readJournal(stories), r.readJavaLog(stories)); err != nil {
		return nil, err
	}
	return e, r.readDatabase(ctx, stories)
}

// settled fails while the broker has messages to hand over, or Reprise has work due within the given time.
func (r *run) settled(within time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := r.checkBrokersDrained(ctx); err != nil {
			return err
		}
		var due, undispatched, jobs int
		err := r.db.QueryRow(ctx, `select (select count(*) from seen.backlog where due_at < now() + $1)
				+ (select count(*) from reprise.hand_backs),
			(select count(*) from reprise.cohorts where phase <> 'started'),
			(select count(*) from reprise.jobs where state <> 'finished')`, within).Scan(&due, &undispatched, &jobs)
		if err == nil && due+undispatched+jobs > 0 {
			return fmt.Errorf("%d messages are due or awaited, %d cohorts wait for the dispatcher and %d jobs are unfinished", due,
				undispatched, jobs)
		}
		return err
	}
}

// checkBrokersDrained follows a Java order's way, so that none can slip from an unchecked topic into a checked one.
func (r *run) checkBrokersDrained(ctx context.Context) error {
	var read []rocketmq.Subscription
	for _, route := range routes {
		read = append(read, rocketmq.Subscription{Topic: r.topic(route), Group: r.topic(route)})
	}
	java := r.topic(javaRoute)
	read = append(read, rocketmq.Subscription{Topic: rocketmq.RetryTopic(java), Group: java}, source.DeadLetters{}.Subscription(java))
	for _, sub := range read {
		lag, err := r.admin.Lag(ctx, sub.Group, sub.Topic)
		noDeadLetterYet := errors.Is(err, rocketmq.ErrNoTopic) && sub.Topic == rocketmq.DeadLetterTopic(java)
		if lag > 0 || err != nil && !noDeadLetterYet {
			return errors.Join(err, fmt.Errorf("%d messages of %s are not acknowledged", lag, sub.Topic))
		}
	}
	return nil
}

func (r *run) owners(ctx context.Context) ([]owner, error) {
	owners, err := query[owner](ctx, r, `select coalesce(c.workflow_id, ''), count(*)
		from seen.backlog left join reprise.cohorts c on c.id = cohort group by 1`)
	for i, o := range owners {
		if o.Workflow == "" {
			continue
		}
		description, err := r.temporal.DescribeWorkflow(ctx, o.Workflow, "")
		if _, lost := errors.AsType[*serviceerror.NotFound](err); err != nil && !lost {
			return nil, err
		}
		owners[i].running = err == nil && description.Status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING
	}
	return owners, err
}

func (r *run) readJournal(stories map[string]*story) error {
	file, err := os.Open(filepath.Join(r.dir, journalFile))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	for decoder := json.NewDecoder(file); decoder.More(); {
		var c call
		if err := decoder.Decode(&c); err != nil {
			return fmt.Errorf("read the handlers' journal: %w", err)
		}
		stories[c.Order].calls = append(stories[c.Order].calls, c)
	}
	return nil
}

func (r *run) readDatabase(ctx context.Context, stories map[string]*story) error {
	type text struct{ Value string }
	type effect struct {
		Order string
		At    time.Time
	}
	rows, rowsErr := query[row](ctx, r, `select message_id, body, exists (select from seen.backlog where id = m.id),
			coalesce((select state from reprise.ledger
				where id = m.id and (parked_at is not null or state in ('blocked', 'handed_back', 'resolved'))), ''),
			attempts
		from reprise.messages m
		left join (select message as id, json_agg(a order by number) as attempts from seen.attempts a group by 1) a using (id)`)
	effects, effectsErr := query[effect](ctx, r, `select order_id, at from effects`)
	keys, keysErr := query[text](ctx, r, `select key::text from seen.dedupe where done_at is not null`)
	for _, row := range rows {
		stories[row.Order].rows = append(stories[row.Order].rows, row)
	}
	for _, effect := range effects {
		stories[effect.Order].effects++
		stories[effect.Order].effectAt = effect.At
	}
	marked := map[string]bool{}
	for _, key := range keys {
		marked[key.Value] = true
	}
	for _, s := range stories {
		s.marked = len(s.calls) > 0 && marked[s.calls[0].Key]
	}
	return errors.Join(rowsErr, effectsErr, keysErr)
}

func query[T any](ctx context.Context, r *run, sql string) ([]T, error) {
	rows, err := r.db.Query(ctx, sql)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}
