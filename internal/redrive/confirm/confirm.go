// Package confirm learns what became of the messages that were handed back to consumer groups, with no help from
// their consumers.
//
// A push consumer's offset in its retry topic passes a message once its listener has answered. If that was a failure,
// the dead letter is stored by then. So a hand-back has succeeded if the offset has passed it, and the route has
// since read the group's dead letters to their end without it returning. A consumer with retries left sends a
// failure round the broker instead, so such a hand-back is followed from copy to copy.
//
// Every replica may run this. All that it keeps in memory can be learnt again.
package confirm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

const (
	// lookInterval is the time between looks, and idleInterval that while nothing is awaited.
	lookInterval = 500 * time.Millisecond
	idleInterval = 2 * time.Second
)

// Run confirms a route's hand-backs until ctx ends. drained is nil for a route that reads no dead letters.
func Run(ctx context.Context, admin *rocketmq.Admin, s *store.Store, routeName string, drained *source.DeadLetters) {
	c := &confirmer{admin: admin, store: s, route: routeName, drained: drained, troubled: true}
	periodic.Run(ctx, lookInterval, nil, "confirm the hand-backs of "+routeName, c.look)
}

type confirmer struct {
	admin   *rocketmq.Admin
	store   *store.Store
	route   string
	drained *source.DeadLetters

	watches map[store.RetryTopic]*watch
	// troubled is false once the stored troubles are known to be none.
	troubled bool
}

func (c *confirmer) look(ctx context.Context) error {
	all, err := c.store.AwaitedHandBacks(ctx, c.route)
	if err != nil {
		return err
	}
	var (
		watches  = make(map[store.RetryTopic]*watch, len(all))
		failures = make([]error, len(all))
		looking  sync.WaitGroup
	)
	for i, awaited := range all {
		w := cmp.Or(c.watches[awaited.RetryTopic], &watch{confirmer: c, RetryTopic: awaited.RetryTopic})
		watches[awaited.RetryTopic] = w
		looking.Go(func() { failures[i] = w.look(ctx, awaited) })
	}
	looking.Wait()
	c.watches = watches

	var troubles []store.Trouble
	for i, awaited := range all {
		if why := watches[awaited.RetryTopic].obstacle(failures[i]); why != "" {
			troubles = append(troubles, store.Trouble{Route: c.route, Kind: view.TroubleStalled,
				Subject: awaited.Topic + " on " + awaited.Broker,
				Detail:  fmt.Sprintf("%d hand-backs wait on broker %s: %s", awaited.Unread+awaited.Read, awaited.Broker, why)})
		}
	}
	if c.troubled || len(troubles) > 0 {
		if err := c.store.ReplaceTroubles(ctx, "confirm "+c.route, troubles); err != nil {
			return err
		}
		c.troubled = len(troubles) > 0
	}
	if len(all) == 0 {
		periodic.Sleep(ctx, idleInterval-lookInterval)
	}
	return errors.Join(failures...)
}
