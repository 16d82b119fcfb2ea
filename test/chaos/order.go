package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// The routes.
const (
	// httpRoute is delivered by the service.
	httpRoute = "webhooks"
	// txRoute and orderedRoute are handled by a Go program, in transactions. The second's orders have a sharding key.
	txRoute      = "payments"
	orderedRoute = "postings"
	// javaRoute drains a Java consumer's dead letters, and hands them back.
	javaRoute = "refunds"
)

const (
	// declined is the only error that a handler gives of its own accord.
	declined = "the order was declined"
	// longSleep outlasts any run.
	longSleep = 12 * time.Hour
)

var routes = []string{httpRoute, txRoute, orderedRoute, javaRoute}

// accountsAtOnce and ordersPerAccount make lines that are long enough to be caught by a fault.
const accountsAtOnce, ordersPerAccount = 20, 6

// schedule is all routes' retries.
var schedule = []time.Duration{time.Second, 2 * time.Second, time.Second}

// order is a message's body. It tells the handler how to answer.
type order struct {
	ID    string `json:"id"`
	Route string `json:"route"`
	// Account is the sharding key of an order on orderedRoute.
	Account string `json:"account,omitempty"`
	// Fails is how many attempts fail before one succeeds.
	Fails int `json:"fails"`
	// Permanent failures park at once.
	Permanent bool `json:"permanent,omitempty"`
	// Sleeps asks for a longSleep, so that something is still waiting when owners are checked.
	Sleeps bool `json:"sleeps,omitempty"`
	// Twice is sent a second time, as by a producer that missed the broker's answer.
	Twice bool   `json:"twice,omitempty"`
	Notes string `json:"notes"`
}

func newOrders(random *rand.Rand, n int) []order {
	orders, ordered := make([]order, n), 0
	for i := range orders {
		o := order{ID: fmt.Sprintf("order-%d", i), Twice: random.IntN(50) == 0, Notes: strings.Repeat("订单 ", random.IntN(150))}
		o.Route = []string{httpRoute, httpRoute, httpRoute, httpRoute, txRoute, txRoute, orderedRoute, javaRoute}[random.IntN(8)]
		if o.Route == orderedRoute {
			o.Account = fmt.Sprintf("account-%d-%d", ordered/(accountsAtOnce*ordersPerAccount), random.IntN(accountsAtOnce))
			ordered++
		}
		switch percent := random.IntN(100); {
		case percent < 20:
			o.Fails = 1 + random.IntN(len(schedule))
		case percent < 25:
			o.Fails = len(schedule) + 1 + random.IntN(3)
		case percent < 29:
			o.Fails, o.Permanent = 1+random.IntN(2), true
		case percent < 30 && (o.Route == httpRoute || o.Route == txRoute):
			o.Fails, o.Sleeps = 1, true
		}
		orders[i] = o
	}
	return orders
}

func (o order) body() []byte {
	body, _ := json.Marshal(o) // it holds nothing that JSON cannot
	return body
}

// allowed is how many attempts the order may have before it is parked.
func (o order) allowed() int {
	if o.Permanent {
		return 1
	}
	return len(schedule) + 1
}
