package target

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
)

// HandedBackAt is an ErrHandedBack that says where the broker stored the message.
type HandedBackAt route.Place

func (h *HandedBackAt) Error() string {
	return fmt.Sprintf("%v at offset %d of %s, queue %d on %s", ErrHandedBack, h.Offset, h.Topic, h.Queue, h.Broker)
}

func (h *HandedBackAt) Unwrap() error { return ErrHandedBack }

type groupTarget struct {
	sender  *rocketmq.Sender
	groupOf func(*reprise.Message) (string, error)
}

// HandsBack reports whether a target is one of NewGroup's or NewOrigin's.
func HandsBack(to Target) bool {
	_, is := to.(groupTarget)
	return is
}

// NewGroup returns a target that hands each message back to one consumer group, and to no other.
//
// A stored message goes with a Stamp, so that its record continues if the route
// finds it among the group's dead letters. A first delivery has no record to continue.
func NewGroup(sender *rocketmq.Sender, group string) Target {
	return groupTarget{sender, func(*reprise.Message) (string, error) { return group, nil }}
}

// NewOrigin is NewGroup for the group whose dead letter each message was, which must be one that the route drains.
func NewOrigin(sender *rocketmq.Sender, drains func(group string) bool) Target {
	return groupTarget{sender, func(m *reprise.Message) (string, error) {
		group := m.Properties[route.GroupProperty]
		if group == "" || !drains(group) {
			return "", fmt.Errorf("the message names no consumer group that this route drains\nits property %s is %.200q: edit that, and redrive it",
				route.GroupProperty, group)
		}
		return group, nil
	}}
}

func (t groupTarget) Deliver(ctx context.Context, d *Delivery) error {
	group, err := t.groupOf(d.Message)
	if err != nil {
		return reprise.Permanent(err)
	}
	m := Outgoing(d.Message)
	if m.ID == "" {
		m.ID = rocketmq.NewID()
	}
	if d.Record != 0 {
		m.Properties[StampProperty] = Stamp{d.Record, int32(d.Message.Attempt), d.Key}.seal(d.Message.Route, group, m)
	}
	at, err := t.sender.HandBack(ctx, group, m)
	if err != nil {
		return judgeSend(err)
	}
	return &HandedBackAt{Group: group, Broker: at.Broker, Topic: at.Topic, Queue: at.Queue, Offset: at.Offset,
		RetriesLeft: int32(at.RetriesLeft)}
}

// CheckGroup returns [rocketmq.ErrNoGroup] if RocketMQ says that no running broker has the group. An outage must not
// keep Reprise from starting, so without an answer the check is left to each hand-back.
func CheckGroup(ctx context.Context, cluster rocketmq.Cluster, group string) error {
	admin, err := rocketmq.NewAdmin(cluster)
	if err != nil {
		return err
	}
	defer admin.Close()
	switch exists, err := admin.GroupExists(ctx, group); {
	case err != nil:
		slog.Warn("cannot check that the consumer group exists", "group", group, "error", err)
	case !exists:
		return fmt.Errorf("%w: %s; check the name, with any namespace, and start its brokers and one of its consumers once",
			rocketmq.ErrNoGroup, group)
	}
	return nil
}

// judgeSend says what a broker's refusal means for the attempt.
func judgeSend(err error) error {
	switch {
	case errors.Is(err, rocketmq.ErrCannotHandBack):
		return Mark(reprise.Permanent(err), ErrNoWay)
	case errors.Is(err, rocketmq.ErrInvalid):
		return reprise.Permanent(err)
	case errors.Is(err, rocketmq.ErrDenied):
		return Mark(err, ErrUnauthorized)
	case errors.Is(err, rocketmq.ErrMaybeStored):
		return Mark(err, ErrDown, ErrUncertain)
	}
	// The rest are silence, a broker that is busy, full, read-only or stopping, a group that is offline, or a topic
	// or group that may have vanished with its brokers.
	return Mark(err, ErrDown)
}
