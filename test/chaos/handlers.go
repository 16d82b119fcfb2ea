package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/worker"
)

const (
	journalFile = "calls.jsonl"
	// hostVariable makes this program the Go service that hosts txRoute and orderedRoute. Their topics begin with its value.
	hostVariable = "CHAOS_HOST_TOPIC"
	// handlerTimeout outlasts every fault, so that no attempt has a good reason to time out.
	handlerTimeout = 2 * time.Minute
	// effectsTable has no unique key: only Reprise keeps an order from being in it twice.
	effectsTable = `create table effects (order_id text not null, at timestamptz not null default clock_timestamp())`
)

// call is a handler's own record of one delivery.
type call struct {
	Order   string
	Attempt int
	Key     string
	At      time.Time
}

// journal is a file of calls. Each is one append, so it survives the writer's kill.
type journal struct{ *os.File }

func openJournal(path string) (journal, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	return journal{file}, err
}

// work records a call, and takes long enough for faults to find calls under way.
func (j journal) work(o order, attempt int, key string) error {
	defer time.Sleep(rand.N(30 * time.Millisecond))
	return json.NewEncoder(j).Encode(call{o.ID, attempt, key, time.Now()})
}

// ServeHTTP is httpRoute's target.
func (j journal) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var o order
	attempt, err := strconv.Atoi(r.Header.Get("Reprise-Attempt"))
	if err = errors.Join(err, json.NewDecoder(r.Body).Decode(&o)); err == nil {
		err = j.work(o, attempt, r.Header.Get("Idempotency-Key"))
	}
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	case attempt > o.Fails:
	case o.Permanent:
		http.Error(w, declined, http.StatusUnprocessableEntity)
	default:
		if o.Sleeps {
			w.Header().Set("Retry-After", fmt.Sprint(int(longSleep.Seconds())))
		}
		http.Error(w, declined, http.StatusInternalServerError)
	}
}

// pay is the Go service's handler. It writes before it fails, so a failure that is not rolled back shows.
func (j journal) pay(ctx context.Context, tx pgx.Tx, m *reprise.Message) error {
	var o order
	if err := json.Unmarshal(m.Body, &o); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `insert into effects values ($1)`, o.ID); err != nil {
		return err
	}
	switch err := j.work(o, m.Attempt, m.IdempotencyKey); {
	case err != nil || m.Attempt > o.Fails:
		return err
	case o.Permanent:
		return reprise.Permanent(errors.New(declined))
	case o.Sleeps:
		return fmt.Errorf("%s: %w", declined, reprise.RetryAfter(longSleep))
	}
	return errors.New(declined)
}

func isHost() bool { return os.Getenv(hostVariable) != "" }

// host uses only the public library.
func host(ctx context.Context) error {
	calls, err := openJournal(journalFile)
	if err != nil {
		return err
	}
	defer func() { _ = calls.Close() }()
	w, err := worker.Open(ctx, worker.Config{})
	if err != nil {
		return err
	}
	defer w.Close()
	for _, route := range []string{txRoute, orderedRoute} {
		topic := os.Getenv(hostVariable) + route
		err = w.HandleTx(ctx, worker.Route{
			Name: route, Consume: &worker.Subscription{Topic: topic, Group: topic},
			Policy: reprise.Schedule(schedule[0], schedule[1:]...), Timeout: handlerTimeout,
		}, calls.pay)
		if err != nil {
			return err
		}
	}
	return w.Run(ctx)
}
