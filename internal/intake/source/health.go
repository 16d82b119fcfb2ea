package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/internal/duration"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

const (
	examineInterval = 15 * time.Second
	queuesAtOnce    = 16
	// brokerMemory is how long a broker that has vanished is missed. By then its messages would have expired.
	brokerMemory = 72 * time.Hour
)

// Reading is what a route reads: a topic, or else dead letters.
type Reading struct {
	Consume     *rocketmq.Subscription
	DeadLetters *DeadLetters
}

// Health is how a route's source stands. Its troubles name no route.
type Health struct {
	store.SourceHealth
	Troubles []store.Trouble
}

// Watch examines a route's source until ctx ends, on one replica at a time, and stores what it finds.
func Watch(ctx context.Context, admin *rocketmq.Admin, s *store.Store, routeName string, reading Reading) {
	watcher := "examine the source of " + routeName
	periodic.Run(ctx, examineInterval/3, nil, watcher, func(ctx context.Context) error {
		if mine, err := s.ClaimChore(ctx, watcher, examineInterval); !mine {
			return err
		}
		known, err := s.KnownBrokers(ctx, routeName)
		if err != nil {
			return err
		}
		health := Examine(ctx, admin, reading, known)
		for i := range health.Troubles {
			health.Troubles[i].Route = routeName
		}
		return errors.Join(s.SaveSourceHealth(ctx, routeName, health.SourceHealth), s.ReplaceTroubles(ctx, watcher, health.Troubles))
	})
}

// examination gathers what the brokers say of a source.
type examination struct {
	admin   *rocketmq.Admin
	reading Reading

	mu sync.Mutex
	Health
	// silent has why each broker that does not answer is taken for that.
	silent map[string]string
}

// Examine asks the brokers how far a source has come. known has when each of its brokers answered before.
func Examine(ctx context.Context, admin *rocketmq.Admin, reading Reading, known map[string]time.Time) Health {
	e := &examination{admin: admin, reading: reading, silent: map[string]string{}}
	e.Brokers = map[string]time.Time{}
	running, err := admin.Brokers(ctx)
	if err != nil && !errors.Is(err, rocketmq.ErrNoTopic) {
		e.trouble(view.TroubleSource, "name servers", "no broker can be found: %v", err)
	}
	for _, broker := range running {
		// A dead letter can appear on any broker.
		if reading.DeadLetters != nil {
			e.Brokers[broker.Name] = time.Now()
		}
	}
	if !errors.Is(err, rocketmq.ErrUnreachable) {
		e.examineQueues(ctx)
	}
	for name, answeredAt := range known {
		runs := slices.ContainsFunc(running, func(b rocketmq.Broker) bool { return b.Name == name })
		if _, found := e.Brokers[name]; !found && !runs && time.Since(answeredAt) < brokerMemory {
			e.Brokers[name], e.silent[name] = answeredAt, "the name servers no longer list its master"
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.silent)) {
		e.SilentBrokers = append(e.SilentBrokers, name)
		e.trouble(view.TroubleSource, name, "broker %s does not answer, so its messages are not read: %s", name, e.silent[name])
	}
	return e.Health
}

func (e *examination) trouble(kind, subject, format string, args ...any) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !slices.ContainsFunc(e.Troubles, func(t store.Trouble) bool { return t.Kind == kind && t.Subject == subject }) {
		e.Troubles = append(e.Troubles, store.Trouble{Kind: kind, Subject: subject, Detail: fmt.Sprintf(format, args...)})
	}
}

func (e *examination) subscriptions(ctx context.Context) (subs []rocketmq.Subscription) {
	if e.reading.Consume != nil {
		return []rocketmq.Subscription{*e.reading.Consume}
	}
	groups, err := e.reading.DeadLetters.Current(ctx, e.admin)
	if err != nil {
		e.trouble(view.TroubleSource, "pattern", "no dead letters are being found: %v", err)
	}
	for _, group := range groups {
		subs = append(subs, e.reading.DeadLetters.Subscription(group))
	}
	return subs
}

func (e *examination) examineQueues(ctx context.Context) {
	var asking errgroup.Group
	asking.SetLimit(queuesAtOnce)
	for _, sub := range e.subscriptions(ctx) {
		queues, err := e.admin.Queues(ctx, sub.Topic)
		// A group has no dead-letter topic until its first dead letter.
		notYet := errors.Is(err, rocketmq.ErrNoTopic) && rocketmq.IsGroupTopic(sub.Topic)
		if err != nil && !notYet {
			e.trouble(view.TroubleSource, sub.Topic, "topic %s cannot be read: %v", sub.Topic, err)
		}
		for _, q := range queues {
			asking.Go(func() error {
				e.note(sub, q, e.examineQueue(ctx, sub, q))
				return nil
			})
		}
	}
	_ = asking.Wait() // None returns an error.
}

func (e *examination) note(sub rocketmq.Subscription, q rocketmq.Queue, err error) {
	silent := errors.Is(err, rocketmq.ErrUnreachable)
	if err != nil && !silent {
		e.trouble(view.TroubleSource, sub.Topic+" on "+q.Broker(), "topic %s cannot be read: %v", sub.Topic, err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.Brokers[q.Broker()] = time.Now()
	if silent {
		e.silent[q.Broker()] = err.Error()
	}
}

func (e *examination) examineQueue(ctx context.Context, sub rocketmq.Subscription, q rocketmq.Queue) error {
	// Reading as the route's own group would take an operator's offset reset from it. A drain loses nothing by that.
	readAs, optional := sub.BrokerGroup(), e.reading.Consume != nil
	if optional {
		readAs = rocketmq.ToolsGroup
	}
	progress, err := q.Progress(ctx, sub.BrokerGroup(), readAs)
	var storedAt time.Time
	if err == nil && progress.Unread() > 0 {
		storedAt, err = q.StoredAt(ctx, readAs, progress.Next())
	}
	e.mu.Lock()
	e.Lag += progress.Unread()
	if !storedAt.IsZero() && (e.OldestUnread.IsZero() || storedAt.Before(e.OldestUnread)) {
		e.OldestUnread = storedAt
	}
	e.mu.Unlock()
	if optional && (rocketmq.IsWithheld(err) || errors.Is(err, rocketmq.ErrNoGroup)) {
		return nil
	}
	if storedAt.IsZero() {
		return err
	}
	timing, err := q.Timing(ctx)
	if age := time.Since(storedAt); err == nil && age > timing.Retention/2 {
		e.trouble(view.TroubleExpiring, sub.Topic+" on "+q.Broker(),
			"broker %s has had a message of %s unread for %s, and deletes it after %s",
			q.Broker(), sub.Topic, duration.Format(age.Round(time.Second)), duration.Format(timing.Retention))
	}
	return err
}
