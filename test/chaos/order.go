package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// The two routes: one that the service delivers over HTTP, and one that a Go program handles in transactions.
const (
	httpRoute = "webhooks"
	txRoute   = "payments"
)

const (
	// declined is the only error that a handler gives of its own accord.
	declined = "the order was declined"
	// longSleep outlasts any run.
	longSleep = 12 * time.Hour
)

// schedule is both routes' retries.
var schedule = []time.Duration{time.Second, 2 * time.Second, time.Second}

// order is a message's body. It tells the handler how to answer.
type order struct {
	ID    string `json:"id"`
	Route string `json:"route"`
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
	orders := make([]order, n)
	for i := range orders {
		o := order{ID: fmt.Sprintf("order-%d", i), Route: httpRoute, Twice: random.IntN(50) == 0, Notes: strings.Repeat("订单 ", random.IntN(150))}
		if random.IntN(4) == 0 {
			o.Route = txRoute
		}
		switch percent := random.IntN(100); {
		case percent < 20:
			o.Fails = 1 + random.IntN(len(schedule))
		case percent < 25:
			o.Fails = len(schedule) + 1 + random.IntN(3)
		case percent < 29:
			o.Fails, o.Permanent = 1+random.IntN(2), true
		case percent < 30:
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
