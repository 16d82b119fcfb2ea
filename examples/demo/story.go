package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/examples/function/orders"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/view"
)

const (
	patience = 3 * time.Minute

	surgeSize = 2000
	// misspeltEvery gives a surge a second, smaller cause, which only an edit mends.
	misspeltEvery = 500
	surgeSenders  = 16
)

var items = []string{"kettle", "desk lamp", "茶壶", "backpack", "headphones", "notebook"}

// story is the demo's first orders, and the deliveries of them that the function has seen.
type story struct {
	orders []orders.Order

	mu   sync.Mutex
	seen map[string][]orders.Delivery
}

// newOrders gives orders IDs that no earlier run has used, since those would be duplicates.
func newOrders(count int) []orders.Order {
	batch := time.Now().UnixMilli() % 1e9
	made := make([]orders.Order, count)
	for i := range made {
		made[i] = orders.Order{ID: fmt.Sprintf("%09d-%d", batch, i+1), Item: items[i%len(items)], AmountCents: 500 + rand.IntN(20_000), Currency: "EUR"}
	}
	return made
}

func newStory() *story {
	s := &story{orders: newOrders(6), seen: map[string][]orders.Delivery{}}
	s.orders[3].LockedFor = 1
	s.orders[4].LockedFor = 2
	// It outlasts the first delivery and every retry, so a redrive is the first attempt to succeed.
	s.orders[5].LockedFor = 1 + retries
	return s
}

func (s *story) deliveries(order orders.Order) []orders.Delivery {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen[order.ID]
}

func (s *story) charged(order orders.Order) bool {
	return slices.ContainsFunc(s.deliveries(order), func(d orders.Delivery) bool { return d.Status == http.StatusOK })
}

// narrate prints what the function answered to one of the story's orders.
func (d *demo) narrate(delivery orders.Delivery) {
	if !slices.ContainsFunc(d.story.orders, func(o orders.Order) bool { return o.ID == delivery.OrderID }) {
		return
	}
	d.story.mu.Lock()
	defer d.story.mu.Unlock()
	d.story.seen[delivery.OrderID] = append(d.story.seen[delivery.OrderID], delivery)
	d.out.Printf("  %s  order %s  attempt %d  %d %s", time.Now().Format(time.TimeOnly), delivery.OrderID, delivery.Attempt, delivery.Status, delivery.Answer)
}

// tell sends the story's orders and returns the one that was parked.
func (d *demo) tell(ctx context.Context) (view.DeadLetter, error) {
	all := d.story.orders
	d.out.Printf("\nSending %d orders to the topic %q. The function answers:", len(all), topic)
	if err := d.send(ctx, all...); err != nil {
		return view.DeadLetter{}, err
	}
	mendable, stuck := all[:len(all)-1], all[len(all)-1]
	var parked view.DeadLetter
	err := d.await(ctx, "the orders to be charged or parked", func() (bool, error) {
		for letter, err := range d.api.DeadLetters(ctx, view.Filter{Key: stuck.ID}, 1) {
			if err != nil {
				return false, err
			}
			parked = letter
		}
		return parked.WorkflowID != "" && !slices.ContainsFunc(mendable, func(o orders.Order) bool { return !d.story.charged(o) }), nil
	})
	if err != nil {
		return parked, err
	}
	atOnce := len(slices.DeleteFunc(slices.Clone(mendable), func(o orders.Order) bool { return len(d.story.deliveries(o)) > 1 }))
	d.out.Printf("%d succeeded at once and %d on a retry. Order %s was parked after %d attempts, as dead letter %d.",
		atOnce, len(mendable)-atOnce, stuck.ID, parked.Attempts, parked.ID)
	return parked, d.sendDuplicate(ctx, all[0])
}

func (d *demo) sendDuplicate(ctx context.Context, order orders.Order) error {
	d.out.Printf("\nSending order %s again, as a producer does when it misses the broker's answer.", order.ID)
	before := len(d.story.deliveries(order))
	if err := d.send(ctx, order); err != nil {
		return err
	}
	err := d.await(ctx, "Reprise to acknowledge the duplicate", func() (bool, error) {
		lag, err := d.admin.Lag(ctx, group, topic)
		return lag == 0, err
	})
	if err != nil {
		return err
	}
	if len(d.story.deliveries(order)) > before {
		return fmt.Errorf("the duplicate of order %s reached the function", order.ID)
	}
	d.out.Println("The duplicate was suppressed: Reprise acknowledged it, and the function was not called.")
	return nil
}

func (d *demo) surge(ctx context.Context) (int, error) {
	batch := newOrders(surgeSize)
	for i := misspeltEvery - 1; i < len(batch); i += misspeltEvery {
		batch[i].Currency = "EURO"
	}
	if err := d.send(ctx, batch...); err != nil {
		return 0, err
	}
	d.out.Printf("Sent a surge of %d orders.", len(batch))
	return len(batch), nil
}

func (d *demo) send(ctx context.Context, batch ...orders.Order) error {
	senders, ctx := errgroup.WithContext(ctx)
	senders.SetLimit(surgeSenders)
	for _, order := range batch {
		senders.Go(func() error {
			body, err := json.Marshal(order)
			if err != nil {
				return err
			}
			return d.sender.Send(ctx, rocketmq.Message{Topic: topic, Tag: "created", Keys: []string{order.ID}, Properties: map[string]string{"channel": "web"}, Body: body})
		})
	}
	return senders.Wait()
}

func (d *demo) await(ctx context.Context, what string, done func() (bool, error)) error {
	deadline := time.After(patience)
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-deadline:
			return fmt.Errorf("gave up waiting for %s: see %s", what, d.logPath())
		case <-d.repriseEnded:
			return d.errRepriseEnded()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
