package view

import "time"

// Line is where a message stands among those that share its order key.
type Line struct {
	OrderKey string `json:"order_key,omitempty" content:"true" doc:"Messages of a route that share one are delivered in order."`
	Behind   int64  `json:"behind,omitempty" doc:"The message that it is blocked by."`
	Blocks   int64  `json:"blocks,omitempty" doc:"How many messages it blocks."`
}

// BlockedKey is an order key whose messages wait for an earlier one.
type BlockedKey struct {
	Route     string    `json:"route"`
	OrderKey  string    `json:"order_key" content:"true"`
	Blocked   int64     `json:"blocked"`
	Since     time.Time `json:"since"`
	Head      int64     `json:"head" doc:"The message that they are behind."`
	HeadState string    `json:"head_state"`
	HeadCause string    `json:"head_cause"`
}

// BlockedKeys has those that have been blocked longest first.
type BlockedKeys struct {
	Items []BlockedKey `json:"items"`
}
