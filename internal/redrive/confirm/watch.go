package confirm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/store"
)

const (
	// indexLag is far longer than a broker takes to show a stored message in its queue.
	indexLag = 500 * time.Millisecond
	// offlineAfter is how long a group must have had no consumer for a move of its offset to be an operator's.
	offlineAfter = 3 * time.Second
	// lostAfter is how long a queue may end before a hand-back, and queuedWithin how long a relay may take.
	lostAfter    = time.Minute
	queuedWithin = 10 * time.Minute
	// stuckAfter is how long a group that is not known to be offline may read nothing before that is a trouble.
	stuckAfter = 2 * time.Minute
)

// watch follows the hand-backs in one retry topic of one broker.
type watch struct {
	*confirmer
	store.RetryTopic

	// offlineSince is zero unless the broker is sure that no consumer runs. seenRunning is set once one may have.
	offlineSince time.Time
	seenRunning  bool
	// movedAt is when the group's offsets, which add up to offsets, last changed or had nothing to pass.
	movedAt time.Time
	offsets int64

	follower follower
	barrier  *barrier
}

// obstacle says what a person must mend for the hand-backs to be confirmed, if anything. It takes the last look's error.
func (w *watch) obstacle(failure error) string {
	switch {
	case failure != nil && !store.Unavailable(failure) || errors.Is(failure, rocketmq.ErrUnreachable):
		return failure.Error()
	case failure != nil:
		return ""
	case w.isOffline():
		return "no consumer of group " + w.Group + " is running"
	case !w.movedAt.IsZero() && time.Since(w.movedAt) > stuckAfter:
		return "group " + w.Group + " has stopped reading its retry topic"
	}
	return ""
}

func (w *watch) isOffline() bool {
	return !w.offlineSince.IsZero() && time.Since(w.offlineSince) > offlineAfter
}

// readAs is a group that may pull from the retry topic without disturbing its consumers.
func (w *watch) readAs() string {
	if w.isDrained() {
		return source.DrainGroup(w.Group)
	}
	return rocketmq.ToolsGroup
}

func (w *watch) isDrained() bool { return w.drained != nil && w.drained.Drains(w.Group) }

// whyUnprovable is empty if the group's offset passing a hand-back can lead to proof.
func (w *watch) whyUnprovable() string {
	switch {
	case rocketmq.IsPopTopic(w.Topic, w.Group):
		return "a gRPC consumer of group " + w.Group + " was given it, and the broker does not show its answer"
	case !w.isDrained():
		return "group " + w.Group + " has read it, but this route does not drain that group's dead letters, " +
			"and so would not see it fail"
	}
	return ""
}

func (w *watch) look(ctx context.Context, awaited store.Awaited) error {
	err := w.lookAtBroker(ctx, awaited)
	if err != nil {
		w.offlineSince, w.seenRunning = time.Time{}, false
	}
	if !rocketmq.IsWithheld(err) {
		return err
	}
	why := fmt.Sprintf("RocketMQ will not show how far group %s has come: %v", w.Group, err)
	return w.store.LeaveAllUnconfirmed(ctx, w.RetryTopic, why)
}

func (w *watch) lookAtBroker(ctx context.Context, awaited store.Awaited) error {
	queues, err := w.admin.Queues(ctx, w.Topic)
	queues = slices.DeleteFunc(queues, func(q rocketmq.Queue) bool { return q.Broker() != w.Broker })
	if len(queues) == 0 {
		return cmp.Or(err, fmt.Errorf("%w: the name servers do not list %s on it", rocketmq.ErrUnreachable, w.Topic))
	}
	progress := make([]rocketmq.Progress, len(queues))
	for i, q := range queues {
		if progress[i], err = q.Progress(ctx, w.Group, w.readAs()); err != nil {
			return err
		}
	}
	if err := w.lookAtGroup(ctx, queues[0], progress, awaited); err != nil {
		return err
	}
	if err := w.follow(ctx, queues, progress, awaited); err != nil {
		return err
	}
	for i, q := range queues {
		if err := w.judgeUnread(ctx, q.ID(), progress[i], awaited); err != nil {
			return err
		}
	}
	return w.confirmRead(ctx, queues[0], awaited)
}

func (w *watch) lookAtGroup(ctx context.Context, q rocketmq.Queue, progress []rocketmq.Progress, awaited store.Awaited) error {
	presence, err := q.Presence(ctx, w.Group)
	if err != nil {
		return err
	}
	if presence != rocketmq.Offline {
		w.offlineSince, w.seenRunning = time.Time{}, true
	} else if w.offlineSince.IsZero() {
		w.offlineSince = time.Now()
	}
	var offsets int64
	for _, p := range progress {
		offsets += p.Committed
	}
	if offsets != w.offsets || awaited.Unread == 0 || w.movedAt.IsZero() {
		w.offsets, w.movedAt = offsets, time.Now()
	}
	return nil
}

// judgeUnread says what a queue's offsets mean for the hand-backs that the group had not read at the last look.
func (w *watch) judgeUnread(ctx context.Context, queue int32, p rocketmq.Progress, awaited store.Awaited) error {
	var err error
	// Each step is for the hand-backs from one offset and below another.
	step := func(from, below int64, olderThan time.Duration, do func(context.Context, store.Stretch, string) error, why string) {
		if err == nil && from < below && awaited.Unread > 0 && awaited.Age >= olderThan {
			stretch := store.Stretch{RetryTopic: w.RetryTopic, Queue: queue, From: from, Below: below, OlderThan: olderThan}
			err = do(ctx, stretch, why)
		}
	}
	committed := max(p.Committed, 0)
	step(committed, p.Oldest, 0, w.store.ParkExpired, "the broker deleted the hand-back before its group read it")
	step(max(p.End, committed), math.MaxInt64, lostAfter, w.store.ParkExpired, "the broker has lost the hand-back")
	step(0, min(committed, p.Oldest), 0, w.store.LeaveUnconfirmed, "the broker has deleted it, and its group may have read it first")
	step(rocketmq.NotYetQueued, 0, queuedWithin, w.store.LeaveUnconfirmed, "the broker took it, but no copy was seen in the retry topic")
	switch {
	case w.isOffline():
		step(p.Oldest, committed, 0, w.store.LeaveUnconfirmed,
			"the group's offset passed it while no consumer was seen running, as it does when someone resets the offset")
	case !w.seenRunning:
	case w.whyUnprovable() != "":
		step(p.Oldest, committed, 0, w.store.LeaveUnconfirmed, w.whyUnprovable())
	default:
		step(p.Oldest, committed, 0, func(ctx context.Context, read store.Stretch, _ string) error { return w.store.MarkRead(ctx, read) }, "")
	}
	return err
}
